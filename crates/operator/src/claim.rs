//! The note on a workload that says who acts on it, and how to hand it back. It is written before
//! any change and removed after the last, so the operator may die at any moment.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::cluster::{HPA, MANAGER, count, name, setter, uid};
use crate::resource::Mode;

pub(crate) const ANNOTATION: &str = "tailfit.dev/claim";
/// Lets the API server find the workloads that have a claim.
pub(crate) const LABEL: &str = "tailfit.dev/claimed";
const VERSION: u64 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Claim {
    version: u64,
    /// The name of the objective.
    pub objective: String,
    pub service: String,
    pub mode: Mode,
    /// What the workload had when it was claimed.
    pub replicas: u32,
    /// Its HPA as it was then. In `Floor` mode that still runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hpa: Option<SavedHpa>,
    /// Once it is being handed back, the replicas that hold its capacity at the template's size.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub leaving_with: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SavedHpa {
    /// Tells it from one that was made again under its name.
    pub uid: String,
    /// What to create to have it back.
    pub manifest: Value,
}

impl SavedHpa {
    pub fn of(hpa: &Value) -> Self {
        let mut metadata = hpa["metadata"].as_object().cloned().unwrap_or_default();
        metadata.retain(|key, _| ["name", "labels", "annotations"].contains(&key.as_str()));
        Self {
            uid: uid(hpa).into(),
            manifest: HPA.mark(json!({"metadata": metadata, "spec": hpa["spec"]})),
        }
    }

    pub fn name(&self) -> &str {
        name(&self.manifest)
    }
}

/// An HPA's `minReplicas` and `maxReplicas`.
pub(crate) fn hpa_bounds(hpa: &Value) -> [u32; 2] {
    let fewest = count(&hpa["spec"]["minReplicas"]).unwrap_or(1);
    [fewest, count(&hpa["spec"]["maxReplicas"]).unwrap_or(fewest)]
}

/// Whether its `minReplicas` is known to be the user's, and not a floor that tailfit set.
pub(crate) fn has_own_minimum(hpa: &Value) -> bool {
    setter(hpa, "minReplicas").is_some_and(|it| it != MANAGER)
}

impl Claim {
    pub fn new(
        objective: &str,
        service: &str,
        mode: Mode,
        replicas: u32,
        hpa: Option<&Value>,
    ) -> Self {
        let (objective, service, hpa) = (objective.into(), service.into(), hpa.map(SavedHpa::of));
        Self { version: VERSION, objective, service, mode, replicas, hpa, leaving_with: None }
    }

    pub fn in_mode(&self, mode: Mode) -> Self {
        Self { mode, ..self.clone() }
    }

    /// The same, with the HPA as it is now.
    pub fn saving(&self, hpa: &Value) -> Self {
        Self { hpa: Some(SavedHpa::of(hpa)), ..self.clone() }
    }

    /// The same, once it is being handed back.
    pub fn leaving(&self, replicas: u32) -> Self {
        Self { leaving_with: Some(replicas), ..self.clone() }
    }

    pub fn on(workload: &Value) -> Result<Option<Self>, String> {
        let Some(text) = workload["metadata"]["annotations"][ANNOTATION].as_str() else {
            return Ok(None);
        };
        let damaged = |error| format!("Its annotation {ANNOTATION} is damaged: {error}.");
        let outline: Value = serde_json::from_str(text).map_err(damaged)?;
        match outline["version"].as_u64().filter(|it| *it > VERSION) {
            Some(newer) => Err(format!(
                "Its annotation {ANNOTATION} is of format version {newer}; use a newer tailfit."
            )),
            None => serde_json::from_value(outline).map(Some).map_err(damaged),
        }
    }
}
