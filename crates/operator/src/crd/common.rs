//! The types that both resources use.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tailfit_core::Cores;
use tailfit_inputs::quantity_of;

/// Where metrics and traces come from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sources {
    /// The URL of Prometheus. The default is the operator's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prometheus: Option<String>,
    /// The URL of Jaeger or Tempo. The default is the operator's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traces: Option<String>,
    /// Whose request metrics to use: istio, linkerd, span-metrics or tempo. The default is the first with data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metrics: Option<String>,
    /// Your own queries: the text of a file for tailfit plan --queries.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queries: Option<String>,
    /// How much of the past a model is made from, such as 30m. The default is 1h.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history: Option<String>,
}

/// One aspect of the current state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// The name of the condition.
    #[serde(rename = "type")]
    pub name: String,
    /// True, False or Unknown.
    pub status: String,
    /// Why, in a stable word.
    pub reason: String,
    /// Why, in a sentence.
    pub message: String,
    /// When the status last changed.
    pub last_transition_time: String,
}

/// A condition that has no name yet.
pub(crate) struct Verdict(Condition);

impl Verdict {
    fn new(status: &str, reason: &str, message: String) -> Self {
        let (status, reason) = (status.into(), reason.into());
        Self(Condition { status, reason, message, ..Condition::default() })
    }

    pub fn yes(reason: &str, message: impl Into<String>) -> Self {
        Self::new("True", reason, message.into())
    }

    pub fn no(reason: &str, message: impl Into<String>) -> Self {
        Self::new("False", reason, message.into())
    }

    pub fn unknown(reason: &str, message: impl Into<String>) -> Self {
        Self::new("Unknown", reason, message.into())
    }

    /// The condition gets its time when the status is written.
    pub fn named(self, name: &str) -> Condition {
        Condition { name: name.into(), ..self.0 }
    }
}

impl Condition {
    /// `None` if it is Unknown.
    pub fn is_true(&self) -> Option<bool> {
        self.status.to_lowercase().parse().ok()
    }
}

/// CPU as people write it: 2, 0.5 or 500m.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Quantity(pub Value);

impl JsonSchema for Quantity {
    fn schema_name() -> Cow<'static, str> {
        "Quantity".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-preserve-unknown-fields": true})
    }
}

impl Quantity {
    /// The error names `field`.
    pub(crate) fn cores(&self, field: &str) -> Result<Cores, String> {
        let amount = quantity_of(&self.0).filter(|amount| (0.001..1e6).contains(amount));
        let cores = amount.map(|amount| Cores::from_millicores(Cores(amount).millicores()));
        cores.ok_or_else(|| format!("{field} is {}, not CPU such as 500m or 2", self.0))
    }

    /// Reads `minCpu` and `maxCpu`.
    pub(crate) fn bounds([min, max]: [&Option<Self>; 2]) -> Result<[Option<Cores>; 2], String> {
        let read =
            |field, given: &Option<Self>| given.as_ref().map(|it| it.cores(field)).transpose();
        Ok([read("minCpu", min)?, read("maxCpu", max)?])
    }
}
