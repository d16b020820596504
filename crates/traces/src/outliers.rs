//! Finds the calls that took far longer than others of their operation.
//!
//! Such a call has nearly always waited, for a lock, a noisy neighbour or the hypervisor. If it
//! counted as CPU, it would use up a small pod's quota several times over.

use std::collections::HashMap;
use std::sync::Arc;

use tailfit_core::{App, Millis, ServiceId, Visit, stats};

/// Tukey's fence, on the logarithm of own time: this many interquartile ranges over the upper quartile.
const FENCE: f64 = 1.5;
/// Very regular calls have almost no spread, so the fence is at least this many times the upper
/// quartile.
const LEAST_FACTOR: f64 = 2.0;
/// Fewer calls than this do not say what is usual.
const LEAST_CALLS: usize = 20;

type Operation = (ServiceId, Arc<str>);

/// Turns unusually long own time into waiting, up to `max_waiting` in each service for each
/// front-door request.
pub(crate) fn turn_into_waiting(app: &mut App, max_waiting: &[Millis]) {
    let longest = longest_usual(app);
    let excess = |visit: &Visit| match longest.get(&(visit.service, visit.operation.clone())) {
        Some(longest) => (visit.cpu() - *longest).max(Millis::ZERO),
        None => Millis::ZERO,
    };
    let in_all = app.per_request(|visit| excess(visit).0);
    app.edit_visits(|visit| {
        let pause = excess(visit) * (max_waiting[visit.service].0 / in_all[visit.service]).min(1.0);
        if pause > Millis::ZERO {
            let share = pause / visit.cpu();
            visit.edit_own_work(&mut |work| {
                work.wait += work.cpu * share;
                work.cpu = work.cpu * (1.0 - share);
            });
        }
    });
}

fn longest_usual(app: &App) -> HashMap<Operation, Millis> {
    let mut times: HashMap<Operation, Vec<f64>> = HashMap::new();
    for (_, root) in app.trees() {
        root.walk(&mut |visit| {
            times.entry((visit.service, visit.operation.clone())).or_default().push(visit.cpu().0);
        });
    }
    let fence = |(operation, mut times): (Operation, Vec<f64>)| {
        let [low, high] = [0.25, 0.75].map(|level| stats::quantile(&mut times, level));
        let (low, high) = (low.filter(|low| *low > 0.0 && times.len() >= LEAST_CALLS)?, high?);
        Some((operation, Millis(high * (high / low).powf(FENCE).max(LEAST_FACTOR))))
    };
    times.into_iter().filter_map(fence).collect()
}

#[cfg(test)]
mod tests {
    use tailfit_core::{Api, Service, Step, Usage};

    use super::*;
    use crate::calibrate;

    /// The CPU and the latency of the last call, which takes 50 ms where 99 others take 1 ms.
    fn slow_call(operation: &str, cpu_per_call: f64) -> (f64, f64) {
        let call = |operation: &str, own| Visit::new(0, operation, vec![Step::cpu(Millis(own))]);
        let mut calls = vec![call("quote", 1.0); 99];
        calls.push(call(operation, 50.0));
        let apis = vec![Api::uniform("all", 1.0, calls)];
        let mut app = App::new(vec![Service::named("a")], apis);
        let cpu_per_call = Millis(cpu_per_call);
        calibrate(&mut app, &[Usage { service: "a".into(), cpu_per_call, ..Usage::default() }])
            .unwrap();
        assert!((app.cpu_per_request()[0] - cpu_per_call).0.abs() < 1e-9);
        let root = &app.apis[0].requests[99].root;
        ((root.cpu().0 * 1e3).round() / 1e3, root.latency().0.round())
    }

    #[test]
    fn a_pause_is_waiting_as_far_as_the_usage_leaves_room() {
        assert_eq!(slow_call("quote", 1.01), (2.0, 50.0));
        assert_eq!(slow_call("quote", 1.29), (30.0, 50.0));
        assert_eq!(slow_call("quote", 1.49), (50.0, 50.0));
    }

    #[test]
    fn a_rare_and_slow_operation_keeps_its_share() {
        assert_eq!(slow_call("export", 0.745), (25.0, 50.0));
    }
}
