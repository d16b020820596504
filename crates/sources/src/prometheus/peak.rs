//! Finds each service's highest rate, over the shortest window in which it is more than noise.
//!
//! The highest of many short windows is well above the mean even when the load never changes, and a
//! long window flattens a burst. So windows of every length slide over the rates. From each
//! window's rate, the possible noise is subtracted. The window with the highest result is the peak.

use std::collections::BTreeMap;

use jiff::Timestamp;
use tailfit_core::{Peak, Rps, stats};

use super::client::{Client, Points};
use super::counter_timing::CounterTiming;
use super::queries::RequestQueries;
use crate::{Result, TimeRange};

const MAX_WINDOW_SECONDS: i64 = 900;
/// A counter may be read this long after its sample's timestamp.
const SCRAPE_JITTER_SECONDS: f64 = 1.0;
/// A long range is read in parts of this many samples, which bounds the memory.
const SAMPLES_IN_PART: i64 = 8000;
/// VictoriaMetrics repeats an earlier point in place of those of the last 30 s, which would count
/// one flush several times.
const UNSETTLED_SECONDS: f64 = 45.0;

#[derive(Clone, Copy, Debug)]
struct PeakEstimate {
    peak: Peak,
    /// Its rate, less what chance and jitter could have added.
    lower_bound: Rps,
}

/// How a series of rates was sampled. All times are in seconds.
#[derive(Clone, Copy)]
struct RateSampling {
    /// Between two rates.
    step: i64,
    /// Between two flushes, if each shows as one high rate among zeros.
    flush: Option<i64>,
    /// Calls within this time of a step's end may be counted in the wrong step.
    jitter: f64,
    /// All of the time that is searched.
    whole: f64,
}

/// The peaks in `rates`, which are `step` seconds apart, or in every sample if `is_fine`.
pub(super) fn find(
    client: &Client<'_>,
    requests: &RequestQueries,
    range: TimeRange,
    (rates, step): (&BTreeMap<String, Points>, i64),
    is_fine: bool,
) -> Result<BTreeMap<String, Peak>> {
    let timing = requests.timing.as_ref();
    let fine = match timing.filter(|_| is_fine) {
        Some(timing) => peaks_in_raw_samples(client, requests, timing, range)?,
        None => BTreeMap::new(),
    };
    let jitter = timing.and_then(|it| it.flush).map_or(SCRAPE_JITTER_SECONDS, |flush| flush as f64);
    let sampling = RateSampling { step, flush: None, jitter, whole: range.seconds() };
    let peak = |(service, points): (&String, &Points)| {
        let coarse = sampling.highest(points)?;
        // A target that is scraped less often than the rest shows only in the longer steps.
        let fine = fine.get(service).filter(|it| it.peak.rps >= coarse.lower_bound);
        Some((service.clone(), fine.unwrap_or(&coarse).peak))
    };
    Ok(rates.iter().filter_map(peak).collect())
}

fn peaks_in_raw_samples(
    client: &Client<'_>,
    requests: &RequestQueries,
    timing: &CounterTiming,
    range: TimeRange,
) -> Result<BTreeMap<String, PeakEstimate>> {
    let (step, flush) = (timing.scrape, timing.flush);
    let settled = TimeRange::ending(Timestamp::now(), UNSETTLED_SECONDS).start;
    let last = if flush.is_some() { range.end.min(settled) } else { range.end }.as_second();
    let mut end = last - last.rem_euclid(step);
    let query = timing.latest(&requests.calls_by_service());
    let mut best: BTreeMap<String, PeakEstimate> = BTreeMap::new();
    while let Some(time) = Timestamp::from_second(end).ok().filter(|it| *it > range.start) {
        // Parts overlap, so that each window lies whole in one of them.
        let start =
            TimeRange::ending(time, (SAMPLES_IN_PART * step + MAX_WINDOW_SECONDS) as f64).start;
        let part = TimeRange { start: start.max(range.start), end: time };
        for (service, points) in requests.by_service(client.range(&query, part, step)?) {
            let jitter =
                if flush.is_some() { SCRAPE_JITTER_SECONDS } else { usual_jitter(&points, step) };
            let found =
                RateSampling { step, flush, jitter, whole: range.seconds() }.highest(&points);
            let higher = highest_of(found.into_iter().chain(best.remove(&service)));
            best.extend(higher.map(|it| (service, it)));
        }
        end -= SAMPLES_IN_PART * step;
    }
    Ok(best)
}

fn highest_of(candidates: impl Iterator<Item = PeakEstimate>) -> Option<PeakEstimate> {
    candidates.max_by(|a, b| a.lower_bound.0.total_cmp(&b.lower_bound.0))
}

/// How much neighbouring steps usually differ beyond random arrivals, in seconds of calls. This is
/// large when spans come in batches, or when flushes are more frequent than scrapes and not aligned
/// with them.
fn usual_jitter(points: &Points, step: i64) -> f64 {
    let step = step as f64;
    let pairs = points.values().zip(points.values().skip(1)).filter(|(a, b)| a.max(**b) > 0.0);
    let excess = |(a, b): (&f64, &f64)| ((a - b).abs() - 2.0 * ((a + b) / step).sqrt()) / a.max(*b);
    let share = stats::quantile(&mut Vec::from_iter(pairs.map(excess)), 0.75).unwrap_or_default();
    (share * step).max(SCRAPE_JITTER_SECONDS)
}

impl RateSampling {
    fn highest(&self, points: &Points) -> Option<PeakEstimate> {
        let shortest = self.flush.unwrap_or(self.step);
        // The highest of n normal values is seldom a whole deviation above sqrt(2 ln n).
        let deviations = (2.0 * (self.whole / shortest as f64).max(1.0).ln()).sqrt() + 1.0;
        let runs = self.running_totals(points);
        let candidate = |window: i64| {
            let most = runs.iter().filter_map(|it| self.most_calls(it, window)).reduce(f64::max)?;
            let (seconds, rate) = (window as f64, most / window as f64);
            let noise = (deviations * most.sqrt() + rate * self.jitter) / seconds;
            let peak = Peak { rps: Rps(rate), seconds, resolution_seconds: shortest as f64 };
            Some(PeakEstimate { peak, lower_bound: Rps(rate - noise) })
        };
        let multiples = std::iter::successors(Some(1), |it| Some(it + (it / 4).max(1)));
        let windows = multiples.map(|it| it * shortest);
        let longest = MAX_WINDOW_SECONDS.max(shortest);
        highest_of(windows.take_while(|it| *it <= longest).filter_map(candidate))
    }

    /// For each stretch without a gap, the calls from its start to each step.
    fn running_totals(&self, points: &Points) -> Vec<Vec<f64>> {
        let points = Vec::from_iter(points);
        let totals = |run: &[(&i64, &f64)]| {
            let add = |total: &mut f64, (_, rate): &(&i64, &f64)| {
                *total += *rate * self.step as f64;
                Some(*total)
            };
            std::iter::once(0.0).chain(run.iter().scan(0.0, add)).collect()
        };
        points.chunk_by(|a, b| b.0.saturating_sub(*a.0) == self.step).map(totals).collect()
    }

    fn most_calls(&self, totals: &[f64], window: i64) -> Option<f64> {
        let steps = (window / self.step) as usize;
        let calls = totals.iter().zip(totals.iter().skip(steps)).map(|(from, to)| to - from);
        if self.flush.is_some() && window % self.step == 0 {
            // A flush that is seen late shares a window with the next, but only for one step.
            calls.clone().zip(calls.skip(1)).map(|(a, b)| a.min(b)).reduce(f64::max)
        } else {
            calls.reduce(f64::max)
        }
    }
}

#[cfg(test)]
mod tests {
    use tailfit_core::hash;

    use super::*;

    const DAY: i64 = 86_400;

    /// `calls` gives the calls that are counted in the step that ends at a time.
    fn peak(whole: i64, step: i64, flush: Option<i64>, calls: impl Fn(i64) -> f64) -> Peak {
        let rate = |index: i64| (index * step, calls(index * step) / step as f64);
        let points: Points = (1..=whole / step).map(rate).collect();
        let jitter =
            if flush.is_some() { SCRAPE_JITTER_SECONDS } else { usual_jitter(&points, step) };
        RateSampling { step, flush, jitter, whole: whole as f64 }.highest(&points).unwrap().peak
    }

    /// A Poisson count, as the arrivals of a process of rate one that come before `mean`.
    fn poisson(mean: f64, seed: u64, time: i64) -> f64 {
        let (key, mut clock) = (hash::mix(seed, time as u64), 0.0);
        let is_within = |index: &u64| {
            clock -= (1.0 - hash::unit(hash::mix(key, *index))).ln();
            clock < mean
        };
        (0..).take_while(is_within).count() as f64
    }

    #[track_caller]
    fn assert_near(peak: Peak, expected: f64, share: f64) {
        assert!((peak.rps.0 / expected - 1.0).abs() <= share, "{peak:?} is not {expected}");
    }

    #[test]
    fn a_burst_is_found_wherever_it_falls_and_however_long_the_range() {
        for (whole, start) in
            [3600, 7 * DAY].into_iter().flat_map(|it| (900..915).map(move |at| (it, at)))
        {
            let rate =
                |second: i64| if (start..start + 45).contains(&second) { 45.0 } else { 20.0 };
            let found = peak(whole, 15, None, |end| (end - 15..end).map(rate).sum());
            assert_near(found, 45.0, 0.05);
            assert!(found.seconds <= 60.0 && found.resolution_seconds == 15.0);
        }
    }

    #[test]
    fn random_arrivals_neither_make_nor_hide_a_peak() {
        for seed in 0..5 {
            assert_near(peak(DAY, 15, None, |end| poisson(30.0, seed, end)), 2.0, 0.12);
            assert_near(peak(3600, 5, None, |end| poisson(500.0, seed, end)), 100.0, 0.03);
            let mean = |end| if (901..=945).contains(&end) { 225.0 } else { 100.0 };
            assert_near(peak(DAY, 5, None, |end| poisson(mean(end), seed, end)), 45.0, 0.07);
        }
    }

    #[test]
    fn late_scrapes_and_flushes_make_no_peak() {
        let late = |time: i64| hash::unit(hash::mix(0, time as u64));
        let read = |time: i64| 1000.0 * (time as f64 + late(time));
        assert_near(peak(3600, 5, None, |end| read(end) - read(end - 5)), 1000.0, 0.01);

        let flushed = |time: i64| (time / 15 * 1500) as f64;
        assert_near(peak(3600, 20, None, |end| flushed(end) - flushed(end - 20)), 100.0, 0.05);

        for scrape in [10, 25, 30, 45] {
            // A flush that falls on a scrape is seen by it or by the next.
            let flushed = |time: i64| ((time as f64 + late(time) - 0.5) / 60.0).floor() * 6000.0;
            let calls = |end| flushed(end) - flushed(end - scrape);
            assert_near(peak(3600, scrape, Some(60), calls), 100.0, 0.01);
        }
    }
}
