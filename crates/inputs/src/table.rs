//! Tables as spreadsheets save them: any common separator, titles above the header, blank rows.

use crate::error::Fault;
use crate::numbers::{measurement, plain_number, points_group};

const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];
pub(crate) const MAX_TITLE_ROWS: usize = 30;
const MAX_ROWS: usize = 5_000_000;
const MAX_COLUMNS: usize = 20_000;
/// Short rows are padded, so a small file under a long header could fill memory.
const MAX_PADDING: usize = 30_000_000;

pub(crate) struct Table {
    pub headers: Vec<String>,
    records: Vec<(usize, csv::StringRecord)>,
    separator: u8,
    /// Whether its numbers show that a point groups thousands.
    points_group: bool,
}

pub(crate) struct Row<'a> {
    table: &'a Table,
    line: usize,
    cells: &'a csv::StringRecord,
}

impl Table {
    /// Parses the table whose header holds any of `keys`. An error names the first key.
    pub fn parse(text: &str, keys: &[&str]) -> Result<Self, Fault> {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        for separator in SEPARATORS {
            let mut records = csv::ReaderBuilder::new()
                .delimiter(separator)
                .has_headers(false)
                .flexible(true)
                .trim(csv::Trim::All)
                .from_reader(text.as_bytes())
                .into_records()
                .map_while(Result::ok);
            let mut first: Vec<_> = records.by_ref().take(MAX_TITLE_ROWS).collect();
            let Some(at) = header_among(&first, keys) else { continue };
            let (records, header) =
                (first.split_off(at + 1).into_iter().chain(records), &first[at]);
            let mut lines = LineCounter { text: text.as_bytes(), offset: 0, line: 1 };
            let records: Vec<_> = records
                .filter(|record| record.iter().any(|cell| !cell.is_empty()) && record != header)
                // A spreadsheet's `#DIV/0!` is a fault to report, not a comment.
                .filter(|record| !record[0].starts_with("# "))
                .map(|record| (lines.line_of(&record), record))
                .take(MAX_ROWS + 1)
                .collect();
            let headers = header.iter().map(|it| unescape_formula(it).to_owned()).collect();
            let cells = records.iter().flat_map(|(_, record)| record);
            let points_group = points_group(cells, separator);
            return Self { headers, records, separator, points_group }.checked();
        }
        let key = keys.first().unwrap_or(&"");
        Err(Fault::new(format!("is not a table with a column named {key}")))
    }

    fn checked(self) -> Result<Self, Fault> {
        if self.records.len() > MAX_ROWS || self.headers.len() > MAX_COLUMNS {
            return Err(Fault::new(format!("has over {MAX_ROWS} rows or {MAX_COLUMNS} columns")));
        }
        let mut seen = std::collections::HashSet::new();
        let named = || self.headers.iter().filter(|header| !header.is_empty());
        if let Some(twice) = named().find(|header| !seen.insert(header.to_lowercase())) {
            return Err(Fault::new(format!("has two columns named {twice}")));
        }
        if self.records.is_empty() {
            return Err(Fault::new("has a header but no rows"));
        }
        let width = self.headers.len();
        let padding: usize = self.rows().map(|row| width.saturating_sub(row.cells.len())).sum();
        if padding > MAX_PADDING {
            let cause = format!("has rows far shorter than its header, which has {width} cells");
            return Err(Fault::new(cause));
        }
        let too_wide = |row: &Row<'_>| row.cells.iter().skip(width).any(|cell| !cell.is_empty());
        if let Some(row) = self.rows().find(too_wide) {
            return Err(row.fault(format!("has more cells than the header, which has {width}")));
        }
        Ok(self)
    }

    pub fn column(&self, name: &str) -> Option<usize> {
        self.headers.iter().position(|header| same_header(header, name))
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.records.iter().map(|(line, cells)| Row { table: self, line: *line, cells })
    }
}

/// A title such as `Date;01.03.2025` may hold a key too, but has fewer names than the header.
fn header_among(records: &[csv::StringRecord], keys: &[&str]) -> Option<usize> {
    let has_key = |record: &csv::StringRecord| {
        record.len() > 1 && record.iter().any(|cell| keys.iter().any(|key| same_header(cell, key)))
    };
    let is_name = |cell: &&str| cell.starts_with(|it: char| !it.is_ascii_digit());
    let candidates = (0..records.len()).filter(|at| has_key(&records[*at]));
    candidates.rev().max_by_key(|at| records[*at].iter().filter(is_name).count())
}

/// Finds a record's line. The `csv` crate gives the position of the blank lines before it.
struct LineCounter<'a> {
    text: &'a [u8],
    offset: usize,
    line: usize,
}

impl LineCounter<'_> {
    fn line_of(&mut self, record: &csv::StringRecord) -> usize {
        let from = record.position().map_or(self.offset, |position| position.byte() as usize);
        let start = from + self.text[from..].iter().take_while(|&&byte| byte == b'\n').count();
        self.line += self.text[self.offset..start].iter().filter(|&&byte| byte == b'\n').count();
        self.offset = start;
        self.line
    }
}

fn looks_like_formula(text: &str) -> bool {
    text.trim_start().trim_start_matches('\'').starts_with(['=', '+', '-', '@', '#'])
}

/// Puts a `'` before a name that a spreadsheet would run as a formula. Reading removes it again.
pub fn escape_formula(name: &str) -> String {
    format!("{}{name}", if looks_like_formula(name) { "'" } else { "" })
}

fn unescape_formula(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|it| looks_like_formula(it)).unwrap_or(cell)
}

/// A header's letters in lower case, without spaces, dashes, underscores and quotes.
pub(crate) fn letters(header: &str) -> impl Iterator<Item = char> {
    header.chars().filter(|c| !" _-\"".contains(*c)).flat_map(char::to_lowercase)
}

fn same_header(header: &str, name: &str) -> bool {
    letters(header).eq(letters(name))
}

impl<'a> Row<'a> {
    pub fn place(&self) -> String {
        format!("line {}", self.line)
    }

    pub fn fault(&self, cause: impl std::fmt::Display) -> Fault {
        Fault::at(self.place(), cause)
    }

    pub fn cell_fault(&self, column: usize, cause: impl std::fmt::Display) -> Fault {
        Fault::at(format!("line {}, column {}", self.line, self.table.headers[column]), cause)
    }

    /// The cell's text, unless the column or the cell is missing.
    pub fn text(&self, column: Option<usize>) -> Option<&'a str> {
        self.cells.get(column?).map(unescape_formula).filter(|cell| !cell.is_empty())
    }

    /// A finite number, zero or more, read by `parse` once any decimal comma is a point.
    pub fn amount_by(
        &self,
        column: Option<usize>,
        parse: impl Fn(&str) -> Option<f64>,
    ) -> Result<Option<f64>, Fault> {
        let (Some(column), Some(text)) = (column, self.text(column)) else { return Ok(None) };
        let plain = self.plain(column, text)?;
        match parse(&plain) {
            Some(number) if (0.0..1e12).contains(&number) => Ok(Some(number)),
            _ => Err(self.cell_fault(column, format!("{text:?} is not a number of zero or more"))),
        }
    }

    fn plain(&self, column: usize, text: &str) -> Result<String, Fault> {
        plain_number(text, self.table.separator, self.table.points_group).ok_or_else(|| {
            let cause = "could hold a decimal mark or a thousands mark; write it without grouping";
            self.cell_fault(column, format!("{text:?} {cause}"))
        })
    }

    /// A measurement of either sign, or NaN for a gap.
    pub fn measurement(&self, column: usize) -> Result<f32, Fault> {
        let text = self.text(Some(column)).unwrap_or_default();
        measurement(&self.plain(column, text)?)
            .ok_or_else(|| self.cell_fault(column, format!("{text:?} is not a number")))
    }

    pub fn amount(&self, column: Option<usize>) -> Result<Option<f64>, Fault> {
        self.amount_by(column, |text| text.parse().ok())
    }

    /// An amount that must be there.
    pub fn required(&self, column: usize) -> Result<f64, Fault> {
        self.amount(Some(column))?.ok_or_else(|| self.cell_fault(column, "is empty"))
    }

    /// An amount that must be there and above zero.
    pub fn positive(&self, column: usize) -> Result<f64, Fault> {
        let number = self.required(column)?;
        if number > 0.0 { Ok(number) } else { Err(self.cell_fault(column, "must be above zero")) }
    }
}
