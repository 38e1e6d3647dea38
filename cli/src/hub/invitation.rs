//! The code that `xfer invite` prints and `xfer join` takes.
//!
//! It is `xfer1`, a header and a payload, all in base32: letters and digits are the only
//! characters that every chat window leaves alone. The header has the payload's length and checksum.

use anyhow::{Context, ensure};
use data_encoding::BASE32_NOPAD;
use prost::Message;
use sha2::{Digest, Sha256};

const START: &str = "XFER1";
/// Five bytes, which base32 writes without a remainder.
const HEADER_CHARS: usize = 8;
const DAMAGED: &str = "the code is damaged, or a part of it is missing; copy all of it again";

/// All that a machine needs to use a hub.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Invitation {
    #[prost(string, tag = "1")]
    pub(crate) label: String,
    #[prost(string, tag = "2")]
    pub(crate) sender: String,
    #[prost(string, tag = "3")]
    pub(crate) receiver: String,
    #[prost(string, tag = "4")]
    pub(crate) token: String,
    /// DER certificates. None: the system's authorities.
    #[prost(bytes = "vec", repeated, tag = "5")]
    pub(crate) authorities: Vec<Vec<u8>>,
}

impl Invitation {
    pub(crate) fn code(&self) -> anyhow::Result<String> {
        let payload = self.encode_to_vec();
        let length = u16::try_from(payload.len())
            .context("too many certificates for a code; give only the hub's own authority")?;
        let bytes = [&length.to_be_bytes()[..], &checksum(&payload), &payload].concat();
        Ok(format!("{START}{}", BASE32_NOPAD.encode(&bytes)).to_ascii_lowercase())
    }

    /// Finds the code in `text`, whatever was put around it or between its lines.
    pub(crate) fn from_code(text: &str) -> anyhow::Result<Self> {
        let text = text.replace(|c: char| !c.is_ascii_alphanumeric(), "").to_ascii_uppercase();
        let (_, code) = text.split_once(START).context(
            "this is no code from `xfer invite`, or its start is cut off: one begins with xfer1",
        )?;
        let header = code.get(..HEADER_CHARS).context("the code was cut short; copy all of it")?;
        let header = BASE32_NOPAD.decode(header.as_bytes()).ok().context(DAMAGED)?;
        let length = u16::from_be_bytes([header[0], header[1]]);
        let chars = HEADER_CHARS + BASE32_NOPAD.encode_len(length.into());
        ensure!(
            code.len() >= chars,
            "the code was cut short: it has {} of its {} characters; copy all of it",
            START.len() + code.len(),
            START.len() + chars
        );
        let payload = BASE32_NOPAD.decode(&code.as_bytes()[HEADER_CHARS..chars]).ok();
        let payload =
            payload.filter(|payload| checksum(payload) == header[2..]).context(DAMAGED)?;
        Self::decode(&*payload).context(DAMAGED)
    }
}

fn checksum(payload: &[u8]) -> [u8; 3] {
    let hash = Sha256::digest(payload);
    [hash[0], hash[1], hash[2]]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn invitation() -> Invitation {
        Invitation {
            label: "alice".into(),
            sender: "https://hub.example:7423".into(),
            receiver: "https://hub.example:7423".into(),
            token: "secret".into(),
            authorities: vec![(0..=255).collect()],
        }
    }

    #[test]
    fn a_code_survives_a_chat_window() {
        let code = invitation().code().unwrap();
        let lines: Vec<_> = code.as_bytes().chunks(61).map(String::from_utf8_lossy).collect();
        for text in [
            format!("  \u{feff}{code}\u{a0}\r\n"),
            format!("Run `xfer join {code}` by 10:18, thanks!"),
            format!("```\n> {}\n```", lines.join("\r\n> ")),
            lines.join("\u{200b}").to_uppercase(),
        ] {
            assert_eq!(Invitation::from_code(&text).unwrap(), invitation(), "{text}");
        }
    }

    #[test]
    fn a_code_that_was_cut_or_changed_says_so() {
        let code = invitation().code().unwrap();
        let error = |text: &str| Invitation::from_code(text).unwrap_err().to_string();
        for end in START.len()..code.len() {
            assert!(error(&format!("{}…", &code[..end])).contains("cut short"), "{end}");
        }
        assert!(error(&code[3..]).contains("start is cut off"));
        assert!(error(&format!("{}aaaa{}", &code[..200], &code[204..])).contains("damaged"));
    }
}
