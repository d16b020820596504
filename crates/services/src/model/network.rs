//! The interface that all latency networks share.

use tailfit_core::{Millis, ServiceLoad};
use tailfit_learn::{Parameters, Random, Schedule};

/// Each service's load and pods, by id. `None` is a service outside our control.
pub type Loads = [Option<ServiceLoad>];

/// How something changes with one service's replicas, and with its pod size in cores.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Slope {
    /// For each replica.
    pub replicas: f64,
    /// For each core of each pod.
    pub cpu: f64,
}

/// What training and solving need of a network. Latencies are in milliseconds.
pub(super) trait Network: Send + Sync {
    fn parameters(&mut self) -> &mut Parameters;
    fn duplicate(&self) -> Box<dyn Network>;
    fn set_mix(&mut self, _factors: &[f64]) {}
    /// Writes a prediction for each sample of the batch to `out`.
    fn forward(&mut self, batch: &[&Loads], training: Option<&mut Random>, out: &mut Vec<f64>);
    /// Backpropagates the slopes of the last predictions to each service of each sample, and to the weights.
    fn backward(
        &mut self,
        latency_slopes: &[f64],
        gradient: Option<&mut [f32]>,
        slopes: &mut Vec<Slope>,
    );
    /// The loss of one prediction, and its slope.
    fn loss(&self, predicted: f64, measured: f64) -> (f64, f64);
    fn add_prior(&self, _gradient: &mut [f32]) {}
    fn constrain(&mut self) {}
    fn schedule(&self) -> Schedule;
}

impl Clone for Box<dyn Network> {
    fn clone(&self) -> Self {
        self.duplicate()
    }
}

/// A sample in the order of the model's services.
pub(super) struct Row {
    pub loads: Vec<Option<ServiceLoad>>,
    pub latency: Millis,
    /// How much longer a request computed than in the application's profile. `loads` and `latency` are
    /// as they would have been without that.
    pub extra_cpu: Millis,
}
