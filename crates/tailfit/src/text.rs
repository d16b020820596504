//! Text for the terminal. Everything passes through [`printable`], so that a name cannot send control codes.

use comfy_table::{CellAlignment, ColumnConstraint, ContentArrangement, Table, presets};

/// Wider lines are hard to read even where they fit.
const WIDEST: u16 = 132;

/// Escapes line breaks, terminal control codes and marks that reorder text.
pub fn printable(text: &str) -> String {
    let is_hazard =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars()
        .map(|c| if is_hazard(c) { c.escape_default().to_string() } else { c.into() })
        .collect()
}

#[derive(Clone, Copy, PartialEq)]
pub enum Column<'a> {
    Name(&'a str),
    Number(&'a str),
    /// It wraps to fit a terminal.
    Prose(&'a str),
}

/// Blocks of text, with a blank line between them.
#[derive(Default)]
pub struct Text {
    blocks: Vec<String>,
}

impl Text {
    pub fn lines<T: AsRef<str>>(&mut self, lines: impl IntoIterator<Item = T>) -> &mut Self {
        self.grid(
            &[Column::Prose("")],
            false,
            lines.into_iter().map(|line| vec![line.as_ref().to_owned()]),
        )
    }

    /// A line to be copied, which never wraps.
    pub fn command(&mut self, line: &str) -> &mut Self {
        self.blocks.push(printable(line));
        self
    }

    pub fn list<T: AsRef<str>>(
        &mut self,
        title: &str,
        items: impl IntoIterator<Item = T>,
    ) -> &mut Self {
        let rows = items.into_iter().map(|item| vec!["-".into(), item.as_ref().to_owned()]);
        let before = self.blocks.len();
        self.grid(&[Column::Name(""), Column::Prose("")], false, rows);
        if let Some(block) = self.blocks.get_mut(before) {
            block.insert_str(0, &format!("{}\n", printable(title)));
        }
        self
    }

    pub fn table(
        &mut self,
        columns: &[Column<'_>],
        rows: impl IntoIterator<Item = Vec<String>>,
    ) -> &mut Self {
        self.grid(columns, true, rows)
    }

    fn grid(
        &mut self,
        columns: &[Column<'_>],
        has_header: bool,
        rows: impl IntoIterator<Item = Vec<String>>,
    ) -> &mut Self {
        let mut table = Table::new();
        table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
        if let Some(width) = table.width() {
            table.set_width(width.min(WIDEST));
        }
        if has_header {
            table.set_header(columns.iter().map(
                |(Column::Name(title) | Column::Number(title) | Column::Prose(title))| {
                    printable(title)
                },
            ));
        }
        table.add_rows(
            rows.into_iter().map(|row| row.iter().map(|cell| printable(cell)).collect::<Vec<_>>()),
        );
        for (index, (column, kind)) in table.column_iter_mut().zip(columns).enumerate() {
            let gap = if index + 1 == columns.len() { 0 } else { 1 + u16::from(has_header) };
            column.set_padding((0, gap));
            if let Column::Number(_) = kind {
                column.set_cell_alignment(CellAlignment::Right);
            }
            if !matches!(kind, Column::Prose(_)) {
                column.set_constraint(ColumnConstraint::ContentWidth);
            }
        }
        self.blocks.extend((!table.is_empty()).then(|| table.trim_fmt()));
        self
    }

    pub fn finish(&self) -> String {
        self.blocks.join("\n\n") + "\n"
    }
}
