//! A table's column of times, however they are spelled. A time with no zone is UTC.

use std::borrow::Cow;
use std::ops::Range;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use tailfit_core::Millis;

use crate::error::Fault;
use crate::table::{Row, Table};

/// As seconds since 1970 this is three thousand years away, so from here on a number is of a smaller unit.
const MILLISECONDS_FROM: f64 = 1e11;
const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const IDLE_WORDS: [&str; 12] =
    ["mon", "tue", "wed", "thu", "fri", "sat", "sun", "t", "z", "utc", "gmt", "at"];

/// The days from 2000 to 2100, as spreadsheets number them.
const SERIAL_DAYS: Range<f64> = 36_526.0..73_051.0;
const SERIAL_1970: f64 = 25_569.0;

#[derive(Clone, Copy)]
pub(crate) struct TimeColumn {
    column: usize,
    /// The column of dates, if `column` has only the time of day.
    dates: Option<usize>,
    form: Form,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// A date such as 01/02/2025 is in February.
    DayFirst,
    MonthFirst,
    /// Such as 202503010930.
    Compact,
    /// A spreadsheet's count of days.
    Serial,
}

impl TimeColumn {
    /// The whole column decides how its cells are read.
    pub fn of(table: &Table, column: usize) -> Result<Self, Fault> {
        let all = |is_so: fn(&str) -> bool| {
            table.rows().filter_map(|row| row.text(Some(column)).map(is_so)).all(|it| it)
        };
        let dates = table.column("date").filter(|it| *it != column && all(is_time_of_day));
        let [days, months, compact, serial] =
            [Form::DayFirst, Form::MonthFirst, Form::Compact, Form::Serial].map(|form| Self {
                column,
                dates,
                form,
            });
        if all(|it| from_compact(it).is_some()) {
            return Ok(compact);
        }
        if are_serial(table, column) {
            return Ok(serial);
        }
        let (mut first_shift, mut doubt) = (None, None);
        for row in table.rows() {
            let text = &days.text(&row).unwrap_or_default();
            match (days.spelled(text), months.spelled(text)) {
                (Some(_), None) => return Ok(days),
                (None, Some(_)) => return Ok(months),
                // Only differences matter, so within one day either reading will do.
                (Some(one), Some(other))
                    if *first_shift.get_or_insert(one - other) != one - other =>
                {
                    let cause = format!(
                        "{text:?} could have the day or the month first; write dates as 2025-03-01"
                    );
                    doubt.get_or_insert_with(|| row.cell_fault(column, cause));
                }
                _ => {}
            }
        }
        doubt.map_or(Ok(days), Err)
    }

    fn text<'a>(self, row: &'a Row<'_>) -> Option<Cow<'a, str>> {
        let own = row.text(Some(self.column))?;
        Some(row.text(self.dates).map_or(own.into(), |date| format!("{date} {own}").into()))
    }

    pub fn read(self, row: &Row<'_>) -> Result<Millis, Fault> {
        let text = &*self.text(row).ok_or_else(|| row.cell_fault(self.column, "is empty"))?;
        if let Some(time) = (self.form == Form::Compact).then(|| from_compact(text)).flatten() {
            return Ok(time);
        }
        if self.form == Form::Serial {
            let days = row.required(self.column)? - SERIAL_1970;
            return Ok(Millis::from_seconds((days * 86_400.0).round()));
        }
        if let Some(number) =
            text.parse::<f64>().ok().filter(|it| (MILLISECONDS_FROM..1e20).contains(it))
        {
            return Ok(Millis(
                number / 1000_f64.powf((number / MILLISECONDS_FROM).log(1000.0).floor()),
            ));
        }
        let zoned = || {
            text.parse()
                .or_else(|_| jiff::fmt::rfc2822::parse(text).map(|it| it.timestamp()))
                .ok()
                .map(millis)
        };
        match text.contains([':', '/'])
            || text.matches(['-', '.']).count() >= 2
            || text.contains(char::is_alphabetic) && text.contains([' ', '-'])
        {
            false => row.required(self.column).map(Millis::from_seconds),
            true => zoned()
                .or_else(|| self.spelled(text))
                .or_else(|| unzoned(text.parse().ok()?))
                .ok_or_else(|| {
                    row.cell_fault(
                        self.column,
                        format!(
                            "{text:?} is neither seconds nor a time such as 2025-03-01T09:30:00Z"
                        ),
                    )
                }),
        }
    }

    /// A date of numbers or with its month's name, and perhaps a time of day after it.
    fn spelled(self, text: &str) -> Option<Millis> {
        let text = text.to_lowercase();
        let (mut month, mut half) = (None, None);
        for word in text.split(|it: char| !it.is_alphabetic()).filter(|it| !it.is_empty()) {
            let stem = word.get(..3).unwrap_or(word);
            match MONTHS.iter().position(|it| *it == stem) {
                Some(at) => month = Some(at as i8 + 1),
                None if word == "am" || word == "pm" => {
                    half = Some(if word == "pm" { 12 } else { 0 })
                }
                None => IDLE_WORDS.contains(&stem).then_some(())?,
            }
        }
        let numbers: Vec<&str> =
            text.split(|it: char| !it.is_ascii_digit()).filter(|it| !it.is_empty()).collect();
        let ((year, month, day), time) = match (month, &numbers[..]) {
            (Some(month), [year, day, time @ ..]) if year.len() == 4 => ((year, month, day), time),
            (Some(month), [day, year, time @ ..]) => ((year, month, day), time),
            (None, [year, month, day, time @ ..]) if year.len() == 4 => {
                ((year, month.parse().ok()?, day), time)
            }
            // Dots are written only where the day comes first.
            (None, [day, month, year, time @ ..])
                if self.form == Form::DayFirst
                    || text.trim_start_matches(|it: char| it.is_ascii_digit()).starts_with('.') =>
            {
                ((year, month.parse().ok()?, day), time)
            }
            (None, [month, day, year, time @ ..]) => ((year, month.parse().ok()?, day), time),
            _ => return None,
        };
        // Colons belong to the time alone, and a zone's offset would pass for more of it.
        let after_hour = text.split_once(':').map_or("", |it| it.1);
        (text.matches(':').count() == time.len().saturating_sub(1).min(2)
            && time.len() <= 4
            && !after_hour.contains(['+', '-']))
        .then_some(())?;
        let part = |at: usize| time.get(at).map_or(Some(0), |it| it.parse::<i8>().ok());
        let hour = half.map_or(part(0), |half| {
            Some(part(0).filter(|it| (1..=12).contains(it))? % 12 + half)
        })?;
        let year =
            year.parse::<i16>().ok().map(|it| if year.len() <= 2 { it + 2000 } else { it })?;
        let fraction: f64 = time.get(3).map_or(Some(0.0), |it| format!("0.{it}").parse().ok())?;
        Some(
            unzoned(
                DateTime::new(year, month, day.parse().ok()?, hour, part(1)?, part(2)?, 0).ok()?,
            )? + Millis((1000.0 * fraction).floor()),
        )
    }
}

/// Seconds could be such numbers too, but not under a header of dates, nor so close together.
fn are_serial(table: &Table, column: usize) -> bool {
    let day =
        |text: &str| text.replace(',', ".").parse().ok().filter(|it| SERIAL_DAYS.contains(it));
    let days: Option<Vec<f64>> =
        table.rows().filter_map(|row| row.text(Some(column))).map(day).collect();
    let is_named = |name: &str| table.column(name) == Some(column);
    let is_close = |pair: &[f64]| pair[0] != pair[1] && (pair[0] - pair[1]).abs() < 0.05;
    days.is_some_and(|it| {
        is_named("date")
            || is_named("datetime")
            || !is_named("time_s") && it.windows(2).any(is_close)
    })
}

fn is_time_of_day(text: &str) -> bool {
    text.split_once(':').is_some_and(|(hour, _)| hour.parse::<u8>().is_ok())
}

/// As a count since 1970 in any unit, these digits would be before 1977.
fn from_compact(text: &str) -> Option<Millis> {
    let is_compact = text.starts_with("20") && [8, 12, 14].contains(&text.len());
    unzoned(is_compact.then(|| DateTime::strptime("%Y%m%d%H%M%S", format!("{text:0<14}")))?.ok()?)
}

fn millis(time: Timestamp) -> Millis {
    Millis(time.as_millisecond() as f64)
}

fn unzoned(time: DateTime) -> Option<Millis> {
    TimeZone::UTC.to_timestamp(time).ok().map(millis)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(cells: &[&str]) -> Option<Vec<f64>> {
        let table = Table::parse(&format!("time;rps\n{};1", cells.join(";1\n")), "time").ok()?;
        let clock = TimeColumn::of(&table, 0).ok()?;
        table.rows().map(|row| clock.read(&row).ok().map(Millis::seconds)).collect()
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
        ] {
            assert_eq!(read(&[text]), Some(vec![1_742_914_800.0]), "{text}");
        }
    }

    #[test]
    fn a_doubtful_date_is_settled_by_its_column_or_refused() {
        let gap = |cells: &[&str]| read(cells).map(|it| it[1] - it[0]);
        assert_eq!(gap(&["3/4/2025 9:00", "3/4/2025 10:00"]), Some(3600.0));
        assert_eq!(gap(&["3/4/2025", "3/5/2025", "3/13/2025"]), Some(86_400.0));
        assert_eq!(gap(&["3/4/2025", "3/5/2025"]), None);
        for text in ["09:30:00", "25.03.2025 15:00 CET", "25.03.2025 15:00 +01", "31/31/2025"] {
            assert_eq!(read(&[text]), None, "{text}");
        }
    }
}
