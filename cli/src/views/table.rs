//! Lists in columns.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use tabwriter::TabWriter;
use xfer_proto::v1::{Outcome, State};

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

    pub(crate) fn state(state: State) -> Self {
        let style = match state {
            State::Acked => GOOD,
            State::Queued | State::Delivered => PENDING,
            _ => BAD,
        };
        Self::styled(style, &state.word())
    }

    pub(crate) fn outcome(outcome: Outcome) -> Self {
        let style = match outcome {
            Outcome::Unspecified => return "-".into(),
            Outcome::Done => GOOD,
            Outcome::Waiting | Outcome::Working => PENDING,
            Outcome::Failed | Outcome::Cancelled => BAD,
        };
        Self::styled(style, &outcome.word())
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

    fn aligned(&self) -> io::Result<String> {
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
