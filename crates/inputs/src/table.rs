//! Tables as spreadsheets save them: any common separator, titles above the header, blank rows.

use crate::error::Fault;

const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];
const MAX_TITLE_ROWS: usize = 30;
const MAX_ROWS: usize = 5_000_000;
const MAX_COLUMNS: usize = 20_000;

pub(crate) struct Table {
    pub headers: Vec<String>,
    records: Vec<(usize, csv::StringRecord)>,
    separator: u8,
}

pub(crate) struct Row<'a> {
    table: &'a Table,
    line: usize,
    cells: &'a csv::StringRecord,
}

impl Table {
    /// Parses the table whose header holds the column `key`.
    pub fn parse(text: &str, key: &str) -> Result<Self, Fault> {
        Self::parse_any(text, &[key])
    }

    /// The same for any of `keys`. An error names the first.
    pub fn parse_any(text: &str, keys: &[&str]) -> Result<Self, Fault> {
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
            let is_header = |record: &csv::StringRecord| {
                record.len() > 1
                    && record.iter().any(|cell| keys.iter().any(|key| same_header(cell, key)))
            };
            let Some(header) = records.by_ref().take(MAX_TITLE_ROWS).find(is_header) else {
                continue;
            };
            let mut lines = LineCounter { text: text.as_bytes(), offset: 0, line: 1 };
            let records = records
                .filter(|record| record.iter().any(|cell| !cell.is_empty()) && *record != header)
                // A spreadsheet's `#DIV/0!` is a fault to report, not a comment.
                .filter(|record| !record[0].starts_with("# "))
                .map(|record| (lines.line_of(&record), record))
                .take(MAX_ROWS + 1)
                .collect();
            let headers = header.iter().map(|it| unguarded(it).to_owned()).collect();
            return Self { headers, records, separator }.checked();
        }
        Err(Fault::new(format!(
            "is not a table with a column named {}",
            keys.first().unwrap_or(&"")
        )))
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
        let too_wide = |row: &Row<'_>| row.cells.iter().skip(width).any(|cell| !cell.is_empty());
        if let Some(row) = self.rows().find(too_wide) {
            return Err(row.fault(format!("has more cells than the header's {width}")));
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

/// The `csv` crate places a record at the blank lines before it; users count to the record.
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

/// A name as a cell that no spreadsheet runs, and that is read back as it was.
pub(crate) fn inert(name: &str) -> String {
    format!("{}{name}", if looks_like_formula(name) { "'" } else { "" })
}

fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|it| looks_like_formula(it)).unwrap_or(cell)
}

fn same_header(header: &str, name: &str) -> bool {
    let letters = |text: &str| -> String {
        text.chars().filter(|c| !" _-\"".contains(*c)).flat_map(char::to_lowercase).collect()
    };
    letters(header) == letters(name)
}

impl Row<'_> {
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
    pub fn text(&self, column: Option<usize>) -> Option<&str> {
        self.cells.get(column?).map(unguarded).filter(|cell| !cell.is_empty())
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
            _ => Err(self.cell_fault(column, format!("{text:?} is not a number, zero or more"))),
        }
    }

    fn plain(&self, column: usize, text: &str) -> Result<String, Fault> {
        plain_number(text, self.table.separator).ok_or_else(|| {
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

/// A finite number, or NaN for any usual spelling of a gap.
pub(crate) fn measurement(text: &str) -> Option<f32> {
    let is_gap = ["", "?", "na", "n/a", "#n/a", "null", "none"]
        .iter()
        .any(|it| it.eq_ignore_ascii_case(text));
    if is_gap {
        Some(f32::NAN)
    } else {
        text.replace('−', "-").parse().ok().filter(|it: &f32| !it.is_infinite())
    }
}

/// The number with a point as its only mark, or `None` if a comma could be either kind of mark.
fn plain_number(text: &str, separator: u8) -> Option<String> {
    let text: String = text.chars().filter(|c| !c.is_whitespace() && *c != '\'').collect();
    match (text.rfind(','), text.rfind('.')) {
        (None, _) => Some(text),
        (Some(comma), Some(point)) if comma < point => Some(text.replace(',', "")),
        (Some(_), Some(_)) => Some(text.replace('.', "").replace(',', ".")),
        (Some(comma), None) => {
            let whole = text[..comma].trim_start_matches(['-', '+']);
            let could_group = text[comma + 1..].bytes().take_while(u8::is_ascii_digit).count() == 3
                && whole.len() <= 3
                && !whole.starts_with('0');
            // Spreadsheets separate by semicolons just where the comma is the decimal mark.
            (separator == b';' || !could_group).then(|| text.replace(',', "."))
        }
    }
}
