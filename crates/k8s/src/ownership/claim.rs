//! The annotation on a workload that says which objective manages it, and how to release it. It is
//! written before the first change and removed after the last, so the operator may die at any moment.

use std::collections::BTreeMap;
use std::fmt;

use kube::api::ObjectMeta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::hpa::Hpa;

const ANNOTATION: &str = "tailfit.dev/claim";
/// Lets the API server list the claimed workloads. A rollback replaces annotations and leaves
/// labels, so this label says whether there is a claim.
pub const LABEL: &str = "tailfit.dev/claimed";
/// Says which claim is in force, by its hash.
pub const HASH_LABEL: &str = "tailfit.dev/claim-hash";
/// Left on a workload with no HPA that is released with more replicas than it had. Without it, the
/// next claim would take those replicas for the user's, and double its ceiling.
const GROWTH: &str = "tailfit.dev/replicas";
const VERSION: u64 = 1;

// Its variants have no comments, since Kubernetes rejects a schema that has those.
/// How much tailfit may change.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Mode {
    #[default]
    Recommend,
    Floor,
    Replicas,
    ReplicasAndSize,
}

impl fmt::Display for Mode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}

/// The content of the annotation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Claim {
    version: u64,
    /// The name of the objective.
    pub objective: String,
    /// The workload's service, as traces name it.
    pub service: String,
    /// The mode in which it was claimed.
    pub mode: Mode,
    /// The replicas that the workload had when it was claimed.
    pub replicas: u32,
    /// Its HPA as it was then. In the mode `Floor`, that HPA still runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hpa: Option<SavedHpa>,
    /// Set once a release has begun: the replicas that keep its capacity at the template's size.
    #[serde(default, rename = "leavingWith", skip_serializing_if = "Option::is_none")]
    pub release_replicas: Option<u32>,
    /// The replicas to go back to, if the cluster has no room for `release_replicas`.
    #[serde(default, rename = "leavingFrom", skip_serializing_if = "Option::is_none")]
    pub fallback_replicas: Option<u32>,
    /// Whether pods already lacked room when the release began. The release then adds none.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lacks_room: bool,
}

/// An HPA, as it was when its workload was claimed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedHpa {
    /// Tells it from an HPA that was created again under the same name.
    pub uid: String,
    /// What to create to have it back.
    pub manifest: Hpa,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Growth {
    pub before: u32,
    pub after: u32,
}

/// Labels or annotations to merge into an object. `None` removes a key.
pub(crate) type Entries = BTreeMap<&'static str, Option<String>>;

pub(crate) fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

/// The value of a label.
pub fn label<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.labels.as_ref()?.get(key).map(String::as_str)
}

/// A hash that is short enough for a label.
pub(crate) fn short_hash(text: &str) -> String {
    format!("{:016x}", tailfit_core::hash::text(text))
}

/// The annotations and the labels that write `claim`, or remove it.
pub(crate) fn entries(claim: Option<&Claim>, growth: Option<Growth>) -> (Entries, Entries) {
    let text = claim.map(|it| serde_json::json!(it).to_string());
    let labels =
        [(LABEL, claim.map(|_| "true".into())), (HASH_LABEL, text.as_deref().map(short_hash))];
    let growth = growth.map(|it| serde_json::json!(it).to_string());
    ([(ANNOTATION, text), (GROWTH, growth)].into(), labels.into())
}

/// What a released workload had before tailfit grew it, unless someone has scaled it since.
pub(crate) fn replicas_before_growth(workload: &ObjectMeta, replicas: u32) -> Option<u32> {
    let growth: Growth = serde_json::from_str(annotation(workload, GROWTH)?).ok()?;
    (growth.after == replicas).then_some(growth.before)
}

pub(crate) fn is_claimed(workload: &ObjectMeta) -> bool {
    label(workload, LABEL).is_some()
}

/// Whether `holder`, which is the workload or one of its ReplicaSets, has the claim that the
/// workload's labels name. Labels without a hash accept any claim.
pub(crate) fn is_held_by(holder: &ObjectMeta, workload: &ObjectMeta) -> bool {
    let named = label(workload, HASH_LABEL);
    annotation(holder, ANNOTATION).is_some_and(|text| named.is_none_or(|it| it == short_hash(text)))
}

/// Whether its claim is gone, or an older claim has replaced it.
pub fn is_lost(workload: &ObjectMeta) -> bool {
    is_claimed(workload) && !is_held_by(workload, workload) && Claim::annotated(workload).is_ok()
}

impl SavedHpa {
    /// Saves `hpa`.
    pub fn of(hpa: &Hpa) -> Self {
        Self { uid: hpa.metadata.uid.clone().unwrap_or_default(), manifest: hpa.manifest() }
    }
}

impl Claim {
    /// A claim on a workload that has these replicas and this HPA.
    pub fn new(
        objective: &str,
        service: &str,
        mode: Mode,
        replicas: u32,
        hpa: Option<&Hpa>,
    ) -> Self {
        Self {
            version: VERSION,
            objective: objective.into(),
            service: service.into(),
            mode,
            replicas,
            hpa: hpa.map(SavedHpa::of),
            release_replicas: None,
            fallback_replicas: None,
            lacks_room: false,
        }
    }

    /// The claim in force. An annotation without the label is from before a release, and a rollback
    /// has brought it back.
    pub(crate) fn on(workload: &ObjectMeta) -> Result<Option<Self>, String> {
        match is_claimed(workload) {
            false => Ok(None),
            true if is_lost(workload) => Err(format!(
                "Its annotation {ANNOTATION} was lost, as happens in a rollback, and no copy was found. If it had an HPA, apply that HPA again. Then remove the label {LABEL}."
            )),
            true => Self::annotated(workload),
        }
    }

    /// What the annotation says, whether or not that claim is in force.
    pub(crate) fn annotated(object: &ObjectMeta) -> Result<Option<Self>, String> {
        #[derive(Deserialize)]
        struct Header {
            version: u64,
        }
        let Some(text) = annotation(object, ANNOTATION) else { return Ok(None) };
        let damaged = |error| format!("Its annotation {ANNOTATION} is damaged: {error}.");
        match serde_json::from_str(text).map_err(damaged)? {
            Header { version } if version > VERSION => Err(format!(
                "Its annotation {ANNOTATION} is of format version {version}; use a newer tailfit."
            )),
            _ => serde_json::from_str(text).map(Some).map_err(damaged),
        }
    }
}
