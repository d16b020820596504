//! Compares the twin's CPU use and throttling with the containers' counters.

use tailfit_core::naming::by_name;
use tailfit_core::{App, Cores, CpuLevel, ServiceId, Traffic};
use tailfit_report::figures::percent;

/// The cost of a call drifts, and falls as the load rises. A use that is this many times another is
/// more than both explain.
const FAR_APART: f64 = 1.4;
/// Probes and exporters use about this much in a pod, so smaller differences say nothing.
const USE_NOISE: Cores = Cores(0.01);
/// Throttling is compared only if one side has it in this share of the time.
const HEAVY_THROTTLING: f64 = 0.2;
/// It rises steeply with the cost of a call, so only this factor is a contradiction.
const THROTTLING_FAR_APART: f64 = 5.0;

/// One service's CPU at one load.
#[derive(Clone, Copy)]
pub struct Use {
    service: ServiceId,
    predicted: Cores,
    measured: CpuLevel,
}

impl Use {
    fn error(&self) -> f64 {
        (self.predicted / self.measured.cores - 1.0).abs()
    }

    fn is_far(&self) -> bool {
        let (predicted, measured) = (self.predicted, self.measured.cores);
        predicted.max(measured)
            > predicted.min(measured) * FAR_APART + USE_NOISE * self.measured.pods
    }
}

/// The CPU of every service that has a usage and counters, at each load that was measured.
pub struct Uses(Vec<Use>);

impl Uses {
    pub fn new(app: &App, traffic: &Traffic, is_measured: impl Fn(ServiceId) -> bool) -> Self {
        let (cpu, calls) = (app.cpu_per_request(), app.served_calls());
        let of_service = |service: ServiceId| {
            let levels = by_name(&traffic.cpu, &app.services[service].name).into_iter().flatten();
            let (per_call, idle) = (cpu[service] / calls[service], app.services[service].idle);
            levels.map(move |it| Use {
                service,
                predicted: it.rps * per_call + idle * it.pods,
                measured: *it,
            })
        };
        let services = (0..app.services.len()).filter(|id| is_measured(*id) && calls[*id] > 0.0);
        Self(services.flat_map(of_service).collect())
    }

    /// The summed differences, as a share of the measured CPU. `None` if none was measured.
    pub fn error(&self) -> Option<f64> {
        let measured: Cores = self.0.iter().map(|it| it.measured.cores).sum();
        let apart: f64 = self.0.iter().map(|it| (it.predicted - it.measured.cores).0.abs()).sum();
        (measured > Cores::ZERO).then(|| apart / measured.0)
    }

    /// A sentence about the worst service that is far apart at most of its loads.
    pub fn contradiction(&self, app: &App) -> Option<String> {
        let is_wrong = |own: &&[Use]| 2 * own.iter().filter(|it| it.is_far()).count() > own.len();
        let wrong = self.0.chunk_by(|a, b| a.service == b.service).filter(is_wrong);
        let Use { service, predicted, measured } = wrong
            .flatten()
            .filter(|it| it.is_far())
            .max_by(|a, b| a.error().total_cmp(&b.error()))?;
        Some(format!(
            "At {}, {} is predicted to use {predicted} and was measured to use {}.",
            measured.rps, app.services[*service].name, measured.cores
        ))
    }
}

/// A sentence about the first service that is throttled far more on one side than on the other.
/// `predicted` has a share for each service that was simulated.
pub fn throttling_contradiction(
    app: &App,
    traffic: &Traffic,
    predicted: impl Iterator<Item = (ServiceId, f64)>,
) -> Option<String> {
    predicted.into_iter().find_map(|(service, predicted)| {
        let name = &app.services[service].name;
        let measured = *by_name(&traffic.steady_throttled, name)?;
        let (less, more) = (predicted.min(measured), predicted.max(measured));
        (more >= HEAVY_THROTTLING && more > less * THROTTLING_FAR_APART).then(|| {
            let [predicted, measured] = [predicted, measured].map(percent);
            format!(
                "{name} is predicted to be throttled in {predicted} of the time, and was in {measured}."
            )
        })
    })
}
