//! Fetches the containers that have restarted lately, from kube-state-metrics.

use std::collections::{BTreeMap, BTreeSet};

use tailfit_core::{COMPLETED, Mebibytes, Millis, Restarts};

use super::client::{Client, Points, Series, label};
use super::terminations::{BY, ContainerKey, key, of_any_container, pod_of};
use crate::{Result, TimeRange};

/// In seconds.
const STEP: i64 = 5;
/// Keeps a query's address short.
const PODS_IN_A_QUERY: usize = 50;
/// Bounds the work for a counter that jumps.
const MOST_IN_A_STEP: f64 = 20.0;

/// `labels` selects the containers.
pub(super) fn fetch(
    client: &Client<'_>,
    labels: &str,
    end: jiff::Timestamp,
) -> Result<Vec<Restarts>> {
    let window = TimeRange::ending(end, Restarts::WINDOW.seconds());
    let count = |labels: &str, suffix: &str| {
        let of = |metric: &str| format!("{metric}{{{labels}}}{suffix}");
        format!("max by {BY} ({})", of_any_container("status_restarts_total", of))
    };
    let (now, before) =
        (count(labels, ""), count(labels, &format!(" offset {}s", window.seconds())));
    let restarted = client.instant(&format!("({now} > 0) unless ({now} == {before})"), window)?;
    // A name goes into a regular expression, and comes from a label that any exporter can set.
    let is_name =
        |pod: &&str| pod.chars().all(|it| it.is_ascii_alphanumeric() || "-.".contains(it));
    let pods = BTreeSet::from_iter(restarted.keys().map(|it| label(it, "pod")).filter(is_name));
    let (wanted, mut all) = (BTreeSet::from_iter(restarted.keys().map(key)), Vec::new());
    for some in Vec::from_iter(pods).chunks(PODS_IN_A_QUERY) {
        let labels = format!(r#"{labels}, pod=~"{}""#, some.join("|"));
        let states = States::fetch(client, &labels, window)?;
        let counts = client.range(&count(&labels, ""), window, STEP)?;
        let own = counts
            .iter()
            .map(|(labels, points)| (key(labels), points))
            .filter(|it| wanted.contains(&it.0));
        all.extend(own.filter_map(|(key, points)| states.restarts(key, points, window)));
    }
    Ok(all)
}

type Latest = BTreeMap<ContainerKey, (String, f64)>;

/// What holds at the end of the window. Each has the label `reason`, and the value.
struct States {
    waiting: Latest,
    terminated: Latest,
    last_terminated: Latest,
    exit_codes: Latest,
    limits: Latest,
    /// Init containers that have succeeded, and pods that are being deleted.
    finished: Latest,
}

fn latest(series: Series) -> Latest {
    let one = |(labels, points): (_, Points)| {
        Some((key(&labels), (label(&labels, "reason").into(), *points.values().next_back()?)))
    };
    series.into_iter().filter_map(one).collect()
}

impl States {
    fn fetch(client: &Client<'_>, labels: &str, window: TimeRange) -> Result<Self> {
        let of = |name: &str, more: &str, test: &str| {
            let query =
                of_any_container(name, |metric| format!("{metric}{{{labels}{more}}}{test}"));
            client.instant(&query, window).map(latest)
        };
        let finished = format!(
            r#"kube_pod_init_container_status_terminated_reason{{{labels}, reason="{COMPLETED}"}} > 0 or kube_pod_deletion_timestamp{{namespace=~"$namespace"}}"#
        );
        Ok(Self {
            waiting: of("status_waiting_reason", "", " > 0")?,
            terminated: of("status_terminated_reason", "", " > 0")?,
            last_terminated: of("status_last_terminated_reason", "", " > 0")?,
            exit_codes: of("status_last_terminated_exitcode", "", "")?,
            limits: of("resource_limits", r#", resource="memory""#, " > 0")?,
            finished: latest(client.instant(&finished, window)?),
        })
    }

    /// `None` if the container will not be started again, or no restart falls in the window.
    fn restarts(&self, key: ContainerKey, counts: &Points, window: TimeRange) -> Option<Restarts> {
        let (ended, last) = (self.terminated.get(&key), self.last_terminated.get(&key));
        // A Job's container that fails and then succeeds is done. One that always exits cleanly did so before, too.
        let has_succeeded = ended
            .zip(last)
            .is_some_and(|(ended, last)| ended.0 == COMPLETED && last.0 != COMPLETED);
        if has_succeeded || [&key, &pod_of(&key)].iter().any(|it| self.finished.contains_key(*it)) {
            return None;
        }
        let time = |second: i64| Millis::from_seconds(second as f64);
        let (&first, &opening) = counts.iter().next()?;
        // A series that begins late with a high count is of an old pod, which Prometheus has only begun to scrape.
        let is_new = first > window.start.as_second() + 2 * STEP && opening <= 2.0;
        let (mut first_start, mut times) = (is_new.then(|| time(first)), Vec::new());
        let mut before = if is_new { 0.0 } else { opening };
        for (&second, &count) in counts {
            // A StatefulSet's next pod has the same name, and counts from zero.
            if count < before {
                (first_start, times, before) = (Some(time(second)), Vec::new(), 0.0);
            }
            times.extend(std::iter::repeat_n(
                time(second),
                (count - before).min(MOST_IN_A_STEP) as usize,
            ));
            before = count;
        }
        times.first()?;
        let reason = ended.or(last)?.0.replace("ContainerCannotRun", "StartError");
        let is_down = ended.is_some() || self.waiting.contains_key(&key);
        let exit_code = self.exit_codes.get(&key).map(|it| it.1 as i32);
        let limit = self.limits.get(&key).map(|it| Mebibytes::from_bytes(it.1));
        let ([namespace, pod, container], now) = (key, time(window.end.as_second()));
        Some(Restarts {
            namespace,
            pod,
            container,
            now,
            first_start,
            times,
            is_down,
            reason,
            exit_code,
            limit,
        })
    }
}
