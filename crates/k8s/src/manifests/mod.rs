//! Kubernetes manifests: plain YAML, `helm template` output and `kubectl get -o json`.

mod allocation;
mod autoscaler;
mod delivery;
mod disruption;
mod from_metrics;
mod namespace;
mod pod;
mod workload;

use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::core::v1::LimitRange;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use serde_json::Value;
use tailfit_core::{Deployed, MAX_POD_CPU, MAX_REPLICAS, PodCount};
use tailfit_inputs::{
    Fault, InputError, Source, document_files, list, quantity_of, read_documents,
};

use crate::workload_object::WorkloadObject;
pub use allocation::{GivenAllocation, read_allocation};
use autoscaler::Scaling;
use disruption::Budget;
pub use from_metrics::fetch_metrics;
use namespace::Policies;

/// Marks a workload whose manifest was rebuilt from metrics.
pub const REBUILT_ANNOTATION: &str = "tailfit/rebuilt-from-metrics";

/// Reads the workloads in some files or folders, each with the autoscaler that owns it.
pub fn read_manifests(sources: &[Source]) -> Result<Vec<Deployed>, InputError> {
    let mut found = Found::default();
    for source in sources {
        for file in document_files(source)?.unwrap_or_else(|| vec![source.clone()]) {
            found.add(&read_documents(&file)?).map_err(|fault| fault.in_file(file))?;
        }
    }
    let names: Vec<String> = sources.iter().map(Source::to_string).collect();
    found.workloads().map_err(|fault| fault.in_file(names.join(", ")))
}

/// The objects seen so far. A workload is read only at the end, since other objects change its pods.
#[derive(Default)]
pub(crate) struct Found {
    workloads: Vec<Value>,
    /// DaemonSets and Jobs, which are never resized but count towards quotas.
    others: Vec<Value>,
    scalings: Vec<Scaling>,
    budgets: Vec<Budget>,
    policies: Policies,
    /// The targets of Flagger's Canaries.
    canaries: Vec<Reference>,
    /// The targets of the VerticalPodAutoscalers that act.
    vpas: Vec<Reference>,
}

struct Stated {
    workload: Deployed,
    /// Of its pods.
    labels: Value,
    priority_class: Option<Value>,
}

/// A workload that another object names.
struct Reference {
    namespace: Option<String>,
    kind: String,
    name: String,
}

impl Reference {
    fn new(object: &Value, target: &Value) -> Option<Self> {
        Some(Self {
            namespace: text(&object["metadata"]["namespace"]),
            kind: text(&target["kind"]).unwrap_or_else(|| "Deployment".into()),
            name: text(&target["name"])?,
        })
    }

    fn names(&self, workload: &Deployed) -> bool {
        (&self.kind, &self.name) == (&workload.kind, &workload.name)
            && may_share_namespace(&self.namespace, workload)
    }

    fn names_object(&self, object: &Value) -> bool {
        let namespaces = self.namespace.as_deref().zip(object["metadata"]["namespace"].as_str());
        object["kind"] == *self.kind
            && object["metadata"]["name"] == *self.name
            && namespaces.is_none_or(|(own, other)| own == other)
    }
}

fn fault_in(object: &Value, cause: String) -> Fault {
    let name = object["metadata"]["name"].as_str().unwrap_or("(no name)");
    Fault::at(format!("{} {name}", object["kind"].as_str().unwrap_or_default()), cause)
}

impl Found {
    pub fn add(&mut self, objects: &[Value]) -> Result<(), Fault> {
        objects.iter().try_for_each(|object| {
            match object["items"].as_array().or(object.as_array()) {
                Some(items) => self.add(items),
                None => self.add_object(object).map_err(|cause| fault_in(object, cause)),
            }
        })
    }

    fn add_object(&mut self, object: &Value) -> Result<(), String> {
        let (spec, policies) = (&object["spec"], &mut self.policies);
        let target = || Reference::new(object, &spec["targetRef"]);
        match object["kind"].as_str().unwrap_or_default() {
            // OpenKruise's Rollout only steers a workload that runs its own pods.
            "Rollout" if object["apiVersion"].as_str().is_some_and(|it| it.contains("kruise")) => {}
            "Deployment" | "StatefulSet" | "Rollout" => self.add_workload(object)?,
            "DaemonSet" | "Job" => self.others.push(object.clone()),
            "HorizontalPodAutoscaler" | "ScaledObject" => {
                self.scalings.push(Scaling::parse(object)?)
            }
            "PodDisruptionBudget" => self.budgets.push(Budget::parse(object)?),
            "LimitRange" => policies.limit_ranges.push(namespace::checked(object)?),
            "ResourceQuota" => policies.quotas.push(namespace::checked(object)?),
            "Namespace" => policies.namespaces.push(object.clone()),
            "RuntimeClass" => policies.runtime_classes.push(object.clone()),
            "Canary" => self.canaries.extend(target()),
            // YAML reads a bare Off as false.
            "VerticalPodAutoscaler"
                if ![Value::from("Off"), false.into()]
                    .contains(&spec["updatePolicy"]["updateMode"]) =>
            {
                self.vpas.extend(target());
            }
            _ => {}
        }
        Ok(())
    }

    /// A later object replaces one of the same name, as it would in a cluster.
    fn add_workload(&mut self, new: &Value) -> Result<(), String> {
        // It is read here too, so that an error names its file.
        let read = |object| {
            Ok::<_, String>(workload::parse(object, &Policies::default())?.map(|it| it.workload))
        };
        let workload = read(new)?;
        if workload.is_none() && !new["spec"]["workloadRef"].is_object() {
            return Ok(());
        }
        let identity = |it: &'_ Value| {
            [&it["kind"], &it["metadata"]["name"], &it["metadata"]["namespace"]].map(text)
        };
        let same = self.workloads.extract_if(.., |it| identity(it) == identity(new)).next();
        let is_patch = |object: &Value| object["spec"]["selector"].is_null();
        if let Some(same) = &same
            && is_patch(same) != is_patch(new)
            && read(same)? != workload
        {
            let cause = "is stated twice, once as a patch; give the output of `kustomize build`, or leave the patch out";
            return Err(cause.into());
        }
        self.workloads.push(new.clone());
        Ok(())
    }

    pub fn workloads(mut self) -> Result<Vec<Deployed>, Fault> {
        let (holders, mut all) = (delivery::join_rollouts(&mut self.workloads), Vec::new());
        for (object, holder) in self.workloads.iter().zip(holders) {
            let parsed = workload::parse(object, &self.policies);
            if let Some(mut stated) = parsed.map_err(|cause| fault_in(object, cause))? {
                stated.workload.template_in = holder;
                all.push(stated);
            }
        }
        if all.is_empty() {
            return Err(Fault::new("holds no Deployment, StatefulSet or Rollout"));
        }
        let mut others = delivery::take_holders(&mut all);
        others
            .extend(self.others.iter().filter_map(|it| workload::parse(it, &self.policies).ok()?));
        delivery::join_primaries(&mut all, &self.canaries);
        self.complete(&mut all, &others);
        Ok(all.into_iter().map(|it| it.workload).collect())
    }

    fn complete(&self, all: &mut [Stated], others: &[Stated]) {
        for Stated { workload, .. } in &mut *all {
            self.scalings.iter().for_each(|scaling| scaling.claim(workload));
            workload.has_vpa = self.vpas.iter().any(|it| it.names(workload));
            workload.is_singleton &= workload.autoscaler.is_none();
        }
        self.budgets.iter().for_each(|budget| budget.claim(all));
        self.policies.charge(all, others);
    }
}

/// The same for objects from the API server, where a workload may be of any kind. `others` are
/// autoscalers, budgets, LimitRanges and quotas. A workload that cannot be read is `None`, and does
/// not spoil the rest.
pub fn read_live<'a>(
    workloads: impl IntoIterator<Item = &'a Value>,
    others: impl IntoIterator<Item = &'a Value>,
) -> Vec<Option<Deployed>> {
    let mut found = Found::default();
    others.into_iter().for_each(|object| drop(found.add_object(object)));
    let read = |object: &Value| {
        let mut stated = [workload::parse(object, &found.policies).ok()??];
        found.complete(&mut stated, &[]);
        stated.into_iter().next().map(|it| it.workload)
    };
    workloads.into_iter().map(read).collect()
}

/// The kind of the object that controls this one.
fn controller(object: &Value) -> Option<&str> {
    let mut owners = list(&object["metadata"]["ownerReferences"]).iter();
    owners.find(|it| it["controller"] == true)?["kind"].as_str()
}

/// An object with no namespace goes wherever the others do.
fn may_share_namespace(namespace: &Option<String>, workload: &Deployed) -> bool {
    namespace.is_none() || workload.namespace.is_none() || *namespace == workload.namespace
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

/// A count of replicas, if `spec` has the field.
fn replica_count(spec: &Value, field: &str) -> Result<Option<u32>, String> {
    match &spec[field] {
        Value::Null => Ok(None),
        value => match value.as_u64().or_else(|| value.as_str()?.parse().ok()) {
            Some(count) if count <= u64::from(MAX_REPLICAS) => Ok(Some(count as u32)),
            _ => Err(format!("{field} is {value}, not a whole number up to {MAX_REPLICAS}")),
        },
    }
}

/// A number of pods or a percentage, if `spec` has the field.
fn pod_count(spec: &Value, field: &str) -> Result<Option<PodCount>, String> {
    match spec[field].as_str().and_then(|it| it.strip_suffix('%')) {
        Some(digits) => match digits.parse() {
            Ok(percent) => Ok(Some(PodCount::Percent(percent))),
            Err(_) => Err(format!("{field} is {}, not a whole percentage", spec[field])),
        },
        None => Ok(replica_count(spec, field)?.map(PodCount::Exactly)),
    }
}

/// Describes a workload from the API server, given the objects of its namespace that affect it.
/// `None` if it has no pod template, or if a value in it is not valid.
pub fn describe(
    workload: &WorkloadObject,
    hpas: &[&HorizontalPodAutoscaler],
    budgets: &[&PodDisruptionBudget],
    ranges: &[&LimitRange],
) -> Option<Deployed> {
    let others = serde_json::json!([hpas, budgets, ranges]);
    let others = list(&others).iter().flat_map(list);
    read_live([&serde_json::json!(workload)], others).pop()?
}
