//! Lists in columns.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use tabwriter::TabWriter;
use unicode_width::UnicodeWidthStr;

use crate::views::output::escape;

pub(crate) const HEADING: Style = Style::new().bold();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
pub(crate) const PENDING: Style = AnsiColor::Yellow.on_default();
pub(crate) const BAD: Style = AnsiColor::Red.on_default();

/// Aligned columns, coloured only on a terminal.
#[derive(Default)]
pub(crate) struct Table(String);

pub(crate) struct Cell(String);

impl<T: AsRef<str>> From<T> for Cell {
    fn from(text: T) -> Self {
        Self(escape(text.as_ref(), |_| false))
    }
}

impl Cell {
    pub(crate) fn styled(style: Style, text: &str) -> Self {
        Self(format!("{style}{}{style:#}", Self::from(text).0))
    }
}

impl Table {
    pub(crate) fn headed<const N: usize>(headings: [&str; N]) -> Self {
        let mut table = Self::default();
        table.row(headings.map(|heading| Cell::styled(HEADING, heading)));
        table
    }

    pub(crate) fn row<const N: usize>(&mut self, cells: [Cell; N]) {
        self.0 += &cells.map(|cell| cell.0).join("\t");
        self.0.push('\n');
    }

    pub(super) fn aligned(&self) -> io::Result<String> {
        let mut aligned = TabWriter::new(Vec::new()).ansi(true);
        aligned.write_all(self.0.as_bytes())?;
        let aligned = aligned.into_inner().map_err(|error| io::Error::other(error.to_string()))?;
        Ok(String::from_utf8_lossy(&aligned)
            .lines()
            .map(|row| [row.trim_end(), "\n"].concat())
            .collect())
    }

    pub(crate) fn print(&self) -> io::Result<()> {
        anstream::stdout().write_all(self.aligned()?.as_bytes())
    }

    pub(crate) fn plain(&self) -> io::Result<String> {
        Ok(anstream::adapter::strip_str(&self.aligned()?).to_string())
    }
}

/// How many columns of a terminal `text` takes in a cell.
pub(super) fn width(text: &str) -> usize {
    escape(text, |_| false).width()
}

/// `text` as a cell shows it, cut to `columns`.
pub(super) fn fit(text: &str, columns: usize) -> String {
    let text = escape(text, |_| false);
    if text.width() <= columns {
        return text;
    }
    let ends = text.char_indices().map(|(at, _)| at);
    let end = ends.take_while(|&end| text[..end].width() < columns).last().unwrap_or(0);
    format!("{}…", &text[..end])
}
