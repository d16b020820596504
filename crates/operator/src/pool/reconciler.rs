//! One step for a pool: read, decide, act through the guard, and report.

use kube::{Resource, ResourceExt};
use serde_json::json;
use tailfit_core::Millis;
use tailfit_core::control::Reason;
use tailfit_functions::{Pool, Setting};
use tailfit_k8s::ApiError;
use tailfit_k8s::ownership::pause::is_paused;
use tailfit_k8s::ownership::rollback;

use super::guarding::Guards;
use super::recommender::Recommender;
use super::report;
use super::spec::{ValidPool, wanted_by};
use super::target::Target;
use crate::context::Step;
use crate::controller::Reconciler;
use crate::crd::{PoolMode, PoolObject, PoolStatus, Verdict};
use crate::metrics::Sample;
use crate::pending_pods::Demand;
use crate::scaler::Scaler;
use crate::status::StatusWriter;
use crate::workers::{Reading, Readings};

/// How often a spec that is not valid is reported again, in case writing the status failed.
const RETRY_INTERVAL: Millis = Millis::from_seconds(5.0);

/// A spec with its controller.
type Validated = (ValidPool, Recommender);

pub(crate) struct PoolReconciler {
    generation: Option<i64>,
    /// The spec of that generation with its controller, or why the spec is not valid.
    current: Result<Validated, String>,
    readings: Readings,
    reading: Option<Reading>,
    next_step: Millis,
    guards: Guards,
    scaler: Scaler,
    status: StatusWriter<PoolStatus>,
    samples: Vec<Sample>,
}

/// Keeps the controller from `before` where it can, so that an edit to the list of functions does not
/// lose what the controller has learned about the load.
fn validated(pool: &PoolObject, before: Option<Validated>) -> Result<Validated, String> {
    let spec = ValidPool::of(pool)?;
    let essentials = |it: &ValidPool| (it.controller, it.pool.cpu(), it.mode);
    let recommender = match before.filter(|(old, _)| essentials(old) == essentials(&spec)) {
        Some((_, recommender)) => recommender,
        None => Recommender::new(spec.new_controller()?),
    };
    Ok((spec, recommender))
}

impl Reconciler for PoolReconciler {
    type Object = PoolObject;

    async fn resume(pool: &PoolObject, _: &mut Step<'_>) -> Result<Self, ApiError> {
        let shown = pool.0.as_ref().ok().and_then(|it| it.status.clone()).unwrap_or_default();
        Ok(Self {
            generation: pool.meta().generation,
            current: validated(pool, None),
            readings: Readings::default(),
            reading: None,
            next_step: Millis::ZERO,
            guards: Guards::default(),
            scaler: Scaler::default(),
            status: StatusWriter::new(shown, Millis::ZERO),
            samples: Vec::new(),
        })
    }

    async fn reconcile(&mut self, pool: &PoolObject, step: &mut Step<'_>) {
        if std::mem::replace(&mut self.generation, pool.meta().generation) != self.generation {
            self.current =
                validated(pool, std::mem::replace(&mut self.current, Err(String::new())).ok());
        }
        if let Ok((spec, _)) = &self.current {
            let new = self.readings.next(&*step.context.workers, &spec.sources, Vec::new());
            self.reading = new.or(self.reading.take());
        }
        if step.now < self.next_step {
            return;
        }
        self.next_step =
            step.now + self.current.as_ref().map_or(RETRY_INTERVAL, |(_, it)| it.period());
        self.samples.clear();
        let status = self.size(pool, step).await.unwrap_or_else(|fault| {
            Some(PoolStatus {
                conditions: Some(vec![fault.named("Ready")]),
                ..PoolStatus::default()
            })
        });
        if let Some(status) = status {
            self.status.write(pool, status, step).await;
        }
    }

    fn samples(&self) -> &[Sample] {
        &self.samples
    }
}

/// The functions that have a Deployment. `None` while the cluster cannot be read for a temporary reason.
async fn targets(
    pool: &PoolObject,
    spec: &ValidPool,
    step: &Step<'_>,
) -> Result<Option<Vec<Target>>, Verdict> {
    let (cache, pools) = (&step.context.cache, &step.context.pools);
    let read = tokio::try_join!(cache.snapshot(&spec.sources.namespace, &[]), pools.read());
    let (snapshot, pools) = match read {
        Err(error) if !error.is_refusal() => return Ok(None),
        read => read.map_err(|error| Verdict::no("WorkloadUnreadable", error.message))?,
    };
    let age = |it: &PoolObject| (it.creation_timestamp(), it.name_any());
    let neighbours = pools.iter().filter(|it| it.meta().namespace == pool.meta().namespace);
    let older = neighbours.filter(|it| age(it) < age(pool));
    let taken = Vec::from_iter(older.map(|it| (it.name_any(), wanted_by(it))));
    let target = |(function, deployment)| {
        let mut target = Target::new(function, snapshot.workload(deployment)?, spec.mode);
        let owner = taken.iter().find(|(_, wanted)| wanted.contains(deployment));
        target.hold =
            target.hold.or(owner.map(|(name, _)| format!("The older pool {name} scales it.")));
        Some(target)
    };
    Ok(Some(spec.pool.functions.iter().zip(&spec.deployments).filter_map(target).collect()))
}

/// Notes on the target whether another tool undoes its replicas, and whether the cluster lacks room.
async fn check(target: &mut Target, scaler: &mut Scaler, acts: bool, step: &mut Step<'_>) {
    let Target { function, workload, hold, room_limit, .. } = target;
    scaler.conflicts.check(&function.name, workload.replica_field(), step);
    let conflict = scaler.conflicts.hold(&function.name, workload, step);
    *hold = hold.take().or(conflict.map(|it| it.sentence.into()));
    // If this write fails, the Deployment stays paused, and the next step tries again.
    if acts && let Ok(Some(sentence)) = rollback::keep_pause(&step.context.client, workload).await {
        step.warn("RolledBack", format!("{}: {sentence}", function.name));
    }
    if acts && hold.is_none() {
        let (asked, own) = (workload.replicas, function.containers[0]);
        *room_limit = scaler.pending.limit(Demand { workload, asked, own, now: step.now });
    } else {
        scaler.pending.forget(workload);
    }
}

impl PoolReconciler {
    /// Returns the new status, if the cluster can be read. The error is why the pool is not Ready.
    async fn size(
        &mut self,
        object: &PoolObject,
        step: &mut Step<'_>,
    ) -> Result<Option<PoolStatus>, Verdict> {
        let Self { current, scaler, guards, reading, samples, .. } = self;
        let (spec, recommender) =
            current.as_mut().map_err(|it| Verdict::no("InvalidSpec", &*it))?;
        let Some(mut targets) = targets(object, spec, step).await? else { return Ok(None) };
        let functions = targets.iter().map(|it| it.function.clone()).collect();
        let pool = Pool { functions, ..spec.pool };
        let too_small = |error| format!("At the sizes of their pods, {error}.");
        pool.check().map_err(|error| Verdict::no("PoolTooSmall", too_small(error)))?;
        let (now, is_paused) = (step.now, is_paused(object.meta()));
        let acts = spec.mode != PoolMode::Recommend && !is_paused;
        scaler.resizes.update(targets.iter().map(|it| &it.workload), now);
        for target in &mut targets {
            target.observe(reading.as_ref(), &scaler.resizes, recommender.period(), now);
            check(target, scaler, acts, step).await;
        }

        let decided = step.context.compute(|| recommender.decide(&pool, &targets, now)).await;
        let settings: Vec<Setting> = decided.iter().map(|[allowed, _]| *allowed).collect();
        let next = if acts { guards.step(pool.cpu(), &targets, &settings) } else { Vec::new() };
        let (mut next, mut functions) = (next.into_iter(), Vec::new());
        for (target, decided) in targets.iter().zip(decided) {
            let (next, scalable) = (next.next().unwrap_or_default(), target.scalable());
            let applied = scaler.apply(scalable, next.actions, step).await;
            let reason = Reason::new("load", target.summary());
            step.events.record_all(applied.event(
                scalable,
                &reason,
                json!({"function": scalable.name}),
            ));
            let guarded = next.holds.into_iter().next().map(|(_, reason)| reason);
            let obstacle = scaler.obstacle(scalable, now).or(applied.refusal).or(guarded);
            functions.push(report::function_status(target, decided, obstacle));
            samples.extend(report::samples(&step.events.subject(), target, decided[0]));
        }
        let conditions = Some(report::conditions(spec, &targets, reading.as_ref(), is_paused));
        Ok(Some(PoolStatus {
            conditions,
            functions: Some(functions),
            ..report::totals(&targets, &settings)
        }))
    }
}
