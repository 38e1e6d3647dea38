//! The framing of messages between this command's own processes.

/// `message` as one line of JSON.
pub(crate) fn encode(message: &impl serde::Serialize) -> std::io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}
