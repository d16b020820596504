//! The cluster as the control loop has it: lists come from watches, and only the leader writes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;

use super::connection::Connection;
use super::mirror::Mirror;
use super::{Shared, locked};
use crate::cluster::{ApiError, Cluster, Kind, Object, Verb};

/// A watch that nobody has read for this long is ended.
const IDLE: Duration = Duration::from_secs(180);

pub(super) struct Fenced {
    connection: Arc<Connection>,
    shared: Arc<Shared>,
    mirrors: Mutex<BTreeMap<(Kind, Option<String>), Mirror>>,
}

impl Fenced {
    pub fn new(connection: Arc<Connection>, shared: Arc<Shared>) -> Self {
        Self { connection, shared, mirrors: Mutex::default() }
    }

    pub fn end_idle_watches(&self) {
        locked(&self.mirrors).retain(|_, mirror| mirror.last_read.elapsed() < IDLE);
    }

    /// A watch whose connection hung during an outage may be behind without knowing it.
    pub fn end_watches(&self) {
        locked(&self.mirrors).clear();
    }
}

impl Cluster for Fenced {
    fn call(&self, verb: Verb, path: &str, body: &Value) -> Result<Value, ApiError> {
        match self.shared.leads() {
            true => self.connection.call(verb, path, body),
            false => Err(ApiError::unanswered("this instance no longer leads")),
        }
    }

    fn watched(&self, kind: &Kind, namespace: Option<&str>) -> Result<Vec<Object>, ApiError> {
        let (mut mirrors, key) = (locked(&self.mirrors), (kind.clone(), namespace.map(Into::into)));
        mirrors
            .entry(key)
            .or_insert_with(|| Mirror::start(&self.connection, kind, namespace))
            .read()
    }
}
