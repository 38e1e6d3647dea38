//! Keeps a tool's result within what a client takes.

use anyhow::Context as _;

/// The tightest clients allow a result 20 KB.
pub(super) const RESULT_BYTES: usize = 16_000;

/// The blocks of text in a tool's result.
pub(super) type Texts = anyhow::Result<Vec<String>>;

/// Up to `bytes` of the text from `offset`, then where to go on if there is more.
pub(super) fn page(document: &str, offset: usize, bytes: usize) -> Texts {
    let total = document.len();
    let rest = document
        .get(offset..)
        .with_context(|| format!("`offset` must be one that a page gave, up to {total}"))?;
    let text = &rest[..rest.floor_char_boundary(bytes)];
    let end = offset + text.len();
    let more = (end < total).then(|| {
        format!("That is up to byte {end} of {total}. Call `read` with offset {end} for more.")
    });
    Ok([text.to_owned()].into_iter().chain(more).collect())
}

/// The whole lines of `table` that fit in a result, and `rest` if some did not.
pub(super) fn fit(mut table: String, rest: &str) -> String {
    if table.len() > RESULT_BYTES {
        table.truncate(table[..table.floor_char_boundary(RESULT_BYTES)].rfind('\n').unwrap_or(0));
        table += &format!("\n{rest}");
    }
    table
}
