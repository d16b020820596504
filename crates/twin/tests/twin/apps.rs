use tailfit_core::scoring::Outcome;
use tailfit_core::{Allocation, Api, App, Cores, Millis, Pods, Service, Step, Visit, hash, stats};
use tailfit_twin::CompiledApp;

pub fn visit(service: usize, steps: Vec<Step>) -> Visit {
    Visit { service, operation: "op".into(), steps }
}

pub fn app(services: usize, apis: Vec<Vec<Visit>>) -> App {
    let share = 1.0 / apis.len() as f64;
    App {
        nodes: None,
        services: (0..services).map(|index| Service::named(format!("s{index}"))).collect(),
        apis: apis.into_iter().map(|roots| Api::uniform("api", share, roots)).collect(),
    }
}

/// One service whose every request takes `cpu` milliseconds.
pub fn constant(cpu: f64) -> CompiledApp {
    CompiledApp::new(&app(1, vec![vec![visit(0, vec![Step::cpu(Millis(cpu))])]]))
}

/// The quantiles of an exponential distribution, in an order that `shuffle` keys.
pub fn exponential(mean: f64, shuffle: u64) -> Vec<Step> {
    let mut order: Vec<u64> = (0..20_000).collect();
    order.sort_by_key(|&index| hash::mix(shuffle, index));
    let quantile = |index| -mean * ((index as f64 + 0.5) / 20_000.0).ln();
    order.into_iter().map(|index| Step::cpu(Millis(quantile(index)))).collect()
}

pub fn pods(replicas: u32, cpu: f64) -> Pods {
    Pods::guaranteed(replicas, Cores(cpu))
}

pub fn alone(replicas: u32, cpu: f64) -> Allocation {
    Allocation(vec![Some(pods(replicas, cpu))])
}

pub fn mean_latency(outcomes: &[Outcome]) -> f64 {
    stats::mean(outcomes.iter().map(Outcome::millis))
}

#[track_caller]
pub fn assert_within(measured: f64, expected: f64, share: f64) {
    assert!((measured / expected - 1.0).abs() <= share, "{measured} is not near {expected}");
}
