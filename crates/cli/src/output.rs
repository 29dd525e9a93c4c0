//! Printing. Text from AWS, users and files is escaped here, so that it cannot drive a terminal.

use std::{
    fmt::{Display, Write as _},
    io::{self, ErrorKind, Write as _},
    sync::atomic::{AtomicBool, Ordering},
};

use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result};
pub use rollcall_core::text::count;
use rollcall_core::{
    Facts, Span,
    api::Freshness,
    text::{clip, error_chain, escape, is_unsafe},
};
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default();
pub const HEADING: Style = Style::new().bold();

/// Longer than any name or cause that Rollcall keeps, and short enough to pad other rows to.
const MAX_CELL_CHARS: usize = 1000;

static IS_CLOSED: AtomicBool = AtomicBool::new(false);

/// Has the reader of standard output gone away?
pub fn is_closed() -> bool {
    IS_CLOSED.load(Ordering::Relaxed)
}

/// Prints a line, without its colours unless on a terminal. A closed pipe is no error, so
/// `rollcall has … | head` keeps its exit code.
pub fn line(text: impl Display) -> Result<()> {
    match writeln!(anstream::stdout(), "{text}") {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => IS_CLOSED.store(true, Ordering::Relaxed),
        written => written.context("cannot write to standard output")?,
    }
    Ok(())
}

pub fn json(value: &impl Serialize) -> Result<()> {
    line(escape_json(&serde_json::to_string_pretty(value)?))
}

pub fn json_line(value: &impl Serialize) -> Result<()> {
    line(escape_json(&serde_json::to_string(value)?))
}

pub fn warn(text: impl Display) {
    complain(DOUBTFUL.bold(), "warning", &text.to_string());
}

pub fn error(error: &anyhow::Error) {
    complain(BAD.bold(), "error", &describe(error));
}

/// An error and its causes on one line, with advice if it is the client's.
pub fn describe(error: &anyhow::Error) -> String {
    error.downcast_ref().map_or_else(|| error_chain(error.as_ref()), crate::target::explain)
}

fn complain(style: Style, label: &str, text: &str) {
    // With standard error gone too, there is nowhere left to say so.
    let _: io::Result<()> = writeln!(anstream::stderr(), "{style}{label}:{style:#} {}", escape(&clip(text, 2000)));
}

pub fn warn_if_stale(freshness: Freshness) {
    staleness(freshness).into_iter().for_each(warn);
}

pub fn staleness(freshness: Freshness) -> Option<String> {
    freshness.stale.then(|| match freshness.swept_at {
        None => "no sweep has completed yet, so answers rest on events alone".to_owned(),
        Some(at) => format!("no sweep has completed since {at}; see `rollcall status`"),
    })
}

/// JSON escapes only the first 32 characters by itself.
fn escape_json(json: &str) -> String {
    json.chars().fold(String::with_capacity(json.len()), |mut escaped, c| {
        if c != '\n' && is_unsafe(c) {
            let _ = write!(escaped, "\\u{:04x}", u32::from(c));
        } else {
            escaped.push(c);
        }
        escaped
    })
}

/// A length of time in its largest unit or two, such as `3h12m`.
pub fn age(span: Span) -> String {
    let seconds = span.in_seconds();
    let unit = [(86_400, 3600), (60, 60)].into_iter().find(|&(from, _)| seconds >= from).map_or(1, |(_, unit)| unit);
    Span::seconds(seconds - seconds % unit).to_string()
}

pub struct Cell(String, Style);

impl Cell {
    pub fn new(text: impl Display) -> Self {
        Self::styled(text, Style::new())
    }

    pub fn styled(text: impl Display, style: Style) -> Self {
        Self(escape(&clip(&text.to_string(), MAX_CELL_CHARS)), style)
    }

    pub fn or_dash(text: Option<impl Display>) -> Self {
        text.map_or_else(|| Self::new("-"), Self::new)
    }

    /// The columns `HAS_INSTANCE`, `EXISTS` and `REASON`.
    pub fn verdict(facts: &Facts) -> [Self; 3] {
        let truth = |value| match value {
            Some(true) => Self::styled("true", GOOD),
            Some(false) => Self::styled("false", BAD),
            None => Self::styled("unknown", DOUBTFUL),
        };
        [truth(facts.has_instance), truth(facts.exists), Self::new(facts.reason)]
    }
}

/// Rows in aligned columns. Columns only ever widen, so a table can be printed in instalments.
#[derive(Default)]
pub struct Table {
    widths: Vec<usize>,
    rows: Vec<Vec<Cell>>,
}

impl Table {
    /// `headings` are separated by spaces.
    pub fn new(headings: &str) -> Self {
        let mut table = Self::default();
        table.row(headings.split(' ').map(|heading| Cell::styled(heading, HEADING)));
        table
    }

    pub fn at_least(mut self, widths: &[usize]) -> Self {
        self.widen(widths.iter().copied());
        self
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = Cell>) {
        let cells: Vec<Cell> = cells.into_iter().collect();
        self.widen(cells.iter().map(|cell| cell.0.width()));
        self.rows.push(cells);
    }

    fn widen(&mut self, widths: impl Iterator<Item = usize>) {
        for (column, width) in widths.enumerate() {
            match self.widths.get_mut(column) {
                Some(widest) => *widest = width.max(*widest),
                None => self.widths.push(width),
            }
        }
    }

    /// Prints the rows added since the last call.
    pub fn print(&mut self) -> Result<()> {
        for row in self.rows.drain(..) {
            let mut text = String::new();
            for (Cell(cell, style), width) in row.iter().zip(&self.widths) {
                write!(text, "{style}{cell}{style:#}{:padding$}", "", padding = width - cell.width() + 2)?;
            }
            line(text.trim_end())?;
        }
        Ok(())
    }
}
