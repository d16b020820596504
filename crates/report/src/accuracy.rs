//! The check of the twin against measurements, which plans and replays both report.

use serde::Serialize;
use tailfit_core::{Millis, Percentile};

/// Predicted against measured latency, for the pods that really ran.
#[derive(Clone, Debug, Serialize)]
pub struct Accuracy {
    /// The first objective's percentile, over all front-door requests.
    pub percentile: Percentile,
    /// The twin's latency, as the metric's buckets would show it.
    pub predicted_ms: Option<Millis>,
    /// The latency that the metric shows.
    pub measured_ms: Option<Millis>,
    /// Their difference, as a share of what was measured. `None` if they could not be compared.
    pub error: Option<f64>,
    /// Whether that is at most 20%.
    pub agrees: bool,
    /// The same in a sentence, or why they could not be compared.
    pub summary: String,
}
