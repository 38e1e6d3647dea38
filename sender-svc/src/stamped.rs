//! Stamps a handoff and encodes it as a request to receiver-svc.

use prost::{
    Message,
    encoding::{WireType, encode_key, encode_varint, encoded_len_varint},
};
use xfer_proto::{Invalid, stamp, v1::Handoff};

/// The same in `TransferRequest` and `UploadRequest`.
const HANDOFF_FIELD: u32 = 1;
const DOCUMENT_FIELD: u32 = 5;

/// Checks `handoff` and takes its document. Appends a gRPC message that holds it to `requests`,
/// with the one stamp that its origin calls for.
pub(crate) fn append(handoff: &mut Handoff, requests: &mut Vec<u8>) -> Result<(), Invalid> {
    handoff.check()?;
    let line = handoff.workspace().map(stamp::line).unwrap_or_default();
    let document = std::mem::take(&mut handoff.document);
    let body = stamp::strip(&document);

    let document_bytes = line.len() + body.len();
    let handoff_bytes = handoff.encoded_len() + field_bytes(document_bytes);
    requests.reserve(svc_base::PREFIX_BYTES + field_bytes(handoff_bytes));
    svc_base::put_prefix(requests, field_bytes(handoff_bytes));
    start_field(HANDOFF_FIELD, handoff_bytes, requests);
    handoff.encode_raw(requests);
    // Written in two parts, so that the document is copied once.
    start_field(DOCUMENT_FIELD, document_bytes, requests);
    requests.extend_from_slice(line.as_bytes());
    requests.extend_from_slice(body.as_bytes());
    Ok(())
}

fn start_field(number: u32, length: usize, buffer: &mut Vec<u8>) {
    encode_key(number, WireType::LengthDelimited, buffer);
    encode_varint(length as u64, buffer);
}

/// The size of a field that holds `length` bytes, with its key and its length.
fn field_bytes(length: usize) -> usize {
    1 + encoded_len_varint(length as u64) + length
}
