//! `queueing-gnn`: a message-passing network that corrects a closed-form queueing estimate.
//!
//! Each service's closed-form pressures pass through weights that are kept non-negative, and
//! through rising functions only. So the model cannot predict more latency for more CPU. All
//! services share those weights, so its size does not depend on the graph's.

mod dual;
mod mixture;
mod pod;

use std::ops::Range;

use tailfit_core::{Percentile, Scope};
use tailfit_learn::{Activation, Matrix, Mlp, Parameters, Random, Schedule, random};

use super::profile::{Profile, ServiceProfile};
use super::{LoadRange, Loads, Network, Slope};
use dual::Dual;
use mixture::{Delay, Mixture};
use pod::PRESSURES;
pub(crate) use pod::PodDelay;

const STATIC_FEATURES: usize = 5;
/// Learned numbers for each service, which capture what its traces do not show.
const EMBEDDING: usize = 4;
/// The last feature is the level of load.
const FEATURES: usize = PRESSURES + STATIC_FEATURES + EMBEDDING + 1;
const OWN: usize = 1 + EMBEDDING;
const HIDDEN: usize = 16;
const ROUNDS: usize = 2;
/// The loss is quadratic in the log error up to this bend, and linear beyond, so that a few wild
/// measurements do not decide the fit. Charging more for too little latency, as GRAF does, would let rows
/// that were taken while queues drained teach that their pods are too few. The model's bound is cautious.
const BEND: f64 = 0.1;
/// Holds each service's own numbers near zero where the samples say little.
const PRIOR: f32 = 0.01;
/// The value of each pressure for a service outside our control.
const UNCONTROLLED_PRESSURE: f32 = -2.0;
/// No delay is over `e` to this many milliseconds.
const LARGEST_LOG_DELAY: f32 = 25.0;

#[derive(Clone)]
pub(super) struct QueueingGnn {
    parameters: Parameters,
    profile: Profile,
    mixture: Mixture,
    encoder: Mlp,
    rounds: Vec<Mlp>,
    readout: Mlp,
    /// Starts as the closed form alone.
    skip: Mlp,
    log_base: Range<usize>,
    /// The only weights that are specific to an application. For each service: the logarithm of a correction
    /// to its CPU cost, and then its embedding.
    own: Range<usize>,
    load_range: Option<LoadRange>,
    static_features: Vec<[f32; STATIC_FEATURES]>,
    pass: Pass,
}

/// The results of the last forward pass, with a row for each service of each sample.
#[derive(Clone, Default)]
struct Pass {
    pressures: Vec<Option<[Dual; PRESSURES]>>,
    delays: Vec<Delay>,
    delay_slopes: Vec<Delay>,
    /// For each sample, the slope of its log latency in the log base.
    base_slopes: Vec<f64>,
    hidden_slope: Matrix,
}

impl QueueingGnn {
    pub fn new(
        profile: Profile,
        scope: &Scope,
        percentile: Percentile,
        load_range: Option<LoadRange>,
        seed: u64,
    ) -> Self {
        let (mut parameters, random) = (Parameters::default(), &mut random(seed));
        let mut layer = |name: &str, inputs, outputs, activation| {
            Mlp::new(&mut parameters, name, inputs, &[(outputs, activation)], random)
        };
        let encoder = layer("encoder", FEATURES, HIDDEN, Activation::Squash);
        let round = |round| layer(&format!("round{round}"), 2 * HIDDEN, HIDDEN, Activation::Squash);
        let rounds = (0..ROUNDS).map(round).collect();
        let readout = layer("readout", HIDDEN, 2, Activation::Identity);
        let skip = layer("skip", FEATURES, 2, Activation::Identity);
        let mut network = Self {
            log_base: parameters.add("log_base".into(), &[1], || 0.0),
            own: parameters.add("services".into(), &[profile.services.len(), OWN], || 0.0),
            load_range,
            mixture: Mixture::new(&profile, scope, percentile),
            static_features: profile.services.iter().map(static_features).collect(),
            parameters,
            profile,
            encoder,
            rounds,
            readout,
            skip,
            pass: Pass::default(),
        };
        network.start_from_closed_form();
        network
    }

    fn start_from_closed_form(&mut self) {
        let values = &mut self.parameters.values;
        let mut scale = |mlp: &Mlp, factor: f32| {
            mlp.layers().flat_map(|layer| layer.weights()).for_each(|at| values[at] *= factor);
        };
        scale(&self.encoder, 0.7);
        self.rounds.iter().for_each(|round| scale(round, 0.6));
        scale(&self.readout, 0.02);
        scale(&self.skip, 0.0);
        for layer in self.skip.layers() {
            values[layer.weights_of(2)].copy_from_slice(&[2.0, 0.0, 0.0, 2.0]);
            // A gamma variable of shape 2 has a mean of twice its scale.
            values[layer.bias()].copy_from_slice(&[-0.7, -0.7]);
        }
        self.constrain();
    }

    /// Copies the `weights` of a network that was trained for `other`, which may be a different application.
    pub fn transfer_from(&mut self, other: &Profile, weights: &Parameters) {
        let shared = ..self.own.start;
        self.parameters.values[shared].copy_from_slice(&weights.values[shared]);
        let own = self.parameters.values[self.own.clone()].chunks_exact_mut(OWN);
        for (service, own) in self.profile.services.iter().zip(own) {
            // A correction to one calibration says nothing of a different one.
            let is_same = |theirs: &ServiceProfile| {
                theirs.name == service.name && (0.8..1.25).contains(&(theirs.cpu / service.cpu))
            };
            if let Some(id) = other.services.iter().position(is_same) {
                own.copy_from_slice(&weights.values[shared.end + id * OWN..][..OWN]);
            }
        }
    }

    fn encode(&mut self, batch: &[&Loads]) {
        let (own, _) = self.parameters.values[self.own.clone()].as_chunks::<OWN>();
        let input = &mut self.encoder.input;
        input.reset(batch.len() * self.static_features.len(), FEATURES);
        self.pass.pressures.clear();
        for loads in batch {
            let level = self.load_range.map_or(0.0, |range| range.level(loads)) as f32;
            for (id, load) in loads.iter().enumerate() {
                let [log_cost, embedding @ ..] = own[id];
                let delay = |load| PodDelay::new(&self.profile.services[id], load, log_cost.into());
                let pressures = load.as_ref().map(|load| delay(load).pressures());
                let values = pressures.map(|all| all.map(|it| it.value as f32));
                let dynamic = values.unwrap_or([UNCONTROLLED_PRESSURE; PRESSURES]);
                let fixed = embedding.into_iter().chain(self.static_features[id]);
                let features = dynamic.into_iter().chain(fixed).chain([level]);
                let row = input.row_mut(self.pass.pressures.len());
                row.iter_mut().zip(features).for_each(|(slot, it)| *slot = it);
                self.pass.pressures.push(pressures);
            }
        }
    }
}

/// Features that do not depend on the allocation.
fn static_features(service: &ServiceProfile) -> [f32; STATIC_FEATURES] {
    let ServiceProfile { visits, cpu, burst, echo, turns, .. } = *service;
    [turns, 1.0 + echo / burst, visits.sqrt(), burst / cpu, cpu.0.sqrt()]
        .map(|x| x.ln().clamp(-3.0, 3.0) as f32)
}

impl Network for QueueingGnn {
    fn parameters(&mut self) -> &mut Parameters {
        &mut self.parameters
    }

    fn duplicate(&self) -> Box<dyn Network> {
        Box::new(self.clone())
    }

    fn set_mix(&mut self, factors: &[f64]) {
        self.mixture.set_mix(factors);
    }

    fn forward(&mut self, batch: &[&Loads], _: Option<&mut Random>, latencies: &mut Vec<f64>) {
        self.encode(batch);
        let (values, services) = (&self.parameters.values, self.static_features.len());
        self.skip.input.copy_from(&self.encoder.input, FEATURES);
        let mut hidden = self.encoder.forward(values, None);
        for round in &mut self.rounds {
            // A throttled caller releases its calls in bunches, so messages go to callees.
            round.input.reset(hidden.rows(), 2 * HIDDEN);
            (0..hidden.rows()).for_each(|row| round.input.add_to_row(row, 0, hidden.row(row), 1.0));
            for first in (0..hidden.rows()).step_by(services) {
                for &(from, to, share) in &self.profile.edges {
                    round.input.add_to_row(first + to, HIDDEN, hidden.row(first + from), share);
                }
            }
            hidden = round.forward(values, None);
        }
        self.readout.input.copy_from(hidden, HIDDEN);
        let (corrections, estimates) =
            (self.readout.forward(values, None), self.skip.forward(values, None));

        let Pass { pressures, delays, delay_slopes, base_slopes, .. } = &mut self.pass;
        let delay = |(row, pressures): (usize, &Option<_>)| {
            let part = |i: usize| {
                f64::from((corrections.row(row)[i] + estimates.row(row)[i]).min(LARGEST_LOG_DELAY))
                    .exp()
            };
            pressures.map_or(Delay::default(), |_| Delay { mean: part(0), tail: part(1) })
        };
        delays.clear();
        delays.extend(pressures.iter().enumerate().map(delay));
        delay_slopes.resize(delays.len(), Delay::default());
        base_slopes.clear();
        latencies.clear();
        let base = f64::from(values[self.log_base.start]).exp();
        for (delays, slopes) in delays.chunks(services).zip(delay_slopes.chunks_mut(services)) {
            let latency = self.mixture.percentile(delays, base);
            base_slopes.push(self.mixture.slopes(latency, delays, slopes));
            latencies.push(latency);
        }
    }

    fn backward(
        &mut self,
        latency_slopes: &[f64],
        mut gradient: Option<&mut [f32]>,
        slopes: &mut Vec<Slope>,
    ) {
        let (values, services) = (&self.parameters.values, self.static_features.len());
        let Pass { pressures, delays, delay_slopes, base_slopes, hidden_slope } = &mut self.pass;
        self.readout.slope.reset(delays.len(), 2);
        for (row, (delay, slope)) in delays.iter().zip(delay_slopes).enumerate() {
            let in_logs = [slope.mean * delay.mean, slope.tail * delay.tail];
            let outer = latency_slopes[row / services];
            let scaled = in_logs.map(|inner| (inner * outer) as f32);
            self.readout.slope.row_mut(row).copy_from_slice(&scaled);
        }
        self.skip.slope.copy_from(&self.readout.slope, 2);
        hidden_slope.copy_from(self.readout.backward(values, gradient.as_deref_mut()), HIDDEN);
        for round in self.rounds.iter_mut().rev() {
            round.slope.copy_from(hidden_slope, HIDDEN);
            let joined = round.backward(values, gradient.as_deref_mut());
            for row in 0..joined.rows() {
                hidden_slope.row_mut(row).copy_from_slice(&joined.row(row)[..HIDDEN]);
            }
            for first in (0..joined.rows()).step_by(services) {
                for &(from, to, share) in &self.profile.edges {
                    let slope = &joined.row(first + to)[HIDDEN..];
                    hidden_slope.add_to_row(first + from, 0, slope, share);
                }
            }
        }
        self.encoder.slope.copy_from(hidden_slope, HIDDEN);
        let deep = self.encoder.backward(values, gradient.as_deref_mut());
        let direct = self.skip.backward(values, gradient.as_deref_mut());

        slopes.clear();
        for (row, pressures) in pressures.iter().enumerate() {
            let in_feature =
                deep.row(row).iter().zip(direct.row(row)).map(|(a, b)| f64::from(a + b));
            let pairs = pressures.iter().flatten().zip(in_feature.clone());
            let terms = pairs.map(|(pressure, slope)| *pressure * slope);
            let [replicas, cpu, log_cost] =
                terms.fold(Dual::default(), |sum, term| sum + term).slopes;
            slopes.push(Slope { replicas, cpu });
            if let Some(gradient) = gradient.as_deref_mut() {
                let own = &mut gradient[self.own.start + row % services * OWN..][..OWN];
                let slopes = [log_cost].into_iter().chain(in_feature.skip(PRESSURES));
                own.iter_mut().zip(slopes).for_each(|(sum, slope)| *sum += slope as f32);
            }
        }
        if let Some(gradient) = gradient {
            let in_base: f64 =
                base_slopes.iter().zip(latency_slopes).map(|(inner, outer)| inner * outer).sum();
            gradient[self.log_base.start] += in_base as f32;
        }
    }

    fn loss(&self, predicted: f64, measured: f64) -> (f64, f64) {
        let error = (predicted / measured).ln();
        let rounded = error.hypot(BEND);
        (rounded - BEND, error / rounded / predicted)
    }

    fn add_prior(&self, gradient: &mut [f32]) {
        self.own.clone().for_each(|at| gradient[at] += PRIOR * self.parameters.values[at]);
    }

    fn constrain(&mut self) {
        let entries = [&self.encoder, &self.skip].into_iter().flat_map(Mlp::layers);
        let inner = self.rounds.iter().chain([&self.readout]).flat_map(Mlp::layers);
        let on_pressures = entries.map(|layer| layer.weights_of(PRESSURES));
        for range in on_pressures.chain(inner.map(|layer| layer.weights())) {
            self.parameters.values[range].iter_mut().for_each(|weight| *weight = weight.max(0.0));
        }
    }

    fn schedule(&self) -> Schedule {
        // A larger graph has more nodes to learn from in each sample.
        let batch = (320 / self.static_features.len()).clamp(2, 32);
        Schedule { steps: 2500, batch, rate: 0.01, anneal: true }
    }
}
