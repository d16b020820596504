//! Days of CPU and memory for all the containers of a namespace, in a few queries.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use tailfit_core::{Mebibytes, Millis, PodHistory, Series};

use super::client::{self, Client, Labels, label};
use super::inventory::Inventory;
use super::kube_state::KubeState;
use super::queries::{CONTAINERS, Queries};
use crate::{Endpoint, Result, TimeRange};

const CPU_STEP_SECONDS: i64 = 300;
/// A peak loses nothing in a longer step.
const MEMORY_STEP_SECONDS: i64 = 1800;
/// One reply has about this many values at most, which bounds memory on both sides.
const MOST_VALUES: i64 = 500_000;
/// Prometheus allows 11,000 steps.
const MOST_STEPS: i64 = 10_000;
/// A namespace counts as running if it has samples in this last time.
const RECENT_SECONDS: f64 = 6.0 * 3600.0;
const LONGEST_SCRAPE_SECONDS: i64 = 900;
const DAY_SECONDS: i64 = 86_400;
/// More names would make the URL too long.
const MOST_NAMED_PODS: usize = 50;
/// Series that only a runtime with a sized heap exports.
const HEAP_METRICS: &str =
    "jvm_memory_(used_bytes|bytes_used)|nodejs_heap_size_total_bytes|dotnet_total_memory_bytes";

/// The history of each container, by its pod's name and its own.
pub type PodHistories = BTreeMap<(String, String), PodHistory>;

/// What a namespace's metrics look like.
#[derive(Clone, Copy, Debug, Default)]
pub struct NamespaceSize {
    /// Its containers.
    pub containers: usize,
    /// The seconds between two samples.
    scrape_seconds: i64,
}

/// The namespaces whose containers have recent samples at `end`.
pub fn measured_namespaces(
    endpoint: &Endpoint,
    end: Timestamp,
) -> Result<BTreeMap<String, NamespaceSize>> {
    let (client, range) = (Client::new(endpoint, ""), TimeRange::ending(end, RECENT_SECONDS));
    let samples = r#"count_over_time(container_memory_working_set_bytes{container!="",container!="POD"}[$window])"#;
    let most = client
        .instant(&format!("max({samples})"), range)?
        .into_values()
        .flat_map(|it| it.into_values());
    // Even the oldest series of a new server has few samples, so the interval is bounded.
    let scrape_seconds =
        ((RECENT_SECONDS / most.fold(1.0, f64::max)) as i64).min(LONGEST_SCRAPE_SECONDS);
    let mut all = BTreeMap::new();
    for (labels, points) in client.instant(&format!("count by (namespace) ({samples})"), range)? {
        let containers = points.into_values().sum::<f64>() as usize;
        all.insert(
            label(&labels, "namespace").to_owned(),
            NamespaceSize { containers, scrape_seconds },
        );
    }
    all.retain(|name, _| client::check_name("namespace", name).is_ok());
    Ok(all)
}

/// Which history to fetch.
#[derive(Clone, Copy)]
pub struct HistoryQuery<'a> {
    /// The server.
    pub endpoint: &'a Endpoint,
    /// The namespace.
    pub namespace: &'a str,
    /// From [`measured_namespaces`].
    pub size: NamespaceSize,
    /// The range of time.
    pub range: TimeRange,
}

impl HistoryQuery<'_> {
    /// CPU, memory, OOM kills and throttling. `on_reply` is called [`Self::replies`] times.
    pub fn run(&self, on_reply: &(dyn Fn() + Sync)) -> Result<PodHistories> {
        let (cpu, memory) = std::thread::scope(|scope| {
            let memory = scope.spawn(|| self.memory(on_reply));
            let rates = Queries::default().cpu();
            // A rate needs two samples in its window.
            let window = (5 * self.size.scrape_seconds / 2).max(CPU_STEP_SECONDS);
            (self.series(&rates, [CPU_STEP_SECONDS, window], 1.0, on_reply), memory.join())
        });
        let mut all = memory.map_err(|_| self.endpoint.error("its reply could not be read"))??;
        for (key, series) in cpu? {
            entry(&mut all, key).cpu = series;
        }
        let [periods, throttled] = Queries::default().periods();
        let day = TimeRange::ending(self.range.end, self.range.seconds().min(DAY_SECONDS as f64));
        for (labels, shares) in
            self.client()?.instant(&format!("({throttled} > 0) / {periods}"), day)?
        {
            entry(&mut all, key(&labels)).throttled = shares.into_values().sum::<f64>().min(1.0);
        }
        Ok(all)
    }

    /// Memory and OOM kills alone.
    pub fn memory(&self, on_reply: &(dyn Fn() + Sync)) -> Result<PodHistories> {
        let peaks = highest(&format!("container_memory_working_set_bytes{CONTAINERS}"));
        let (mut all, scale) = (PodHistories::new(), Mebibytes::from_bytes(1.0).0);
        for (key, series) in self.series(&peaks, [MEMORY_STEP_SECONDS; 2], scale, on_reply)? {
            entry(&mut all, key).memory = series;
        }
        let of_state = |name: &str, filter: &str| {
            highest(&format!(r#"kube_pod_container_{name}{{namespace="$namespace",{filter}}}"#))
        };
        let [last, now] = ["status_last_terminated_reason", "status_terminated_reason"]
            .map(|name| of_state(name, r#"reason="OOMKilled""#));
        let killed = format!("({last} > 0 or {now} > 0)");
        let kills = self.series(&killed, [DAY_SECONDS; 2], 1.0, &|| ())?;
        let names = BTreeSet::from_iter(kills.keys().map(|(_, container)| container.as_str()));
        let names = names.into_iter().filter(|it| client::check_name("container", it).is_ok());
        let filter =
            format!(r#"resource="memory",container=~"{}""#, Vec::from_iter(names).join("|"));
        let query = format!("{} and {killed}", of_state("resource_limits", &filter));
        let limits =
            (!kills.is_empty()).then(|| self.series(&query, [DAY_SECONDS; 2], scale, &|| ()));
        let limits = limits.transpose()?.unwrap_or_default();
        for key in kills.into_keys() {
            // The reason is reported for as long as the pod lives, so the first limit is the one that killed.
            let limit = limits.get(&key).and_then(|it| it.values().next());
            entry(&mut all, key).killed_at = Some(Mebibytes(limit.unwrap_or(0.0)));
        }
        Ok(all)
    }

    /// The kind and the name of the controller of each of `pods`, where kube-state-metrics knows it.
    pub fn controllers(&self, pods: &BTreeSet<&str>) -> Result<BTreeMap<String, (String, String)>> {
        let is_plain = |it: &&str| client::check_name("pod", it).is_ok();
        let names = Vec::from_iter(pods.iter().copied().filter(is_plain));
        let pattern = if names.len() > MOST_NAMED_PODS { ".+".into() } else { names.join("|") };
        let query = format!(
            r#"max by (pod, owner_kind, owner_name) (max_over_time(kube_pod_owner{{namespace="$namespace",pod=~"{pattern}"}}[$window]))"#
        );
        let (client, mut all) = (self.client()?, BTreeMap::new());
        for times in self.chunks(DAY_SECONDS).filter(|_| !names.is_empty()) {
            for (labels, _) in
                client.matrix(&client.render(&query, DAY_SECONDS), times, DAY_SECONDS)?
            {
                let [pod, kind, name] =
                    ["pod", "owner_kind", "owner_name"].map(|it| label(&labels, it).to_owned());
                all.insert(pod, (kind, name));
            }
        }
        Ok(all)
    }

    /// The pods whose metrics show a runtime that sizes its heap.
    pub fn pods_with_heap(&self) -> Result<BTreeSet<String>> {
        let query =
            format!(r#"count by (pod) ({{__name__=~"{HEAP_METRICS}",namespace="$namespace"}})"#);
        let found = self.client()?.instant(&query, self.range)?;
        Ok(found.keys().map(|labels| label(labels, "pod").to_owned()).collect())
    }

    /// The workloads that ran at `time`, for a cluster whose API is out of reach. `None` without
    /// kube-state-metrics.
    pub fn inventory(&self, time: Timestamp) -> Result<Option<Inventory>> {
        let (client, range) =
            (self.client()?, TimeRange::ending(time, 3.0 * CPU_STEP_SECONDS as f64));
        let state = KubeState::fetch(&client, range, range, CPU_STEP_SECONDS)?;
        let cpu = client.instant(&Queries::default().cpu(), range)?;
        let kinds = ["Deployment", "StatefulSet", "Rollout", "DaemonSet"];
        Ok(state.is_known().then(|| state.inventory_of(&kinds, &cpu)))
    }

    /// How many replies the two long queries take.
    pub fn replies(&self) -> usize {
        self.chunks(CPU_STEP_SECONDS).count() + self.chunks(MEMORY_STEP_SECONDS).count()
    }

    fn client(&self) -> Result<Client<'_>> {
        client::check_name("namespace", self.namespace)?;
        Ok(Client::new(self.endpoint, self.namespace))
    }

    /// The first and last times of each reply. They are multiples of `step`, since some servers move
    /// any others. A peak's last step reaches past the end, so that it holds the newest samples.
    fn chunks(&self, step: i64) -> impl Iterator<Item = [i64; 2]> {
        let reach = if step > CPU_STEP_SECONDS { step - 1 } else { 0 };
        let [first, last] =
            [self.range.start.as_second() + step, self.range.end.as_second() + reach]
                .map(|time| time.div_euclid(step));
        let cpu_steps = (MOST_VALUES / self.size.containers.max(1) as i64).clamp(1, MOST_STEPS);
        let steps = (cpu_steps * CPU_STEP_SECONDS / step).max(1);
        let starts = (first.min(last)..=last).step_by(steps as usize);
        starts.map(move |start| [start * step, (start + steps - 1).min(last) * step])
    }

    fn series(
        &self,
        template: &str,
        [step, window]: [i64; 2],
        scale: f64,
        on_reply: &(dyn Fn() + Sync),
    ) -> Result<BTreeMap<(String, String), Series>> {
        let (client, mut all) = (self.client()?, BTreeMap::new());
        let query = client.render(template, window);
        for [start, end] in self.chunks(step) {
            for (labels, points) in client.matrix(&query, [start, end], step)? {
                let new = || Series::new(Millis::from_seconds(step as f64));
                let series = all.entry(key(&labels)).or_insert_with(new);
                let asked = (start - step) as f64..=(end + step) as f64;
                for (time, value) in points.filter(|(time, _)| asked.contains(time)) {
                    series.raise(Millis::from_seconds(time), value * scale);
                }
            }
            on_reply();
        }
        Ok(all)
    }
}

/// Takes the maximum and not the sum, because a restart leaves two series for a while.
fn highest(selector: &str) -> String {
    format!("max by (pod, container) (max_over_time({selector}[$window]))")
}

fn key(labels: &Labels) -> (String, String) {
    (label(labels, "pod").into(), label(labels, "container").into())
}

fn entry(all: &mut PodHistories, key: (String, String)) -> &mut PodHistory {
    all.entry(key)
        .or_insert_with_key(|(pod, _)| PodHistory { pod: pod.clone(), ..PodHistory::default() })
}
