use tailfit_core::{Allocation, Cores, Millis, Pods, Rps, Step};
use tailfit_services::model::{Method, Model};
use tailfit_services::solver::{Constraint, solve};
use tailfit_services::{Limits, System};

use crate::apps::*;

const ANY_DELAY: Millis = Millis(1e9);

fn solved(
    system: &System,
    rate: Rps,
    model: &mut Model,
    latency: Millis,
    max_delay: Millis,
) -> Allocation {
    solve(system, rate, &mut [Constraint { model, latency }], max_delay)
}

/// The least price, over every allocation within `reach` grains of `near` in each service and with
/// up to one pod more, at which the model meets `latency`.
fn least_price(
    system: &System,
    rate: Rps,
    model: &mut Model,
    latency: Millis,
    near: &Allocation,
    (grain, reach): (Cores, i32),
) -> Cores {
    let choices = |(id, pods): (usize, &Pods)| -> Vec<Pods> {
        let limits = system.limits[id].unwrap();
        let of_total = |step: i32| {
            let total = (pods.total() + grain * f64::from(step)).max(limits.min_cpu);
            let fewest = limits.round_up(total);
            [fewest, limits.with_replicas(fewest.replicas + 1).round_up(total)]
        };
        let all = (-reach..=reach).flat_map(of_total);
        all.filter(|pods| system.utilization(id, rate, pods) <= limits.max_utilization).collect()
    };
    let choices: Vec<Vec<Pods>> = near.iter().map(choices).collect();
    let mut least = Cores(f64::INFINITY);
    for (a, b) in choices[0].iter().flat_map(|a| choices[1].iter().map(move |b| (a, b))) {
        for c in &choices[2] {
            let allocation = Allocation(vec![Some(*a), Some(*b), Some(*c)]);
            if system.price(&allocation) < least
                && model.predict(&system.loads(&allocation, rate)) <= latency
            {
                least = system.price(&allocation);
            }
        }
    }
    least
}

#[test]
fn it_finds_the_models_own_optimum() {
    let mut model = trained(Method::QueueingGnn);
    let priced = Limits { overhead: Cores(0.2), ..Limits::DEFAULT };
    let cases = [
        (Limits::DEFAULT, Cores(0.01), 14),
        (priced, Cores(0.01), 14),
        (Limits::DEFAULT.with_size(Cores(0.3)), Cores(0.3), 4),
    ];
    for (limits, grain, reach) in cases {
        let system = system(&COSTS, limits);
        for (rate, latency) in
            [(40.0, 130.0), (100.0, 130.0), (100.0, 250.0), (115.0, 180.0), (300.0, 150.0)]
        {
            let (rate, latency) = (Rps(rate), Millis(latency));
            let allocation = solved(&system, rate, &mut model, latency, ANY_DELAY);
            assert!(
                model.predict(&system.loads(&allocation, rate)) <= latency,
                "{limits:?} {rate} {latency}"
            );
            let least =
                least_price(&system, rate, &mut model, latency, &allocation, (grain, reach));
            assert!(
                system.price(&allocation) <= least * 1.015,
                "{allocation:?} against {least} at {rate} {latency}"
            );
        }
    }
}

#[test]
fn a_loose_objective_stops_at_the_limits() {
    let limits = Limits { min_replicas: 2, max_utilization: 0.8, ..Limits::DEFAULT };
    let system = system(&COSTS, limits);
    let allocation =
        solved(&system, RATE, &mut trained(Method::QueueingGnn), Millis(1e5), ANY_DELAY);
    for (id, pods) in allocation.iter() {
        assert_eq!(pods.replicas, 2);
        assert!((0.72..=0.8).contains(&system.utilization(id, RATE, pods)), "{pods:?}");
    }
}

#[test]
fn a_service_that_the_percentile_cannot_see_is_not_starved() {
    // Only one request in a hundred gets past the first service.
    let mut app = chain(&COSTS);
    let requests =
        app.apis[0].requests.iter_mut().enumerate().filter(|(index, _)| index % 100 != 0);
    requests
        .for_each(|(_, request)| request.root.steps.retain(|step| matches!(step, Step::Work(_))));
    let system =
        System::new(app, vec![Some(Limits { min_cpu: Cores(0.01), ..Limits::DEFAULT }); 3]);
    let mut model =
        trained(Method::QueueingGnn).applied_to(&system.app, &objective().target).unwrap();
    let mut size = |max_delay| {
        solved(&system, RATE, &mut model, Millis(150.0), max_delay).0[1].unwrap().request
    };
    let (guarded, starved) = (size(Millis(75.0)), size(ANY_DELAY));
    assert!(guarded > starved * 1.5, "{guarded} against {starved}");
}
