//! Tables and detail pages.

use std::{fmt::Write, io::stdout};

use ackwell_messages::text::{printable, storable, truncate};
use comfy_table::{ColumnConstraint, ContentArrangement, Row, Table, presets};

use super::{
    exit::CliResult,
    json::Json,
    output::{self, BOLD, DIM, paint},
};

const MAX_CELL_BYTES: usize = 200;
const MAX_BLOCK_BYTES: usize = 16 * 1024;

/// A table with no borders. The first column is never cut, as it is what people copy; the others are cut to fit.
/// A column whose title ends in `?` is left out if it is empty in every row.
pub(super) fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let (mut table, rows) = (Table::new(), Vec::from_iter(rows));
    let is_shown = |index: &usize| !header[*index].ends_with('?') || rows.iter().any(|row| !row[*index].is_empty());
    let shown = Vec::from_iter((0..N).filter(is_shown));
    let header = shown.iter().map(|index| header[*index].trim_end_matches('?'));
    table.load_style(presets::NOTHING).set_truncation_indicator("…").set_header(header);
    for cells in &rows {
        let cells = shown.iter().map(|&index| (index, &cells[index])).map(|(index, cell)| {
            match truncate(cell, MAX_CELL_BYTES) {
                "" => "-".to_owned(),
                start if index > 0 && start.len() < cell.len() => format!("{}…", printable(start)),
                _ => printable(cell).into_owned(),
            }
        });
        let mut row = Row::from(cells);
        row.max_height(1);
        table.add_row(row);
    }
    if let Some((terminal_size::Width(width), _)) = terminal_size::terminal_size_of(stdout()) {
        table.set_content_arrangement(ContentArrangement::Dynamic).set_width(width);
    }
    let widths = table.column_max_content_widths();
    for (index, (column, width)) in table.column_iter_mut().zip(widths).enumerate() {
        column.set_padding((0, 2));
        if index == 0 || width <= 12 {
            column.set_constraint(ColumnConstraint::ContentWidth);
        }
    }
    let mut lines = table.lines();
    let header = paint(&stdout(), BOLD, lines.next().unwrap_or_default().trim_end());
    lines.fold(header + "\n", |text, line| text + line.trim_end() + "\n")
}

/// A value that may be missing, as a cell or a field.
pub(super) fn optional(value: &Option<impl ToString>) -> String {
    value.as_ref().map(ToString::to_string).unwrap_or_default()
}

/// One record: labelled values, then sections.
#[derive(Default)]
pub(super) struct Page(String);

impl Page {
    /// Empty values are left out.
    pub fn fields<L: AsRef<str>>(&mut self, fields: impl IntoIterator<Item = (L, String)>) -> &mut Self {
        let fields: Vec<_> = fields.into_iter().filter(|(_, value)| !value.is_empty()).collect();
        let width = fields.iter().map(|(label, _)| label.as_ref().chars().count()).max().unwrap_or(0).min(48);
        for (label, value) in fields {
            let label = paint(&stdout(), DIM, &format!("{:width$}", label.as_ref()));
            let _ = writeln!(self.0, "{label}  {}", printable(&value));
        }
        self
    }

    pub fn heading(&mut self, title: &str) -> &mut Self {
        let _ = writeln!(self.0, "\n{}", paint(&stdout(), BOLD, title));
        self
    }

    /// A section, unless there are no rows.
    pub fn table<const N: usize>(&mut self, title: &str, header: [&str; N], rows: Vec<[String; N]>) -> &mut Self {
        if !rows.is_empty() {
            self.heading(title).0 += &table(header, rows);
        }
        self
    }

    /// A section with someone's text, JSON or bytes. It is indented, so that no line of it passes for one of ours.
    pub fn block(&mut self, title: &str, content: impl AsRef<[u8]>) -> &mut Self {
        let content = content.as_ref();
        if content.is_empty() {
            return self;
        }
        let start = &content[..content.len().min(MAX_BLOCK_BYTES)];
        let json = Json::parse(ackwell_messages::json::without_bom(start));
        let text = json.map_or_else(|_| storable(start).into_owned(), |json| json.layout(true));
        self.heading(title);
        for line in text.lines() {
            let _ = writeln!(self.0, "  {}", printable(&line.replace('\t', "    ")));
        }
        if start.len() < content.len() {
            let _ = writeln!(self.0, "(the first {} of {} bytes)", start.len(), content.len());
        }
        self
    }

    pub fn print(&self) -> CliResult {
        output::print(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_can_add_no_row_and_an_id_is_never_cut() {
        let id = "i".repeat(300);
        let shown = table(["ID", "CAUSE"], [[id.clone(), "a\nb\x1b[2J".into()]]);
        assert_eq!(shown.lines().count(), 2);
        assert!(shown.contains(&id) && !shown.contains("\x1b[2J"), "{shown}");
    }
}
