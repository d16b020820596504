//! Reports each change, and each thing that goes wrong, as an Event and as a line of the log.

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1 as api;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Client;
use kube::api::{ObjectMeta, PostParams};
use kube::runtime::events::{self, EventType, Recorder};
use serde_json::{Value, json};
use tailfit_k8s::{ApiError, kinds};

/// The API server refuses a message of more bytes.
const LONGEST_MESSAGE: usize = 1024;
const REPORTER: &str = "tailfit";

/// Something that happened.
pub(crate) struct Event {
    /// A stable word, listed in `docs/reference.md`.
    reason: &'static str,
    kind: EventType,
    pub message: String,
    /// Further keys for the log.
    details: Value,
    /// Of Events with the same key, only the first is recorded.
    key: Option<u64>,
}

impl Event {
    pub fn normal(reason: &'static str, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { reason, kind: EventType::Normal, message, details: json!({}), key: None }
    }

    pub fn warning(reason: &'static str, message: impl Into<String>) -> Self {
        Self { kind: EventType::Warning, ..Self::normal(reason, message) }
    }

    pub fn with(self, details: Value) -> Self {
        Self { details, ..self }
    }

    /// The Event's name then follows from `key`, so not even another instance records it again.
    pub fn once(self, key: &str) -> Self {
        Self { key: Some(tailfit_core::hash::text(key)), ..self }
    }

    /// Writes it to the log only.
    pub fn log(&self) {
        let Self { reason, message, details, .. } = self;
        match self.kind {
            EventType::Normal => tracing::info!(event = %reason, %details, "{message}"),
            EventType::Warning => tracing::warn!(event = %reason, %details, "{message}"),
        }
    }

    async fn publish(&self, client: &Client, regarding: &ObjectReference) -> kube::Result<()> {
        let note = Some(self.message[..self.message.floor_char_boundary(LONGEST_MESSAGE)].into());
        let (reason, action) = (self.reason.into(), self.reason.into());
        let Some(key) = self.key else {
            // A recorder folds Events of one reason into a series and keeps only the first message.
            // Each change must keep its own, so each gets a new recorder.
            let event = events::Event { type_: self.kind, reason, note, action, secondary: None };
            return Recorder::new(client.clone(), REPORTER.into()).publish(&event, regarding).await;
        };
        // A recorder cannot be told the Event's name.
        let stem = regarding.name.as_deref().unwrap_or_default().replace('.', "-");
        let name = Some(format!("{stem:.200}-{key:016x}"));
        let event = api::Event {
            metadata: ObjectMeta { name, ..ObjectMeta::default() },
            regarding: Some(regarding.clone()),
            event_time: Some(MicroTime(jiff::Timestamp::now())),
            type_: Some(format!("{:?}", self.kind)),
            reason: Some(reason),
            action: Some(action),
            note,
            reporting_controller: Some(REPORTER.into()),
            reporting_instance: Some(REPORTER.into()),
            ..api::Event::default()
        };
        let events = kinds::api(client, Some(regarding.namespace.as_deref().unwrap_or_default()));
        events.create(&PostParams::default(), &event).await.map(drop)
    }
}

/// The Events about one object. They are queued, so that the code that decides need not wait.
pub(crate) struct Events {
    regarding: ObjectReference,
    queued: Vec<Event>,
}

impl Events {
    pub fn about(regarding: ObjectReference) -> Self {
        Self { regarding, queued: Vec::new() }
    }

    /// The object, as `NAMESPACE/NAME`.
    pub fn subject(&self) -> String {
        let ObjectReference { namespace, name, .. } = &self.regarding;
        [namespace, name].map(|it| it.as_deref().unwrap_or_default()).join("/")
    }

    fn naming_subject(&self, mut event: Event) -> Event {
        let key = match self.regarding.kind.as_deref() {
            Some("LatencyObjective") => "objective",
            Some("FunctionPool") => "pool",
            Some("Pod") => "pod",
            _ => "workload",
        };
        event.details[key] = self.subject().into();
        event
    }

    /// Writes to the log only, for when the API server is what failed.
    pub fn log(&self, event: Event) {
        self.naming_subject(event).log();
    }

    /// Logs it at once, so that the log has it even if the Event is never written.
    pub fn record(&mut self, event: Event) {
        let event = self.naming_subject(event);
        if event.key.is_none() {
            event.log();
        }
        self.queued.push(event);
    }

    pub fn record_all(&mut self, events: impl IntoIterator<Item = Event>) {
        events.into_iter().for_each(|it| self.record(it));
    }

    /// Writes the queued Events.
    pub async fn publish(mut self, client: &Client) {
        for event in std::mem::take(&mut self.queued) {
            let failure = event.publish(client, &self.regarding).await.err().map(ApiError::from);
            if event.key.is_some() && failure.as_ref().is_some_and(ApiError::is_conflict) {
                continue;
            } else if event.key.is_some() {
                event.log();
            }
            if let Some(error) = failure {
                let message = format!("The Event {} could not be written: {error}", event.reason);
                self.log(Event::warning("EventUnwritten", message));
            }
        }
    }
}
