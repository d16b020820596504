//! `--mismatch`: makes the simulated application differ from the one that the models were trained on.

use tailfit_core::{App, Cores, Millis, Step, Work, hash};

/// Each service's CPU is off by up to this share, either way.
const COST_ERROR: f64 = 0.3;
const IDLE: Cores = Cores(0.01);
const STARTUP: Millis = Millis::from_seconds(30.0);
/// The standard deviation of the logarithm of each second's rate.
const BURSTINESS: f64 = 0.2;

/// `app` with other CPU costs that are spread evenly over each service's spans, with idle CPU, and with slow
/// starts.
pub(crate) fn distort(app: &App, seed: u64) -> App {
    let uses_cpu = |work: &Work| work.total_cpu() > Millis::ZERO;
    let stretches = app.per_request(|visit| visit.sum_work(|work| uses_cpu(work).into()));
    let (cpu, seed) = (app.cpu_per_request(), hash::derive(seed, "mismatch"));
    let mut app = app.clone();
    app.edit_steps(|service, step| {
        if let Step::Work(work) = step
            && uses_cpu(work)
        {
            let error = COST_ERROR * (2.0 * hash::unit(hash::mix(seed, service as u64)) - 1.0);
            let (even, own) =
                (cpu[service] / stretches[service] * (1.0 + error), work.cpu + work.wait);
            work.cpu = even.min(own);
            (work.trailing_cpu, work.wait) = (even - work.cpu, own - work.cpu);
        }
    });
    for service in &mut app.services {
        (service.idle, service.startup) = (service.idle + IDLE, service.startup.max(STARTUP));
    }
    app
}

/// A factor on one second's rate, with a mean of one.
pub(crate) fn burst(seed: u64, second: i64) -> f64 {
    let key = hash::mix(hash::derive(seed, "bursts"), second as u64);
    let [radius, turn] = [0, 1].map(|draw| hash::unit(hash::mix(key, draw)));
    let normal = (-2.0 * radius.ln()).sqrt() * (std::f64::consts::TAU * turn).cos();
    (BURSTINESS * normal - BURSTINESS * BURSTINESS / 2.0).exp()
}
