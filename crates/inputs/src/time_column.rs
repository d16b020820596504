//! Reads a table's column of times, in the forms that `docs/reference.md` lists.

use std::borrow::Cow;
use std::ops::Range;

use jiff::Timestamp;
use jiff::civil::{DateTime, Time};
use jiff::fmt::{rfc2822, strtime::BrokenDownTime};
use jiff::tz::TimeZone;
use tailfit_core::Millis;

use crate::error::Fault;
use crate::table::{Row, Table};

/// Dates that have only one meaning. Dots are written only where the day comes first.
const DATES: &str = "%F|%Y/%m/%d|%Y.%m.%d|%d.%m.%Y|%d.%m.%y|%d-%b-%Y|%d-%b-%y|%d %b %Y|%d %B %Y|\
    %b %d %Y|%B %d %Y|%a %d %b %Y|%A %d %B %Y|%A %B %d %Y";
const DAY_FIRST: &str = "%d/%m/%Y|%d/%m/%y|%d-%m-%Y|%d-%m-%y";
const MONTH_FIRST: &str = "%m/%d/%Y|%m/%d/%y|%m-%d-%Y|%m-%d-%y";
const TIMES_OF_DAY: &str = "%H:%M:%S%.f|%H:%M|%I:%M:%S%.f %p|%I:%M %p|%I %p";

/// As seconds these would be after the year 5000, so they are milli-, micro- or nanoseconds.
const SUBSECOND_EPOCHS: Range<f64> = 1e11..1e20;
/// The days from 2000 to 2100, as spreadsheets number them.
const SERIAL_DAYS: Range<f64> = 36_526.0..73_051.0;
const SERIAL_DAY_OF_1970: f64 = 25_569.0;

#[derive(Clone, Copy)]
pub(crate) struct TimeColumn {
    column: usize,
    /// The column of dates, if `column` has only the time of day.
    dates: Option<usize>,
    form: Form,
}

#[derive(Clone, Copy)]
enum Form {
    /// Digits such as 202503010930.
    Compact,
    /// A spreadsheet's count of days.
    Serial,
    /// Seconds, or dates. The formats are [`DAY_FIRST`] or [`MONTH_FIRST`].
    Ordinary(&'static str),
}

impl TimeColumn {
    /// Looks at the whole column, since one cell alone may have several meanings.
    pub fn of(table: &Table, column: usize) -> Result<Self, Fault> {
        let cells = || table.rows().filter_map(|row| row.text(Some(column)));
        let is_time =
            |cell: &str| cell.split_once(':').is_some_and(|it| it.0.parse::<u8>().is_ok());
        let dates = table.column("date").filter(|it| *it != column && cells().all(is_time));
        let mut times = Self { column, dates, form: Form::Compact };
        if is_serial(table, column) {
            times.form = Form::Serial;
        } else if !cells().all(|cell| parse_compact(cell).is_some()) {
            times.form = Form::Ordinary(times.date_order(table)?);
        }
        Ok(times)
    }

    /// The first date that fits only one order decides. With no such date, either order will do
    /// if both give the same differences between rows, since only those matter.
    fn date_order(self, table: &Table) -> Result<&'static str, Fault> {
        let (mut first_shift, mut ambiguity) = (None, None);
        for row in table.rows() {
            let Some(text) = self.text(&row).filter(|it| it.contains(['/', '-'])) else { continue };
            match (parse_date(&text, DAY_FIRST), parse_date(&text, MONTH_FIRST)) {
                (Some(_), None) => return Ok(DAY_FIRST),
                (None, Some(_)) => return Ok(MONTH_FIRST),
                (Some(a), Some(b)) if *first_shift.get_or_insert(a - b) != a - b => {
                    let cause = "could have the day or the month first; write dates as 2025-03-01";
                    ambiguity
                        .get_or_insert(row.cell_fault(self.column, format!("{text:?} {cause}")));
                }
                _ => {}
            }
        }
        ambiguity.map_or(Ok(DAY_FIRST), Err)
    }

    fn text<'a>(self, row: &Row<'a>) -> Option<Cow<'a, str>> {
        let time = row.text(Some(self.column))?;
        Some(row.text(self.dates).map_or(time.into(), |date| format!("{date} {time}").into()))
    }

    /// A time with no zone is UTC.
    pub fn read(self, row: &Row<'_>) -> Result<Millis, Fault> {
        let text = &*self.text(row).ok_or_else(|| row.cell_fault(self.column, "is empty"))?;
        let number = row.required(self.column).ok();
        let time = match self.form {
            Form::Compact => parse_compact(text),
            Form::Serial => number
                .map(|days| Millis::from_seconds(((days - SERIAL_DAY_OF_1970) * 86_400.0).round())),
            Form::Ordinary(order) => parse_subsecond_epoch(text)
                .or(number.map(Millis::from_seconds))
                .or_else(|| text.parse().ok().map(millis))
                .or_else(|| utc(text.parse().ok()?))
                .or_else(|| rfc2822::parse(text).ok().map(|it| millis(it.timestamp())))
                .or_else(|| parse_date(text, order).or_else(|| parse_date(text, DATES))),
        };
        let cause = "is neither a number of seconds nor a time such as 2025-03-01T09:30:00Z";
        time.ok_or_else(|| row.cell_fault(self.column, format!("{text:?} {cause}")))
    }
}

/// A date in one of `formats`, which `|` separates, and perhaps a time of day after it.
fn parse_date(text: &str, formats: &str) -> Option<Millis> {
    let text = ["UTC", "GMT", "Z"].iter().find_map(|it| text.strip_suffix(it)).unwrap_or(text);
    let text = text.replace(|it: char| it == ',' || it.is_whitespace(), " ");
    formats.split('|').find_map(|format| {
        let (date, length) = BrokenDownTime::parse_prefix(format, &text).ok()?;
        // `%Y` would also take the 25 of 3/4/25 for a year.
        let date = date.to_date().ok().filter(|it| it.year() >= 1000)?;
        let time = match text.get(length..)?.trim_end() {
            "" => Time::midnight(),
            rest => {
                let rest = rest.strip_prefix([' ', 'T'])?.trim_start();
                TIMES_OF_DAY.split('|').find_map(|format| Time::strptime(format, rest).ok())?
            }
        };
        utc(date.to_datetime(time))
    })
}

fn parse_subsecond_epoch(text: &str) -> Option<Millis> {
    let number = text.parse::<f64>().ok().filter(|it| SUBSECOND_EPOCHS.contains(it))?;
    Some(Millis(number / 1000_f64.powf((number / SUBSECOND_EPOCHS.start).log(1000.0).floor())))
}

/// These digits are no count since 1970, since in any unit that would be before 1977.
fn parse_compact(text: &str) -> Option<Millis> {
    let is_compact = text.starts_with("20") && [8, 12, 14].contains(&text.len());
    utc(is_compact.then(|| DateTime::strptime("%Y%m%d%H%M%S", format!("{text:0<14}")))?.ok()?)
}

/// Such numbers could also be seconds, but not under a header of dates, nor this close together.
fn is_serial(table: &Table, column: usize) -> bool {
    let day =
        |text: &str| text.replace(',', ".").parse().ok().filter(|it| SERIAL_DAYS.contains(it));
    let days: Option<Vec<f64>> =
        table.rows().filter_map(|row| row.text(Some(column))).map(day).collect();
    let is_named = |name: &str| table.column(name) == Some(column);
    let is_close = |pair: &[f64]| pair[0] != pair[1] && (pair[0] - pair[1]).abs() < 0.05;
    let is_date = is_named("date") || is_named("datetime");
    days.is_some_and(|days| is_date || !is_named("time_s") && days.windows(2).any(is_close))
}

fn millis(time: Timestamp) -> Millis {
    Millis(time.as_millisecond() as f64)
}

fn utc(time: DateTime) -> Option<Millis> {
    TimeZone::UTC.to_timestamp(time).ok().map(millis)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(cells: &[&str]) -> Option<Vec<f64>> {
        let table = Table::parse(&format!("time;rps\n{};1", cells.join(";1\n")), &["time"]).ok()?;
        let times = TimeColumn::of(&table, 0).ok()?;
        table.rows().map(|row| times.read(&row).ok().map(Millis::seconds)).collect()
    }

    #[test]
    fn every_spelling_of_a_moment_is_equal() {
        for text in [
            "1742914800",
            "1742914800000",
            "202503251500",
            "20250325150000",
            "1742914800000000",
            "1742914800000000000",
            "2025-03-25T15:00:00Z",
            "2025-03-25 17:00+02:00",
            "2025-03-25 15:00:00",
            "2025/3/25 15:00:00.000",
            "25.03.2025 15:00",
            "25/03/2025 15:00",
            "3/25/25 3:00:00 PM",
            "25-Mar-2025 15:00",
            "March 25, 2025 3:00 pm",
            "Tue, 25 Mar 2025 16:00:00 +0100",
            "2025-03-25 15:00:00 UTC",
            "25 Mar 2025 15:00",
            "25/03/25T15:00:00Z",
            "Mar 25, 2025 3:00\u{202f}PM",
            "Tuesday, March 25, 2025 3 PM",
        ] {
            assert_eq!(read(&[text]), Some(vec![1_742_914_800.0]), "{text}");
        }
    }

    #[test]
    fn the_forms_in_the_reference_are_read() {
        for text in ["2025-03-01T09:30:00Z", "1.3.2025 9:30", "202503010930", "Mar 1, 2025 9:30 AM"]
        {
            assert_eq!(read(&[text]), Some(vec![1_740_821_400.0]), "{text}");
        }
        assert_eq!(
            read(&["3/1/2025 12:00 AM", "3/1/2025 12:00 PM"]).map(|it| it[1] - it[0]),
            Some(43_200.0)
        );
        assert_eq!(
            read(&["45717.375", "45717,375694"]),
            Some(vec![1_740_819_600.0, 1_740_819_660.0])
        );
    }

    #[test]
    fn an_ambiguous_date_is_settled_by_its_column_or_refused() {
        let gap = |cells: &[&str]| read(cells).map(|it| it[1] - it[0]);
        assert_eq!(gap(&["3/4/2025 9:00", "3/4/2025 10:00"]), Some(3600.0));
        assert_eq!(gap(&["3/4/2025", "3/5/2025", "3/13/2025"]), Some(86_400.0));
        assert_eq!(gap(&["3/4/2025", "3/5/2025"]), None);
        for text in [
            "09:30:00",
            "25.03.2025 15:00 CET",
            "25.03.2025 15:00 +01",
            "31/31/2025",
            "Mar 2025",
            "3/2025",
        ] {
            assert_eq!(read(&[text]), None, "{text}");
        }
    }
}
