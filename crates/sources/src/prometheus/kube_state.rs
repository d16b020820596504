//! Which workloads run in the namespace, and with what pods, according to kube-state-metrics.

use std::collections::{BTreeMap, BTreeSet};

use tailfit_core::Cores;
use tailfit_core::naming::owner_of;

use super::client::{Client, Labels, Points, Series, label};
use super::inventory::{
    Inventory, ObservedContainer, ObservedHpa, ObservedResources, ObservedWorkload,
};
use crate::{Result, TimeRange};

/// A workload counts as unchanged while its total CPU is within this share of today's.
const SIZE_TOLERANCE: f64 = 0.1;

/// A workload's kind and name.
type Owner = (String, String);
type ContainersByPod<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

pub(super) struct KubeState {
    owners: BTreeMap<String, Owner>,
    /// By pod, container and resource, over the recent time only.
    requests: Series,
    /// The same for limits.
    limits: Series,
    replicas: Series,
    hpas: Vec<ObservedHpa>,
    /// The pods that have been ready for long enough that their CPU must have been scraped.
    ready: BTreeSet<String>,
    end: i64,
}

fn selector(name: &str) -> String {
    format!(r#"kube_{name}{{namespace="$namespace"}}"#)
}

/// The newest value of the first series whose label `key` is `name`.
fn last_of(series: &Series, key: &str, name: &str) -> Option<f64> {
    let (_, points) = series.iter().find(|(labels, _)| label(labels, key) == name)?;
    points.values().next_back().copied()
}

impl KubeState {
    /// Reads owners for all of `range`, and resources for `recent` at each `step`.
    pub fn fetch(
        client: &Client<'_>,
        range: TimeRange,
        recent: TimeRange,
        step: i64,
    ) -> Result<Self> {
        let owners_of = |kind: &str| {
            let series = selector(&format!("{kind}_owner"));
            let query = format!(
                "max by ({kind}, owner_kind, owner_name) (max_over_time({series}[$window]))"
            );
            let pair = |labels: Labels| {
                let [name, owner_kind, owner_name] =
                    [kind, "owner_kind", "owner_name"].map(|it| label(&labels, it).to_owned());
                (name, (owner_kind, owner_name))
            };
            let series = client.coarse_range(&query, range);
            series.map(|it| BTreeMap::from_iter(it.into_keys().map(pair)))
        };
        let (mut owners, sets) = (owners_of("pod")?, owners_of("replicaset")?);
        for owner in owners.values_mut().filter(|(kind, _)| kind == "ReplicaSet") {
            let stem = owner.1.rsplit_once('-').map_or(owner.1.as_str(), |(stem, _)| stem);
            let unhashed = ("Deployment".into(), stem.into());
            *owner = sets.get(&owner.1).cloned().unwrap_or(unhashed);
        }
        let sizes = |section: &str| {
            let series = selector(&format!("pod_container_resource_{section}"));
            client.range(&format!("max by (pod, container, resource) ({series})"), recent, step)
        };
        let (requests, limits) = (sizes("requests")?, sizes("limits")?);
        // Some servers move the steps to round times.
        let newest =
            requests.values().chain(limits.values()).filter_map(|it| it.keys().next_back()).max();
        Ok(Self {
            end: newest.copied().unwrap_or_default(),
            owners,
            requests,
            limits,
            replicas: client.instant(&selector("deployment_spec_replicas"), recent)?,
            hpas: hpas(client, recent)?,
            ready: ready_pods(client, recent)?,
        })
    }

    /// Whether kube-state-metrics is there at all.
    pub fn is_known(&self) -> bool {
        !self.owners.is_empty() || !self.requests.is_empty() || !self.limits.is_empty()
    }

    /// The ready pods that have no series in `cpu`.
    pub fn unscraped(&self, cpu: &Series) -> Vec<&str> {
        let scraped: BTreeSet<&str> = cpu.keys().map(|labels| label(labels, "pod")).collect();
        self.ready.iter().map(String::as_str).filter(|pod| !scraped.contains(pod)).collect()
    }

    /// The workload that owns a pod. Without kube-state-metrics, it is guessed from the pod's name.
    pub fn owner(&self, pod: &str) -> Owner {
        let is_ordinal =
            pod.rsplit('-').next().is_some_and(|it| it.len() < 5 && it.parse::<u32>().is_ok());
        let kind = if is_ordinal { "StatefulSet" } else { "Deployment" };
        self.owners.get(pod).cloned().unwrap_or_else(|| (kind.into(), owner_of(pod).into()))
    }

    /// `cpu` shows which containers run now.
    pub fn inventory(&self, cpu: &Series) -> Inventory {
        self.inventory_of(&["Deployment", "StatefulSet", "Rollout"], cpu)
    }

    pub fn inventory_of(&self, kinds: &[&str], cpu: &Series) -> Inventory {
        let mut workloads: BTreeMap<Owner, ContainersByPod<'_>> = BTreeMap::new();
        let latest = cpu.values().filter_map(|points| points.keys().next_back()).max();
        for (labels, _) in cpu.iter().filter(|(_, points)| points.keys().next_back() == latest) {
            let pod = label(labels, "pod");
            let pods = workloads.entry(self.owner(pod)).or_default();
            pods.entry(pod).or_default().insert(label(labels, "container"));
        }
        workloads.retain(|(kind, _), _| kinds.contains(&kind.as_str()));
        let workloads = workloads.into_iter().map(|(owner, pods)| self.workload(owner, &pods, cpu));
        Inventory { workloads: workloads.collect(), hpas: self.hpas.clone() }
    }

    fn workload(
        &self,
        (kind, name): Owner,
        pods: &ContainersByPod<'_>,
        cpu: &Series,
    ) -> ObservedWorkload {
        // The busiest container goes first, because the first is taken as the main container when
        // requests do not decide.
        let used = use_by_container(cpu, |pod| pods.contains_key(pod));
        let cores =
            |it: &ObservedContainer| used.get(it.name.as_str()).copied().unwrap_or_default();
        let containers_of = |(pod, names): (&&str, &BTreeSet<&str>)| {
            let mut containers = Vec::from_iter(names.iter().map(|name| self.container(pod, name)));
            containers.sort_by(|a, b| cores(b).total_cmp(&cores(a)));
            containers
        };
        let all = Vec::from_iter(pods.iter().map(containers_of));
        // A pod with no series of resources has either been deleted or requests nothing.
        let has_resources =
            |it: &ObservedContainer| [it.requests, it.limits] != [ObservedResources::default(); 2];
        let sized = Vec::from_iter(all.iter().filter(|pod| pod.iter().any(has_resources)));
        let commonest =
            sized.iter().max_by_key(|pod| sized.iter().filter(|other| other == pod).count());
        let stated = last_of(&self.replicas, "deployment", &name).filter(|_| kind == "Deployment");
        let counted = if sized.is_empty() { all.len() } else { sized.len() };
        ObservedWorkload {
            replicas: stated.map_or(counted, |it| it as usize),
            containers: commonest.copied().or(all.last()).cloned().unwrap_or_default(),
            kind,
            name,
        }
    }

    fn container(&self, pod: &str, name: &str) -> ObservedContainer {
        let [requests, limits] = [&self.requests, &self.limits].map(|series| {
            let amount = |resource: &str| {
                let labels = [("pod", pod), ("container", name), ("resource", resource)];
                let labels = Labels::from(labels.map(|(key, value)| (key.into(), value.into())));
                series.get(&labels)?.get(&self.end).copied()
            };
            ObservedResources { cpu: amount("cpu").map(Cores), memory_bytes: amount("memory") }
        });
        ObservedContainer { name: name.into(), requests, limits }
    }

    /// The earliest step since which these workloads have had the CPU that they have now.
    pub fn unchanged_since(&self, workloads: &BTreeSet<&str>) -> Option<i64> {
        let mut totals: BTreeMap<(usize, String), Points> = BTreeMap::new();
        for (section, series) in [&self.requests, &self.limits].into_iter().enumerate() {
            for (labels, points) in series.iter().filter(|it| label(it.0, "resource") == "cpu") {
                let total =
                    totals.entry((section, self.owner(label(labels, "pod")).1)).or_default();
                points.iter().for_each(|(time, cores)| *total.entry(*time).or_default() += cores);
            }
        }
        totals.retain(|(_, name), _| workloads.contains(name.as_str()));
        let times: BTreeSet<i64> = totals.values().flat_map(Points::keys).copied().collect();
        let is_as_now = |time: &i64| {
            totals.values().all(|total| {
                let [then, now] =
                    [time, &self.end].map(|time| total.get(time).copied().unwrap_or(0.0));
                (then - now).abs() <= SIZE_TOLERANCE * now
            })
        };
        times.into_iter().rev().take_while(is_as_now).last()
    }
}

/// For each container's name, the sum of its rates in the chosen pods. Only the ratios mean anything.
pub(super) fn use_by_container(
    cpu: &Series,
    is_chosen: impl Fn(&str) -> bool,
) -> BTreeMap<&str, f64> {
    let mut used = BTreeMap::new();
    for (labels, points) in cpu.iter().filter(|(labels, _)| is_chosen(label(labels, "pod"))) {
        *used.entry(label(labels, "container")).or_default() += points.values().sum::<f64>();
    }
    used
}

fn ready_pods(client: &Client<'_>, range: TimeRange) -> Result<BTreeSet<String>> {
    let ready = r#"kube_pod_status_ready{namespace="$namespace",condition="true"}"#;
    let pods = client.instant(&format!("{ready} == 1 and {ready} offset 5m == 1"), range)?;
    Ok(pods.keys().map(|labels| label(labels, "pod").to_owned()).collect())
}

fn hpas(client: &Client<'_>, range: TimeRange) -> Result<Vec<ObservedHpa>> {
    let ask =
        |name: &str| client.instant(&selector(&format!("horizontalpodautoscaler_{name}")), range);
    let info = ask("info")?;
    if info.is_empty() {
        return Ok(Vec::new());
    }
    let (minima, maxima, mut targets) =
        (ask("spec_min_replicas")?, ask("spec_max_replicas")?, ask("spec_target_metric")?);
    targets.retain(|it, _| {
        label(it, "metric_name") == "cpu" && label(it, "metric_target_type") == "utilization"
    });
    let autoscaler = |labels: &Labels| {
        let name = label(labels, "horizontalpodautoscaler");
        let of = |series| last_of(series, "horizontalpodautoscaler", name).map(|it| it as u64);
        Some(ObservedHpa {
            name: name.into(),
            target_kind: labels.get("scaletargetref_kind")?.clone(),
            target_name: labels.get("scaletargetref_name")?.clone(),
            min_replicas: of(&minima).unwrap_or(1),
            max_replicas: of(&maxima)?,
            cpu_percent: of(&targets),
        })
    };
    Ok(info.keys().filter_map(autoscaler).collect())
}
