use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tailfit_core::{Cores, Millis, Rps, ServiceLoad};
use tailfit_services::Limits;
use tailfit_services::model::Method;

use crate::apps::*;

fn load(rps: f64, replicas: f64, cpu: f64) -> Option<ServiceLoad> {
    Some(ServiceLoad { rps: Rps(rps), replicas, cpu: Cores(cpu) })
}

#[test]
fn slopes_match_finite_differences() {
    let point = [(1.2, 0.3), (2.0, 0.55), (1.5, 0.28)];
    for method in Method::ALL {
        let mut model = trained(method);
        let mut at = |service: usize, replicas: f64, cpu: f64| {
            let mut loads = point.map(|(replicas, cpu)| load(100.0, replicas, cpu));
            loads[service] = load(100.0, point[service].0 + replicas, point[service].1 + cpu);
            model.predict(&loads).0
        };
        const STEP: f64 = 2e-4;
        let numeric = [0, 1, 2].map(|id| {
            [at(id, STEP, 0.0) - at(id, -STEP, 0.0), at(id, 0.0, STEP) - at(id, 0.0, -STEP)]
        });
        at(0, 0.0, 0.0);
        let mut slopes = Vec::new();
        model.slopes(&mut slopes);
        assert!(slopes[1].cpu < -10.0, "{method}");
        for (slope, numeric) in slopes.iter().zip(numeric) {
            for (exact, difference) in [slope.replicas, slope.cpu].into_iter().zip(numeric) {
                let numeric = difference / (2.0 * STEP);
                assert!(
                    (exact - numeric).abs() < 0.02 * exact.abs() + 0.2,
                    "{method}: {exact} against {numeric}"
                );
            }
        }
    }
}

#[test]
fn ours_carries_over_to_a_larger_graph() {
    let larger = system(&[1.0, 3.0, 6.0, 2.0, 4.0, 1.5], Limits::DEFAULT);
    let mut model =
        trained(Method::QueueingGnn).applied_to(&larger.app, &objective().target).unwrap();
    let error = model.evaluate(&samples(&larger, 100)).unwrap().mean_error();
    assert!(error < 0.2, "{error}");
    assert!(trained(Method::Graf).applied_to(&larger.app, &objective().target).is_err());
}

#[test]
fn a_sample_whose_calls_cost_more_counts_as_one_with_smaller_pods() {
    let (system, mut model) = (system(&COSTS, Limits::DEFAULT), trained(Method::QueueingGnn));
    let cost = system.app.cpu_per_request()[1];
    let mut usual = samples(&system, 1);
    let mut costly = usual.clone();
    costly.rows[0].cpu_per_call = vec![None, Some(cost * 1.25), None];
    usual.rows[0].services[1].cpu = usual.rows[0].services[1].cpu / 1.25;
    let [usual, costly] = [usual, costly].map(|it| model.evaluate(&it).unwrap().predicted[0]);
    assert!((costly - usual - cost * 0.25).0.abs() < Millis(1e-3).0, "{usual} and {costly}");
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() })]

    #[test]
    fn ours_never_predicts_more_latency_for_more_cpu(
        sizes in prop::array::uniform3((0.0..600.0, 1..6u32, 0.02..3.0)),
        service in 0..3usize,
        more_replicas in 0..2u32,
        growth in 1.0..1.5,
    ) {
        let mut model = trained(Method::QueueingGnn);
        let mut loads = sizes.map(|(rps, replicas, cpu)| load(rps, replicas.into(), cpu));
        let before = model.predict(&loads).0;
        let (rps, replicas, cpu) = sizes[service];
        loads[service] = load(rps, (replicas + more_replicas).into(), cpu * growth);
        // The allowance is for the rounding of 32-bit weights.
        prop_assert!(before.is_finite() && model.predict(&loads).0 <= before * (1.0 + 1e-5));
    }
}
