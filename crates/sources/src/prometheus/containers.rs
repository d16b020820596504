//! Fetches the resource use of containers, and how they ended.

use tailfit_core::{History, Millis, Restarts};

use super::client::{Client, check_name};
use super::container_runs::ContainerRuns;
use super::restarts;
use super::terminations::{BY, Terminations, TimeGrid, of_any_container};
use crate::{Endpoint, Result, SourceError, TimeRange};

/// A rate needs two samples, and cAdvisor's are uneven.
const SCRAPES_IN_RATE: f64 = 3.0;
const MAX_STEPS: f64 = 50_000.0;
/// Short enough to show how the memory of a run of minutes grew.
const RESTART_SLOT: Millis = Millis::from_seconds(10.0);
const BY_RUN: &str = "(namespace, pod, container, id)";
/// The JVM's used and largest heap, and the label that selects the heap. Micrometer and Prometheus's Java client give the
/// first, OpenTelemetry the second, and that client before its version 1 the third.
const HEAPS: [[&str; 3]; 3] = [
    ["jvm_memory_used_bytes", "jvm_memory_max_bytes", "area"],
    ["jvm_memory_used_bytes", "jvm_memory_limit_bytes", "jvm_memory_type"],
    ["jvm_memory_bytes_used", "jvm_memory_bytes_max", "area"],
];

fn whole_seconds(slot: Millis) -> i64 {
    slot.seconds().round().max(1.0) as i64
}

/// Which containers to ask about.
#[derive(Clone, Copy)]
pub struct Containers<'a> {
    /// The server.
    pub endpoint: &'a Endpoint,
    /// Their namespace. `None` means all namespaces.
    pub namespace: Option<&'a str>,
    /// Only the containers of this name.
    pub name: Option<&'a str>,
}

impl Containers<'_> {
    fn client(&self) -> Result<Client<'_>> {
        self.namespace.iter().try_for_each(|it| check_name("namespace", it))?;
        self.name.iter().try_for_each(|it| check_name("container", it))?;
        Ok(Client::new(self.endpoint, self.namespace.unwrap_or(".+")))
    }

    /// The usual time between two samples of a container, just before `end`.
    fn scrape(&self, end: jiff::Timestamp) -> Result<Option<Millis>> {
        let selector =
            r#"container_memory_working_set_bytes{namespace=~"$namespace", container!=""}"#;
        Ok(self.client()?.scrape_interval(selector, end)?.map(Millis::from_seconds))
    }

    /// The last `steps` slots up to `end`. A slot is `wanted` long, or one scrape interval if that
    /// is longer.
    pub fn recent(&self, end: jiff::Timestamp, steps: usize, wanted: Millis) -> Result<History> {
        let scrape = self.scrape(end)?.unwrap_or(wanted);
        let slot = wanted.max(scrape);
        let history =
            self.fetch(TimeRange::ending(end, slot.seconds() * steps as f64), slot, scrape)?;
        Ok(History { restarts: self.restarts(end)?, ..history })
    }

    /// The containers that have restarted just before `end`, and if there are any, the memory of that time.
    pub fn restarted(&self, end: jiff::Timestamp) -> Result<History> {
        let (restarts, range) =
            (self.restarts(end)?, TimeRange::ending(end, Restarts::WINDOW.seconds()));
        if restarts.is_empty() {
            return Ok(History::default());
        }
        let slot = RESTART_SLOT.max(self.scrape(end)?.unwrap_or_default());
        Ok(History { restarts, ..self.memory(range, slot)? })
    }

    fn restarts(&self, end: jiff::Timestamp) -> Result<Vec<Restarts>> {
        restarts::fetch(&self.client()?, &self.labels(""), end)
    }

    /// Memory, heaps and ends alone, which is all that a long look back needs.
    pub(super) fn memory(&self, range: TimeRange, slot: Millis) -> Result<History> {
        let step = whole_seconds(slot);
        let (runs, ends) = self.runs(range, step, step as f64)?;
        let slot = Millis::from_seconds(step as f64);
        Ok(History { slot, runs: runs.finish(), ends: ends.counts(), ..History::default() })
    }

    /// All of `range`. A slot is a whole number of seconds.
    pub fn history(&self, range: TimeRange, slot: Millis) -> Result<History> {
        let scrape = self.scrape(range.end)?.unwrap_or(Millis::ZERO);
        // Most slots would be gaps.
        if scrape > slot * 2.0 {
            let seconds = scrape.seconds();
            let cause = format!(
                "Prometheus has a sample only every {seconds} s, so make the slot at least that long"
            );
            return Err(SourceError::new("--slot", cause));
        }
        if range.seconds() / slot.seconds() > MAX_STEPS {
            let cause = format!(
                "the range has more than {MAX_STEPS} slots; shorten it, or lengthen --slot"
            );
            return Err(SourceError::new("--since", cause));
        }
        self.fetch(range, slot, scrape)
    }

    fn labels(&self, prefix: &str) -> String {
        let name = self.name.unwrap_or(".+");
        format!(
            r#"{prefix}namespace=~"$namespace", {prefix}container=~"{name}", {prefix}container!="POD""#
        )
    }

    /// The runs, with their memory and their ends. A sample is at most `ample` seconds old.
    fn runs(
        &self,
        range: TimeRange,
        step: i64,
        ample: f64,
    ) -> Result<(ContainerRuns, Terminations)> {
        let (client, own) = (self.client()?, self.labels(""));
        let over = |query: &str| client.range(query, range, step);
        // Takes maxima, because a short peak between two slots can cause an OOM kill.
        let peak = |metric: &str| format!("max_over_time({metric}{{{own}}}[$window])");
        let memory = format!("max by {BY_RUN} ({})", peak("container_memory_working_set_bytes"));
        let used = over(&memory)?;
        if used.is_empty() {
            let query = client.render(&memory, step);
            return Err(self.endpoint.error(format!(
                "has no memory metrics for these containers {range}; check the names and the time, and that Prometheus scrapes the kubelets' cAdvisor. The query was {query}"
            )));
        }
        let reasons = |which: &str| {
            let all = of_any_container(&format!("status_{which}_reason"), peak);
            over(&format!("max by (namespace, pod, container, reason) ({all}) > 0"))
        };
        let restarts =
            over(&format!("max by {BY} ({})", of_any_container("status_restarts_total", peak)))?;
        let (terminated, last_terminated) = (reasons("terminated")?, reasons("last_terminated")?);
        let deleted = r#"max by (namespace, pod) (max_over_time(kube_pod_deletion_timestamp{namespace=~"$namespace"}[$window]))"#;
        let ends = Terminations::new(restarts, terminated, last_terminated, over(deleted)?);
        let grid = TimeGrid { last: range.end.as_second(), step, lag: 2 * ample as i64 };
        let mut runs = ContainerRuns::new(grid, used, &ends);
        let rss = format!("max by {BY_RUN} ({})", peak("container_memory_rss"));
        runs.add(over(&rss)?, |it| &mut it.memory_rss, f32::NAN);
        // What is left after a collection shows a leak, so this takes minima. A pool with no bound reports -1.
        let heap = |[used, most, area]: [&str; 3]| {
            let own = format!(r#"{{namespace=~"$namespace", {area}="heap"}}[$window]"#);
            format!(
                "sum by {BY} (min_over_time({used}{own})) / sum by {BY} (max_over_time({most}{own}) > 0)"
            )
        };
        runs.add_heaps(over(&HEAPS.map(heap).join(" or "))?);
        Ok((runs, ends))
    }

    fn fetch(&self, range: TimeRange, slot: Millis, scrape: Millis) -> Result<History> {
        let (client, step, own) = (self.client()?, whole_seconds(slot), self.labels(""));
        let ample = (scrape.seconds() * SCRAPES_IN_RATE).max(step as f64);
        let (mut runs, ends) = self.runs(range, step, ample)?;
        let over = |query: &str| client.range(query, range, step);
        let rate = |metric: &str| format!("rate(container_{metric}_total{{{own}}}[{ample}s])");
        let of_pod = |way: &str| {
            format!(
                r#"sum by (namespace, pod) (rate(container_network_{way}_bytes_total{{namespace=~"$namespace"}}[{ample}s]))"#
            )
        };

        // The scrape of the DCGM exporter often renames the labels of the pod that it measures.
        let gpu = |labels: &str| {
            format!("avg_over_time(DCGM_FI_DEV_GPU_UTIL{{{labels}}}[{}s]) / 100", ample.max(60.0))
        };
        let gpus = over(&format!(
            r#"avg by {BY} ({}) or avg by (exported_namespace, exported_pod, exported_container) ({})"#,
            gpu(&format!(r#"{own}, exported_pod="""#)),
            gpu(&self.labels("exported_"))
        ))?;
        let has_gpu = !gpus.is_empty();
        runs.add(gpus, |it| &mut it.gpu, 0.0);
        let last = |metric: &str| {
            format!(r#"last_over_time({metric}{{{own}, resource="memory"}}[{ample}s])"#)
        };
        let limit = format!("max by {BY} ({})", of_any_container("resource_limits", last));
        let cpu = format!("max by {BY} ({})", rate("cpu_usage_seconds"));
        let [throttled, periods] = ["cpu_cfs_throttled_periods", "cpu_cfs_periods"].map(rate);
        let throttling = format!("max by {BY} ({throttled} / ({periods} > 0))");
        let disk =
            format!("sum by {BY} ({} + {})", rate("fs_reads_bytes"), rate("fs_writes_bytes"));
        let network = format!("{} + {}", of_pod("receive"), of_pod("transmit"));
        runs.add(over(&cpu)?, |it| &mut it.cpu, f32::NAN);
        runs.add(over(&throttling)?, |it| &mut it.throttling, 0.0);
        runs.add(over(&limit)?, |it| &mut it.memory_limit, f32::NAN);
        runs.add(over(&disk)?, |it| &mut it.disk, 0.0);
        runs.add(over(&network)?, |it| &mut it.network, 0.0);
        let slot = Millis::from_seconds(step as f64);
        Ok(History {
            slot,
            runs: runs.finish(),
            has_gpu,
            ends: ends.counts(),
            restarts: Vec::new(),
        })
    }
}
