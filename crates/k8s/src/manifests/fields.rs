//! Reads the fields that several kinds of object share.

use std::collections::BTreeMap;

use k8s_openapi::api::autoscaling::v2::CrossVersionObjectReference;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use tailfit_core::{Deployed, MAX_REPLICAS, PodCount};

use crate::quantity::amount;

/// Quantities by the name of their resource, such as a container's `requests`.
pub type ResourceList = Option<BTreeMap<String, Quantity>>;

/// A workload that another object names.
pub struct Reference {
    pub namespace: Option<String>,
    pub kind: String,
    pub name: String,
}

impl Reference {
    /// `None` if `target` has no name. `from` is the metadata of the object that holds it.
    pub fn new(from: &ObjectMeta, target: &CrossVersionObjectReference) -> Option<Self> {
        let kind = if target.kind.is_empty() { "Deployment" } else { &target.kind };
        let name = Some(target.name.clone()).filter(|name| !name.is_empty())?;
        Some(Self { namespace: from.namespace.clone(), kind: kind.into(), name })
    }

    pub fn refers_to(&self, workload: &Deployed) -> bool {
        (&self.kind, &self.name) == (&workload.kind, &workload.name)
            && may_share_namespace(&self.namespace, &workload.namespace)
    }
}

/// An object with no namespace may be applied to any.
pub fn may_share_namespace(a: &Option<String>, b: &Option<String>) -> bool {
    a.is_none() || b.is_none() || a == b
}

/// The kind of the object's controller, from its owner references.
pub fn controller_kind(metadata: &ObjectMeta) -> Option<&str> {
    let owner =
        metadata.owner_references.iter().flatten().find(|it| it.controller == Some(true))?;
    Some(&owner.kind)
}

/// One of an object's labels, annotations or resources.
pub fn entry<'a, V>(map: &'a Option<BTreeMap<String, V>>, key: &str) -> Option<&'a V> {
    map.as_ref()?.get(key)
}

/// Checks a number of replicas. `field` names it in the error.
pub fn replica_count(field: &str, value: impl ToString) -> Result<u32, String> {
    let text = value.to_string();
    let count = text.parse().ok().filter(|count| *count <= MAX_REPLICAS);
    count.ok_or_else(|| format!("{field} is {text:?}, not a whole number up to {MAX_REPLICAS}"))
}

/// Checks a number of pods or a percentage, if the field is set.
pub fn pod_count(field: &str, value: Option<&IntOrString>) -> Result<Option<PodCount>, String> {
    let count = match value {
        None => return Ok(None),
        Some(IntOrString::Int(count)) => PodCount::Exactly(replica_count(field, count)?),
        Some(IntOrString::String(text)) => match text.strip_suffix('%').map(str::parse) {
            None => PodCount::Exactly(replica_count(field, text)?),
            Some(Ok(percent)) => PodCount::Percent(percent),
            Some(Err(_)) => return Err(format!("{field} is {text:?}, not a whole percentage")),
        },
    };
    Ok(Some(count))
}

/// Fails unless every amount in the list is a quantity.
pub fn check_quantities(list: &ResourceList) -> Result<(), String> {
    match list.iter().flatten().find(|(_, quantity)| amount(quantity).is_none()) {
        Some((name, Quantity(text))) => Err(format!("{name} is {text:?}, not a quantity")),
        None => Ok(()),
    }
}
