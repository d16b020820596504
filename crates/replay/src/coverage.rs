//! Which parts of a long or heavy workload are played.

use serde::{Deserialize, Serialize};
use tailfit_core::{LoadProfile, Millis, Rps};
use tailfit_services::System;

/// Each controller reaches its steady state in this time, which is not scored.
pub(crate) const WARM_UP: Millis = Millis::from_seconds(300.0);
/// The CPU bursts that one controller's replay may simulate: a few minutes of one core.
const BURSTS: f64 = 1.5e9;
/// A longer workload is cut into windows even if it is light, since every decision takes time.
const LONGEST: Millis = Millis::from_seconds(24.0 * 3600.0);
const SLOT: Millis = Millis::from_seconds(20.0 * 60.0);
const FEWEST_SLOTS: usize = 8;

/// A part of the workload that is played in one go.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stretch {
    /// When it begins.
    pub start: Millis,
    /// How long it lasts.
    pub length: Millis,
    /// The time that it represents, divided by its length.
    pub weight: f64,
}

/// The parts of a workload that are played.
#[derive(Clone, Debug, PartialEq)]
pub struct Coverage {
    /// In order of time.
    pub stretches: Vec<Stretch>,
    /// The share of the load that is played. Costs are divided by it.
    pub scale: f64,
    /// The requests that one controller's replay may simulate.
    pub budget: f64,
}

fn requests(workload: &LoadProfile, stretch: &Stretch) -> f64 {
    workload.mean(stretch.start, stretch.start + stretch.length).0
        * (stretch.length + WARM_UP).seconds()
}

impl Stretch {
    pub(crate) fn whole(length: Millis) -> Self {
        Self { start: Millis::ZERO, length, weight: 1.0 }
    }
}

impl Coverage {
    /// The usual budget for an application.
    pub fn usual_budget(system: &System) -> f64 {
        BURSTS / system.request_cost()
    }

    /// Up to `count` windows at full load, however long they take. `budget` only bounds the warm-up of rivals
    /// that learn before they are played.
    pub fn windows(workload: &LoadProfile, count: usize, budget: f64) -> Self {
        let slots = ((workload.end / SLOT).floor() as usize).max(1);
        let length = workload.end / slots as f64;
        let every = |slot: usize| Stretch { start: length * slot as f64, length, weight: 1.0 };
        let stretches = match count.max(3) {
            count if count < slots => representative(workload, slots, count),
            _ => (0..slots).map(every).collect(),
        };
        Self { stretches, scale: 1.0, budget }
    }

    /// The whole workload if `budget` allows, or else representative windows. If even the fewest windows are
    /// too heavy, `workload` is scaled down.
    pub fn choose(workload: &mut LoadProfile, budget: f64) -> Self {
        let whole = Stretch::whole(workload.end);
        let share = (budget / requests(workload, &whole)).min(LONGEST / workload.end);
        let slots = (workload.end / SLOT).floor() as usize;
        let count = ((share * (workload.end / (SLOT + WARM_UP))) as usize).max(FEWEST_SLOTS);
        let stretches = match share >= 1.0 || slots <= count + count / 4 {
            true => vec![whole],
            false => representative(workload, slots, count),
        };
        let scale =
            (budget / stretches.iter().map(|it| requests(workload, it)).sum::<f64>()).min(1.0);
        // Windows that pass the budget by a little are not worth the error of scaling.
        let scale = if scale > 0.8 { 1.0 } else { scale };
        workload.scale(scale);
        Self { stretches, scale, budget }
    }
}

/// Picks the busiest slot and the slot with the steepest rise. The rest are sorted by load and cut into equal
/// groups, and each group is represented by its most typical slot.
fn representative(workload: &LoadProfile, slots: usize, count: usize) -> Vec<Stretch> {
    let length = workload.end / slots as f64;
    let start = |slot: usize| length * slot as f64;
    let rise = |slot: &usize| {
        let part = |index: usize| {
            let from = start(*slot) + length * (index as f64 / 20.0);
            workload.mean(from, from + length / 20.0)
        };
        (1..20).map(|index| part(index) - part(index - 1)).fold(Rps::ZERO, Rps::max).0
    };
    let means: Vec<Rps> =
        (0..slots).map(|slot| workload.mean(start(slot), start(slot + 1))).collect();
    let mut rest: Vec<usize> = (0..slots).collect();
    rest.sort_by(|a, b| means[*a].0.total_cmp(&means[*b].0));
    let busiest = rest.pop();
    let steepest = rest.iter().map(|slot| (*slot, rise(slot))).max_by(|a, b| a.1.total_cmp(&b.1));
    let steepest = steepest.map(|(slot, _)| slot);
    rest.retain(|slot| Some(*slot) != steepest);

    let groups = count - 2;
    let group = |index: usize| {
        let members = &rest[index * rest.len() / groups..(index + 1) * rest.len() / groups];
        let total: Rps = members.iter().map(|slot| means[*slot]).sum();
        let off = |slot: &&usize| (means[**slot] - total / members.len() as f64).0.abs();
        Some((*members.iter().min_by(|a, b| off(a).total_cmp(&off(b)))?, members.len()))
    };
    let alone = busiest.into_iter().chain(steepest).map(|slot| (slot, 1));
    let mut chosen: Vec<(usize, usize)> = alone.chain((0..groups).filter_map(group)).collect();
    chosen.sort_unstable();
    let stretch = |(slot, count)| Stretch { start: start(slot), length, weight: count as f64 };
    chosen.into_iter().map(stretch).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn week() -> LoadProfile {
        let rate = |minute: u32| {
            let spike = if (5000..5010).contains(&minute) { 4000.0 } else { 0.0 };
            Rps(3000.0 - 2000.0 * (f64::from(minute) / 1440.0 * std::f64::consts::TAU).cos()
                + spike)
        };
        LoadProfile::stepped(Millis::from_seconds(60.0), (0..7 * 1440).map(rate))
    }

    #[test]
    fn windows_stand_for_the_whole_and_hold_its_peak() {
        let (mut workload, whole) = (week(), week());
        let Coverage { stretches, scale, budget } = Coverage::choose(&mut workload, 2e7);
        assert_eq!((stretches.len(), workload.peak()), (8, whole.peak() * scale));
        assert!(stretches.iter().map(|it| requests(&workload, it)).sum::<f64>() <= budget * 1.001);
        let part = |it: &Stretch| {
            whole.mean(it.start, it.start + it.length) * (it.length * it.weight / whole.end)
        };
        let mean: Rps = stretches.iter().map(part).sum();
        assert!((mean / whole.mean(Millis::ZERO, whole.end) - 1.0).abs() < 0.01);
        assert!(stretches.iter().any(|it| it.start == Millis::from_seconds(5000.0 * 60.0)));
    }

    #[test]
    fn a_light_hour_is_played_whole() {
        let mut hour = week().part(Millis::ZERO, Millis::from_seconds(3600.0));
        let coverage = Coverage::choose(&mut hour, 2e7);
        assert_eq!((coverage.stretches, coverage.scale), (vec![Stretch::whole(hour.end)], 1.0));
    }
}
