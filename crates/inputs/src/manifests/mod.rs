//! Kubernetes manifests: plain YAML, `helm template` output and `kubectl get -o json`.

mod autoscaler;
mod disruption;
mod workload;

use serde_json::Value;
use tailfit_core::Deployed;

use crate::documents::documents;
use crate::error::{Fault, InputError};
use crate::{Source, quantity};
use autoscaler::Scaling;
use disruption::Budget;

pub(crate) const MAX_REPLICAS: u32 = 100_000;
pub(crate) const MAX_POD_CPU: f64 = 1024.0;
/// Marks a workload whose manifest was rebuilt from metrics.
pub const REBUILT_ANNOTATION: &str = "tailfit/rebuilt-from-metrics";

/// Reads the workloads in some files or folders, each with the autoscaler that owns it.
pub fn read_manifests(sources: &[Source]) -> Result<Vec<Deployed>, InputError> {
    let mut found = Found::default();
    for source in sources {
        let files = match source.folder_files()? {
            Some(files) => files.into_iter().filter(is_manifest).collect(),
            None => vec![source.clone()],
        };
        for file in files {
            file.parse_text(|text| found.add(&documents(text)?))?;
        }
    }
    let names: Vec<String> = sources.iter().map(Source::to_string).collect();
    found.workloads().map_err(|fault| fault.in_file(names.join(", ")))
}

/// An empty file may be the one that a shell has just opened for our own patch.
fn is_manifest(file: &Source) -> bool {
    let name = file.to_string().to_lowercase();
    let name = name.trim_end_matches(".gz").trim_end_matches(".zst");
    [".yaml", ".yml", ".json"].iter().any(|ending| name.ends_with(ending)) && !file.is_blank()
}

/// The workloads and autoscalers seen so far.
#[derive(Default)]
pub(crate) struct Found {
    workloads: Vec<Stated>,
    scalings: Vec<Scaling>,
    budgets: Vec<Budget>,
}

struct Stated {
    workload: Deployed,
    /// Of its pods.
    labels: Value,
    /// A patch has no selector.
    is_whole: bool,
}

impl Found {
    pub fn add(&mut self, objects: &[Value]) -> Result<(), Fault> {
        objects.iter().try_for_each(|object| self.add_object(object))
    }

    fn add_object(&mut self, object: &Value) -> Result<(), Fault> {
        if let Some(items) = object["items"].as_array().or(object.as_array()) {
            return self.add(items);
        }
        let kind = object["kind"].as_str().unwrap_or_default();
        let name = object["metadata"]["name"].as_str().unwrap_or("(no name)");
        let located = |cause: String| Fault::at(format!("{kind} {name}"), cause);
        match kind {
            "Deployment" | "StatefulSet" | "Rollout" => {
                if let Some(workload) = workload::parse(object).map_err(located)? {
                    let spec = &object["spec"];
                    let labels = spec["template"]["metadata"]["labels"].clone();
                    let is_whole = !spec["selector"].is_null();
                    self.add_workload(Stated { workload, labels, is_whole }).map_err(located)?;
                }
            }
            "HorizontalPodAutoscaler" | "ScaledObject" => {
                self.scalings.push(autoscaler::parse(object).map_err(located)?);
            }
            "PodDisruptionBudget" => self.budgets.extend(Budget::parse(object)),
            _ => {}
        }
        Ok(())
    }

    /// A later object replaces one of the same name, as it would in a cluster.
    fn add_workload(&mut self, new: Stated) -> Result<(), String> {
        let same =
            self.workloads.extract_if(.., |it| same_object(&it.workload, &new.workload)).next();
        if same.is_some_and(|it| it.is_whole != new.is_whole && it.workload != new.workload) {
            let cause = "is stated twice, once as a patch; give the output of `kustomize build`, or leave the patch out";
            return Err(cause.into());
        }
        self.workloads.push(new);
        Ok(())
    }

    pub fn workloads(self) -> Result<Vec<Deployed>, Fault> {
        if self.workloads.is_empty() {
            return Err(Fault::new("holds no Deployment, StatefulSet or Rollout"));
        }
        Ok(self.workloads.iter().map(|it| self.complete(it.workload.clone(), &it.labels)).collect())
    }

    fn complete(&self, mut workload: Deployed, labels: &Value) -> Deployed {
        self.scalings.iter().for_each(|scaling| scaling.claim(&mut workload));
        self.budgets.iter().for_each(|budget| budget.claim(&mut workload, labels));
        workload
    }
}

/// The same for objects from the API server, where a workload may be of any kind. One that cannot
/// be read is `None`, and does not spoil the rest.
pub fn read_live<'a>(
    workloads: impl IntoIterator<Item = &'a Value>,
    scalers_and_budgets: impl IntoIterator<Item = &'a Value>,
) -> Vec<Option<Deployed>> {
    let mut found = Found::default();
    scalers_and_budgets.into_iter().for_each(|object| drop(found.add_object(object)));
    let read = |object: &Value| {
        let labels = &object["spec"]["template"]["metadata"]["labels"];
        Some(found.complete(workload::parse(object).ok()??, labels))
    };
    workloads.into_iter().map(read).collect()
}

/// An object with no namespace goes wherever the others do.
fn may_share_namespace(namespace: &Option<String>, workload: &Deployed) -> bool {
    namespace.is_none() || workload.namespace.is_none() || *namespace == workload.namespace
}

fn same_object(a: &Deployed, b: &Deployed) -> bool {
    (&a.kind, &a.name, &a.namespace) == (&b.kind, &b.name, &b.namespace)
}

/// A quantity written as a number or as text. Anything else is `None`.
pub fn quantity_of(value: &Value) -> Option<f64> {
    value.as_f64().filter(|number| *number >= 0.0).or_else(|| quantity::parse(value.as_str()?))
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

/// The items of a JSON list. Anything else, such as a key that is absent, has none.
pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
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
