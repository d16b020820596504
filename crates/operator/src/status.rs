//! Writes a resource's status when it has changed, and records an Event for each new problem in it.

use kube::ResourceExt;
use kube::api::{Patch, PatchParams};

use serde::Serialize;
use serde_json::json;
use tailfit_core::Millis;
use tailfit_k8s::kinds::api;
use tailfit_k8s::time::timestamp;
use tailfit_k8s::{ApiError, Namespaced};

use crate::context::Step;
use crate::crd::Condition;

/// The reasons of the conditions that also get an Event.
const PROBLEMS: [&str; 9] = [
    "NoRoom",
    "InvalidSpec",
    "WorkloadUnreadable",
    "NoMetrics",
    "NoTraces",
    "TwinContradicted",
    "UnknownService",
    "NoDeployment",
    "PoolTooSmall",
];

/// With many objectives, each writes its figures less often, so that all together write them only
/// once in this time.
const TIME_FOR_EACH_OBJECTIVE: Millis = Millis::from_seconds(1.2);

/// The status of one kind of resource.
pub(crate) trait ResourceStatus: PartialEq + Serialize {
    /// A status in which only figures have changed is written at most this often.
    const FIGURES_INTERVAL: Millis;

    fn conditions(&self) -> &[Condition];
    fn conditions_mut(&mut self) -> &mut [Condition];
    fn set_state(&mut self, state: Option<String>, generation: Option<i64>);
    /// The status without the figures that change with every reading.
    fn without_figures(&self) -> impl PartialEq + use<Self>;
}

#[derive(Default)]
pub(crate) struct StatusWriter<S> {
    /// What the resource shows.
    pub shown: S,
    written: Millis,
    has_reported_failure: bool,
}

impl<S: ResourceStatus> StatusWriter<S> {
    pub fn new(shown: S, written: Millis) -> Self {
        Self { shown, written, has_reported_failure: false }
    }

    /// Any change is then written at the next call, even one of figures alone.
    pub fn hurry(&mut self) {
        self.written = Millis::ZERO;
    }

    /// The first condition that is False, or else `Acting`, gives the state.
    pub async fn write<K: Namespaced>(&mut self, object: &K, mut status: S, step: &mut Step<'_>) {
        let (before, now) = (self.shown.conditions(), step.now);
        for it in status.conditions_mut() {
            let same = before.iter().find(|was| was.name == it.name && was.status == it.status);
            let since = same.map(|was| was.last_transition_time.clone());
            it.last_transition_time = since.unwrap_or_else(|| timestamp(now).to_string());
        }
        let first_false = status.conditions().iter().find(|it| it.is_true() == Some(false));
        let state = first_false.or(status.conditions().iter().find(|it| it.name == "Acting"));
        status.set_state(state.map(|it| it.reason.clone()), object.meta().generation);
        let shared = TIME_FOR_EACH_OBJECTIVE * step.context.objectives.store.len() as f64;
        let is_due = now - self.written >= S::FIGURES_INTERVAL.max(shared)
            || status.without_figures() != self.shown.without_figures();
        if status == self.shown || !is_due {
            return;
        }
        let objects = api::<K>(&step.context.client, object.namespace().as_deref());
        let (name, patch) = (object.name_any(), Patch::Merge(json!({"status": status})));
        if let Err(error) = objects.patch_status(&name, &PatchParams::default(), &patch).await {
            if !std::mem::replace(&mut self.has_reported_failure, true) {
                step.warn("StatusUnwritten", ApiError::from(error).message);
            }
            return;
        }
        let is_new = |it: &&Condition| before.iter().all(|was| was.reason != it.reason);
        for new in status.conditions().iter().filter(is_new) {
            if let Some(reason) = PROBLEMS.into_iter().find(|reason| *reason == new.reason) {
                step.warn(reason, &new.message);
            }
        }
        *self = Self::new(status, now);
    }
}
