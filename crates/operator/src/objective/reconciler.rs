//! One step for an objective: read, settle ownership, decide, act through the guard, and report.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::{Resource, ResourceExt};
use tailfit_core::Millis;
use tailfit_core::control::{Decision, Guard, Observation, Reason};
use tailfit_k8s::{ApiError, Snapshot};

use super::claims::Claims;
use super::conditions::conditions;
use super::decision::Sizings;
use super::decision_log::DecisionLog;
use super::measurements::Measurements;
use super::outcome::Outcome;
use super::ownership::Claimant;
use super::recommender::{ExpectedLatency, Recommender};
use super::retraining::Retraining;
use super::saved_state::SavedState;
use super::spec::ValidSpec;
use super::target::{Ownership, Targets};
use super::{guarding, report, samples};
use crate::ModelBundle;
use crate::clock::minutes;
use crate::context::{Context, Step, locked, named_workloads};
use crate::controller::Reconciler;
use crate::crd::{Condition, ObjectiveObject, Status, status_of};
use crate::events::Event;
use crate::metrics::Sample;
use crate::scaler::Scaler;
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
        let Context { client, settings, .. } = step.context;
        let model = settings.store.fetch(client, objective, Content::Model).await?;
        let saved = settings.store.fetch(client, objective, Content::State).await?;
        let mut unreadable = |error: anyhow::Error| {
            step.events.record(Event::warning(
                "StoreUnreadable",
                format!("Starting again without {error:#}"),
            ));
        };
        let model = model
            .and_then(|it| decode(&it).and_then(ModelBundle::load).map_err(&mut unreadable).ok());
        let saved: Option<SavedState> =
            saved.and_then(|it| decode(&it).map_err(&mut unreadable).ok());
        let shown = status_of(objective);
        let (log, status) =
            (DecisionLog::resume(shown), StatusWriter::new(shown.clone(), step.now));
        let mut this = Self { log, status, ..Self::default() };
        if let Some(model) = model {
            let is_same = saved.as_ref().is_some_and(|it| it.trained == model.bundle.trained);
            let recommender =
                Recommender::new(model, saved.as_ref().map(|it| &it.controller), is_same);
            this.training = Retraining::resume(recommender, settings.retrain_every, step.now);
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
            Err(cause) => return self.report_fault(objective, "InvalidSpec", cause, step).await,
        };
        self.receive(&spec, step);
        let must_train = self.training.is_due(&spec.model_key, step.now);
        if !(self.is_acting
            || self.must_decide
            || must_train
            || self.generation != objective.meta().generation)
        {
            return;
        }
        let (neighbours, snapshot) = match read_namespace(objective, step.context).await {
            Ok(read) => read,
            Err(error) if error.is_refusal() => {
                return self
                    .report_fault(objective, "WorkloadUnreadable", error.message, step)
                    .await;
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
        self.settle_ownership(
            &mut targets,
            Claimant { objective, neighbours: &neighbours, is_ready },
            step,
        )
        .await;
        self.limit_to_room(&mut targets, step.now);
        self.size(objective, &spec, &targets, (&neighbours, &snapshot), step).await;
        if step.now >= self.next_save {
            self.save(objective, step).await;
        }
    }

    async fn save(&mut self, objective: &ObjectiveObject, step: &mut Step<'_>) {
        let Context { client, settings, .. } = step.context;
        self.next_save = step.now + SAVE_INTERVAL;
        let Some(recommender) = &self.training.recommender else { return };
        let (bundle, mut model_saved) = (&recommender.model.bundle, Ok(()));
        if self.training.is_unsaved {
            model_saved = settings.store.save(client, objective, Content::Model, bundle).await;
            self.training.is_unsaved = model_saved.is_err();
        }
        // The copies of claims matter even if the model cannot be stored.
        let state = SavedState {
            trained: bundle.trained,
            controller: recommender.state().clone(),
            conflicts: self.scaler.conflicts.clone(),
            claims: self.claims.copies.clone(),
            pending: self.scaler.pending.clone(),
        };
        if let Err(error) =
            model_saved.and(settings.store.save(client, objective, Content::State, &state).await)
        {
            let message = format!(
                "The model and its state cannot be stored, so a restart would lose them: {error:#}"
            );
            step.events.record(Event::warning("StoreUnwritten", message));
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
    Ok((context.objectives_in(&namespace).await?, snapshot))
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
    }

    async fn settle_ownership(
        &mut self,
        targets: &mut Targets,
        claimant: Claimant<'_>,
        step: &mut Step<'_>,
    ) {
        let copies = self.claims.copies.clone();
        for target in targets.0.iter_mut().flatten() {
            target.ownership = self
                .claims
                .reconcile(target, claimant, &mut self.scaler, &mut self.log, step)
                .await;
        }
        if copies != self.claims.copies {
            self.next_save = step.now;
        }
        self.is_acting = targets.iter().any(|(_, it)| it.ownership != Ownership::Recommending);
        self.generation = claimant.objective.meta().generation;
    }

    /// Notes on each managed target how many pods the cluster has room for.
    fn limit_to_room(&mut self, targets: &mut Targets, now: Millis) {
        let mut usable = BTreeMap::new();
        for target in targets.0.iter_mut().flatten() {
            if target.is_managed() {
                let (asked, original) = (target.asked_replicas(), target.original_replicas());
                target.room_limit =
                    self.scaler.pending.limit(&target.workload, asked, original, now);
                usable.extend(
                    target.room_limit.as_ref().map(|it| (target.service.clone(), it.usable)),
                );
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

    /// Decides, makes the changes that the guard allows, and reports them.
    async fn size(
        &mut self,
        objective: &ObjectiveObject,
        spec: &ValidSpec,
        targets: &Targets,
        (neighbours, snapshot): (&[Arc<ObjectiveObject>], &Snapshot),
        step: &mut Step<'_>,
    ) {
        let (context, now) = (step.context, step.now);
        let observation = &self.measurements.observe(
            targets,
            self.training.model(),
            &mut self.scaler.resizes,
            now,
        );
        if std::mem::take(&mut self.must_decide) {
            context.compute(|| self.decide(spec, targets, observation)).await;
        }
        let others = Vec::from_iter(
            neighbours.iter().map(Arc::as_ref).filter(|it| it.meta().uid != objective.meta().uid),
        );
        let decision = &self.sizings.decision(targets, &others, &locked(&context.failing_pods));
        let is_missed = self.measurements.missed().next().is_some();
        self.guard.rules = guarding::rules(targets, decision, spec.max_cpu, is_missed);
        let next = self.guard.step(decision, observation);
        let mut applied = Vec::new();
        for (id, target) in targets.iter().filter(|(_, it)| it.is_managed()).collect::<Vec<_>>() {
            let actions =
                Vec::from_iter(next.actions.iter().copied().filter(|it| it.service() == id));
            applied.push((
                id,
                target,
                self.scaler.apply(&context.client, target.scalable(), actions, now).await,
            ));
        }

        let Self { measurements, training, scaler, log, changes, .. } = self;
        let (holds, fault) = (&next.holds, snapshot.fault.as_deref());
        let outcome = &Outcome {
            spec,
            targets,
            measurements,
            training,
            scaler,
            observation,
            decision,
            holds,
            fault,
        };
        for (id, target, applied) in applied {
            applied.refusal.iter().for_each(|reason| log.held(target, reason, step));
            let Some(sentence) = applied.sentence(target.scalable()) else { continue };
            *changes.entry(target.workload.deployed.name.clone()).or_default() += 1;
            log.add(target, "changed", sentence, now);
            let clamped = Reason::new("bounds", "Its replicas were outside their bounds.");
            let reason = outcome.sizing(id).map_or(&clamped, |it| &it.reason);
            let event = applied.event(
                target.scalable(),
                reason,
                report::change_details(outcome, id, target),
            );
            event.into_iter().for_each(|event| step.events.record(event));
        }
        for (id, target) in targets.iter() {
            outcome.sizing(id).into_iter().for_each(|sizing| log.decided(target, sizing, now));
            report::hold(outcome, id, target)
                .into_iter()
                .for_each(|reason| log.held(target, &reason, step));
        }
        self.samples =
            samples::samples(&step.events.subject(), outcome, &self.predictions, changes);
        let (status, conditions) = (report::status(outcome, log), conditions(outcome));
        // The objective that acts on a shared workload reads this one's needs from its status.
        if targets.iter().any(|(_, it)| matches!(it.ownership, Ownership::Shared(_))) {
            self.status.hurry();
        }
        self.report(objective, status, conditions, step).await;
    }

    /// The services' last status stays, since other objectives may rely on it.
    async fn report_fault(
        &mut self,
        objective: &ObjectiveObject,
        reason: &str,
        cause: String,
        step: &mut Step<'_>,
    ) {
        self.samples.clear();
        let status = Status { services: self.status.shown.services.clone(), ..Status::default() };
        self.report(
            objective,
            status,
            vec![Condition::new("Ready", Some(false), reason, cause)],
            step,
        )
        .await;
    }

    async fn report(
        &mut self,
        objective: &ObjectiveObject,
        status: Status,
        conditions: Vec<Condition>,
        step: &mut Step<'_>,
    ) {
        self.samples.extend(samples::of_conditions(&step.events.subject(), &conditions));
        self.status.write(objective, status, conditions, step).await;
    }
}
