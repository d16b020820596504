//! One function's Poisson arrivals. For a given seed, the n-th request is the same under every controller.

use tailfit_core::{LoadProfile, Millis, hash};

use crate::Function;

#[derive(Default)]
pub(super) struct Arrivals {
    seed: u64,
    count: u64,
    column: Option<usize>,
}

impl Arrivals {
    pub fn new(function: &Function, workload: &LoadProfile, seed: u64) -> Self {
        let seed = hash::derive(seed, &function.name);
        Self { seed, count: 0, column: function.column(workload) }
    }

    /// The time of the next request after `time`. `None` if the workload ends first.
    pub fn next(&mut self, workload: &LoadProfile, mut time: Millis) -> Option<Millis> {
        let column = self.column?;
        self.count += 2;
        let mut gaps = -hash::unit(hash::mix(self.seed, self.count)).ln();
        let first = workload.rows.partition_point(|(start, _)| *start <= time).saturating_sub(1);
        for (row, (_, rates)) in workload.rows.iter().enumerate().skip(first) {
            let until = workload.rows.get(row + 1).map_or(workload.end, |(start, _)| *start);
            let expected = rates[column].0 * (until - time).seconds();
            if gaps < expected {
                return Some(time + (until - time) * (gaps / expected));
            }
            (gaps, time) = (gaps - expected, until);
        }
        None
    }

    /// A random number from 0 to 1 that picks the latest request's container, where there is no gateway.
    pub fn routing_draw(&self) -> f64 {
        hash::unit(hash::mix(!self.seed, self.count))
    }

    /// The quantile of the latest request's duration.
    pub fn duration_quantile(&self) -> f64 {
        hash::unit(hash::mix(self.seed, self.count + 1))
    }
}
