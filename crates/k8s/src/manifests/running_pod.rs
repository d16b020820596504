//! What a scan needs of a pod that exists: its owner, its size, and its OOM kills.

use k8s_openapi::api::core::v1::PodSpec;
use kube::core::{NotUsed, Object};
use serde_json::Value;
use tailfit_core::{Deployed, Mebibytes, Millis, Placement, Resources};
use tailfit_inputs::list;

use super::decode::{self, decode};
use super::namespace::Policies;
use super::{placement, pod};
use crate::kinds::controller_of;
use crate::time::since_epoch;

/// A pod that exists.
#[derive(Clone, Debug)]
pub struct RunningPod {
    /// Its namespace.
    pub namespace: Option<String>,
    /// Its name.
    pub name: String,
    /// The kind and the name of its controller.
    pub controller: Option<(String, String)>,
    /// Since when it has been ready, if it is.
    pub ready_since: Option<Millis>,
    /// Its node, unless it has none yet.
    pub node: Option<String>,
    /// Whether it has finished, and so reserves nothing.
    pub has_ended: bool,
    /// What the scheduler reserves for it.
    pub requests: Resources,
    /// Where it may run.
    pub placement: Placement,
    /// The containers whose present or last run was OOM-killed, each with its limit, or zero.
    pub kills: Vec<(String, Mebibytes)>,
}

/// `None` if it is not a valid pod.
pub fn parse(document: &Value) -> Option<RunningPod> {
    let Object::<PodSpec, NotUsed> { metadata, spec, .. } = decode(document, &decode::POD).ok()?;
    // Admission has added its defaults already, and a proxy is there if one was injected.
    let bare = Default::default();
    let (main, rest) =
        pod::parse(&None, &bare, &spec, spec.containers.first()?, &Policies::default()).ok()?;
    let deployed = Deployed { main, pod: rest, ..Deployed::default() };
    let status = &document["status"];
    let statuses = ["containerStatuses", "initContainerStatuses"].map(|it| list(&status[it]));
    let kill = |status: &Value| {
        ["state", "lastState"]
            .iter()
            .find(|it| status[**it]["terminated"]["reason"] == "OOMKilled")?;
        let container = deployed.containers().find(|it| status["name"] == it.name.as_str())?;
        Some((container.name.clone(), container.memory_limit.unwrap_or_default()))
    };
    let ready = list(&status["conditions"])
        .iter()
        .find(|it| it["type"] == "Ready" && it["status"] == "True");
    Some(RunningPod {
        controller: controller_of(&metadata).map(|(kind, name)| (kind.into(), name.into())),
        ready_since: ready
            .and_then(|it| it["lastTransitionTime"].as_str()?.parse().ok())
            .map(since_epoch),
        node: document["spec"]["nodeName"].as_str().map(Into::into),
        has_ended: matches!(status["phase"].as_str(), Some("Succeeded" | "Failed")),
        requests: deployed.pod_resources(),
        placement: placement::of_pod(&metadata.labels.unwrap_or_default(), &spec),
        kills: statuses.into_iter().flatten().filter_map(kill).collect(),
        namespace: metadata.namespace,
        name: metadata.name?,
    })
}
