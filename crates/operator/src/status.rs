//! Writes a resource's status when it has changed, and records an Event for each new problem in it.

use k8s_openapi::NamespaceResourceScope;
use kube::api::{Patch, PatchParams};
use kube::{Resource, ResourceExt};
use serde::Serialize;
use serde_json::json;
use tailfit_core::Millis;
use tailfit_k8s::kinds::api;
use tailfit_k8s::time::timestamp;
use tailfit_k8s::{ApiError, Watchable};

use crate::context::Step;
use crate::crd::Condition;
use crate::events::Event;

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

/// The status of one kind of resource.
pub(crate) trait ResourceStatus: PartialEq + Serialize {
    /// A status in which only figures have changed is written at most this often.
    const FIGURES_INTERVAL: Millis;

    fn conditions(&self) -> &[Condition];
    fn set_conditions(
        &mut self,
        conditions: Vec<Condition>,
        state: Option<String>,
        generation: Option<i64>,
    );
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

    /// The first of the `conditions` that is False, or else `Acting`, gives the state.
    pub async fn write<K>(
        &mut self,
        object: &K,
        mut status: S,
        mut conditions: Vec<Condition>,
        step: &mut Step<'_>,
    ) where
        K: Watchable + Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        let (before, now) = (self.shown.conditions(), step.now);
        for it in &mut conditions {
            let same = before.iter().find(|was| was.name == it.name && was.status == it.status);
            it.last_transition_time = same
                .map_or_else(|| timestamp(now).to_string(), |was| was.last_transition_time.clone());
        }
        let first_false = conditions.iter().find(|it| it.is_true() == Some(false));
        let state = first_false
            .or(conditions.iter().find(|it| it.name == "Acting"))
            .map(|it| it.reason.clone());
        status.set_conditions(conditions, state, object.meta().generation);
        let is_due = now - self.written >= S::FIGURES_INTERVAL
            || status.without_figures() != self.shown.without_figures();
        if status == self.shown || !is_due {
            return;
        }
        let (objects, patch) = (
            api::<K>(&step.context.client, object.namespace().as_deref()),
            json!({"status": status}),
        );
        if let Err(error) = objects
            .patch_status(&object.name_any(), &PatchParams::default(), &Patch::Merge(patch))
            .await
        {
            if !std::mem::replace(&mut self.has_reported_failure, true) {
                step.events
                    .record(Event::warning("StatusUnwritten", ApiError::from(error).message));
            }
            return;
        }
        for new in
            status.conditions().iter().filter(|it| before.iter().all(|was| was.reason != it.reason))
        {
            let problem = PROBLEMS.into_iter().find(|reason| *reason == new.reason);
            problem
                .into_iter()
                .for_each(|reason| step.events.record(Event::warning(reason, &new.message)));
        }
        *self = Self::new(status, now);
    }
}
