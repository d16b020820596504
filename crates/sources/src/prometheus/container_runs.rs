//! Splits containers' series into runs, each with the reason why it ended.

use std::collections::BTreeMap;

use tailfit_core::{ContainerRun, Millis, UsageSample};

use super::client::{Labels, Points, Series, label};
use super::terminations::{ContainerKey, Terminations, TimeGrid, key, pod_of};

struct Run {
    key: ContainerKey,
    /// The id of its cgroup. Empty if the scrape drops that label.
    id: String,
    first: i64,
    last: i64,
    life: ContainerRun,
}

pub(super) struct ContainerRuns {
    grid: TimeGrid,
    runs: Vec<Run>,
}

impl ContainerRuns {
    /// A run is one cgroup's series of `memory`. If series have no `id`, a run is the time between
    /// two restarts.
    pub fn new(grid: TimeGrid, memory: Series, terminations: &Terminations) -> Self {
        let mut runs = Vec::new();
        for (labels, mut points) in memory {
            let (key, id) = (key(&labels), label(&labels, "id"));
            let restarts = terminations.restarts.get(&key).filter(|_| id.is_empty());
            let cuts = restarts.into_iter().flatten().rev();
            let mut parts: Vec<Points> = cuts.map(|time| points.split_off(time)).collect();
            // The slot of a restart may hold the peak of the run before.
            for part in &mut parts {
                part.pop_first();
            }
            for part in parts.iter().chain([&points]) {
                let Some((&first, &last)) = part.keys().next().zip(part.keys().next_back()) else {
                    continue;
                };
                let slot = |time: i64| UsageSample {
                    memory: value(part, time),
                    cpu: f32::NAN,
                    ..UsageSample::default()
                };
                let [namespace, pod, container] = key.clone();
                let life = ContainerRun {
                    namespace,
                    pod,
                    container,
                    start: Millis::from_seconds(first as f64),
                    slots: (first..=last).step_by(grid.step as usize).map(slot).collect(),
                    ..ContainerRun::default()
                };
                runs.push(Run { key: key.clone(), id: id.into(), first, last, life });
            }
        }
        runs.sort_by(|a, b| (&a.key, a.first).cmp(&(&b.key, b.first)));
        for at in 0..runs.len() {
            let next = runs.get(at + 1).filter(|it| it.key == runs[at].key).map(|it| it.first);
            let Run { key, first, last, life, .. } = &mut runs[at];
            let (times, recent) =
                ([*first, *last, next.unwrap_or(grid.last)], grid.last - grid.lag);
            life.end = terminations.reason(key, times, grid).map(Into::into);
            life.is_running = life.end.is_none()
                && next.is_none()
                && *last >= recent
                && !terminations.is_deleted(key, [recent.max(*first + 1), grid.last]);
        }
        Self { grid, runs }
    }

    /// A container with no such series gets `absent`.
    pub fn add(&mut self, series: Series, field: fn(&mut UsageSample) -> &mut f32, absent: f32) {
        let keyed = |(labels, it)| ((key(&labels), label(&labels, "id").to_owned()), it);
        let series: BTreeMap<_, Points> = series.into_iter().map(keyed).collect();
        for Run { key, id, first, life, .. } in &mut self.runs {
            let keys = [(key.clone(), id.as_str()), (key.clone(), ""), (pod_of(key), "")];
            let points = keys.into_iter().find_map(|(key, id)| series.get(&(key, id.into())));
            let times = (*first..).step_by(self.grid.step as usize);
            for (slot, time) in life.slots.iter_mut().zip(times) {
                *field(slot) = points.map_or(absent, |it| value(it, time));
            }
        }
    }

    /// A heap that names only its pod is that of the pod's largest container.
    pub fn add_heaps(&mut self, series: Series) {
        let mut largest: BTreeMap<ContainerKey, (f32, &String)> = BTreeMap::new();
        for Run { key, life, .. } in &self.runs {
            let own = (life.slots.iter().map(|it| it.memory).fold(0.0, f32::max), &key[2]);
            largest
                .entry(pod_of(key))
                .and_modify(|it| *it = if own.0 > it.0 { own } else { *it })
                .or_insert(own);
        }
        let named = |(mut labels, points): (Labels, Points)| {
            let container = largest.get(&key(&labels)).map(|it| it.1.clone());
            labels.extend(container.map(|it| ("container".into(), it)));
            (labels, points)
        };
        let series = series.into_iter().map(named).collect();
        self.add(series, |it| &mut it.heap, f32::NAN);
    }

    pub fn finish(self) -> Vec<ContainerRun> {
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

    fn outcomes(memory: Series, terminations: &Terminations) -> Vec<(usize, Option<String>, bool)> {
        let runs = ContainerRuns::new(TimeGrid { last: 99, step: 1, lag: 3 }, memory, terminations)
            .finish();
        runs.into_iter().map(|it| (it.steps(), it.end, it.is_running)).collect()
    }

    #[test]
    fn each_run_of_a_container_that_restarts_has_its_own_reason() {
        let terminations = Terminations::new(
            series(&[("", "", 0..31, 0.0), ("", "", 31..70, 1.0), ("", "", 70..100, 2.0)]),
            Series::new(),
            series(&[("reason", "Error", 31..62, 1.0), ("reason", "OOMKilled", 61..100, 1.0)]),
            Series::new(),
        );
        let by_id =
            series(&[("id", "c", 0..30, 1.0), ("id", "b", 30..60, 1.0), ("id", "a", 70..100, 1.0)]);
        let [error, memory] = ["Error", "OOMKilled"].map(|it| Some(it.to_owned()));
        assert_eq!(
            outcomes(by_id, &terminations),
            [(30, error.clone(), false), (30, memory.clone(), false), (30, None, true)]
        );
        let merged = series(&[("", "", 0..60, 1.0), ("", "", 70..100, 1.0)]);
        assert_eq!(
            outcomes(merged, &terminations),
            [(31, error, false), (28, memory, false), (29, None, true)]
        );
    }

    #[test]
    fn pods_of_one_name_do_not_share_a_termination() {
        for deleted in [0..0, 28..31] {
            let terminated = series(&[("reason", "OOMKilled", 80..100, 1.0)]);
            let deleted = series(&[("deleted", "", deleted, 1.0)]);
            let terminations = Terminations::new(Series::new(), terminated, Series::new(), deleted);
            let memory = series(&[("id", "a", 0..30, 1.0), ("id", "b", 30..80, 1.0)]);
            assert_eq!(
                outcomes(memory, &terminations),
                [(30, None, false), (50, Some("OOMKilled".into()), false)]
            );
        }
    }

    #[test]
    fn a_deleted_pod_did_not_fail() {
        for (deleted_at, end) in [(38, None), (41, None), (50, Some("StartError".to_owned()))] {
            let terminated = series(&[("reason", "ContainerCannotRun", 41..60, 1.0)]);
            let deleted = series(&[("deleted", "", deleted_at..60, 1.0)]);
            let terminations = Terminations::new(Series::new(), terminated, Series::new(), deleted);
            assert_eq!(terminations.counts().len(), end.iter().count());
            let memory = series(&[("id", "a", 0..40, 1.0)]);
            assert_eq!(outcomes(memory, &terminations), [(40, end, false)]);
        }
    }
}
