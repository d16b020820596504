//! A reflector that reports an error, rather than old objects, while its watch is broken.

use std::fmt::Debug;
use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};
use k8s_openapi::NamespaceResourceScope;
use kube::runtime::reflector::Store;
use kube::runtime::reflector::store::Writer;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use crate::kinds::PAGE_SIZE;
use crate::{ApiError, Result};

/// The wait before a broken watch starts again doubles from the first of these to the second.
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(16);

/// A value that tasks can share.
pub trait Shared: Clone + Send + Sync + 'static {}
impl<T: Clone + Send + Sync + 'static> Shared for T {}

/// What a [`Reflector`] can hold.
pub trait Watchable:
    Resource<DynamicType: Shared + Eq + Hash> + Shared + Debug + DeserializeOwned
{
}
impl<K> Watchable for K where
    K: Resource<DynamicType: Shared + Eq + Hash> + Shared + Debug + DeserializeOwned
{
}

/// A kind that has its own Rust type, and whose objects are in namespaces.
pub trait Namespaced: Watchable<DynamicType = (), Scope = NamespaceResourceScope> {}
impl<K: Watchable<DynamicType = (), Scope = NamespaceResourceScope>> Namespaced for K {}

/// The objects of one kind.
pub struct Reflector<K: Watchable> {
    api: Api<K>,
    writer: Mutex<Writer<K>>,
    /// The objects. Unlike [`Reflector::read`], it does not say when they are out of date.
    pub store: Store<K>,
    /// `None` until the first list has ended.
    health: watch::Sender<Option<Result<()>>>,
    trim: fn(&mut K),
}

impl<K: Watchable> Reflector<K> {
    /// `trim` drops from each object what is not worth its memory.
    pub fn new(api: Api<K>, kind: K::DynamicType, trim: fn(&mut K)) -> Arc<Self> {
        let writer = Writer::new(kind);
        let (store, health) = (writer.as_reader(), watch::Sender::new(None));
        Arc::new(Self { api, writer: writer.into(), store, health, trim })
    }

    /// Keeps the store up to date while it is polled, and yields each object that is new or changed.
    ///
    /// After an error it lists again, since a watch that resumes does not say when it has caught up.
    pub fn watch(self: &Arc<Self>) -> impl Stream<Item = Arc<K>> + Send + use<K> {
        self.health.send_replace(None);
        let config = watcher::Config::default().page_size(PAGE_SIZE);
        let api = self.api.clone();
        let start = move || watcher(api.clone(), config.clone()).boxed();
        let first = (self.clone(), start(), start, FIRST_RETRY);
        let changes = stream::unfold(first, |(this, mut events, start, mut wait)| async move {
            let changed = match events.next().await? {
                Ok(event) => this.apply(event),
                Err(error) => {
                    let before = this.health.send_replace(Some(Err(described(error))));
                    let has_failed = matches!(before, Some(Err(_)));
                    wait = if has_failed { (wait * 2).min(LONGEST_RETRY) } else { FIRST_RETRY };
                    tokio::time::sleep(wait).await;
                    events = start();
                    Vec::new()
                }
            };
            Some((stream::iter(changed), (this, events, start, wait)))
        });
        changes.flatten()
    }

    fn apply(&self, event: Event<K>) -> Vec<Arc<K>> {
        let event = event.modify(self.trim);
        self.writer.lock().unwrap_or_else(PoisonError::into_inner).apply_watcher_event(&event);
        match event {
            Event::Apply(object) => vec![object.into()],
            Event::InitDone => {
                self.health.send_replace(Some(Ok(())));
                self.store.state()
            }
            Event::Init | Event::InitApply(_) | Event::Delete(_) => Vec::new(),
        }
    }

    /// Whether the watch works. `None` until the first list has ended.
    pub fn health(&self) -> Option<Result<()>> {
        self.health.borrow().clone()
    }

    /// Waits for the first list, and fails while the watch is broken.
    pub async fn synced(&self) -> Result<()> {
        let mut health = self.health.subscribe();
        let known = health.wait_for(Option::is_some).await.map_err(ApiError::unanswered)?;
        known.clone().unwrap_or(Ok(()))
    }

    /// The objects, in the order of their namespaces and names.
    pub async fn read(&self) -> Result<Vec<Arc<K>>> {
        self.synced().await?;
        let mut all = self.store.state();
        all.sort_by(|a, b| {
            (&a.meta().namespace, &a.meta().name).cmp(&(&b.meta().namespace, &b.meta().name))
        });
        Ok(all)
    }
}

fn described(error: watcher::Error) -> ApiError {
    match error {
        watcher::Error::InitialListFailed(error) | watcher::Error::WatchStartFailed(error) => {
            error.into()
        }
        other => ApiError::unanswered(other),
    }
}
