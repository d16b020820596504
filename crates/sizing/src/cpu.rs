//! The CPU that a container needs, by its history.

use tailfit_core::{Cores, DAY, HOUR, Series, stats};

use crate::coverage::Coverage;

/// On top of the margin that follows from the series.
const MARGIN: f64 = 0.07;
/// The busy level is this quantile of all use. Older days count in full, since the last may be a weekend.
const BUSY_QUANTILE: f64 = 0.95;
/// It is at least this quantile of recent use, so that it follows a rise.
const RECENT_QUANTILE: f64 = 0.9;
/// A pod that ran for this share of the time may have a role of its own, such as a leader's.
const LONG_LIVED: f64 = 0.5;
/// A point of time over the request is as bad as this many points of unused request.
const COST_OF_EXCESS: f64 = 1.5;
/// Future use is taken to differ from past use by about this share.
const DRIFT: f64 = 0.015;
/// Use is summarised by this many quantiles.
const QUANTILES: usize = 400;
const MOST_RAISE_PERCENT: u32 = 30;
const LEAST_REQUEST: Cores = Cores(0.01);

pub(crate) struct CpuNeed {
    /// What a pod uses when it is busy.
    pub level: Cores,
    /// The share by which the request is over that.
    pub margin: f64,
    pub request: Cores,
    /// The busiest step of any pod.
    pub peak: Cores,
}

/// A busy level, and the factor by which it pays to raise it.
#[derive(Clone, Copy)]
struct Level {
    busy: f64,
    raise: f64,
}

impl CpuNeed {
    pub fn of(all: &[&Series], coverage: Coverage, margin: Option<f64>) -> Self {
        let is_long_lived = |it: &&&Series| {
            all.len() > 1 && it.step() * it.values().count() as f64 > coverage.length() * LONG_LIVED
        };
        let higher = |a: Level, b: Level| if b.busy * b.raise > a.busy * a.raise { b } else { a };
        let of_pods = all.iter().filter(is_long_lived).map(|it| Level::of(&[it], coverage));
        let Level { busy, raise } = of_pods.fold(Level::of(all, coverage), higher);
        let factor = raise * (1.0 + margin.unwrap_or(MARGIN + coverage.short_margin()));
        let request = Cores::from_millicores(Cores(busy * factor).max(LEAST_REQUEST).millicores());
        let peak = Cores(all.iter().flat_map(|it| it.values()).fold(0.0, f64::max));
        Self { level: Cores(busy), margin: factor - 1.0, request, peak }
    }
}

impl Level {
    fn of(all: &[&Series], coverage: Coverage) -> Self {
        // A weight halves with each day of age.
        let points = all.iter().flat_map(|it| it.points());
        let mut weighted = Vec::from_iter(
            points.map(|(time, cores)| (cores, ((time - coverage.last) / DAY).exp2())),
        );
        let recent = stats::weighted_quantile(&mut weighted, RECENT_QUANTILE);
        let mut sorted = Vec::from_iter(weighted.iter().map(|it| it.0));
        let quantiles =
            Vec::from_iter((0..QUANTILES).filter_map(|at| {
                sorted.get((2 * at + 1) * sorted.len() / (2 * QUANTILES)).copied()
            }));
        // Rare long bursts can put the mean above both quantiles.
        let mean = stats::mean(sorted.iter().copied());
        // What it has used all through the last hour may be its new level.
        let last_hour = all
            .iter()
            .flat_map(|it| it.points().rev().take_while(|(time, _)| coverage.last - *time <= HOUR));
        let ongoing = last_hour.map(|it| it.1).reduce(f64::min);
        let busy = recent
            .into_iter()
            .chain(ongoing)
            .chain(stats::quantile(&mut sorted, BUSY_QUANTILE))
            .fold(mean, f64::max);
        Self { busy, raise: best_raise(busy, mean, &quantiles) }
    }
}

/// A little more CPU avoids much excess where use is dense just around the busy level, and little
/// where its peaks are spread out.
fn best_raise(busy: f64, mean: f64, quantiles: &[f64]) -> f64 {
    let cost = |raise: &f64| {
        let request = (busy * raise).max(f64::MIN_POSITIVE);
        let chance_over = |used: &f64| 1.0 / (1.0 + (request / used).powf(1.0 / DRIFT));
        (COST_OF_EXCESS * stats::mean(quantiles.iter().map(chance_over)) - mean / request, *raise)
    };
    let raises = (0..=MOST_RAISE_PERCENT).map(|percent| 1.0 + f64::from(percent) / 100.0);
    raises.map(|it| cost(&it)).min_by(|a, b| a.0.total_cmp(&b.0)).map_or(1.0, |it| it.1)
}
