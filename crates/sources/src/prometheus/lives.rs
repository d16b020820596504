//! From containers' series to their runs, each with the reason for which it ended.

use std::collections::{BTreeMap, BTreeSet};

use tailfit_core::{Life, Millis, Slot};

use super::client::{Labels, Points, Series, label};

/// In seconds, before a container that keeps failing is started again.
const LONGEST_BACKOFF: i64 = 330;

/// A namespace, a pod, and a container's name, which is empty for what is of the whole pod.
type Key = [String; 3];

fn key(labels: &Labels) -> Key {
    ["namespace", "pod", "container"].map(|name| {
        labels.get(&format!("exported_{name}")).map_or(label(labels, name), String::as_str).into()
    })
}

fn pod_of([namespace, pod, _]: &Key) -> Key {
    [namespace.clone(), pod.clone(), String::new()]
}

/// The times of the steps, in seconds.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub last: i64,
    pub step: i64,
    /// How old the newest sample of a running container may be.
    pub lag: i64,
}

/// What kube-state-metrics says, by Unix second.
pub(super) struct Ends {
    /// When a restart was first seen.
    restarts: BTreeMap<Key, BTreeSet<i64>>,
    terminated: Reasons,
    last_terminated: Reasons,
    deleted: BTreeMap<Key, Points>,
}

/// A slot in which one reason gives way to another has both.
type Reasons = BTreeMap<Key, BTreeMap<String, Points>>;

fn reasons(series: Series) -> Reasons {
    let mut all = Reasons::new();
    for (labels, points) in series {
        // Docker's name for the same.
        let reason = label(&labels, "reason").replace("ContainerCannotRun", "StartError");
        all.entry(key(&labels)).or_default().entry(reason).or_default().extend(points);
    }
    all
}

/// The first reason that is stated from `time` on, and when. Of two at once, the one that goes on.
fn first_reason<'a>(all: &'a Reasons, key: &Key, time: i64) -> Option<(i64, &'a str)> {
    let from = |(reason, points): (&'a String, &'a Points)| {
        let mut times = points.range(time..).map(|it| *it.0);
        Some((times.next()?, times.next().unwrap_or(i64::MAX), reason.as_str()))
    };
    all.get(key)?.iter().filter_map(from).min().map(|(time, _, reason)| (time, reason))
}

impl Ends {
    pub fn new(
        restarts: Series,
        terminated: Series,
        last_terminated: Series,
        deleted: Series,
    ) -> Self {
        let rises = |points: &Points| {
            points
                .values()
                .zip(points.iter().skip(1))
                .filter(|(before, now)| now.1 > before)
                .map(|it| *it.1.0)
                .collect()
        };
        Self {
            restarts: restarts
                .iter()
                .map(|(labels, points)| (key(labels), rises(points)))
                .collect(),
            terminated: reasons(terminated),
            last_terminated: reasons(last_terminated),
            deleted: deleted.into_iter().map(|(labels, points)| (key(&labels), points)).collect(),
        }
    }

    /// Whether a pod of that name was being deleted at some time between these two.
    fn is_deleted(&self, key: &Key, [from, to]: [i64; 2]) -> bool {
        self.deleted
            .get(&pod_of(key))
            .is_some_and(|it| it.range(from..).next().is_some_and(|(time, _)| *time <= to))
    }

    /// Of the run with samples from `first` to `last`, before one that begins at `next`. A pod that
    /// was told to end has no reason of its own.
    fn reason(&self, key: &Key, [first, last, next]: [i64; 3], grid: Grid) -> Option<&str> {
        // What ended the run before may be seen late, and this one's last sample may outlast it.
        let from = (last - grid.lag).max(first.midpoint(last) + 1);
        let restart = self.restarts.get(key).and_then(|it| it.range(from..).next());
        let of_restart = restart
            .and_then(|time| Some((*time, first_reason(&self.last_terminated, key, *time)?.1)));
        let (time, reason) = [first_reason(&self.terminated, key, from), of_restart]
            .into_iter()
            .flatten()
            .min_by_key(|it| it.0)?;
        // A StatefulSet's next pod has the same name.
        let is_own = time <= next.min(last + LONGEST_BACKOFF) + grid.lag;
        (is_own && !self.is_deleted(key, [from, time.min(last + grid.step)])).then_some(reason)
    }

    /// For each reason, the containers that have it, less those of pods that were told to end.
    pub fn counts(&self) -> BTreeMap<String, usize> {
        let mut all: BTreeMap<&String, BTreeSet<&Key>> = BTreeMap::new();
        for (key, reasons) in self.terminated.iter().chain(&self.last_terminated) {
            let own = reasons.iter().filter(|(_, points)| {
                points.keys().next().is_some_and(|time| !self.is_deleted(key, [*time; 2]))
            });
            own.for_each(|(reason, _)| all.entry(reason).or_default().extend([key]));
        }
        all.into_iter().map(|(reason, keys)| (reason.clone(), keys.len())).collect()
    }
}

struct Run {
    key: Key,
    /// Of its cgroup, if the scrape keeps that.
    id: String,
    first: i64,
    last: i64,
    life: Life,
}

pub(super) struct Lives {
    grid: Grid,
    runs: Vec<Run>,
}

impl Lives {
    /// A run is one cgroup's series of `memory`, or with no `id` what lies between two restarts.
    pub fn new(grid: Grid, memory: Series, ends: &Ends) -> Self {
        let mut runs = Vec::new();
        for (labels, mut points) in memory {
            let (key, id) = (key(&labels), label(&labels, "id"));
            let cuts =
                ends.restarts.get(&key).filter(|_| id.is_empty()).into_iter().flatten().rev();
            let mut parts: Vec<Points> = cuts.map(|time| points.split_off(time)).collect();
            // The slot of a restart may hold the peak of the run before.
            for part in &mut parts {
                part.pop_first();
            }
            for part in parts.iter().chain([&points]) {
                let Some((&first, &last)) = part.keys().next().zip(part.keys().next_back()) else {
                    continue;
                };
                let slot = |time: i64| Slot { memory: value(part, time), ..Slot::default() };
                let [namespace, pod, container] = key.clone();
                let life = Life {
                    namespace,
                    pod,
                    container,
                    start: Millis::from_seconds(first as f64),
                    slots: (first..=last).step_by(grid.step as usize).map(slot).collect(),
                    ..Life::default()
                };
                runs.push(Run { key: key.clone(), id: id.into(), first, last, life });
            }
        }
        runs.sort_by(|a, b| (&a.key, a.first).cmp(&(&b.key, b.first)));
        for at in 0..runs.len() {
            let next = runs.get(at + 1).filter(|it| it.key == runs[at].key).map(|it| it.first);
            let (Run { key, first, last, life, .. }, lately) =
                (&mut runs[at], grid.last - grid.lag);
            life.end =
                ends.reason(key, [*first, *last, next.unwrap_or(grid.last)], grid).map(Into::into);
            life.is_running = life.end.is_none()
                && next.is_none()
                && *last >= lately
                && !ends.is_deleted(key, [lately.max(*first + 1), grid.last]);
        }
        Self { grid, runs }
    }

    /// A container with no such series gets `absent`.
    pub fn add(&mut self, series: Series, field: fn(&mut Slot) -> &mut f32, absent: f32) {
        let series: BTreeMap<(Key, String), Points> = series
            .into_iter()
            .map(|(labels, it)| ((key(&labels), label(&labels, "id").into()), it))
            .collect();
        for Run { key, id, first, life, .. } in &mut self.runs {
            let keys = [
                (key.clone(), id.clone()),
                (key.clone(), String::new()),
                (pod_of(key), String::new()),
            ];
            let points = keys.iter().find_map(|it| series.get(it));
            for (slot, time) in
                life.slots.iter_mut().zip((*first..).step_by(self.grid.step as usize))
            {
                *field(slot) = points.map_or(absent, |it| value(it, time));
            }
        }
    }

    pub fn finish(self) -> Vec<Life> {
        self.runs.into_iter().map(|it| it.life).collect()
    }
}

fn value(points: &Points, time: i64) -> f32 {
    points.get(&time).map_or(f32::NAN, |it| *it as f32)
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;

    fn series(all: &[(&str, &str, Range<i64>, f64)]) -> Series {
        let mut series = Series::new();
        for (name, text, times, value) in all.iter().cloned() {
            let container = if name == "deleted" { "" } else { "app" };
            let labels = [("pod", "web"), ("container", container), (name, text)]
                .map(|(key, it)| (key.into(), it.into()));
            series.entry(labels.into()).or_default().extend(times.map(|it| (it, value)));
        }
        series
    }

    fn told(memory: Series, ends: &Ends) -> Vec<(usize, Option<String>, bool)> {
        let lives = Lives::new(Grid { last: 99, step: 1, lag: 3 }, memory, ends).finish();
        lives.into_iter().map(|it| (it.steps(), it.end, it.is_running)).collect()
    }

    #[test]
    fn each_run_of_a_container_that_restarts_has_its_own_reason() {
        let ends = Ends::new(
            series(&[("", "", 0..31, 0.0), ("", "", 31..70, 1.0), ("", "", 70..100, 2.0)]),
            Series::new(),
            series(&[("reason", "Error", 31..62, 1.0), ("reason", "OOMKilled", 61..100, 1.0)]),
            Series::new(),
        );
        let by_id =
            series(&[("id", "c", 0..30, 1.0), ("id", "b", 30..60, 1.0), ("id", "a", 70..100, 1.0)]);
        let [error, memory] = ["Error", "OOMKilled"].map(|it| Some(it.to_owned()));
        assert_eq!(
            told(by_id, &ends),
            [(30, error.clone(), false), (30, memory.clone(), false), (30, None, true)]
        );
        let merged = series(&[("", "", 0..60, 1.0), ("", "", 70..100, 1.0)]);
        assert_eq!(
            told(merged, &ends),
            [(31, error, false), (28, memory, false), (29, None, true)]
        );
    }

    #[test]
    fn pods_of_one_name_do_not_share_their_ends() {
        for deleted in [0..0, 28..31] {
            let terminated = series(&[("reason", "OOMKilled", 80..100, 1.0)]);
            let ends = Ends::new(
                Series::new(),
                terminated,
                Series::new(),
                series(&[("deleted", "", deleted, 1.0)]),
            );
            let memory = series(&[("id", "a", 0..30, 1.0), ("id", "b", 30..80, 1.0)]);
            assert_eq!(
                told(memory, &ends),
                [(30, None, false), (50, Some("OOMKilled".into()), false)]
            );
        }
    }

    #[test]
    fn a_pod_that_was_told_to_end_did_not_fail() {
        for (deleted_at, end) in [(38, None), (50, Some("StartError".to_owned()))] {
            let terminated = series(&[("reason", "ContainerCannotRun", 41..60, 1.0)]);
            let ends = Ends::new(
                Series::new(),
                terminated,
                Series::new(),
                series(&[("deleted", "", deleted_at..60, 1.0)]),
            );
            assert_eq!(ends.counts().len(), end.iter().count());
            assert_eq!(told(series(&[("id", "a", 0..40, 1.0)]), &ends), [(40, end, false)]);
        }
    }
}
