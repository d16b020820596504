//! How much more CPU than was measured a plan is sized for.
//!
//! What a call costs drifts with nodes and neighbours. A history shows that drift, but a short one
//! may have missed it.

use tailfit_core::naming::by_name;
use tailfit_core::{App, Millis, Traffic};
use tailfit_services::System;
use tailfit_services::bindings::Bindings;

use crate::Calibrated;

/// The margin where nothing says over what time the usage was measured, or where a controller measures
/// it again and again.
pub const USUAL_MARGIN: f64 = 0.1;
/// The margin, in standard deviations of the drift.
const DEVIATIONS: f64 = 2.0;
/// The lengths of a short and a long history, each with the least deviation of the drift that is assumed.
const SHORT: (Millis, f64) = (Millis::from_seconds(600.0), 0.14);
const LONG: (Millis, f64) = (Millis::from_seconds(86_400.0), 0.05);
/// A larger spread comes from a new release or another mix of requests, not from drift.
const MOST_MARGIN: f64 = 0.5;

/// For each service, the share more CPU that a plan allows for by default.
pub fn default_margins(calibrated: &Calibrated) -> Vec<f64> {
    let services = calibrated.app().services.iter();
    let of_service = |name: &str| match &calibrated.traffic {
        Some(traffic) => margin(
            measured_time(traffic),
            by_name(&traffic.cost_drift, name).copied().unwrap_or(0.0),
        ),
        None if calibrated.workloads.is_some() => USUAL_MARGIN,
        None => 0.0,
    };
    services.map(|it| of_service(&it.name)).collect()
}

/// Whether a longer history could lower the margin.
pub fn is_history_short(traffic: &Traffic) -> bool {
    measured_time(traffic) < LONG.0 / 2.0
}

fn measured_time(traffic: &Traffic) -> Millis {
    let warm = traffic.warm.map(|[start, end]| end.saturating_sub(start) as f64);
    Millis::from_seconds(warm.unwrap_or(traffic.whole.seconds))
}

fn margin(history: Millis, seen: f64) -> f64 {
    let along = ((history.max(SHORT.0) / SHORT.0).ln() / (LONG.0 / SHORT.0).ln()).min(1.0);
    let assumed = SHORT.1 + (LONG.1 - SHORT.1) * along;
    // Whole percents let fetches of nearly the same time share a cached model.
    ((DEVIATIONS * seen.max(assumed)).min(MOST_MARGIN) * 100.0).round() / 100.0
}

/// The twin in which each call to a service costs its share of `margins` more CPU.
pub fn with_cpu_margins(app: &App, bindings: &Bindings, margins: &[f64]) -> System {
    let mut app = app.clone();
    app.add_cpu_margin(|id| margins[id]);
    System::new(app, bindings.limits())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_falls_with_the_length_of_the_history_and_rises_with_its_drift() {
        let after = |seconds, seen| margin(Millis::from_seconds(seconds), seen);
        let steady = [0.0, 600.0, 3600.0, 86_400.0, 604_800.0].map(|it| after(it, 0.0));
        assert_eq!(steady, [0.28, 0.28, 0.22, 0.1, 0.1]);
        assert_eq!([after(86_400.0, 0.12), after(86_400.0, 3.0)], [0.24, 0.5]);
    }
}
