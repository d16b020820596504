//! Decides when a model is trained, and whether a new one replaces the model in use.

use tailfit_core::Millis;
use tailfit_k8s::kinds::deployments;
use tailfit_k8s::{Snapshot, WorkloadName};
use tokio::sync::oneshot::{self, error::TryRecvError};

use super::recommender::Recommender;
use super::validation::ValidationSet;
use crate::clock::{Backoff, minutes};
use crate::context::Step;
use crate::events::Event;
use crate::model_bundle::LoadedModel;
use crate::workers::TrainingJob;
use crate::{ModelBundle, ModelKey, Workers};

/// The wait after a training has failed.
const RETRY: Backoff = Backoff { first: minutes(0.5), longest: minutes(10.0) };
/// A first model may rest on little data, so the second comes this soon. The wait then doubles.
const FIRST_RETRAINING: Millis = minutes(30.0);
/// If a stored model's twin was never checked, a training checks it this soon, which is before the
/// guard allows the first cut.
const FIRST_CHECK: Millis = minutes(1.5);

#[derive(Default)]
pub(super) struct Retraining {
    /// Holds the model in use.
    pub recommender: Option<Recommender>,
    pub validation: ValidationSet,
    /// Why the last training failed, if it did.
    pub fault: Option<String>,
    /// Whether the store lacks the model in use.
    pub is_unsaved: bool,
    /// What the last training was for.
    key: Option<ModelKey>,
    under_way: Option<oneshot::Receiver<Result<ModelBundle, String>>>,
    next: Millis,
    failures: i32,
    successes: i32,
}

impl Retraining {
    /// Goes on with a stored model.
    pub fn resume(recommender: Recommender, step: &Step<'_>) -> Self {
        let bundle = &recommender.model.bundle;
        let mut next = bundle.trained + step.context.settings.retrain_every;
        if bundle.twin_check.is_contradicted() {
            next = next.min(bundle.trained + FIRST_RETRAINING);
        } else if bundle.twin_check.summary.is_none() {
            next = next.min(step.now + FIRST_CHECK);
        }
        // The operator may have been started anew to tell it of fuller nodes, or to count on no bursts.
        if recommender.model.system.app.services.iter().any(|it| it.burstable.is_some()) {
            next = next.min(step.now + FIRST_CHECK);
        }
        let key = Some(bundle.key.clone());
        Self { key, next, recommender: Some(recommender), ..Self::default() }
    }

    pub fn model(&self) -> Option<&LoadedModel> {
        self.recommender.as_ref().map(|it| &it.model)
    }

    /// Whether the model in use was trained for `key`.
    pub fn has_model_for(&self, key: &ModelKey) -> bool {
        self.model().is_some_and(|it| it.bundle.key == *key)
    }

    pub fn is_due(&self, key: &ModelKey, now: Millis) -> bool {
        self.under_way.is_none() && (now >= self.next || self.key.as_ref() != Some(key))
    }

    pub fn start(&mut self, workers: &dyn Workers, snapshot: &Snapshot, key: &ModelKey) {
        // A workload of another kind than Deployment counts only if the spec names it. A Deployment of
        // the same name is then left out.
        let is_candidate =
            |it: &WorkloadName| match key.workloads.values().find(|named| named.name == it.name) {
                Some(named) => named.kind == it.kind,
                None => it.is_a(&deployments()),
            };
        let candidates = snapshot.names().filter(is_candidate);
        let workloads =
            candidates.filter_map(|it| Some(snapshot.workload(&it)?.deployed)).collect();
        let job = TrainingJob {
            key: key.clone(),
            workloads,
            needs_past_load: self.recommender.is_none(),
        };
        (self.key, self.under_way) = (Some(key.clone()), Some(workers.train(job)));
    }

    /// Takes the result of a training, if one has ended. True if another model is now in use.
    pub fn receive(&mut self, step: &mut Step<'_>) -> bool {
        let result = match self.under_way.as_mut().map(oneshot::Receiver::try_recv) {
            None | Some(Err(TryRecvError::Empty)) => return false,
            Some(Err(TryRecvError::Closed)) => Err("the training ended without a result".into()),
            Some(Ok(result)) => result,
        };
        self.under_way = None;
        let loaded = result.and_then(|it| it.load().map_err(|error| format!("{error:#}")));
        let candidate = match loaded {
            Ok(candidate) => candidate,
            Err(fault) => {
                step.warn("TrainingFailed", &fault);
                self.next = step.now + RETRY.after(self.failures);
                (self.fault, self.failures) = (Some(fault), self.failures + 1);
                return false;
            }
        };
        let is_adopted = self.consider(candidate, step);
        // Cuts wait for a training that confirms the twin, so the next training comes soon.
        if self.model().is_some_and(|it| it.bundle.twin_check.is_contradicted()) {
            self.successes = 0;
        }
        let interval =
            Backoff { first: FIRST_RETRAINING, longest: step.context.settings.retrain_every };
        self.next = step.now + interval.after(self.successes);
        (self.fault, self.failures, self.successes) = (None, 0, self.successes + 1);
        is_adopted
    }

    fn consider(&mut self, mut candidate: LoadedModel, step: &mut Step<'_>) -> bool {
        let (check, key) = (candidate.bundle.twin_check.clone(), &candidate.bundle.key);
        let held =
            self.model().map(|it| it.bundle.twin_check.clone()).filter(|it| it.is_contradicted());
        // A model that does not trust the latency metrics gathers no validation points. No new model
        // could then be shown to be better, so the new one is adopted without a comparison.
        // The same goes for one that knows of fuller nodes or other limits, which past points do not show.
        let can_compare = |old: &LoadedModel| {
            old.bundle.trusts_latency && !candidate.system.bursts_differ_from(&old.system)
        };
        let is_comparable = self.has_model_for(key) && self.model().is_some_and(can_compare);
        let (is_better, sentence) = match self.recommender.as_mut().filter(|_| is_comparable) {
            None => {
                let services = candidate.system.app.services.len();
                (true, format!("Trained a model of {services} services."))
            }
            Some(_) if held.is_some() && check.agrees == Some(true) => {
                let sentence =
                    "Measurements confirm the new model's twin, and contradicted the old one's.";
                (true, sentence.into())
            }
            Some(old) => self.validation.compare(&mut candidate, &mut old.model),
        };
        let reason = if is_better { "ModelAdopted" } else { "ModelRejected" };
        step.events.record(Event::normal(reason, sentence));
        if is_better {
            if !is_comparable {
                self.validation = ValidationSet::default();
            }
            let earlier = self.recommender.as_ref().map(Recommender::state);
            self.recommender = Some(Recommender::new(candidate, earlier, false));
        }
        // Whichever model is in use, a contradiction stands until a later check confirms the twin.
        let latest = held.filter(|_| check.agrees.is_none()).unwrap_or(check);
        if let Some(in_use) = self.recommender.as_mut().map(|it| &mut it.model.bundle) {
            (in_use.twin_check, self.is_unsaved) = (latest, true);
        }
        is_better
    }
}
