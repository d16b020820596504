//! The check of the twin against measurements, which plans and replays both report.

use serde::Serialize;
use tailfit_core::{Millis, Percentile};

/// Predicted against measured latency and CPU use, for the pods that really ran.
#[derive(Clone, Debug, Serialize)]
pub struct Accuracy {
    /// The first objective's percentile, over all front-door requests.
    pub percentile: Percentile,
    /// The twin's latency.
    pub predicted_ms: Option<Millis>,
    /// The latency as `histogram_quantile` would interpolate it. The check does not use it.
    pub measured_ms: Option<Millis>,
    /// The lower bound of the bucket that holds the measured percentile.
    pub measured_from_ms: Option<Millis>,
    /// Its upper bound.
    pub measured_to_ms: Option<Millis>,
    /// The least share by which the twin's latency is wrong, given the counts at the buckets' bounds.
    /// `None` if they could not be compared.
    pub error: Option<f64>,
    /// The same for the services' CPU use.
    pub cpu_error: Option<f64>,
    /// Whether latency was compared, and no measurement contradicts the twin.
    pub agrees: bool,
    /// Whether it agrees, and a twin with half the CPU for each call would not.
    pub confirms: bool,
    /// The same in a sentence, or why they could not be compared.
    pub summary: String,
}
