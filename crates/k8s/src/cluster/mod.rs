//! Reads a whole cluster once, for a scan. It sends only GET requests.

mod discovery;
mod listing;
mod proxy;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use tailfit_core::Warning;
use tailfit_core::prose::listed;
use tailfit_inputs::list;

use crate::connection::Connection;
use crate::manifests::{ClusterObjects, ManifestReader};
use crate::{ApiError, Result};
pub use discovery::{Candidate, Candidates, discover};
use listing::{Kind, Lister};

const WORKLOADS: [Kind; 5] = [
    Kind::new("apps/v1", "Deployment", "deployments"),
    Kind::new("apps/v1", "StatefulSet", "statefulsets"),
    Kind::new("apps/v1", "DaemonSet", "daemonsets"),
    Kind::new("batch/v1", "CronJob", "cronjobs"),
    Kind::new("argoproj.io/v1alpha1", "Rollout", "rollouts"),
];
const PODS: Kind = Kind::new("v1", "Pod", "pods");
/// A change that ignores these could be refused, or could change how many pods run.
const BOUNDS: [Kind; 3] = [
    Kind::new("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers"),
    Kind::new("v1", "LimitRange", "limitranges"),
    Kind::new("v1", "ResourceQuota", "resourcequotas"),
];
/// KEDA and Flagger also show in the HPAs and Deployments that they make, and a VPA overrides a patch.
const OPTIONAL: [Kind; 4] = [
    Kind::new("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets"),
    Kind::new("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", "verticalpodautoscalers"),
    Kind::new("keda.sh/v1alpha1", "ScaledObject", "scaledobjects"),
    Kind::new("flagger.app/v1beta1", "Canary", "canaries"),
];
const NAMESPACES: Kind = Kind::new("v1", "Namespace", "namespaces");
const NODES: Kind = Kind::new("v1", "Node", "nodes");
const RUNTIME_CLASSES: Kind = Kind::new("node.k8s.io/v1", "RuntimeClass", "runtimeclasses");

/// Reads the workloads of these namespaces, or with none of all. Nodes and pods are always read from
/// the whole cluster, where that is allowed.
pub fn read(connection: &Connection, chosen: &[String]) -> Result<ClusterObjects> {
    let lister = Lister(connection);
    let groups = lister.get("/apis")?;
    let versions = list(&groups["groups"]).iter().flat_map(|it| list(&it["versions"]));
    let served =
        BTreeSet::from_iter(versions.filter_map(|it| it["groupVersion"].as_str()).chain(["v1"]));
    let (mut reader, mut warnings) = (ManifestReader::of_cluster(), Vec::new());
    let mut known = Vec::new();
    let mut read = |kind: Kind, namespace: Option<&str>, each: &mut dyn FnMut(&Value)| {
        let listed = lister.pages(kind, namespace, |object| {
            each(object);
            let added = reader.add("the cluster", std::slice::from_ref(object));
            warnings
                .extend(added.err().map(|it| Warning::new("object-unreadable", it.to_string())));
        });
        match listed {
            Err(error) if error.status == Some(403) => Ok(false),
            Err(error) if error.is_not_found() => Ok(true),
            other => other.map(|()| true),
        }
    };
    read(NAMESPACES, None, &mut |it| {
        known.extend(it["metadata"]["name"].as_str().map(String::from))
    })?;
    if let Some(absent) = chosen.iter().find(|it| !known.is_empty() && !known.contains(it)) {
        return Err(ApiError::unanswered(format!("the cluster has no namespace {absent:?}")));
    }
    read(RUNTIME_CLASSES, None, &mut |_| ())?;
    let has_all_pods = read(PODS, None, &mut |_| ())?;
    let has_nodes = has_all_pods && read(NODES, None, &mut |_| ())?;
    let namespaces = match (chosen, known) {
        ([], known) if known.is_empty() => vec![connection.client.default_namespace().to_owned()],
        ([], known) => known,
        (chosen, _) => chosen.to_vec(),
    };
    let pods = (!has_all_pods).then_some(PODS);
    let mut denied: BTreeMap<&str, Vec<Kind>> = BTreeMap::new();
    for kind in WORKLOADS.into_iter().chain(pods).chain(BOUNDS).chain(OPTIONAL) {
        if !served.contains(kind.api_version) || chosen.is_empty() && read(kind, None, &mut |_| ())?
        {
            continue;
        }
        for namespace in &namespaces {
            if !read(kind, Some(namespace), &mut |_| ())? {
                denied.entry(namespace).or_default().push(kind);
            }
        }
    }
    let mut objects = reader.finish_all().map_err(ApiError::unanswered)?;
    if objects.workloads.is_empty() && !denied.is_empty() {
        let names = listed(denied.keys());
        return Err(ApiError::unanswered(format!(
            "you may not list the workloads of {names}; choose with --namespace, or ask for the role view"
        )));
    }
    objects.warnings.extend(warnings);
    note_denials(&mut objects, &denied, has_nodes);
    Ok(objects)
}

fn note_denials(objects: &mut ClusterObjects, denied: &BTreeMap<&str, Vec<Kind>>, has_nodes: bool) {
    let mut by_kinds: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for (namespace, kinds) in denied {
        by_kinds.entry(listed(kinds.iter().map(|it| it.plural))).or_default().push(namespace);
        let needed = kinds.iter().filter(|it| **it == PODS || BOUNDS.contains(it));
        let needed = Some(listed(needed.map(|it| it.plural))).filter(|it| !it.is_empty());
        objects.unreadable.extend(needed.map(|it| (namespace.to_string(), it)));
    }
    for (kinds, namespaces) in by_kinds {
        let message =
            format!("You may not list {kinds} in {}, so the scan lacks them.", listed(namespaces));
        objects.warnings.push(Warning::new("namespace-unreadable", message));
    }
    if !has_nodes {
        let message = "You may not list the nodes and all pods, so the nodes are not counted.";
        objects.warnings.push(Warning::new("nodes-unreadable", message));
    }
}
