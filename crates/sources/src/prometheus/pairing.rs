//! Joins a service's calls to the CPU of the containers that serve them.

use std::collections::{BTreeMap, BTreeSet};

use tailfit_core::matching::{Matcher, pod_owners};
use tailfit_core::naming::is_match;
use tailfit_core::{Cores, Deployed, Pods, Rps, Service};

use super::client::{Labels, Points, Series, label};
use super::cpu_fit::UsageStep;
use super::kube_state::KubeState;
use super::warm_up::WARM_UP_SECONDS;

/// The workloads that run a service: one, or one for each of its versions.
#[derive(Clone)]
pub(super) struct ServiceWorkloads<'a>(Vec<&'a Deployed>);

impl<'a> ServiceWorkloads<'a> {
    /// The workloads of each service in the metrics. A mesh names every version as a separate
    /// service.
    pub fn of_each(
        services: impl Iterator<Item = &'a String> + Clone,
        workloads: &[&'a Deployed],
        pairs: &[(String, String)],
    ) -> BTreeMap<&'a str, Self> {
        let of_service = |service: &'a String| {
            let is_free = |it: &&&Deployed| {
                let is_paired = |(from, to): &(String, String)| {
                    from == service && to.rsplit('/').next() == Some(&it.name)
                };
                let is_named = is_match(service, it.name.as_str());
                is_named
                    || pairs.iter().any(is_paired)
                    || services.clone().all(|other| *other != it.name)
            };
            let free: Vec<&Deployed> = workloads.iter().filter(is_free).copied().collect();
            let matcher =
                Matcher { workloads: &Vec::from_iter(free.iter().copied().cloned()), pairs };
            let own = matcher.services(&[Service::named(service)]).ok()?.pop()?;
            (!own.is_empty())
                .then(|| (service.as_str(), Self(own.into_iter().map(|at| free[at]).collect())))
        };
        services.clone().filter_map(of_service).collect()
    }

    pub fn workloads(&self) -> impl Iterator<Item = &'a Deployed> + '_ {
        self.0.iter().copied()
    }

    /// The objects after which its pods are named.
    pub fn owners(&self) -> impl Iterator<Item = &'a str> + '_ {
        self.workloads().flat_map(pod_owners).map(String::as_str)
    }

    /// The workload that a pod belongs to, if it is one of these.
    pub fn of_pod(&self, pod: &str, kube_state: &KubeState) -> Option<&'a Deployed> {
        let owner = kube_state.owner(pod).1;
        self.workloads().find(|it| pod_owners(it).any(|name| *name == owner))
    }

    /// Whether a series is of the main container of one of its pods.
    pub fn has(&self, labels: &Labels, kube_state: &KubeState) -> bool {
        self.of_pod(label(labels, "pod"), kube_state)
            .is_some_and(|it| it.main.name == label(labels, "container"))
    }

    /// The series of its main container, one for each pod.
    pub fn pods<'s>(&self, series: &'s Series, kube_state: &KubeState) -> Vec<&'s Points> {
        let own = series.iter().filter(|(labels, _)| self.has(labels, kube_state));
        own.map(|(_, points)| points).collect()
    }

    /// Its pods among those that were `rebuilt` from metrics, at the smallest size among them.
    pub fn running(&self, rebuilt: &[Deployed]) -> Option<Pods> {
        let own = rebuilt.iter().filter(|it| self.owners().any(|name| name == it.name));
        own.map(Deployed::pods).reduce(Pods::pooled)
    }
}

/// The steps at which both calls and CPU are known. A gap is left out, not counted as zero. Each
/// pod comes with the time of its start, if that is known.
pub(super) fn steps(calls: &Points, pods: &[(&Points, Option<i64>)], step: i64) -> Vec<UsageStep> {
    let mut totals: BTreeMap<i64, (f64, f64)> = BTreeMap::new();
    for (time, cores) in pods.iter().flat_map(|(points, _)| points.iter()) {
        let total = totals.entry(*time).or_default();
        *total = (total.0 + cores, total.1 + 1.0);
    }
    let (first, last) = (totals.keys().next(), totals.keys().next_back());
    let mut churn_times = BTreeSet::new();
    for (points, started) in pods {
        // A step's time is its end, so the step after the warm-up still holds some of it.
        let warming = started.map(|it| totals.range(it..it.saturating_add(WARM_UP_SECONDS + step)));
        churn_times.extend(warming.into_iter().flatten().map(|it| *it.0));
        if let Some(start) = points.keys().next().filter(|time| Some(*time) != first) {
            churn_times.extend(totals.range(*start..=start + WARM_UP_SECONDS).map(|it| *it.0));
            churn_times.insert(start - step);
        }
        churn_times.extend(points.keys().next_back().filter(|time| Some(*time) != last));
    }
    let usage_step = |(time, (cpu, pods)): (&i64, &(f64, f64))| {
        let has_pod_churn = churn_times.contains(time);
        Some(UsageStep {
            cpu: Cores(*cpu),
            calls: Rps(*calls.get(time)?),
            pods: *pods,
            has_pod_churn,
        })
    };
    totals.iter().filter_map(usage_step).collect()
}
