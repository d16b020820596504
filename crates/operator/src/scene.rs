//! One namespace at one moment.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tailfit_k8s::manifests::read_live;

use crate::claim::{self, Claim};
use crate::cluster::{
    ApiError, BUDGET, Cluster, DEPLOYMENT, HPA, Kind, LIMIT_RANGE, Object, POD, controller, count,
    name, text,
};
use crate::pod::Pod;
use crate::resource::WorkloadName;
use crate::selector::Selector;
use crate::workload::Workload;

pub(crate) struct Scene {
    workloads: Vec<(Kind, Object)>,
    pods: Vec<Object>,
    hpas: Vec<Object>,
    /// PodDisruptionBudgets and LimitRanges.
    policies: Vec<Object>,
    /// Why some kind of workload is missing. That does not stop work on the others.
    pub fault: Option<String>,
    /// False while some kind is missing that should come in a moment.
    pub is_settled: bool,
}

impl Scene {
    /// `kinds` are those of workloads other than Deployments.
    pub fn look(
        cluster: &dyn Cluster,
        namespace: &str,
        kinds: &BTreeSet<Kind>,
    ) -> Result<Self, ApiError> {
        // All are asked for before any error counts, so that their watches start together.
        let [deployments, pods, hpas, budgets, ranges] =
            [DEPLOYMENT, POD, HPA, BUDGET, LIMIT_RANGE]
                .map(|kind| cluster.watched(&kind, Some(namespace)));
        // The API server enforces LimitRanges anyway, so an account that may not list them goes on.
        let ranges =
            ranges.or_else(|error| if error.is_refusal() { Ok(Vec::new()) } else { Err(error) });
        let mut scene = Self {
            workloads: deployments?.into_iter().map(|it| (DEPLOYMENT, it)).collect(),
            pods: pods?.into_iter().filter(|it| Pod::is_alive(it)).collect(),
            hpas: hpas?,
            policies: [budgets?, ranges?].concat(),
            fault: None,
            is_settled: true,
        };
        for kind in kinds.iter().filter(|it| **it != DEPLOYMENT) {
            match cluster.watched(kind, Some(namespace)) {
                Ok(objects) => {
                    scene.workloads.extend(objects.into_iter().map(|it| (kind.clone(), it)))
                }
                Err(error) if !error.is_refusal() => scene.is_settled = false,
                Err(error) => {
                    let earlier = scene.fault.map(|it| it + "; ").unwrap_or_default();
                    scene.fault = Some(format!("{earlier}cannot list {}: {error}", kind.plural));
                }
            }
        }
        Ok(scene)
    }

    pub fn names(&self) -> impl Iterator<Item = WorkloadName> {
        self.workloads.iter().map(|(_, object)| WorkloadName::of(object))
    }

    /// Each workload that bears a claim, with the claim if that can be read.
    pub fn claims(&self) -> impl Iterator<Item = (WorkloadName, Option<Claim>)> {
        let objects = self.workloads.iter().map(|(_, object)| object);
        let claimed = objects.filter(|it| claim::is_claimed(it));
        claimed.map(|it| (WorkloadName::of(it), Claim::on(it).ok().flatten()))
    }

    /// `None` if it is gone, or cannot be read.
    pub fn workload(&self, cluster: &dyn Cluster, wanted: &WorkloadName) -> Option<Workload> {
        let is_wanted =
            |(kind, it): &&(Kind, Object)| name(it) == wanted.name && kind.name == wanted.kind;
        let (kind, object) = self.workloads.iter().find(is_wanted)?;
        let (replicas, selector) = match kind.group() {
            "apps" => (
                count(&object["spec"]["replicas"]).unwrap_or(1),
                Selector::stated(&object["spec"]["selector"]),
            ),
            _ => {
                let scale = cluster.get(&format!("{}/scale", kind.path_of(object))).ok()?;
                // At zero, the field is absent.
                (
                    count(&scale["spec"]["replicas"]).unwrap_or(0),
                    text(&scale["status"]["selector"]).parse().ok()?,
                )
            }
        };
        let selected = self.pods.iter().filter(|pod| !selector.is_empty() && selector.selects(pod));
        let (own, canaries): (Vec<&Object>, Vec<&Object>) =
            selected.partition(|pod| kind.group() != "apps" || is_made_by(pod, &wanted.name));
        let revisions: BTreeSet<&str> = own.iter().map(|pod| Pod::revision(pod)).collect();

        let is_ours = |hpa: &&Object| {
            let target = &hpa["spec"]["scaleTargetRef"];
            target["name"] == *wanted.name && target["kind"] == *wanted.kind
        };
        let hpas: Vec<Object> = self.hpas.iter().filter(is_ours).cloned().collect();
        let stand_in = own.first().filter(|_| !object["spec"]["template"]["spec"]["containers"].is_array()).map(|pod| {
            kind.mark(json!({"metadata": object["metadata"], "spec": {"replicas": replicas, "template": **pod}}))
        });
        let described: &Value = stand_in.as_ref().unwrap_or(object);
        let deployed = read_live([described], self.policies.iter().map(|it| &**it)).pop()??;
        let pods = own.iter().map(|pod| Pod::new(pod, &deployed.main.name));
        let (unschedulable, pods) = pods.partition(|pod| pod.why_unschedulable().is_some());
        let is_argo =
            |pod: &&Object| pod["metadata"]["labels"].get("rollouts-pod-template-hash").is_some();
        let mut workload = Workload {
            kind: kind.clone(),
            object: object.clone(),
            replicas,
            pods,
            unschedulable,
            has_argo_pods: canaries.iter().any(is_argo),
            is_rolling_out: revisions.len() > 1 || !canaries.is_empty(),
            hpas,
            claim: Claim::on(object),
            deployed,
        };
        // A rollout whose first pod is refused shows in no pod.
        let [all, updated] = ["replicas", "updatedReplicas"].map(|it| count(&object["status"][it]));
        workload.is_rolling_out |=
            workload.replica_failure().is_some() && all.unwrap_or(0) > updated.unwrap_or(0);
        Some(workload)
    }
}

/// A Deployment names each of its ReplicaSets after itself and the template's hash.
fn is_made_by(pod: &Value, workload: &str) -> bool {
    let rest = controller(pod).and_then(|owner| text(&owner["name"]).strip_prefix(workload));
    rest.is_some_and(|rest| rest.is_empty() || rest.strip_prefix('-') == Some(Pod::revision(pod)))
}
