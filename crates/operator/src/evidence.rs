//! Each change, and each thing that goes wrong, as an Event and as a line of the log.

use serde_json::{Value, json};
use tailfit_core::Millis;

use crate::cluster::{Cluster, EVENT, OBJECTIVE, POD, POOL, Verb, name, namespace, uid};
use crate::moment;

/// The API server cuts or refuses a longer message.
const LONGEST_MESSAGE: usize = 1000;

/// Takes one JSON object for each line of the log.
pub type Log = dyn Fn(Value) + Send + Sync;

/// Something that happened.
pub(crate) struct Event {
    /// A stable word.
    reason: &'static str,
    is_warning: bool,
    message: String,
    /// Further keys for the log.
    details: Value,
    /// Of Events with the same key, only the first is recorded.
    key: Option<u64>,
}

impl Event {
    pub fn normal(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, is_warning: false, message: message.into(), details: Value::Null, key: None }
    }

    pub fn warning(reason: &'static str, message: impl Into<String>) -> Self {
        Self { is_warning: true, ..Self::normal(reason, message) }
    }

    pub fn with(self, details: Value) -> Self {
        Self { details, ..self }
    }

    /// Its name then follows from `key`, so that not even another instance records it again.
    pub fn once(self, key: &str) -> Self {
        Self { key: Some(tailfit_core::hash::text(key)), ..self }
    }

    /// For what concerns no object.
    pub fn line(&self, now: Millis) -> Value {
        let level = if self.is_warning { "warning" } else { "info" };
        let mut line = json!({"time": moment::stamp(now), "level": level, "event": self.reason, "message": self.message});
        self.details
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(key, value)| line[key] = value.clone());
        line
    }

    /// The log has it even if the Event cannot be written.
    pub fn record(self, cluster: &dyn Cluster, log: &Log, object: &Value, now: Millis) {
        let stamp = moment::stamp(now);
        let stem = format!("{:.200}-", name(object).replace('.', "-"));
        let event = EVENT.mark(json!({
            "metadata": self.key.map_or(json!({"generateName": stem}), |key| json!({"name": format!("{stem}{key:016x}")})),
            "involvedObject": {
                "apiVersion": object["apiVersion"], "kind": object["kind"],
                "namespace": namespace(object), "name": name(object), "uid": uid(object),
            },
            "type": if self.is_warning { "Warning" } else { "Normal" },
            "reason": self.reason,
            "message": self.message.chars().take(LONGEST_MESSAGE).collect::<String>(),
            "source": {"component": "tailfit"},
            "firstTimestamp": stamp, "lastTimestamp": stamp, "count": 1,
        }));
        let mut line = self.line(now);
        let keys = [(OBJECTIVE, "objective"), (POOL, "pool"), (POD, "pod")];
        let key = keys
            .iter()
            .find(|(kind, _)| object["kind"] == *kind.name)
            .map_or("workload", |(_, key)| key);
        line[key] = json!(format!("{}/{}", namespace(object), name(object)));
        match cluster.call(Verb::Create, &EVENT.path(Some(namespace(object))), &event) {
            Err(error) if error.is_conflict() && self.key.is_some() => return,
            Err(error) => line["event_error"] = json!(error.message),
            Ok(_) => {}
        }
        log(line);
    }
}
