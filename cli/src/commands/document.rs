//! Reads the document that a command is to send.

use std::{
    fs::File,
    io::{self, IsTerminal, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use xfer_proto::{limits, stamp};

/// UTF-16 can take twice the bytes of the UTF-8 that the limit counts.
const READ_BYTES: usize = 2 * limits::DOCUMENT_BYTES + (64 << 10);

#[derive(clap::Args)]
pub(super) struct Document {
    /// A markdown file, or - for standard input
    #[arg(value_name = "FILE")]
    file: Option<PathBuf>,

    /// The document itself, or - for standard input. With FILE, it goes before that file's text
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<String>,
}

impl Document {
    /// `fallback` is the document when none is given.
    pub(super) fn read(self, fallback: Option<String>) -> anyhow::Result<String> {
        let stdin = Path::new("-");
        let message = match self.message {
            Some(message) if message == "-" => {
                ensure!(self.file.as_deref() != Some(stdin), "only one of FILE and -m can be -");
                Some(read(stdin)?)
            }
            message => message,
        };
        match (message, self.file.as_deref().map(read).transpose()?) {
            (Some(message), Some(file)) => {
                Ok(format!("{}\n\n{}", message.trim_end(), stamp::strip(&file)))
            }
            (Some(text), None) | (None, Some(text)) => Ok(text),
            (None, None) if io::stdin().is_terminal() => {
                fallback.context("give a FILE, or -m TEXT")
            }
            (None, None) => {
                let piped = read(stdin)?;
                Ok(fallback.filter(|_| piped.trim().is_empty()).unwrap_or(piped))
            }
        }
    }
}

fn read(file: &Path) -> anyhow::Result<String> {
    if file == Path::new("-") {
        return decode(io::stdin()).context("cannot send standard input");
    }
    let text = File::open(file).map_err(Into::into).and_then(decode);
    text.with_context(|| format!("cannot send {}", file.display()))
}

fn decode(source: impl Read) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    source.take(READ_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() <= READ_BYTES,
        "it is over the limit of 3 MiB for a `document`; send it with --attach"
    );
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    // Text in another encoding has few control characters, and no NUL unless it is UTF-16.
    let is_binary = || bytes.iter().take(1024).any(|byte| matches!(byte, 1..=6 | 0x0e..=0x1a));
    ensure!(!(is_malformed && is_binary()), "it is not text; send it with --attach");
    ensure!(!is_malformed, "it is not UTF-8, nor UTF-16 with a byte-order mark; save it as UTF-8");
    if let Some(offset) = text.find('\0') {
        let line = xfer_proto::text::line_at(&text, offset);
        bail!("line {line} has a NUL byte; remove it or, if this is UTF-16, save it as UTF-8");
    }
    Ok(text.into_owned())
}
