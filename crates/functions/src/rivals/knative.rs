//! Knative's pod autoscaler. Its target is a share of the requests that a container can run at full speed, which is
//! what a careful user sets where `containerConcurrency` is more than the container's cores can serve.

use std::collections::VecDeque;

use tailfit_core::{Millis, stats};

use crate::control::PerFunction;
use crate::{Controller, Observation, Setting};

const PERIOD: Millis = Millis::from_seconds(2.0);
/// In periods.
const STABLE_WINDOW: usize = 30;
const PANIC_WINDOW: usize = 3;
const PANIC_THRESHOLD: u32 = 2;
const MAX_SCALE_UP_RATE: u32 = 1000;

/// Sets only the number of containers.
pub struct Knative {
    target: f64,
    min_scale: u32,
    states: PerFunction<ScalerState>,
}

#[derive(Default)]
struct ScalerState {
    /// The newest first.
    concurrency: VecDeque<f64>,
    /// In panic mode: the periods that remain, and the largest count since the panic began.
    panic: Option<(usize, u32)>,
}

impl Knative {
    /// Knative's default target utilisation of a container.
    pub const USUAL_TARGET: f64 = 0.7;

    /// With this target utilisation and this minimum of containers.
    pub fn new(target: f64, min_scale: u32) -> Self {
        Self { target, min_scale, states: PerFunction::default() }
    }
}

impl ScalerState {
    fn containers(&mut self, concurrency: f64, ready: u32, target: f64) -> u32 {
        self.concurrency.push_front(concurrency);
        self.concurrency.truncate(STABLE_WINDOW);
        let ready = ready.max(1);
        let count = |window| {
            (stats::mean(self.concurrency.iter().take(window).copied()) / target).ceil() as u32
        };
        let bounded = |count: u32| count.clamp(ready / 2, ready * MAX_SCALE_UP_RATE);
        let (stable, burst) = (bounded(count(STABLE_WINDOW)), count(PANIC_WINDOW));
        let (left, largest) = self.panic.unwrap_or_default();
        let left =
            if burst >= PANIC_THRESHOLD * ready { STABLE_WINDOW } else { left.saturating_sub(1) };
        self.panic = (left > 0).then(|| (left, largest.max(stable).max(bounded(burst))));
        self.panic.map_or(stable, |(_, largest)| largest)
    }
}

impl Controller for Knative {
    fn period(&self) -> Millis {
        PERIOD
    }

    fn decide(&mut self, observations: &[Observation<'_>]) -> Vec<Setting> {
        self.states.map(observations, |state, obs| {
            let target = self.target * obs.function.capacity();
            let count = obs.reading.map(|it| state.containers(it.concurrency, obs.ready, target));
            let containers = count.unwrap_or(obs.setting.containers).max(self.min_scale);
            Setting { containers, ..obs.setting }
        })
    }
}
