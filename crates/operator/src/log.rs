//! Writes the operator's `tracing` events as JSON Lines.

use std::fmt::Debug;

use serde_json::{Map, Value, json};
use tracing::field::Field;
use tracing::{Level, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

struct JsonLines(fn(Value));

/// Gives `write` one object for each line: `time`, `level`, `event`, `message` and any details.
/// Only the first call in a process has an effect.
pub fn init(write: fn(Value)) {
    let subscriber = tracing_subscriber::registry().with(JsonLines(write));
    let _ = tracing::subscriber::set_global_default(subscriber);
}

// The JSON format of `tracing-subscriber` cannot nest objects, which a change's inputs need.
impl<S: Subscriber> Layer<S> for JsonLines {
    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        // `kube` logs whole objects in its warnings, and the operator reports the same faults itself.
        metadata.target().starts_with("tailfit")
    }

    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        let level = if *event.metadata().level() <= Level::WARN { "warning" } else { "info" };
        let time = format!("{:.0}", jiff::Timestamp::now());
        let mut line = json!({"time": time, "level": level, "event": null, "message": null});
        let mut add = |field: &Field, text: String| match field.name() {
            "details" => {
                let details: Map<String, Value> = serde_json::from_str(&text).unwrap_or_default();
                details.into_iter().for_each(|(key, value)| line[key] = value);
            }
            name => line[name] = text.into(),
        };
        event.record(&mut |field: &Field, value: &dyn Debug| add(field, format!("{value:?}")));
        self.0(line);
    }
}
