//! When and why containers ended.

use std::collections::{BTreeMap, BTreeSet};

use super::client::{Labels, Points, Series, label};

/// The longest wait before a container that keeps failing is restarted.
const MAX_BACKOFF_SECONDS: i64 = 330;

pub(super) const BY: &str = "(namespace, pod, container)";

/// Joins the queries that `of` makes for the two metrics of this `name`. kube-state-metrics has one for containers, and
/// one for init containers, which include native sidecars.
pub(super) fn of_any_container(name: &str, of: impl Fn(&str) -> String) -> String {
    ["", "init_"].map(|kind| of(&format!("kube_pod_{kind}container_{name}"))).join(" or ")
}

/// A namespace, a pod and a container. The container is empty for a series of the whole pod.
pub(super) type ContainerKey = [String; 3];

pub(super) fn key(labels: &Labels) -> ContainerKey {
    ["namespace", "pod", "container"].map(|name| {
        labels.get(&format!("exported_{name}")).map_or(label(labels, name), String::as_str).into()
    })
}

pub(super) fn pod_of([namespace, pod, _]: &ContainerKey) -> ContainerKey {
    [namespace.clone(), pod.clone(), String::new()]
}

/// The times of the steps, in seconds.
#[derive(Clone, Copy)]
pub(super) struct TimeGrid {
    pub last: i64,
    pub step: i64,
    /// How old the newest sample of a running container may be.
    pub lag: i64,
}

/// What kube-state-metrics says, by Unix second.
pub(super) struct Terminations {
    /// When a restart was first seen.
    pub restarts: BTreeMap<ContainerKey, BTreeSet<i64>>,
    terminated: Reasons,
    last_terminated: Reasons,
    deleted: BTreeMap<ContainerKey, Points>,
}

/// The times at which each reason is reported. A slot in which the reason changes has both reasons.
type Reasons = BTreeMap<ContainerKey, BTreeMap<String, Points>>;

fn reasons(series: Series) -> Reasons {
    let mut all = Reasons::new();
    for (labels, points) in series {
        // Docker's name for the same.
        let reason = label(&labels, "reason").replace("ContainerCannotRun", "StartError");
        all.entry(key(&labels)).or_default().entry(reason).or_default().extend(points);
    }
    all
}

/// The first reason that is reported from `time` on, and when. If two are reported at once, the one
/// that continues wins.
fn first_reason<'a>(all: &'a Reasons, key: &ContainerKey, time: i64) -> Option<(i64, &'a str)> {
    let from = |(reason, points): (&'a String, &'a Points)| {
        let mut times = points.range(time..).map(|it| *it.0);
        Some((times.next()?, times.next().unwrap_or(i64::MAX), reason.as_str()))
    };
    all.get(key)?.iter().filter_map(from).min().map(|(time, _, reason)| (time, reason))
}

impl Terminations {
    pub fn new(
        restarts: Series,
        terminated: Series,
        last_terminated: Series,
        deleted: Series,
    ) -> Self {
        let rises = |points: &Points| {
            let pairs = points.values().zip(points.iter().skip(1));
            pairs.filter(|(before, now)| now.1 > before).map(|(_, (time, _))| *time).collect()
        };
        Self {
            restarts: restarts.iter().map(|(labels, it)| (key(labels), rises(it))).collect(),
            terminated: reasons(terminated),
            last_terminated: reasons(last_terminated),
            deleted: deleted.into_iter().map(|(labels, points)| (key(&labels), points)).collect(),
        }
    }

    /// Whether a pod of that name was being deleted at some time between these two.
    pub fn is_deleted(&self, key: &ContainerKey, [from, to]: [i64; 2]) -> bool {
        let next = self.deleted.get(&pod_of(key)).and_then(|it| it.range(from..).next());
        next.is_some_and(|(time, _)| *time <= to)
    }

    /// Why the run with samples from `first` to `last` ended. The following run begins at `next`. A
    /// run whose pod was deleted has no reason.
    pub fn reason(
        &self,
        key: &ContainerKey,
        [first, last, next]: [i64; 3],
        grid: TimeGrid,
    ) -> Option<&str> {
        // The previous run's reason may be reported late, and this run's last sample may be later
        // than its end.
        let from = (last - grid.lag).max(first.midpoint(last) + 1);
        let restart = self.restarts.get(key).and_then(|it| it.range(from..).next());
        let of_restart = restart
            .and_then(|time| Some((*time, first_reason(&self.last_terminated, key, *time)?.1)));
        let reported = first_reason(&self.terminated, key, from).into_iter().chain(of_restart);
        let (time, reason) = reported.min_by_key(|it| it.0)?;
        // A StatefulSet's next pod has the same name.
        let is_own = time <= next.min(last + MAX_BACKOFF_SECONDS) + grid.lag;
        // A JVM ends within a moment of being told to, and its last sample may be some slots older than that.
        (is_own && !self.is_deleted(key, [from, time.min(last + grid.lag)])).then_some(reason)
    }

    /// The number of containers that ended for each reason, leaving out deleted pods.
    pub fn counts(&self) -> BTreeMap<String, usize> {
        let mut all: BTreeMap<&String, BTreeSet<&ContainerKey>> = BTreeMap::new();
        for (key, reasons) in self.terminated.iter().chain(&self.last_terminated) {
            let own = reasons.iter().filter(|(_, points)| {
                points.keys().next().is_some_and(|time| !self.is_deleted(key, [*time; 2]))
            });
            own.for_each(|(reason, _)| all.entry(reason).or_default().extend([key]));
        }
        all.into_iter().map(|(reason, keys)| (reason.clone(), keys.len())).collect()
    }
}
