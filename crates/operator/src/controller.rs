//! Runs a `kube` controller for one kind of resource, with a stateful reconciler for each object.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use futures_util::StreamExt;
use kube::core::SelectorExt;
use kube::runtime::controller::{Action, Config, Controller};
use kube::{Resource, ResourceExt};
use tailfit_k8s::{ApiError, Reflector, Watchable};

use crate::context::{Context, Step, locked};
use crate::events::{Event, Events};
use crate::metrics::Sample;

/// Objects are reconciled side by side, so one whose calls hang does not delay the others.
const CONCURRENCY: u16 = 32;

/// What is done for one object. It runs every second, and returns at once when nothing is due.
pub(crate) trait Reconciler: Sized + Send + 'static {
    type Object: Watchable<DynamicType = ()>;

    /// Starts from what was stored for the object.
    fn resume(
        object: &Self::Object,
        step: &mut Step<'_>,
    ) -> impl Future<Output = Result<Self, ApiError>> + Send;
    fn reconcile(
        &mut self,
        object: &Self::Object,
        step: &mut Step<'_>,
    ) -> impl Future<Output = ()> + Send;
    /// Stores what a restart would lose.
    fn save(&mut self, _: &Self::Object, _: &mut Step<'_>) -> impl Future<Output = ()> + Send {
        async {}
    }
    fn samples(&self) -> &[Sample];
}

/// The reconcilers of one kind, by their objects' UIDs.
pub(crate) struct Reconcilers<R: Reconciler> {
    context: Arc<Context>,
    reflector: Arc<Reflector<R::Object>>,
    entries: Mutex<BTreeMap<String, Entry<R>>>,
}

struct Entry<R: Reconciler> {
    object: Arc<R::Object>,
    reconciler: Arc<tokio::sync::Mutex<Option<R>>>,
    /// The tick of the clock at which its last run began.
    last_tick: u64,
    /// A copy, so that a scrape does not wait for a run to end.
    samples: Vec<Sample>,
}

impl<R: Reconciler> Reconcilers<R> {
    pub fn new(context: &Arc<Context>, reflector: &Arc<Reflector<R::Object>>) -> Arc<Self> {
        let (context, reflector) = (context.clone(), reflector.clone());
        Arc::new(Self { context, reflector, entries: Mutex::default() })
    }

    /// Watches and reconciles until it is dropped.
    pub async fn run(self: &Arc<Self>) {
        Controller::for_shared_stream(self.reflector.watch(), self.reflector.store.clone())
            .with_config(Config::default().concurrency(CONCURRENCY))
            .run(Self::reconcile, |_, never, _| match *never {}, self.clone())
            // The only errors are for objects that were deleted before their next run.
            .for_each(|_| async {})
            .await;
    }

    async fn reconcile(object: Arc<R::Object>, this: Arc<Self>) -> Result<Action, Infallible> {
        let Context { settings, clock, is_stopped, .. } = &*this.context;
        let is_stopped = is_stopped.read().await;
        if *is_stopped || !settings.selector.matches(object.labels()) {
            return Ok(Action::await_change());
        }
        // While the watch is broken, the object may be out of date or deleted.
        if let Some(reconciler) = this.due(&object)
            && this.reflector.synced().await.is_ok()
        {
            this.step(&object, &mut *reconciler.lock().await).await;
        }
        Ok(Action::requeue(clock.until_next_tick()))
    }

    /// The object's reconciler, unless that has already run in this second. Without this limit, each
    /// status write would trigger another run at once.
    fn due(&self, object: &Arc<R::Object>) -> Option<Arc<tokio::sync::Mutex<Option<R>>>> {
        let (mut entries, tick) = (locked(&self.entries), self.context.clock.tick());
        let entry = entries.entry(object.uid()?).or_insert_with(|| Entry {
            object: object.clone(),
            reconciler: Arc::default(),
            last_tick: u64::MAX,
            samples: Vec::new(),
        });
        entry.object = object.clone();
        (std::mem::replace(&mut entry.last_tick, tick) != tick).then(|| entry.reconciler.clone())
    }

    fn begin(&self, object: &R::Object) -> Step<'_> {
        let events = Events::about(object.object_ref(&()));
        let generation = object.meta().generation.unwrap_or_default();
        Step { context: &self.context, events, generation, now: self.context.clock.now() }
    }

    async fn step(&self, object: &R::Object, reconciler: &mut Option<R>) {
        let mut step = self.begin(object);
        if reconciler.is_none() {
            match R::resume(object, &mut step).await {
                Ok(resumed) => *reconciler = Some(resumed),
                Err(error) => step.events.log(Event::warning("StoreUnreadable", error.message)),
            }
        }
        if let Some(reconciler) = reconciler {
            reconciler.reconcile(object, &mut step).await;
            let (uid, samples) = (object.uid().unwrap_or_default(), reconciler.samples().to_vec());
            locked(&self.entries).entry(uid).and_modify(|it| it.samples = samples);
        }
        step.events.publish(&self.context.client).await;
    }

    /// Drops the reconcilers of all objects but the selected ones of `present`, and returns the
    /// objects that were dropped. A reconciler that is running stays until a later call.
    pub fn retain(&self, present: &[Arc<R::Object>]) -> Vec<Arc<R::Object>> {
        let selected =
            present.iter().filter(|it| self.context.settings.selector.matches(it.labels()));
        let uids = BTreeSet::from_iter(selected.filter_map(|it| it.meta().uid.as_ref()));
        let mut entries = locked(&self.entries);
        let gone = entries
            .extract_if(.., |uid, it| !uids.contains(uid) && it.reconciler.try_lock().is_ok());
        gone.map(|(_, it)| it.object).collect()
    }

    pub async fn save(&self) {
        let all = Vec::from_iter(
            locked(&self.entries).values().map(|it| (it.object.clone(), it.reconciler.clone())),
        );
        for (object, reconciler) in all {
            if let Some(reconciler) = &mut *reconciler.lock().await {
                let mut step = self.begin(&object);
                reconciler.save(&object, &mut step).await;
                step.events.publish(&self.context.client).await;
            }
        }
    }

    pub fn samples(&self) -> Vec<Sample> {
        locked(&self.entries).values().flat_map(|it| it.samples.clone()).collect()
    }

    /// For how many seconds the slowest of the runs that are under way has been running.
    pub fn longest_run(&self) -> u64 {
        let entries = locked(&self.entries);
        let running = entries.values().filter(|it| it.reconciler.try_lock().is_err());
        running.map(|it| self.context.clock.tick().saturating_sub(it.last_tick)).max().unwrap_or(0)
    }
}
