//! Stabilises the controller's settings for a real cluster, and shares the pool among them.

use std::collections::{BTreeMap, VecDeque};

use tailfit_core::{Cores, Millis};
use tailfit_functions::{Controller, Pool, Setting, shield};
use tailfit_k8s::quantity::rounded;

use super::target::Target;
use crate::clock::minutes;

/// A function keeps the highest recommendation of this window, since metrics lag and pods start slowly.
const STABILIZATION_WINDOW: Millis = minutes(1.0);
/// A request stays while the wanted one is within this factor of it.
const SIZE_TOLERANCE: f64 = 1.25;
const SIZE_STEP: Cores = Cores(0.025);

struct History {
    since: Millis,
    recommended: Setting,
    wanted: VecDeque<(Millis, Setting)>,
}

pub(super) struct Recommender {
    controller: Box<dyn Controller + Send>,
    histories: BTreeMap<String, History>,
}

impl Recommender {
    pub fn new(controller: Box<dyn Controller + Send>) -> Self {
        Self { controller, histories: BTreeMap::new() }
    }

    pub fn period(&self) -> Millis {
        self.controller.period()
    }

    /// For each target, what it should have, and what it would get in a larger pool. `pool` holds the
    /// targets' functions, and has passed its check.
    pub fn decide(&mut self, pool: &Pool, targets: &[Target], now: Millis) -> Vec<[Setting; 2]> {
        let mut earlier = std::mem::take(&mut self.histories);
        let history_of = |it: &Target| {
            // Nothing is cut until a whole window has been seen.
            let recommended = it.present();
            let fresh = || History { since: now, recommended, wanted: [(now, recommended)].into() };
            earlier.remove(&it.function.name).unwrap_or_else(fresh)
        };
        let mut histories: Vec<History> = targets.iter().map(history_of).collect();
        let observations =
            targets.iter().zip(&histories).map(|(it, history)| it.observation(history.recommended));
        let wanted = self.controller.decide(&Vec::from_iter(observations));
        let each = targets.iter().zip(&mut histories).zip(wanted);
        let wanted =
            Vec::from_iter(each.map(|((it, history), new)| history.stabilized(it, new, now)));

        let may_cut_all = targets.iter().zip(&histories).all(|(it, history)| {
            it.hold.is_some()
                || it.shrink_hold.is_none() && now - history.since > STABILIZATION_WINDOW
        });
        let allowed = share(pool, targets, &wanted, may_cut_all);
        for ((target, mut history), allowed) in targets.iter().zip(histories).zip(&allowed) {
            history.recommended = *allowed;
            self.histories.insert(target.function.name.clone(), history);
        }
        allowed.into_iter().zip(wanted).map(Into::into).collect()
    }
}

/// While any function must not be cut, a full pool only stops growth. Otherwise the pool is shared
/// out again from nothing, so that the function that came first does not keep all of it.
fn share(pool: &Pool, targets: &[Target], wanted: &[Setting], may_cut_all: bool) -> Vec<Setting> {
    let (mut pinned, mut starts) = (pool.clone(), Vec::new());
    for (function, target) in pinned.functions.iter_mut().zip(targets) {
        let present = target.present();
        if target.hold.is_some() {
            (function.containers, function.cpu) = ([present.containers; 2], [present.cpu; 2]);
        }
        let containers = if may_cut_all { function.containers[0] } else { present.containers };
        starts.push(Setting { containers, ..present });
    }
    let mut allowed = shield(&pinned, &starts, wanted);
    // A function that something else scales keeps the room that it has, and still gets a recommendation.
    for at in (0..targets.len()).filter(|it| targets[*it].hold.is_some()) {
        allowed[at] =
            shield(&pool.only(at), &[Setting::least(&pool.functions[at])], &wanted[at..=at])[0];
    }
    allowed
}

impl History {
    fn stabilized(&mut self, target: &Target, setting: Setting, now: Millis) -> Setting {
        let mut remember = |setting| self.wanted.push_back((now, setting));
        target.shrink_hold.iter().for_each(|_| remember(target.present()));
        target.measured.into_iter().for_each(|_| remember(setting));
        self.wanted.retain(|(time, _)| now - *time <= STABILIZATION_WINDOW);
        let recent = || self.wanted.iter().map(|(_, it)| it);
        let containers = recent().map(|it| it.containers).max().unwrap_or(setting.containers);
        // The scheduler packs by requests, so a pod must not use much more than it asks for.
        let pods = f64::from(containers.max(1));
        let used = target.measured.map_or(Cores::ZERO, |it| it.reading.used / pods);
        let size =
            recent().map(|it| it.cpu).fold(SIZE_STEP * (used / SIZE_STEP).ceil(), Cores::max);
        let is_steady = (size / self.recommended.cpu).ln().abs() < SIZE_TOLERANCE.ln()
            && target.shrink_hold.is_none();
        let cpu = if is_steady { self.recommended.cpu } else { rounded(size) };
        Setting { containers, cpu, ..setting }
    }
}
