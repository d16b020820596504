//! A confidence interval for a percentile of the recorded requests.

use tailfit_core::{App, Millis, Percentile, Scope, stats};

/// Standard deviations for 95% confidence.
const CONFIDENCE: f64 = 1.96;

/// A percentile of latency with ample CPU, and a 95% confidence interval from order statistics.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tail {
    /// The recorded requests that it rests on.
    pub requests: usize,
    /// The percentile of those requests.
    pub estimate: Millis,
    /// The interval's lower end.
    pub low: Millis,
    /// Its upper end; `None` if that lies beyond the slowest request recorded.
    pub high: Option<Millis>,
}

impl Tail {
    /// Over the requests in `scope`.
    pub fn of(app: &App, scope: &Scope, percentile: Percentile) -> Self {
        let mut latencies: Vec<(f64, f64)> =
            app.trees_in(scope).map(|(weight, root)| (root.latency().0, weight)).collect();
        // Unequal weights make a sample worth fewer equal ones (Kish).
        let sum_of =
            |power: i32| latencies.iter().map(|(_, weight)| weight.powi(power)).sum::<f64>();
        let effective = sum_of(1).powi(2) / sum_of(2);
        let q = percentile.fraction();
        let reach = CONFIDENCE * (q * (1.0 - q) / effective).sqrt();
        let requests = latencies.len();
        let mut at = |q: f64| Millis(stats::weighted_quantile(&mut latencies, q).unwrap_or(0.0));
        let high = (q + reach < 1.0).then(|| at(q + reach));
        Self { requests, estimate: at(q), low: at(q - reach), high }
    }
}
