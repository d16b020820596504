//! GRAF's network (Park et al., CoNEXT 2021), with and without its message passing.

use serde::{Deserialize, Serialize};
use tailfit_core::{ServiceId, stats};
use tailfit_learn::{Activation, Matrix, Mlp, Parameters, Random, Schedule, random};

use super::profile::Profile;
use super::{LoadRange, Loads, Network, Row, Slope};

/// A service's load and its CPU quota.
const FEATURES: usize = 2;
const EMBEDDING: usize = 20;
const STEPS: usize = 2;
const HIDDEN: Activation = Activation::Relu { dropout: 0.25 };
/// Where the Huber loss turns linear. That is later for too low a prediction, so such an error costs more.
const UNDER: f64 = 0.3;
const OVER: f64 = 0.1;

/// The statistics of the samples by which inputs and outputs are normalised.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Scaling {
    /// For each service and feature, the mean and the deviation.
    features: Vec<[(f64, f64); FEATURES]>,
    /// For each service, the largest quota in any sample. Larger quotas are clamped to it, since the network
    /// would extrapolate to latencies below zero.
    most_quotas: Vec<f64>,
    /// The median latency, which is the unit of the network's output.
    latency: f64,
}

fn features(loads: &Loads, id: ServiceId) -> [f64; FEATURES] {
    loads[id].map_or([0.0; FEATURES], |load| [load.rps.0, load.cpu.0 * load.replicas])
}

impl Scaling {
    pub fn of(rows: &[&Row], services: usize) -> Self {
        let column = |id, at: usize| rows.iter().map(move |row| features(&row.loads, id)[at]);
        let moments = |id, feature: usize| {
            let values = Vec::from_iter(column(id, feature));
            let (mean, deviation) =
                (stats::mean(values.iter().copied()), stats::deviation(&values));
            (mean, if deviation > 1e-9 { deviation } else { mean.max(1.0) })
        };
        let mut latencies: Vec<f64> = rows.iter().map(|row| row.latency.0).collect();

        Self {
            features: (0..services).map(|id| [moments(id, 0), moments(id, 1)]).collect(),
            most_quotas: (0..services).map(|id| column(id, 1).fold(0.0, f64::max)).collect(),
            latency: stats::quantile(&mut latencies, 0.5).unwrap_or(1.0),
        }
    }

    pub fn fits(&self, profile: &Profile) -> bool {
        [self.features.len(), self.most_quotas.len()] == [profile.services.len(); 2]
    }
}

#[derive(Clone)]
struct MessageStep {
    message: Mlp,
    update: Mlp,
}

#[derive(Clone)]
pub(super) struct Graf {
    parameters: Parameters,
    scaling: Scaling,
    load_range: Option<LoadRange>,
    edges: Vec<(ServiceId, ServiceId)>,
    steps: Vec<MessageStep>,
    readout: Mlp,
    pass: Pass,
}

/// The buffers of the last forward and backward pass.
#[derive(Clone, Default)]
struct Pass {
    input: Matrix,
    input_slope: Matrix,
    embedding_slope: Matrix,
    /// For each row of the input, how its quota changes with replicas and with pod size.
    quota_slopes: Vec<Slope>,
}

impl Graf {
    pub fn new(
        profile: &Profile,
        scaling: Scaling,
        load_range: Option<LoadRange>,
        message_passing: bool,
        seed: u64,
    ) -> Self {
        let (mut parameters, random) = (Parameters::default(), &mut random(seed));
        let small = [(20, HIDDEN), (20, HIDDEN), (EMBEDDING, Activation::Identity)];
        let mut step = |step: usize| {
            let width = if step == 0 { FEATURES } else { EMBEDDING };
            let mut mlp = |name, inputs| {
                Mlp::new(&mut parameters, &format!("{name}{step}"), inputs, &small, random)
            };
            let message = mlp("message", width);
            MessageStep { message, update: mlp("update", FEATURES + EMBEDDING) }
        };
        let steps: Vec<_> = (0..if message_passing { STEPS } else { 0 }).map(&mut step).collect();
        let width = profile.services.len() * if message_passing { EMBEDDING } else { FEATURES };
        let large = [(120, HIDDEN), (120, HIDDEN), (1, Activation::Identity)];
        let readout = Mlp::new(&mut parameters, "readout", width, &large, random);
        if let Some(last) = readout.layers().next_back() {
            // The untrained network predicts the median.
            parameters.values[last.weights()].iter_mut().for_each(|weight| *weight *= 0.01);
            parameters.values[last.bias()].fill(1.0);
        }
        let edges = profile.edges.iter().map(|(from, to, _)| (*from, *to)).collect();
        Self { parameters, scaling, load_range, edges, steps, readout, pass: Pass::default() }
    }

    fn encode(&mut self, batch: &[&Loads]) {
        let services = self.scaling.features.len();
        self.pass.input.reset(batch.len() * services, FEATURES);
        self.pass.quota_slopes.clear();
        for (sample, loads) in batch.iter().enumerate() {
            // The paper scales a load outside the trained range into it, and the quotas with it.
            let factor = self.load_range.map_or(1.0, |range| range.factor(loads));
            for (id, moments) in self.scaling.features.iter().enumerate() {
                let [load, quota] = features(loads, id).map(|feature| feature * factor);
                let most = self.scaling.most_quotas[id];
                let raw = [load, quota.min(most)];
                let scaled = [0, 1].map(|i| ((raw[i] - moments[i].0) / moments[i].1) as f32);
                self.pass.input.row_mut(sample * services + id).copy_from_slice(&scaled);
                let scale = if quota <= most { factor / moments[1].1 } else { 0.0 };
                let slope = loads[id]
                    .map(|load| Slope { replicas: load.cpu.0 * scale, cpu: load.replicas * scale });
                self.pass.quota_slopes.push(slope.unwrap_or_default());
            }
        }
    }
}

impl Network for Graf {
    fn parameters(&mut self) -> &mut Parameters {
        &mut self.parameters
    }

    fn duplicate(&self) -> Box<dyn Network> {
        Box::new(self.clone())
    }

    fn forward(
        &mut self,
        batch: &[&Loads],
        mut training: Option<&mut Random>,
        latencies: &mut Vec<f64>,
    ) {
        self.encode(batch);
        let (values, services) = (&self.parameters.values, self.scaling.features.len());
        let mut embedding = &self.pass.input;
        for MessageStep { message, update } in &mut self.steps {
            message.input.copy_from(embedding, embedding.columns());
            let messages = message.forward(values, training.as_deref_mut());
            update.input.reset(messages.rows(), FEATURES + EMBEDDING);
            (0..messages.rows())
                .for_each(|row| update.input.add_to_row(row, 0, self.pass.input.row(row), 1.0));
            for first in (0..messages.rows()).step_by(services) {
                for &(from, to) in &self.edges {
                    update.input.add_to_row(first + to, FEATURES, messages.row(first + from), 1.0);
                }
            }
            embedding = update.forward(values, training.as_deref_mut());
        }
        self.readout.input.copy_from(embedding, services * embedding.columns());
        let outputs = self.readout.forward(values, training).values();
        latencies.clear();
        latencies.extend(outputs.iter().map(|output| f64::from(*output) * self.scaling.latency));
    }

    fn backward(
        &mut self,
        latency_slopes: &[f64],
        mut gradient: Option<&mut [f32]>,
        slopes: &mut Vec<Slope>,
    ) {
        let (values, services) = (&self.parameters.values, self.scaling.features.len());
        self.readout.slope.reset(latency_slopes.len(), 1);
        for (slot, slope) in self.readout.slope.values_mut().iter_mut().zip(latency_slopes) {
            *slot = (slope * self.scaling.latency) as f32;
        }
        let joined = self.readout.backward(values, gradient.as_deref_mut());
        self.pass.embedding_slope.copy_from(joined, joined.columns() / services);
        let rows = self.pass.input.rows();
        self.pass.input_slope.reset(rows, FEATURES);
        for MessageStep { message, update } in self.steps.iter_mut().rev() {
            update.slope.copy_from(&self.pass.embedding_slope, EMBEDDING);
            let joined = update.backward(values, gradient.as_deref_mut());
            (0..rows).for_each(|row| {
                self.pass.input_slope.add_to_row(row, 0, &joined.row(row)[..FEATURES], 1.0)
            });
            message.slope.reset(rows, EMBEDDING);
            for first in (0..rows).step_by(services) {
                for &(from, to) in &self.edges {
                    let slope = &joined.row(first + to)[FEATURES..];
                    message.slope.add_to_row(first + from, 0, slope, 1.0);
                }
            }
            let earlier = message.backward(values, gradient.as_deref_mut());
            self.pass.embedding_slope.copy_from(earlier, earlier.columns());
        }
        slopes.clear();
        let Pass { input_slope, embedding_slope, quota_slopes, .. } = &self.pass;
        slopes.extend(quota_slopes.iter().enumerate().map(|(row, quota)| {
            let in_quota = f64::from(input_slope.row(row)[1] + embedding_slope.row(row)[1]);
            Slope { replicas: in_quota * quota.replicas, cpu: in_quota * quota.cpu }
        }));
    }

    fn loss(&self, predicted: f64, measured: f64) -> (f64, f64) {
        let error = (predicted - measured) / measured;
        let capped = error.clamp(-UNDER, OVER);
        (capped * (2.0 * error - capped), 2.0 * capped / measured)
    }

    fn schedule(&self) -> Schedule {
        Schedule { steps: 10_000, batch: 256, rate: 2e-4, anneal: false }
    }
}
