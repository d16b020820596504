//! Joins a service's calls to the CPU of the containers that serve them.

use std::collections::{BTreeMap, BTreeSet};

use tailfit_core::naming::best_match;
use tailfit_core::{Cores, Deployed, Rps};

use super::client::{Points, Series, label};
use super::fit::Moment;
use super::inventory::Inventory;

/// For this many seconds after it starts, a pod may use CPU to warm up.
const WARM_UP: i64 = 120;

/// The workload of a service that metrics name: by `pairs`, else by name, else by an alias.
pub(super) fn workload_of<'a>(
    service: &str,
    workloads: &[&'a Deployed],
    pairs: &[(String, String)],
) -> Option<&'a Deployed> {
    let paired = pairs.iter().find(|(from, _)| from == service);
    let name = paired.map_or(service, |(_, to)| to.rsplit('/').next().unwrap_or(to));
    let names = workloads.iter().map(|workload| workload.name.as_str()).enumerate();
    let aliases = workloads
        .iter()
        .enumerate()
        .flat_map(|(at, it)| it.aliases.iter().map(move |alias| (at, alias.as_str())));
    best_match(name, names).or_else(|| best_match(name, aliases)).map(|at| workloads[at])
}

/// The series of the workload's main container, one for each pod.
pub(super) fn pods_of<'a>(
    workload: &Deployed,
    series: &'a Series,
    inventory: &Inventory,
) -> Vec<&'a Points> {
    let own = series.iter().filter(|(labels, _)| {
        label(labels, "container") == workload.main.name
            && inventory.owner(label(labels, "pod")).1 == workload.name
    });
    own.map(|(_, points)| points).collect()
}

/// The steps at which both calls and CPU are known. Absent is not zero.
pub(super) fn moments(calls: &Points, pods: &[&Points], step: i64) -> Vec<Moment> {
    let mut totals: BTreeMap<i64, (f64, f64)> = BTreeMap::new();
    for (time, cores) in pods.iter().flat_map(|points| points.iter()) {
        let total = totals.entry(*time).or_default();
        *total = (total.0 + cores, total.1 + 1.0);
    }
    let (first, last) = (totals.keys().next(), totals.keys().next_back());
    let mut unsettled = BTreeSet::new();
    for points in pods {
        let started = points.keys().next().filter(|time| Some(*time) != first);
        unsettled.extend(
            started
                .into_iter()
                .flat_map(|at| totals.range(at..=&(at + WARM_UP)))
                .map(|(time, _)| *time),
        );
        unsettled.extend(started.map(|at| at - step));
        unsettled.extend(points.keys().next_back().filter(|time| Some(*time) != last));
    }
    let moment = |(time, (cpu, pods)): (&i64, &(f64, f64))| {
        Some(Moment {
            cpu: Cores(*cpu),
            calls: Rps(*calls.get(time)?),
            pods: *pods,
            unsettled: unsettled.contains(time),
        })
    };
    totals.iter().filter_map(moment).collect()
}
