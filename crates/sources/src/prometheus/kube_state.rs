//! Which workloads run in the namespace, and with what pods, according to kube-state-metrics.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use tailfit_core::Cores;
use tailfit_core::naming::owner_of;
use tailfit_inputs::REBUILT_ANNOTATION;

use super::client::{Client, Labels, Points, Series, label};
use crate::{SourceError, TimeRange};

/// A workload whose CPU in all changed by less than this share is taken to be as it was.
const SAME_SIZE: f64 = 0.1;

/// A workload's kind and name.
type Owner = (String, String);

pub(super) struct KubeState {
    owners: BTreeMap<String, Owner>,
    /// Requests and then limits, by pod, container and resource, over the last stretch of time.
    resources: [Series; 2],
    replicas: Series,
    autoscalers: Vec<Value>,
    /// The pods that have been ready for long enough that their CPU must have been scraped.
    ready: BTreeSet<String>,
    end: i64,
}

fn selector(name: &str) -> String {
    format!(r#"kube_{name}{{namespace="$namespace"}}"#)
}

fn last(points: &Points) -> Option<f64> {
    points.values().next_back().copied()
}

impl KubeState {
    /// Owners are read for all of `range`, and sizes for `lately`, at each `step`.
    pub fn fetch(
        client: &Client<'_>,
        range: TimeRange,
        lately: TimeRange,
        step: i64,
    ) -> Result<Self, SourceError> {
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
            Ok::<BTreeMap<String, Owner>, SourceError>(
                client.coarsely(&query, range)?.into_keys().map(pair).collect(),
            )
        };
        let (mut owners, sets) = (owners_of("pod")?, owners_of("replicaset")?);
        for owner in owners.values_mut().filter(|(kind, _)| kind == "ReplicaSet") {
            let unhashed = ("Deployment".into(), without_suffix(&owner.1).into());
            *owner = sets.get(&owner.1).cloned().unwrap_or(unhashed);
        }
        let sizes = |section: &str| {
            let series = selector(&format!("pod_container_resource_{section}"));
            client.over(&format!("max by (pod, container, resource) ({series})"), lately, step)
        };
        let resources = [sizes("requests")?, sizes("limits")?];
        // Some servers move the steps to round times.
        let newest =
            resources.iter().flat_map(Series::values).filter_map(|it| it.keys().next_back()).max();
        Ok(Self {
            end: newest.copied().unwrap_or_default(),
            owners,
            resources,
            replicas: client.instant(&selector("deployment_spec_replicas"), lately)?,
            autoscalers: autoscalers(client, lately)?,
            ready: ready_pods(client, lately)?,
        })
    }

    /// Whether kube-state-metrics is there at all.
    pub fn is_known(&self) -> bool {
        !self.owners.is_empty() || self.resources.iter().any(|series| !series.is_empty())
    }

    /// The pods that serve calls, but of which `cpu` knows nothing.
    pub fn unscraped(&self, cpu: &Series) -> Vec<&str> {
        let scraped: BTreeSet<&str> = cpu.keys().map(|labels| label(labels, "pod")).collect();
        self.ready.iter().map(String::as_str).filter(|pod| !scraped.contains(pod)).collect()
    }

    /// Without kube-state-metrics, the pod's name tells.
    pub fn owner(&self, pod: &str) -> Owner {
        let is_ordinal =
            pod.rsplit('-').next().is_some_and(|it| it.len() < 5 && it.parse::<u32>().is_ok());
        let kind = if is_ordinal { "StatefulSet" } else { "Deployment" };
        self.owners.get(pod).cloned().unwrap_or_else(|| (kind.into(), owner_of(pod).into()))
    }

    /// The workloads as manifests would state them. `cpu` shows which containers run now.
    pub fn manifests(&self, namespace: &str, cpu: &Series) -> Vec<Value> {
        let mut workloads: BTreeMap<Owner, BTreeMap<&str, BTreeSet<&str>>> = BTreeMap::new();
        let latest = cpu.values().filter_map(|points| points.keys().next_back()).max();
        for (labels, _) in cpu.iter().filter(|(_, points)| points.keys().next_back() == latest) {
            let pod = label(labels, "pod");
            workloads
                .entry(self.owner(pod))
                .or_default()
                .entry(pod)
                .or_default()
                .insert(label(labels, "container"));
        }
        workloads.retain(|(kind, _), _| {
            matches!(kind.as_str(), "Deployment" | "StatefulSet" | "Rollout")
        });
        let manifest = |((kind, name), pods): (Owner, BTreeMap<&str, BTreeSet<&str>>)| {
            // Where requests do not tell which container serves, as when only the pod states them,
            // the first is taken.
            let used = use_by_container(cpu, |pod| pods.contains_key(pod));
            let busiest_first = |names: &BTreeSet<&str>| {
                let mut names = Vec::from_iter(names.iter().map(|it| (*it).to_owned()));
                let cores = |name: &String| used.get(name.as_str()).copied().unwrap_or_default();
                names.sort_by(|a, b| cores(b).total_cmp(&cores(a)));
                names
            };
            let specs: Vec<Value> = pods
                .iter()
                .filter_map(|(pod, containers)| self.containers(pod, &busiest_first(containers)))
                .collect();
            let commonest =
                specs.iter().max_by_key(|spec| specs.iter().filter(|other| other == spec).count());
            // A pod with no series either has gone or asks for nothing.
            let bare = || {
                Value::from_iter(
                    pods.values()
                        .next_back()
                        .into_iter()
                        .flat_map(busiest_first)
                        .map(|name| json!({"name": name})),
                )
            };
            let stated = self
                .replicas
                .iter()
                .find(|(labels, _)| kind == "Deployment" && label(labels, "deployment") == name);
            let counted = if specs.is_empty() { pods.len() } else { specs.len() };
            json!({
                "apiVersion": if kind == "Rollout" { "argoproj.io/v1alpha1" } else { "apps/v1" },
                "kind": kind,
                "metadata": {"name": name, "namespace": namespace, "annotations": {REBUILT_ANNOTATION: "true"}},
                "spec": {
                    "replicas": stated.and_then(|(_, points)| last(points)).map_or(counted, |it| it as usize),
                    "template": {"spec": {"containers": commonest.cloned().unwrap_or_else(bare)}},
                },
            })
        };
        workloads.into_iter().map(manifest).chain(self.autoscalers.iter().cloned()).collect()
    }

    /// `None` if the pod states no resources now.
    fn containers(&self, pod: &str, names: &[String]) -> Option<Value> {
        let mut is_stated = false;
        let mut container = |name: &String| {
            let mut container = json!({"name": name});
            for (section, series) in ["requests", "limits"].into_iter().zip(&self.resources) {
                for resource in ["cpu", "memory"] {
                    let labels = [("pod", pod), ("container", name), ("resource", resource)];
                    let labels =
                        Labels::from(labels.map(|(key, value)| (key.into(), value.into())));
                    let Some(amount) = series.get(&labels).and_then(|points| points.get(&self.end))
                    else {
                        continue;
                    };
                    let quantity = if resource == "cpu" {
                        Cores(*amount).to_string()
                    } else {
                        format!("{amount:.0}")
                    };
                    container["resources"][section][resource] = quantity.into();
                    is_stated = true;
                }
            }
            container
        };
        let containers = Value::from_iter(names.iter().map(&mut container));
        is_stated.then_some(containers)
    }

    /// The earliest step since which these workloads have had the CPU that they have now.
    pub fn unchanged_since(&self, workloads: &BTreeSet<&str>) -> Option<i64> {
        let mut totals: BTreeMap<(usize, String), Points> = BTreeMap::new();
        for (section, series) in self.resources.iter().enumerate() {
            for (labels, points) in
                series.iter().filter(|(labels, _)| label(labels, "resource") == "cpu")
            {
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
                (then - now).abs() <= SAME_SIZE * now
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

fn without_suffix(name: &str) -> &str {
    name.rsplit_once('-').map_or(name, |(stem, _)| stem)
}

fn ready_pods(client: &Client<'_>, range: TimeRange) -> Result<BTreeSet<String>, SourceError> {
    let ready = r#"kube_pod_status_ready{namespace="$namespace",condition="true"}"#;
    let pods = client.instant(&format!("{ready} == 1 and {ready} offset 5m == 1"), range)?;
    Ok(pods.keys().map(|labels| label(labels, "pod").to_owned()).collect())
}

fn autoscalers(client: &Client<'_>, range: TimeRange) -> Result<Vec<Value>, SourceError> {
    let ask =
        |name: &str| client.instant(&selector(&format!("horizontalpodautoscaler_{name}")), range);
    let info = ask("info")?;
    if info.is_empty() {
        return Ok(Vec::new());
    }
    let (least, most, mut targets) =
        (ask("spec_min_replicas")?, ask("spec_max_replicas")?, ask("spec_target_metric")?);
    targets.retain(|it, _| {
        label(it, "metric_name") == "cpu" && label(it, "metric_target_type") == "utilization"
    });
    let autoscaler = |labels: &Labels| {
        let name = label(labels, "horizontalpodautoscaler");
        let of = |series: &Series| {
            let own =
                series.iter().find(|(labels, _)| label(labels, "horizontalpodautoscaler") == name);
            own.and_then(|(_, points)| last(points)).map(|value| value as u64)
        };
        let metric = |share| json!({"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": share}}});
        Some(json!({
            "apiVersion": "autoscaling/v2",
            "kind": "HorizontalPodAutoscaler",
            "metadata": {"name": name, "namespace": client.namespace},
            "spec": {
                "scaleTargetRef": {"kind": labels.get("scaletargetref_kind")?, "name": labels.get("scaletargetref_name")?},
                "minReplicas": of(&least).unwrap_or(1),
                "maxReplicas": of(&most)?,
                "metrics": [of(&targets).map_or(json!({"type": "External"}), metric)],
            },
        }))
    };
    Ok(info.keys().filter_map(autoscaler).collect())
}
