//! Load over time.

use crate::{Millis, Rps};

/// Rates that each hold until the next row.
#[derive(Clone, Debug, PartialEq)]
pub struct LoadProfile {
    /// The name of each rate: `rps` for all requests, or else an API or a function.
    pub columns: Vec<String>,
    /// When each row begins, in order and from zero, and its rates.
    pub rows: Vec<(Millis, Vec<Rps>)>,
    /// When the last row ends.
    pub end: Millis,
}

impl LoadProfile {
    /// The column that counts all requests.
    pub const TOTAL: &str = "rps";

    /// Rates of all requests, at equal steps.
    pub fn stepped(step: Millis, rates: impl IntoIterator<Item = Rps>) -> Self {
        let row = |(index, rate): (usize, Rps)| (step * index as f64, vec![rate]);
        let rows: Vec<_> = rates.into_iter().enumerate().map(row).collect();
        Self { columns: vec![Self::TOTAL.into()], end: step * rows.len() as f64, rows }
    }

    fn row_at(&self, time: Millis) -> usize {
        self.rows.partition_point(|(start, _)| *start <= time).saturating_sub(1)
    }

    /// Each column's rate. The first row also holds before the start, and the last after the end.
    pub fn at(&self, time: Millis) -> &[Rps] {
        self.rows.get(self.row_at(time)).map_or(&[], |(_, rates)| rates)
    }

    /// All columns together.
    pub fn total_at(&self, time: Millis) -> Rps {
        self.at(time).iter().copied().sum()
    }

    /// The total of each row.
    pub fn totals(&self) -> impl Iterator<Item = Rps> {
        self.rows.iter().map(|(_, rates)| rates.iter().copied().sum())
    }

    /// The highest total.
    pub fn peak(&self) -> Rps {
        self.totals().fold(Rps::ZERO, Rps::max)
    }

    /// The mean total from one time to a later one.
    pub fn mean(&self, from: Millis, to: Millis) -> Rps {
        let (mut time, mut sum) = (from, Rps::ZERO);
        for row in self.row_at(from)..=self.row_at(to) {
            let until = self.rows.get(row + 1).map_or(to, |(start, _)| start.min(to));
            sum += self.total_at(time) * ((until - time) / (to - from));
            time = until;
        }
        sum
    }

    /// A profile with only this column.
    pub fn only(&self, column: usize) -> Self {
        let rows = self.rows.iter().map(|(start, rates)| (*start, vec![rates[column]]));
        Self { columns: vec![self.columns[column].clone()], rows: rows.collect(), end: self.end }
    }

    /// Multiplies every rate.
    pub fn scale(&mut self, factor: f64) {
        self.rows.iter_mut().flat_map(|(_, rates)| rates).for_each(|rate| *rate = *rate * factor);
    }

    /// The part between two times, shifted to start at zero.
    pub fn part(&self, from: Millis, to: Millis) -> Self {
        let rows = self.rows[self.row_at(from)..].iter().take_while(|(start, _)| *start < to);
        let rows = rows.map(|(start, rates)| ((*start - from).max(Millis::ZERO), rates.clone()));
        Self { columns: self.columns.clone(), rows: rows.collect(), end: to - from }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_holds_until_the_next_row() {
        let profile = LoadProfile::stepped(Millis(1000.0), [10.0, 30.0, 20.0].map(Rps));
        assert_eq!(profile.total_at(Millis(1999.0)), Rps(30.0));
        assert_eq!(profile.mean(Millis(500.0), Millis(2500.0)), Rps(22.5));
        assert_eq!(profile.mean(Millis(-1000.0), Millis(1000.0)), Rps(10.0));
        assert_eq!(profile.mean(Millis(2000.0), Millis(9000.0)), Rps(20.0));
        let part = profile.part(Millis(1500.0), Millis(2500.0));
        assert_eq!(part.mean(Millis::ZERO, part.end), Rps(25.0));
    }
}
