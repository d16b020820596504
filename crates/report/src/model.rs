//! The results of `sample`, `model train` and `model eval`.

use serde::Serialize;
use tailfit_core::{Cores, Millis, Percentile, Rps};

/// The result of `sample`.
#[derive(Debug, Serialize)]
pub struct Sampled {
    /// Whether they are from a real cluster.
    pub live: bool,
    /// How many were saved.
    pub samples: usize,
    /// The lightest and the heaviest load drawn from.
    pub rps: [Rps; 2],
    /// The range of CPU for each service, over those loads.
    pub bounds: Vec<Bounds>,
}

/// The range of one service's total CPU.
#[derive(Debug, Serialize)]
pub struct Bounds {
    /// The service.
    pub name: String,
    /// Below this, its own latency alone passes the objective, or it cannot keep up.
    pub lower_cpu: Cores,
    /// Above this, its own latency no longer falls.
    pub upper_cpu: Cores,
}

/// The result of `model train`.
#[derive(Debug, Serialize)]
pub struct Trained {
    /// The kind of model.
    pub method: String,
    /// What it predicts.
    pub percentile: Percentile,
    /// How many rows it had.
    pub samples: usize,
    /// Its mean error on those rows.
    pub training_mape: f64,
    /// The factor that turns its estimate into a bound.
    pub margin: f64,
}

/// The result of `model eval`.
#[derive(Debug, Serialize)]
pub struct Evaluated {
    /// The kind of model.
    pub method: String,
    /// How many rows it was judged on.
    pub samples: usize,
    /// The mean absolute error, as a share of the measurement.
    pub mape: f64,
    /// The median of the same.
    pub median_ape: f64,
    /// The mean absolute logarithm of predicted over measured.
    pub mean_log_error: f64,
    /// The share of rows predicted too low.
    pub under_share: f64,
    /// The share of rows at or under the model's bound.
    pub bound_coverage: f64,
    /// In the order of the rows.
    pub predictions_ms: Vec<Millis>,
}
