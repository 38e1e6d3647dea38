//! Decodes a message, unless it is a request that would take far more memory than its size.
//!
//! An empty list entry is two bytes on the wire, and can be hundreds once decoded.

use std::{collections::HashMap, sync::LazyLock};

use prost::{
    Message, Name,
    bytes::Buf,
    encoding::{self, DecodeContext, WireType},
};
use prost_types::{DescriptorProto, FileDescriptorSet};
use tonic::Status;

use crate::{DESCRIPTORS, Invalid, limits};

/// The contract's messages, by the names that fields refer to them with.
static MESSAGES: LazyLock<HashMap<String, DescriptorProto>> = LazyLock::new(|| {
    let files = FileDescriptorSet::decode(DESCRIPTORS).expect("the build wrote them").file;
    let messages = files.iter().flat_map(|file| {
        let named = |m: &DescriptorProto| (format!(".{}.{}", file.package(), m.name()), m.clone());
        file.message_type.iter().map(named)
    });
    messages.collect()
});

/// `encoded` must be in one piece of memory.
pub fn decode<T: Name + Default>(encoded: impl Buf) -> Result<T, Status> {
    // A field takes two bytes or more, so a short request needs no count.
    if encoded.remaining() > 2 * limits::REQUEST_FIELDS && T::NAME.ends_with("Request") {
        count_fields(&format!(".{}", T::full_name()), encoded.chunk(), &mut 0)?;
    }
    T::decode(encoded).map_err(|error| Status::internal(error.to_string()))
}

/// Stops at malformed input, which decoding then reports.
fn count_fields(type_name: &str, mut encoded: &[u8], count: &mut usize) -> Result<(), Invalid> {
    let Some(message) = MESSAGES.get(type_name) else { return Ok(()) };
    while let Some((number, contents)) = next_field(&mut encoded) {
        let Some(field) = message.field.iter().find(|f| f.number() as u32 == number) else {
            continue;
        };
        *count += 1;
        if *count > limits::REQUEST_FIELDS {
            let limit = limits::REQUEST_FIELDS;
            let rule = format!("has too many entries; a request may have {limit} values in all");
            return Err(Invalid::too_large(field.name(), rule));
        }
        count_fields(field.type_name(), contents, count).map_err(|e| e.within(field.name()))?;
    }
    Ok(())
}

/// The field's number and, if it has a length, its contents.
fn next_field<'a>(encoded: &mut &'a [u8]) -> Option<(u32, &'a [u8])> {
    if encoded.is_empty() {
        return None;
    }
    let (number, wire_type) = encoding::decode_key(encoded).ok()?;
    if wire_type != WireType::LengthDelimited {
        encoding::skip_field(wire_type, number, encoded, DecodeContext::default()).ok()?;
        return Some((number, &[]));
    }
    let length = usize::try_from(encoding::decode_varint(encoded).ok()?).ok()?;
    Some((number, encoded.split_off(..length)?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::v1::{Agent, RegisterAgentRequest, Workspace};

    fn decode_agent(checkouts: Vec<Workspace>) -> Result<RegisterAgentRequest, Status> {
        let agent = Some(Agent { checkouts, ..Agent::default() });
        decode(&*RegisterAgentRequest { agent, ..Default::default() }.encode_to_vec())
    }

    #[test]
    fn a_long_list_is_refused_by_name() {
        let status = decode_agent(vec![Workspace::default(); 20_000]).unwrap_err();
        assert!(status.message().starts_with("`agent.checkouts` has too many"), "{status}");
    }

    #[test]
    fn the_longest_valid_lists_pass() {
        let checkout = Workspace {
            cwd: "/srv/app".into(),
            repos: vec!["git.example/acme/app".into(); limits::REPOS],
            threads: vec!["t1".into(); limits::THREADS],
            ..Workspace::default()
        };
        decode_agent(vec![checkout; limits::CHECKOUTS]).unwrap();
    }
}
