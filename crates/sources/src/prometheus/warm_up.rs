//! When pods were warming up, and how much more their calls cost then.

use std::collections::BTreeMap;

use tailfit_core::{Millis, Rps, Usage, WarmUp, stats};

use super::client::Points;
use crate::TimeRange;

/// For this many seconds after it starts, a pod may use CPU to warm up.
pub(super) const WARM_UP_SECONDS: i64 = 150;
/// Warm-up in a smaller share of the time hardly moves a mean or a p95.
const NOTABLE_SHARE: f64 = 0.05;
/// A warm time that is shorter than this share may have another mix of requests than the whole.
const LEAST_WARM_SHARE: f64 = 0.25;
/// So may one in which some service got less than this share of its highest rate.
const LEAST_PEAK_SHARE: f64 = 0.7;
/// Ages count from this many seconds after the container's start, when a quick one is ready.
const USUAL_START_SECONDS: i64 = 10;
/// A curve needs this many steps, of which one must begin within this many seconds of age.
const LEAST_STEPS: usize = 3;
const YOUNG_SECONDS: f64 = 45.0;
const OLDEST_SECONDS: f64 = 300.0;
const HALF_LIVES_SECONDS: [f64; 4] = [20.0, 35.0, 60.0, 100.0];
const MOST_EXTRA: f64 = 10.0;
/// A curve is believed if the standard error of its extra is under this share of it, or under the next.
const MOST_RELATIVE_ERROR: f64 = 0.3;
const NEGLIGIBLE_ERROR: f64 = 0.06;

/// Which part of a range shows the services as they are when they are warm.
#[derive(Debug, PartialEq)]
pub(super) enum Warmth {
    /// Nearly all of it.
    Throughout,
    /// Its longest part in which every pod was warm.
    During(TimeRange),
    /// No part that is long enough, and about as busy as the whole.
    Never,
}

/// `starts` are the Unix seconds at which containers started, in ascending order. A warm time
/// must last `least_seconds`.
pub(super) fn warmth(starts: &[i64], range: TimeRange, least_seconds: f64) -> Warmth {
    let (mut since, end) = (range.start.as_second(), range.end.as_second());
    let mut parts = Vec::new();
    for &start in starts.iter().filter(|it| **it < end).chain([&end]) {
        parts.extend((start > since).then_some((start - since, since)));
        since = since.max(start.saturating_add(WARM_UP_SECONDS));
    }
    let warm: i64 = parts.iter().map(|(length, _)| length).sum();
    let least = least_seconds.max(range.seconds() * LEAST_WARM_SHARE);
    match parts.into_iter().max() {
        _ if warm as f64 >= range.seconds().floor() * (1.0 - NOTABLE_SHARE) => Warmth::Throughout,
        Some((length, since)) if length as f64 >= least => {
            Warmth::During(range.part((since - range.start.as_second()) as f64, length as f64))
        }
        _ => Warmth::Never,
    }
}

impl Warmth {
    /// A warm time counts only if it was about as busy as any other. An HPA starts pods when the load
    /// rises, so the warm time is often the quiet one, which hides the throttling and failures of the peak.
    pub fn unless_quiet(self, rates: &BTreeMap<String, Points>) -> Self {
        let Self::During(range) = self else { return self };
        let times = range.start.as_second() + 1..=range.end.as_second();
        let is_busy = |rates: &Points| {
            let highest = rates.range(times.clone()).map(|it| *it.1).fold(0.0, f64::max);
            rates.values().all(|rate| highest >= rate * LEAST_PEAK_SHARE)
        };
        if rates.values().all(is_busy) { self } else { Self::Never }
    }
}

/// One step in the life of a new pod.
struct YoungStep {
    /// Its ages in seconds, at the start and the end of the step.
    ages: [f64; 2],
    /// The cores that a warm pod would have used.
    expected: f64,
    used: f64,
}

/// Fits the curve of a service's new pods. Each pod comes with its CPU at every `step` seconds, and
/// the time of its start if that is known. `warm` is the usage of warm pods.
pub(super) fn curve(
    pods: &[(&Points, Option<i64>)],
    calls: &Points,
    warm: &Usage,
    step: i64,
) -> Option<WarmUp> {
    let mut counts: BTreeMap<i64, f64> = BTreeMap::new();
    pods.iter()
        .flat_map(|it| it.0.keys())
        .for_each(|time| *counts.entry(*time).or_default() += 1.0);
    // Callers that keep their connections send a new pod less than its share, while older pods remain.
    let is_old =
        |start: &Option<i64>, time: i64| start.is_none_or(|it| (time - it) as f64 > OLDEST_SECONDS);
    let has_old_pod =
        |time| pods.iter().any(|(cpu, start)| cpu.contains_key(&time) && is_old(start, time));
    let young_step = |start: i64, time: i64, used: f64| {
        let age = (time - start - USUAL_START_SECONDS) as f64;
        let (ages, count) = ([age - step as f64, age], *counts.get(&time)?);
        let calls = Rps(*calls.get(&time)? / count);
        let expected = (calls * warm.cpu_per_call + warm.idle.unwrap_or_default()).0;
        // While pods come or go, nothing says what share of the calls this one got.
        let is_settled = counts.get(&(time + step)).is_none_or(|next| *next == count);
        (ages[0] >= 0.0
            && age <= OLDEST_SECONDS
            && is_settled
            && !has_old_pod(time)
            && expected > 0.0)
            .then_some(YoungStep { ages, expected, used })
    };
    let mut steps = Vec::new();
    for (points, start) in pods.iter().filter_map(|(points, start)| Some((*points, (*start)?))) {
        steps.extend(points.iter().filter_map(|(time, used)| young_step(start, *time, *used)));
    }
    if steps.len() < LEAST_STEPS || steps.iter().all(|it| it.ages[0] > YOUNG_SECONDS) {
        return None;
    }
    let fits = HALF_LIVES_SECONDS.into_iter().map(|half_life| fit(&steps, half_life));
    fits.min_by(|a, b| a.1.total_cmp(&b.1))?.0
}

/// The curve with this half-life that has the least squared error, and that error. There is no curve if
/// the steps are too noisy to show whether the pods warm up.
fn fit(steps: &[YoungStep], half_life: f64) -> (Option<WarmUp>, f64) {
    let decay = std::f64::consts::LN_2 / half_life;
    let pair = |YoungStep { ages: [from, to], expected, used }: &YoungStep| {
        let mean_left = ((-decay * from).exp() - (-decay * to).exp()) / (decay * (to - from));
        (mean_left * expected, used - expected)
    };
    let pairs: Vec<(f64, f64)> = steps.iter().map(pair).collect();
    let mean = |of: &dyn Fn(f64, f64) -> f64| stats::mean(pairs.iter().map(|(x, y)| of(*x, *y)));
    let extra = (mean(&|x, y| x * y) / mean(&|x, _| x * x)).clamp(0.0, MOST_EXTRA);
    let error = mean(&|x, y| (y - extra * x).powi(2));
    // A few noisy steps may hide a warm-up, so the extra is raised by its standard error.
    let uncertainty = (error / (pairs.len() - 1) as f64 / mean(&|x, _| x * x)).sqrt();
    let is_clear = uncertainty <= (extra * MOST_RELATIVE_ERROR).max(NEGLIGIBLE_ERROR);
    let (extra, half_life) =
        ((extra + uncertainty).min(MOST_EXTRA), Millis::from_seconds(half_life));
    (is_clear.then_some(WarmUp { extra, half_life }), error)
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    fn between(start: i64, end: i64) -> TimeRange {
        let [start, end] = [start, end].map(|it| Timestamp::from_second(it).unwrap());
        TimeRange { start, end }
    }

    #[test]
    fn the_longest_warm_time_is_used_if_warm_up_took_much_of_the_rest() {
        let of = |starts: &[i64], end| warmth(starts, between(1000, end), 60.0);
        assert_eq!(of(&[0, 800], 1600), Warmth::Throughout);
        assert_eq!(of(&[5000], 90_000), Warmth::Throughout);
        assert_eq!(of(&[990], 1600), Warmth::During(between(1140, 1600)));
        assert_eq!(of(&[0, 1300, 1310], 1600), Warmth::During(between(1000, 1300)));
        assert_eq!(of(&[990, 1160], 1330), Warmth::Never);
    }

    #[test]
    fn a_curve_is_recovered_from_a_new_pod() {
        let real = WarmUp { extra: 1.5, half_life: Millis::from_seconds(35.0) };
        let times = (1..12).map(|index| 20 * index);
        let cost = |second: i64| real.cost_at(Millis::from_seconds(second as f64 - 9.5));
        let cpu = times.clone().map(|end| (end, 0.1 * stats::mean((end - 20..end).map(cost))));
        let (cpu, calls) = (cpu.collect(), times.map(|time| (time, 20.0)).collect());
        let warm = Usage { cpu_per_call: Millis(5.0), ..Usage::default() };
        let found = curve(&[(&cpu, Some(0))], &calls, &warm, 20).unwrap();
        assert!((found.extra - 1.5).abs() < 0.01 && found.half_life == real.half_life, "{found:?}");
        assert_eq!(curve(&[(&cpu, Some(-200))], &calls, &warm, 20), None);
        assert_eq!(curve(&[(&cpu, Some(0)), (&cpu, Some(-900))], &calls, &warm, 20), None);
    }

    #[test]
    fn noise_is_not_taken_for_a_curve() {
        let times = (1..12).map(|index| 20 * index);
        let cpu =
            times.clone().map(|end| (end, if end % 40 == 0 { 0.08 } else { 0.125 })).collect();
        let warm = Usage { cpu_per_call: Millis(5.0), ..Usage::default() };
        let calls = times.map(|time| (time, 20.0)).collect();
        assert_eq!(curve(&[(&cpu, Some(0))], &calls, &warm, 20), None);
    }

    #[test]
    fn a_warm_time_that_lacks_the_peak_is_not_used() {
        let with_peak = |peak: f64| {
            let rates = [("web".into(), [(1100, 50.0), (1300, 50.0), (1500, peak)].into())].into();
            Warmth::During(between(1000, 1300)).unless_quiet(&rates)
        };
        assert_eq!(
            [with_peak(60.0), with_peak(100.0)],
            [Warmth::During(between(1000, 1300)), Warmth::Never]
        );
    }
}
