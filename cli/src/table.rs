//! Aligned columns, and the short forms of what goes in them.

use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use drover_model::{Time, Timestamp};

use crate::terminal::{self, escape};

/// Stands in an empty cell, so that every row splits into the same columns.
const EMPTY: &str = "<none>";

static VERBOSE: AtomicBool = AtomicBool::new(false);

pub struct Table<const COLUMNS: usize> {
    /// Each has `COLUMNS` cells, and then one for each call of `add_column`.
    rows: Vec<Vec<String>>,
    /// Whether it has no row but its headings.
    empty: bool,
    gap: &'static str,
}

impl Table<2> {
    /// Rows of `name = value`.
    pub fn fields<const ROWS: usize>(fields: [(&str, &dyn Display); ROWS]) -> Self {
        Self::pairs(fields)
    }

    /// The same, from a map.
    pub fn pairs(pairs: impl IntoIterator<Item = (impl Display, impl Display)>) -> Self {
        let mut table = Self { rows: Vec::new(), empty: true, gap: " = " };
        pairs.into_iter().for_each(|(name, value)| table.row([&name, &value]));
        table
    }
}

impl<const COLUMNS: usize> Table<COLUMNS> {
    pub fn new(headings: [&str; COLUMNS]) -> Self {
        Self { rows: vec![headings.map(str::to_owned).into()], empty: true, gap: "  " }
    }

    pub fn row(&mut self, cells: [&dyn Display; COLUMNS]) {
        self.empty = false;
        self.rows.push(cells.map(cell).into());
    }

    /// Adds a column that a flag asks for, once all the rows are there.
    pub fn add_column(&mut self, heading: &str, cells: impl IntoIterator<Item = impl Display>) {
        let cells = [heading.to_owned()].into_iter().chain(cells.into_iter().map(|it| cell(&it)));
        self.rows.iter_mut().zip(cells).for_each(|(row, cell)| row.push(cell));
    }

    pub fn print(&self) -> Result<()> {
        terminal::raw(self.render().as_bytes())
    }

    pub fn print_or(&self, if_empty: &str) -> Result<()> {
        if self.empty { terminal::line(if_empty) } else { self.print() }
    }

    /// Prints it as a later part of a report, unless it is empty.
    pub fn print_under(&self, title: &str) -> Result<()> {
        if self.empty {
            return Ok(());
        }
        terminal::heading(title)?;
        self.print()
    }

    fn render(&self) -> String {
        let width = |cell: &String| console::measure_text_width(cell);
        let widths = Vec::from_iter((0..self.rows.first().map_or(0, Vec::len)).map(|column| {
            self.rows.iter().filter_map(|row| row.get(column)).map(width).max().unwrap_or(0)
        }));
        let line = |row: &Vec<String>| {
            let pad =
                |(cell, full): (_, &usize)| format!("{cell}{}", " ".repeat(full - width(cell)));
            let cells: Vec<_> = row.iter().zip(&widths).map(pad).collect();
            format!("{}\n", cells.join(self.gap).trim_end())
        };
        self.rows.iter().map(line).collect()
    }
}

fn cell(value: &dyn Display) -> String {
    match value.to_string().as_str() {
        "" => EMPTY.to_owned(),
        text => escape(text, &[]),
    }
}

/// Sets `-verbose`, which every command takes.
pub fn set_verbose(verbose: bool) {
    VERBOSE.store(verbose, Ordering::Relaxed);
}

pub fn is_verbose() -> bool {
    VERBOSE.load(Ordering::Relaxed)
}

/// The start of a UUID, which is enough to name it in a command. With `-verbose`, all of it.
pub fn short(id: impl Display) -> String {
    if is_verbose() { id.to_string() } else { format!("{id:.8}") }
}

/// Several things in one cell.
pub fn joined(items: impl IntoIterator<Item = impl Display>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(",")
}

/// An empty cell for `None`.
pub fn optional(value: Option<impl Display>) -> String {
    joined(value)
}

/// JSON, but for the quotes around a text.
pub fn plain(value: &serde_json::Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

pub fn date_if_set(at: Time) -> String {
    optional(at.get().map(date))
}

pub fn size(bytes: u64) -> String {
    indicatif::BinaryBytes(bytes).to_string()
}

/// An empty cell for a size that is not known.
pub fn size_if_known(bytes: i64) -> String {
    optional(u64::try_from(bytes).ok().filter(|bytes| *bytes > 0).map(size))
}

/// RFC 3339, to the second.
pub fn date(at: Timestamp) -> Timestamp {
    at.to_the_second()
}

pub fn ago(at: Timestamp, now: Timestamp) -> String {
    let secs = (now - at).to_std().as_secs();
    let (minutes, hours, days) = (secs / 60, secs / 3600, secs / 86_400);
    match secs {
        0..60 => format!("{secs}s ago"),
        60..3600 => format!("{minutes}m{}s ago", secs % 60),
        3600..86_400 => format!("{hours}h{}m ago", minutes % 60),
        _ => format!("{days}d{}h ago", hours % 24),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_whatever_the_cells_hold() {
        let mut table = Table::new(["ID", "Class", "Up"]);
        table.row([&"a\nb", &"", &true]);
        table.row([&"é", &"big", &1]);
        assert_eq!(table.render(), "ID    Class   Up\na\\nb  <none>  true\né     big     1\n");
        assert_eq!(Table::fields([("ID", &1), ("Name", &"x")]).render(), "ID   = 1\nName = x\n");
    }

    #[test]
    fn a_character_takes_the_columns_that_a_terminal_gives_it() {
        let table = Table::pairs([("数据库", 1), ("🚀", 2), ("e\u{301}", 3)]);
        assert_eq!(table.render(), "数据库 = 1\n🚀     = 2\ne\u{301}      = 3\n");
    }

    #[test]
    fn a_cell_may_be_wider_than_a_format_string_allows() {
        let mut table = Table::new(["ID", "Up"]);
        table.row([&"x".repeat(70_000), &true]);
        assert_eq!(table.render().find("Up"), Some(70_002));
    }

    #[test]
    fn ages_have_two_units_at_most() {
        for (secs, expected) in [
            (-5, "0s ago"),
            (59, "59s ago"),
            (61, "1m1s ago"),
            (3720, "1h2m ago"),
            (90_000, "1d1h ago"),
        ] {
            assert_eq!(ago(Timestamp(0), Timestamp::from_unix_secs(secs)), expected);
        }
    }
}
