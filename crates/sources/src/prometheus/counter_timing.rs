//! Detects how often request counters are scraped and updated, and picks rate windows to suit.
//!
//! A collector adds to its span metrics only when it flushes them, once a minute by default. If it
//! is scraped more often, a window holds sometimes n flushes and sometimes n + 1, so a plain `rate`
//! of a steady load swings widely.

use tailfit_core::stats;

use super::client::{Client, Points, Series, gaps};
use super::promql;
use crate::{Result, TimeRange};

const SHORT_PROBE_SECONDS: i64 = 600;
/// Read only if the short probe shows too few changes.
const LONG_PROBE_SECONDS: i64 = 3600;
const MIN_GAPS: usize = 3;
/// A counter that gains this many calls at a time is too busy to stay unchanged by chance.
const BUSY_CALLS: f64 = 10.0;
/// Configured intervals are multiples of these seconds. The likeliest comes first.
const ROUND_SECONDS: [f64; 6] = [60.0, 30.0, 15.0, 10.0, 5.0, 1.0];
/// From this many flushes in a window, one more or less hardly matters.
const MANY_FLUSHES: i64 = 30;
const MIN_FLUSHES: i64 = 2;
/// A window of at least this many flushes may sometimes miss one.
const SEVERAL_FLUSHES: i64 = 6;
/// A window holds two samples even if one is late.
const SCRAPES_IN_WINDOW: f64 = 2.2;
/// A longer pause between calls means that the service is idle, and says nothing about the counter.
const MAX_PAUSE_SECONDS: f64 = 150.0;

/// All times are in seconds.
#[derive(Clone, Debug)]
pub(super) struct CounterTiming {
    /// Between two samples.
    pub scrape: i64,
    /// Between two flushes. `None` unless the counters stay unchanged for several samples at any
    /// load.
    pub flush: Option<i64>,
    /// Between two changes of the busiest counter. At a low rate, this is longer than a scrape or a
    /// flush.
    pause: f64,
    /// For each counter, when it was last seen to change, and the calls that it gained in all.
    last_changes: Vec<(i64, f64)>,
    /// Queries look this far back, so that jitter moves no sample from one step to the next.
    offset: i64,
}

/// A window that is measured in flushes. Its times are in seconds.
struct FlushWindow {
    interval: i64,
    /// The nominal number of flushes. The window may hold one more.
    count: i64,
    /// The number of flushes that it always holds.
    fewest: i64,
    /// Its length, which is a multiple of the scrape interval.
    length: i64,
}

impl CounterTiming {
    /// Measures the counter in `calls` at its busiest time. `None` if its samples cannot be read.
    pub fn probe(
        client: &Client<'_>,
        calls: &str,
        range: TimeRange,
        may_be_flushed: bool,
    ) -> Result<Option<Self>> {
        let Some(selector) = promql::counter(calls) else { return Ok(None) };
        let end = busiest_time(client, calls, range)?;
        let mut raw = Series::new();
        for seconds in [SHORT_PROBE_SECONDS, LONG_PROBE_SECONDS] {
            let probed = TimeRange::ending(end, seconds as f64);
            raw = client.instant(&format!("{selector}[$window]"), probed)?;
            // A time far outside the probe would make every interval absurd.
            let is_near = |time: i64| time.abs_diff(end.as_second()) <= 2 * seconds as u64;
            raw.values_mut().for_each(|points| points.retain(|time, _| is_near(*time)));
            if !may_be_flushed || raw.values().any(|it| changes(it).len() > MIN_GAPS + 1) {
                break;
            }
        }
        Ok(Self::of(&raw, may_be_flushed))
    }

    fn of(raw: &Series, may_be_flushed: bool) -> Option<Self> {
        let interval = |it: &Points| stats::quantile(&mut gaps(it.keys().copied()), 0.5);
        let busiest = raw.values().max_by_key(|it| (changes(it).len(), it.len()))?;
        let (own_scrape, moves) = (interval(busiest)?, changes(busiest));
        let flush = flush_interval(&moves, own_scrape).filter(|_| may_be_flushed);
        // A window that suits only the faster targets would leave the slower ones out of a sum.
        let slow = stats::quantile(&mut Vec::from_iter(raw.values().filter_map(interval)), 0.9)?;
        let scrape = (if flush.is_some() { own_scrape } else { slow } as i64).max(1);
        let last_change = |points: &Points| {
            let moves = changes(points);
            Some((moves.last()?.0, moves.iter().map(|it| it.1).sum()))
        };
        let phase = busiest.keys().next_back()?.rem_euclid(scrape);
        let is_near_step = phase.min(scrape - phase) * 5 < scrape;
        let pause = stats::quantile(&mut gaps(moves.iter().map(|it| it.0)), 0.75);
        Some(Self {
            scrape,
            flush,
            pause: pause.unwrap_or_default().min(MAX_PAUSE_SECONDS),
            last_changes: raw.values().filter_map(last_change).collect(),
            offset: if flush.is_some() && is_near_step { scrape / 2 } else { 0 },
        })
    }

    /// The seconds between two samples that can differ. No shorter change of load is visible.
    pub fn update_interval(&self) -> i64 {
        self.flush.unwrap_or(self.scrape)
    }

    /// The usual seconds between two samples that do differ.
    pub fn change_interval(&self) -> f64 {
        self.pause.max(self.scrape as f64)
    }

    /// The shortest window whose rate is right at any moment.
    pub fn shortest_window(&self) -> i64 {
        match self.flush {
            Some(flush) => flush * MIN_FLUSHES,
            None => (self.change_interval() * SCRAPES_IN_WINDOW).ceil() as i64,
        }
    }

    fn two_sample_window(&self) -> i64 {
        (self.scrape as f64 * SCRAPES_IN_WINDOW).ceil() as i64
    }

    /// `None` where a plain rate will do.
    fn flushes_in(&self, window: i64) -> Option<FlushWindow> {
        let interval = self.flush?;
        let count = ((window + interval / 2) / interval).max(MIN_FLUSHES);
        let scrapes = count * interval / self.scrape;
        // An extra scrape catches a flush that is seen late, but makes the step longer than the
        // step of CPU.
        let (fewest, scrapes) =
            if count < SEVERAL_FLUSHES { (count, scrapes + 1) } else { (count - 1, scrapes) };
        let length = scrapes * self.scrape;
        (count < MANY_FLUSHES).then_some(FlushWindow { interval, count, fewest, length })
    }

    /// `template`, with rates that are right over about `window`.
    pub fn mean(&self, template: &str, window: i64) -> String {
        let Some(FlushWindow { interval, count, fewest, length }) = self.flushes_in(window) else {
            return promql::with_window(template, window.max(self.two_sample_window()));
        };
        // A busy counter's rate is its mean gain in a flush, however many flushes the window holds.
        let exact = |counter: &str| {
            let gain = format!("idelta({counter}[{}s]{})", 3 * self.scrape, self.offset());
            // Prometheus 2 includes both ends of a range, and Prometheus 3 only one.
            let gains = format!("({gain} > 0)[{}ms:{}s]", length * 1000 - 1, self.scrape);
            format!(
                "(((avg_over_time({gains}) >= {BUSY_CALLS}) / {interval} \
                 and (count_over_time({gains}) >= {fewest}) <= {}) \
                 or rate({counter}[$window]))",
                count + 1
            )
        };
        // The first and last samples of this window are a whole number of flushes apart.
        promql::with_window(&promql::with_rates(template, exact), count * interval + self.scrape)
    }

    /// Like [`Self::mean`], for consecutive steps. Their windows overlap so that no time between
    /// two samples is left out.
    pub fn step(&self, template: &str, step: i64) -> String {
        self.mean(template, if self.flush.is_some() { step } else { step + self.scrape })
    }

    /// `template`, with each rate over the last two samples alone.
    pub fn latest(&self, template: &str) -> String {
        let latest = |counter: &str| format!("irate({counter}[$window]{})", self.offset());
        promql::with_window(&promql::with_rates(template, latest), self.two_sample_window())
    }

    fn offset(&self) -> String {
        if self.offset > 0 { format!(" offset {}s", self.offset) } else { String::new() }
    }

    /// The seconds between serving a call and counting it, for the step that ends at `end`.
    pub fn lag(&self, end: i64, step: i64) -> i64 {
        let (newest, length, unseen) = match self.flushes_in(step) {
            Some(FlushWindow { length, .. }) => {
                (end - end.rem_euclid(self.scrape) - self.offset, length, self.scrape / 2)
            }
            None => (end, step, 0),
        };
        let update = self.update_interval();
        let lag = |detected: i64| {
            let age = (newest - detected).rem_euclid(update);
            let updates = (length - age - 1) / update + 1;
            end - newest + age + unseen + (updates * update - step) / 2
        };
        let calls: f64 = self.last_changes.iter().map(|it| it.1).sum();
        let shares =
            self.last_changes.iter().map(|(detected, gain)| lag(*detected) as f64 * gain / calls);
        (shares.sum::<f64>() as i64).max(0)
    }
}

/// At night a counter may stay unchanged because there are no calls, which would hide its flushes.
fn busiest_time(client: &Client<'_>, calls: &str, range: TimeRange) -> Result<jiff::Timestamp> {
    if range.seconds() <= SHORT_PROBE_SECONDS as f64 {
        return Ok(range.end);
    }
    let totals = client.range(&format!("sum({calls}\n)"), range, SHORT_PROBE_SECONDS)?;
    let busiest = totals.values().flatten().max_by(|a, b| a.1.total_cmp(b.1));
    Ok(busiest.and_then(|(time, _)| jiff::Timestamp::from_second(*time).ok()).unwrap_or(range.end))
}

/// When a counter was seen to have grown, and by how much.
fn changes(points: &Points) -> Vec<(i64, f64)> {
    let pairs = points.values().zip(points.iter().skip(1));
    let gains = pairs.map(|(before, (time, value))| (*time, value - before));
    gains.filter(|(_, gain)| *gain > 0.0).collect()
}

/// `None` unless the counter changes at a regular interval that is longer than a scrape.
fn flush_interval(changes: &[(i64, f64)], scrape: f64) -> Option<i64> {
    let mut all = gaps(changes.iter().map(|it| it.0));
    let median = stats::quantile(&mut all, 0.5)?;
    // Each flush is seen up to one scrape late.
    let regular: Vec<f64> =
        all.iter().copied().filter(|gap| (gap - median).abs() < 1.5 * scrape).collect();
    if regular.len() < MIN_GAPS || regular.len() * 3 < all.len() * 2 {
        return None;
    }
    let (mean, error) = (stats::mean(regular.iter().copied()), scrape / regular.len() as f64 + 0.5);
    let gain = stats::quantile(&mut Vec::from_iter(changes.iter().map(|it| it.1)), 0.5)?;
    let may_be_chance = gain < BUSY_CALLS && all.iter().any(|gap| *gap < 1.5 * scrape);
    if may_be_chance || mean - error <= scrape {
        return None;
    }
    let mut rounded = ROUND_SECONDS.iter().map(|unit| (mean / unit).round() * unit);
    rounded.find(|seconds| (seconds - mean).abs() <= error).map(|seconds| seconds as i64)
}

#[cfg(test)]
mod tests {
    use tailfit_core::hash;

    use super::*;

    /// The scrape and flush intervals that ten minutes of this counter show.
    fn detected(scrape: usize, counter: impl Fn(i64) -> i64) -> (i64, Option<i64>) {
        let points = (7..607).step_by(scrape).map(|time| (time, counter(time) as f64)).collect();
        let timing =
            CounterTiming::of(&Series::from([(Default::default(), points)]), true).unwrap();
        (timing.scrape, timing.flush)
    }

    #[test]
    fn a_flush_is_found_at_any_scrape_interval_and_any_rate() {
        for scrape in [5, 10, 15, 25, 30, 45] {
            assert_eq!(detected(scrape, |time| time / 60 * 6000), (scrape as i64, Some(60)));
        }
        assert_eq!(detected(10, |time| time / 15 * 1500), (10, Some(15)));
        assert_eq!(detected(10, |time| time / 60 * 2), (10, Some(60)));
    }

    #[test]
    fn neither_rare_calls_nor_a_pause_pass_for_a_flush() {
        assert_eq!(detected(60, |time| time * 100), (60, None));
        assert_eq!(detected(15, |time| (time.min(200) + (time - 400).max(0)) * 100), (15, None));
        for seed in 0..20 {
            let is_call = |second: &i64| hash::unit(hash::mix(seed, *second as u64)) < 0.05;
            assert_eq!(detected(15, |time| (0..time).filter(is_call).count() as i64), (15, None));
        }
    }
}
