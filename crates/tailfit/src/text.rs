//! Text for the terminal. Everything passes through [`printable`], so that a name cannot send control codes.

use comfy_table::{CellAlignment, ColumnConstraint, ContentArrangement, presets};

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

#[derive(PartialEq)]
enum Column {
    Name,
    Number,
    Prose,
}

/// A table with a row for each item. It is built column by column.
pub struct Table<T> {
    columns: Vec<(Column, String)>,
    rows: Vec<(T, Vec<String>)>,
}

impl<T: Copy> Table<T> {
    pub fn of(items: impl IntoIterator<Item = T>) -> Self {
        Self { columns: Vec::new(), rows: items.into_iter().map(|it| (it, Vec::new())).collect() }
    }

    pub fn name<C: ToString>(self, title: &str, cell: impl Fn(T) -> C) -> Self {
        self.column(Column::Name, title, cell)
    }

    /// A column that is aligned to the right.
    pub fn number<C: ToString>(self, title: &str, cell: impl Fn(T) -> C) -> Self {
        self.column(Column::Number, title, cell)
    }

    /// A column that wraps to fit a terminal.
    pub fn prose<C: ToString>(self, title: &str, cell: impl Fn(T) -> C) -> Self {
        self.column(Column::Prose, title, cell)
    }

    fn column<C: ToString>(mut self, kind: Column, title: &str, cell: impl Fn(T) -> C) -> Self {
        self.columns.push((kind, printable(title)));
        for (item, cells) in &mut self.rows {
            cells.push(printable(&cell(*item).to_string()));
        }
        self
    }

    /// `None` if there are no rows.
    fn render(self, has_header: bool) -> Option<String> {
        let mut table = comfy_table::Table::new();
        table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
        if let Some(width) = table.width() {
            table.set_width(width.min(WIDEST));
        }
        if has_header {
            table.set_header(self.columns.iter().map(|(_, title)| title));
        }
        table.add_rows(self.rows.into_iter().map(|(_, cells)| cells));
        for (index, (column, (kind, _))) in table.column_iter_mut().zip(&self.columns).enumerate() {
            let gap = if index + 1 == self.columns.len() { 0 } else { 1 + u16::from(has_header) };
            column.set_padding((0, gap));
            if *kind == Column::Number {
                column.set_cell_alignment(CellAlignment::Right);
            }
            if *kind != Column::Prose {
                column.set_constraint(ColumnConstraint::ContentWidth);
            }
        }
        (!table.is_empty()).then(|| table.trim_fmt())
    }
}

/// Blocks of text, with a blank line between them.
#[derive(Default)]
pub struct Text(Vec<String>);

impl Text {
    pub fn lines(self, lines: impl IntoIterator<Item: ToString>) -> Self {
        let lines = Vec::from_iter(lines);
        self.block(Table::of(&lines).prose("", ToString::to_string).render(false))
    }

    pub fn line(self, line: impl ToString) -> Self {
        self.lines([line])
    }

    /// A line to be copied, which never wraps.
    pub fn command(self, line: &str) -> Self {
        self.block(Some(printable(line)))
    }

    pub fn list(self, title: &str, items: impl IntoIterator<Item: ToString>) -> Self {
        let items = Vec::from_iter(items);
        let list = Table::of(&items).name("", |_| "-").prose("", ToString::to_string).render(false);
        self.block(list.map(|list| format!("{}\n{list}", printable(title))))
    }

    pub fn table<T: Copy>(self, table: Table<T>) -> Self {
        self.block(table.render(true))
    }

    fn block(mut self, block: Option<String>) -> Self {
        self.0.extend(block);
        self
    }

    pub fn finish(&self) -> String {
        self.0.join("\n\n") + "\n"
    }
}
