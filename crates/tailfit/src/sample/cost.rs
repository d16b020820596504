//! Works out what a call cost during live sampling, from the pods' CPU and the load that was sent.

use tailfit_core::{Cores, Millis, Rps, stats};
use tailfit_k8s::staging::PodUse;

/// A reading says too little if load was sent for less than this share of its window.
const LEAST_COVERAGE: f64 = 0.5;

/// The load of one sample.
pub struct SentLoad {
    /// When it began and ended, since 1970.
    pub times: [Millis; 2],
    /// For each service, the calls to one of its pods.
    pub pod_rates: Vec<Rps>,
}

/// The CPU time of one call to `service`. A reading's window may reach back into earlier samples.
pub fn cpu_per_call(
    sent: &[SentLoad],
    service: usize,
    pods: &[PodUse],
    idle: Cores,
) -> Option<Millis> {
    let of_pod = |&PodUse { used, times: [start, end] }: &PodUse| {
        let overlap =
            |it: &SentLoad| (it.times[1].min(end) - it.times[0].max(start)).max(Millis::ZERO);
        let covered: Millis = sent.iter().map(overlap).sum();
        let calls: f64 =
            sent.iter().map(|it| it.pod_rates[service].0 * overlap(it).seconds()).sum();
        (covered >= (end - start) * LEAST_COVERAGE && calls > 0.0)
            .then(|| (end - start).0 * (used - idle).0 / calls)
    };
    Some(Millis(stats::mean(pods.iter().filter_map(of_pod)))).filter(|it| *it > Millis::ZERO)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_that_spans_two_samples_counts_the_calls_of_both() {
        let times = |seconds: [f64; 2]| seconds.map(Millis::from_seconds);
        let sent = [([0.0, 10.0], 40.0), ([12.0, 22.0], 25.0)]
            .map(|(seconds, rate)| SentLoad { times: times(seconds), pod_rates: vec![Rps(rate)] });
        let cost = |seconds| {
            cpu_per_call(
                &sent,
                0,
                &[PodUse { used: Cores(0.25), times: times(seconds) }],
                Cores(0.05),
            )
        };
        // 3 s of CPU went to 200 calls of each sample.
        assert!((cost([5.0, 20.0]).unwrap().0 - 7.5).abs() < 1e-9);
        assert_eq!(cost([-10.0, 5.0]), None);
    }
}
