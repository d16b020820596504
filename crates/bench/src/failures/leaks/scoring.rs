//! Runs the forecaster over a whole life.

use tailfit_failures::exhaustion::{Forecast, Forecaster, Sample};

/// The forecast at each sample from `first` on.
pub fn forecasts(
    forecaster: &Forecaster,
    samples: &[Sample],
    first: usize,
) -> Vec<Option<Forecast>> {
    let mut own = forecaster.clone();
    (0..samples.len())
        .map(|at| (at >= first).then(|| own.forecast(&samples[..=at])).flatten())
        .collect()
}

pub fn probabilities(forecasts: &[Option<Forecast>]) -> Vec<f64> {
    forecasts.iter().map(|it| it.map_or(0.0, |it| it.probability)).collect()
}
