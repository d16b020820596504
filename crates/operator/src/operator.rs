//! All that the leader runs.

use std::sync::{Arc, Mutex};

use kube::{Client, ResourceExt};
use tailfit_k8s::ApiError;

use crate::context::{Context, locked};
use crate::controller::Reconcilers;
use crate::failure_monitor::FailureMonitor;
use crate::metrics::Sample;
use crate::objective::ObjectiveReconciler;
use crate::orphans::Orphans;
use crate::pool::PoolReconciler;
use crate::{Clock, Settings, Workers};

/// The reconcilers and their state. The state lasts from one [`Operator::run`] to the next.
pub struct Operator {
    context: Arc<Context>,
    objectives: Arc<Reconcilers<ObjectiveReconciler>>,
    pools: Arc<Reconcilers<PoolReconciler>>,
    orphans: tokio::sync::Mutex<Orphans>,
    monitor: tokio::sync::Mutex<FailureMonitor>,
    monitor_samples: Mutex<Vec<Sample>>,
}

impl Operator {
    /// It makes no call until it is run.
    pub fn new(
        client: Client,
        workers: Arc<dyn Workers>,
        settings: Settings,
        clock: Clock,
    ) -> Self {
        let context = Arc::new(Context::new(client, workers, settings, clock));
        Self {
            objectives: Reconcilers::new(&context, &context.objectives),
            pools: Reconcilers::new(&context, &context.pools),
            orphans: Default::default(),
            monitor: Default::default(),
            monitor_samples: Mutex::default(),
            context,
        }
    }

    /// Runs until the future is dropped, which must happen when this instance stops leading.
    pub async fn run(&self) {
        self.context.cache.end_watches();
        tokio::join!(
            self.objectives.run(),
            self.pools.run(),
            self.every_second(|| self.clean_up()),
            self.every_second(|| self.monitor_failures()),
        );
    }

    async fn every_second<F: Future<Output = ()>>(&self, work: impl Fn() -> F) {
        loop {
            let is_stopped = self.context.is_stopped.read().await;
            if !*is_stopped {
                work().await;
            }
            drop(is_stopped);
            tokio::time::sleep(self.context.clock.until_next_tick()).await;
        }
    }

    /// Forgets the objectives and pools that are gone, and releases the workloads that they held.
    async fn clean_up(&self) {
        let (context, mut orphans) = (&*self.context, self.orphans.lock().await);
        context.cache.end_idle_watches();
        // A cluster that does not know pools, or does not let them be read, has none.
        match context.pools.read().await {
            Err(error) if !error.is_refusal() => {}
            listed => drop(self.pools.retain(&listed.unwrap_or_default())),
        }
        let Ok(objectives) = context.objectives_in(None).await else { return };
        for gone in self.objectives.retain(&objectives) {
            orphans.objective_left(gone.namespace().unwrap_or_default());
        }
        orphans.step(context).await;
    }

    async fn monitor_failures(&self) {
        let mut monitor = self.monitor.lock().await;
        monitor.step(&self.context).await;
        locked(&self.monitor_samples).clone_from(&monitor.samples);
    }

    /// Waits for the writes under way, starts no more, and stores all state. Keep polling
    /// [`Operator::run`] meanwhile.
    pub async fn shut_down(&self) {
        *self.context.is_stopped.write().await = true;
        self.objectives.save().await;
    }

    /// Whether the objectives can be read. `None` until they have first been listed.
    pub(crate) fn health(&self) -> Option<Result<(), ApiError>> {
        self.context.objectives.health()
    }

    /// For how many seconds the slowest of the reconcilers that are running has been running.
    pub(crate) fn longest_run(&self) -> u64 {
        self.objectives.longest_run().max(self.pools.longest_run())
    }

    /// Its metrics. It has none while it cannot read the objectives, since they would be out of date.
    pub fn samples(&self) -> Vec<Sample> {
        if !matches!(self.health(), Some(Ok(()))) {
            return Vec::new();
        }
        let (objectives, pools) = (self.objectives.samples(), self.pools.samples());
        [objectives, pools, locked(&self.monitor_samples).clone()].concat()
    }
}
