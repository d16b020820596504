//! One step for an objective: read, settle ownership, decide, act through the guard, and report.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::{Resource, ResourceExt};
use tailfit_core::Millis;
use tailfit_core::control::{Action, Decision, Guard, Observation};
use tailfit_k8s::{ApiError, Snapshot};

use super::claims::Claims;
use super::conditions::conditions;
use super::decision::Sizings;
use super::decision_log::DecisionLog;
use super::measurements::Measurements;
use super::memory::MemoryResizer;
use super::outcome::Outcome;
use super::ownership::Claimant;
use super::recommender::{ExpectedLatency, Recommender};
use super::retraining::Retraining;
use super::saved_state::SavedState;
use super::spec::ValidSpec;
use super::target::{Ownership, Target, Targets};
use super::{guarding, metrics, report};
use crate::ModelBundle;
use crate::clock::minutes;
use crate::context::{Context, Step, locked, named_workloads};
use crate::controller::Reconciler;
use crate::crd::{ObjectiveObject, Status, Verdict, status_of};
use crate::metrics::Sample;
use crate::pending_pods::Demand;
use crate::scaler::{Applied, Scaler};
use crate::status::StatusWriter;
use crate::store::{Content, decode};
use crate::workers::Readings;

const SAVE_INTERVAL: Millis = minutes(5.0);

#[derive(Default)]
pub(crate) struct ObjectiveReconciler {
    readings: Readings,
    measurements: Measurements,
    training: Retraining,
    claims: Claims,
    sizings: Sizings,
    predictions: ExpectedLatency,
    guard: Guard,
    scaler: Scaler,
    memory: MemoryResizer,
    log: DecisionLog,
    status: StatusWriter<Status>,
    samples: Vec<Sample>,
    /// By workload, how often it was changed.
    changes: BTreeMap<String, u32>,
    /// By service, the pods that the last decision could count on, where the cluster lacked room.
    usable_pods: BTreeMap<String, u32>,
    /// Whether the controller has something new to decide on.
    must_decide: bool,
    /// Whether any service has a mode that acts. It then works every second, and not only after a reading.
    is_acting: bool,
    /// The generation of the spec that it last worked to.
    generation: Option<i64>,
    next_save: Millis,
}

impl Reconciler for ObjectiveReconciler {
    type Object = ObjectiveObject;

    async fn resume(objective: &ObjectiveObject, step: &mut Step<'_>) -> Result<Self, ApiError> {
        let store = step.context.store_of(objective);
        let (model, saved) =
            (store.fetch(Content::Model).await?, store.fetch(Content::State).await?);
        let mut unreadable = |error: anyhow::Error| {
            step.warn("StoreUnreadable", format!("Starting again without {error:#}"));
        };
        let model = model.map(|it| decode(&it).and_then(ModelBundle::load));
        let model = model.and_then(|it| it.map_err(&mut unreadable).ok());
        let saved = saved.and_then(|it| decode::<SavedState>(&it).map_err(&mut unreadable).ok());
        let log = DecisionLog::resume(status_of(objective));
        let status = StatusWriter::new(status_of(objective).clone(), step.now);
        let mut this = Self { log, status, ..Self::default() };
        if let Some(model) = model {
            let is_same = saved.as_ref().is_some_and(|it| it.trained == model.bundle.trained);
            let earlier = saved.as_ref().map(|it| &it.controller);
            this.training = Retraining::resume(Recommender::new(model, earlier, is_same), step);
            this.next_save = step.now + SAVE_INTERVAL;
        }
        if let Some(SavedState { conflicts, claims, pending, .. }) = saved {
            (this.scaler.conflicts, this.claims.copies, this.scaler.pending) =
                (conflicts, claims, pending);
        }
        Ok(this)
    }

    async fn reconcile(&mut self, objective: &ObjectiveObject, step: &mut Step<'_>) {
        let spec = match ValidSpec::of(objective) {
            Ok(spec) => spec,
            Err(cause) => {
                return self.fail(objective, Verdict::no("InvalidSpec", cause), step).await;
            }
        };
        self.receive(&spec, step);
        let must_train = self.training.is_due(&spec.model_key, step.now);
        let is_edited = self.generation != objective.meta().generation;
        if !(self.is_acting || self.must_decide || must_train || is_edited) {
            return;
        }
        let (neighbours, snapshot) = match read_namespace(objective, step.context).await {
            Ok(read) => read,
            Err(error) if error.is_refusal() => {
                let fault = Verdict::no("WorkloadUnreadable", error.message);
                return self.fail(objective, fault, step).await;
            }
            Err(_) => return,
        };
        if must_train && !snapshot.is_partial {
            self.training.start(&*step.context.workers, &snapshot, &spec.model_key);
        }
        let Some(reading) = &self.measurements.reading else { return };
        let mut targets =
            Targets::new(&snapshot, &objective.name_any(), &spec, self.training.model(), reading);
        let is_ready = self.training.has_model_for(&spec.model_key)
            && self.measurements.missing_since.is_none();
        let claimant = Claimant { objective, neighbours: &neighbours, is_ready };
        self.settle_ownership(&mut targets, claimant, step).await;
        self.limit_to_room(&mut targets, step.now);
        let others = neighbours.iter().filter(|it| it.meta().uid != objective.meta().uid);
        let others = Vec::from_iter(others.map(Arc::as_ref));
        let status = self.size(&spec, &targets, &others, snapshot.fault.as_deref(), step).await;
        self.report(objective, status, step).await;
        if step.now >= self.next_save {
            self.save(objective, step).await;
        }
    }

    async fn save(&mut self, objective: &ObjectiveObject, step: &mut Step<'_>) {
        let store = step.context.store_of(objective);
        self.next_save = step.now + SAVE_INTERVAL;
        let Some(recommender) = &self.training.recommender else { return };
        let (bundle, mut model_saved) = (&recommender.model.bundle, Ok(()));
        if self.training.is_unsaved {
            model_saved = store.save(Content::Model, bundle).await;
            self.training.is_unsaved = model_saved.is_err();
        }
        // The state holds the copies of claims, so it is stored even if the model cannot be.
        let state = SavedState {
            trained: bundle.trained,
            controller: recommender.state().clone(),
            conflicts: self.scaler.conflicts.clone(),
            claims: self.claims.copies.clone(),
            pending: self.scaler.pending.clone(),
        };
        if let Err(error) = model_saved.and(store.save(Content::State, &state).await) {
            let lost = "The model and its state cannot be stored, so a restart would lose them";
            step.warn("StoreUnwritten", format!("{lost}: {error:#}"));
        }
    }

    fn samples(&self) -> &[Sample] {
        &self.samples
    }
}

/// The objectives of the namespace, and a snapshot with the workloads that `objective` names or has
/// claimed. It makes no call for another objective's workloads, since that call might hang.
async fn read_namespace(
    objective: &ObjectiveObject,
    context: &Context,
) -> Result<(Vec<Arc<ObjectiveObject>>, Snapshot), ApiError> {
    let namespace = objective.namespace().unwrap_or_default();
    let mut own = Vec::from_iter(named_workloads(objective));
    let mut snapshot = context.cache.snapshot(&namespace, &own).await?;
    for (name, claim) in snapshot.claims() {
        own.extend(claim.filter(|it| it.objective == objective.name_any()).map(|_| name));
    }
    snapshot.read_scales(&context.client, &own).await;
    Ok((context.objectives_in(Some(&namespace)).await?, snapshot))
}

impl ObjectiveReconciler {
    /// Takes what the workers have finished.
    fn receive(&mut self, spec: &ValidSpec, step: &mut Step<'_>) {
        let was_unsaved = self.training.is_unsaved;
        if self.training.receive(step) {
            // The new model may number the services differently.
            (self.guard, self.must_decide, self.next_save) = (Guard::default(), true, step.now);
        } else if self.training.is_unsaved != was_unsaved {
            // The twin has been checked again, which may change what can be cut.
            (self.must_decide, self.next_save) = (true, step.now);
        }
        let model = self.training.model();
        let traced =
            model.filter(|_| self.is_acting).into_iter().flat_map(|it| &it.system.app.services);
        let traced = traced.map(|it| it.name.clone()).collect();
        if let Some(reading) = self.readings.next(&*step.context.workers, &spec.model_key, traced) {
            self.measurements.add(reading, &spec.model_key, model, step.now);
            self.must_decide = true;
        }
        let key = self.is_acting.then_some(&spec.model_key);
        if let Some(reading) = self.readings.next_fast(&*step.context.workers, key) {
            self.measurements.fast.reading = Some(reading);
        }
    }

    async fn settle_ownership(
        &mut self,
        targets: &mut Targets,
        claimant: Claimant<'_>,
        step: &mut Step<'_>,
    ) {
        let Self { claims, scaler, log, .. } = self;
        let copies = claims.copies.clone();
        for target in targets.0.iter_mut().flatten() {
            target.ownership = claims.reconcile(target, claimant, scaler, log, step).await;
        }
        if copies != claims.copies {
            self.next_save = step.now;
        }
        self.is_acting = targets.iter().any(|it| it.ownership != Ownership::Recommending);
        self.generation = claimant.objective.meta().generation;
    }

    /// Notes on each managed target how many pods the cluster has room for.
    fn limit_to_room(&mut self, targets: &mut Targets, now: Millis) {
        let mut usable = BTreeMap::new();
        for target in targets.0.iter_mut().flatten() {
            if target.is_managed() {
                let (asked, own) = (target.asked_replicas(), target.original_replicas());
                let limit = self.scaler.pending.limit(Demand {
                    workload: &target.workload,
                    asked,
                    own,
                    now,
                });
                usable.extend(limit.as_ref().map(|it| (target.service.clone(), it.usable)));
                target.room_limit = limit;
            } else {
                self.scaler.pending.forget(&target.workload);
            }
        }
        if usable != self.usable_pods {
            // The last decision may spread the load over pods that will not come.
            (self.usable_pods, self.must_decide, self.next_save) = (usable, true, now);
        }
    }

    fn decide(&mut self, spec: &ValidSpec, targets: &Targets, observation: &Observation) {
        let mut decision = Decision::default();
        if let Some(recommender) = &mut self.training.recommender {
            decision = recommender.decide(targets, observation, spec.spare_pod);
            self.predictions = recommender.predict(observation, &decision);
            let point = recommender.validation_point(observation);
            point.into_iter().for_each(|it| self.training.validation.record(it));
        }
        self.sizings.update(targets, &decision, observation);
    }

    /// Decides, makes the changes that the guard allows, and returns the new status. `others` are the
    /// other objectives of the namespace, and `fault` is why some workloads cannot be read.
    async fn size(
        &mut self,
        spec: &ValidSpec,
        targets: &Targets,
        others: &[&ObjectiveObject],
        fault: Option<&str>,
        step: &mut Step<'_>,
    ) -> Status {
        let (model, resizes) = (self.training.model(), &mut self.scaler.resizes);
        let observation = &self.measurements.observe(targets, model, resizes, step.now);
        let recommender = self.training.recommender.as_mut();
        let is_urgent = recommender.is_some_and(|it| it.watch(observation));
        if std::mem::take(&mut self.must_decide) || is_urgent {
            step.context.compute(|| self.decide(spec, targets, observation)).await;
        }
        let decision = &self.sizings.decision(targets, others, &locked(&step.context.failing_pods));
        let is_missed = self.measurements.missed().next().is_some();
        let model = self.training.model();
        self.guard.rules = guarding::rules(targets, model, decision, spec.max_cpu, is_missed);
        let next = self.guard.step(decision, observation);
        let applied = self.apply(targets, &next.actions, step).await;
        // A pod that has just been changed would refuse a second change from the same snapshot.
        if let Some(model) =
            self.training.model().filter(|_| spec.sets_memory && next.actions.is_empty())
        {
            self.memory.apply(targets, model, is_missed, step).await;
        }

        let Self { measurements, training, scaler, log, changes, predictions, .. } = self;
        let holds = &next.holds;
        let outcome = &Outcome {
            spec,
            targets,
            measurements,
            training,
            scaler,
            observation,
            decision,
            holds,
        };
        for (target, applied) in &applied {
            applied.refusal.iter().for_each(|reason| log.held(target, reason, step));
            let Some(sentence) = applied.sentence(target.scalable()) else { continue };
            *changes.entry(target.workload.deployed.name.clone()).or_default() += 1;
            log.add(target, "changed", sentence, step.now);
            step.events.record_all(report::change_event(outcome, target, applied));
        }
        report::record_decisions(outcome, log, step);
        self.samples = metrics::samples(&step.events.subject(), outcome, predictions, changes);
        // The objective that acts on a shared workload reads this one's needs from its status.
        if targets.iter().any(|it| matches!(it.ownership, Ownership::Shared(_))) {
            self.status.hurry();
        }
        Status { conditions: Some(conditions(outcome, fault)), ..report::status(outcome, log) }
    }

    /// Carries out the guard's actions, for one managed service after another.
    async fn apply<'a>(
        &mut self,
        targets: &'a Targets,
        actions: &[Action],
        step: &Step<'_>,
    ) -> Vec<(&'a Target, Applied)> {
        let mut applied = Vec::new();
        for target in Vec::from_iter(targets.managed()) {
            let own = actions.iter().copied().filter(|it| it.service() == target.id).collect();
            applied.push((target, self.scaler.apply(target.scalable(), own, step).await));
        }
        applied
    }

    /// Reports why it is not Ready. The services' last status stays, since other objectives may rely on it.
    async fn fail(&mut self, objective: &ObjectiveObject, fault: Verdict, step: &mut Step<'_>) {
        self.samples.clear();
        let services = self.status.shown.services.clone();
        let conditions = Some(vec![fault.named("Ready")]);
        self.report(objective, Status { services, conditions, ..Status::default() }, step).await;
    }

    async fn report(&mut self, objective: &ObjectiveObject, status: Status, step: &mut Step<'_>) {
        self.samples.extend(metrics::of_conditions(&step.events.subject(), status.conditions()));
        self.status.write(objective, status, step).await;
    }
}
