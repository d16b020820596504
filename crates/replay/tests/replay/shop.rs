use std::sync::LazyLock;

use tailfit_core::progress::Silent;
use tailfit_core::{
    Api, App, Cores, LoadProfile, Millis, Nodes, Rps, Service, Step, Visit, Work, hash,
};
use tailfit_replay::{Coverage, Load, Replay, Scenario, Setup};
use tailfit_services::System;
use tailfit_services::bindings::{Bindings, Policy};
use tailfit_services::collector::{Precision, Space};
use tailfit_services::control::Sizer;
use tailfit_services::model::{Method, Training};

pub const WEB: usize = 0;
pub const API: usize = 1;
pub const PAY: usize = 2;
pub const POD: Cores = Cores(0.25);

/// `web` takes 2 ms and calls `api`, which takes 6. One request in ten then calls `pay`, which takes 12.
fn app() -> App {
    let visit = |service: usize, cpu: f64, index: u64, callees: Vec<Visit>| {
        let draw = |which| -hash::unit(hash::mix(hash::mix(index, service as u64), which)).ln();
        let cpu = Millis(cpu * (draw(0) + draw(1)) / 2.0);
        let work = Step::Work(Work { cpu, wait: Millis(5.0 * draw(2)), ..Work::default() });
        let calls = callees.into_iter().map(|callee| Step::call(Millis(1.0), callee));
        Visit { service, operation: "op".into(), steps: [work].into_iter().chain(calls).collect() }
    };
    let browse = |index| visit(WEB, 2.0, index, vec![visit(API, 6.0, index, Vec::new())]);
    let buy = |index| {
        visit(
            WEB,
            2.0,
            index,
            vec![visit(API, 6.0, index, Vec::new()), visit(PAY, 12.0, index, Vec::new())],
        )
    };
    App {
        nodes: None,
        services: ["web", "api", "pay"].map(Service::named).into(),
        apis: vec![
            Api::uniform("web /browse", 0.9, (0..900).map(browse).collect()),
            Api::uniform("web /buy", 0.1, (900..1300).map(buy).collect()),
        ],
    }
}

static BINDINGS: LazyLock<Bindings> = LazyLock::new(|| {
    Bindings::new(&app(), &[], None, &[], &Policy { pod_cpu: POD, ..Policy::default() }).unwrap()
});

pub static SYSTEM: LazyLock<System> = LazyLock::new(|| System::new(app(), BINDINGS.limits()));

/// Trained for 70 to 140 requests a second, and calibrated from 100 to 200.
pub fn sizer() -> Sizer<'static> {
    static SIZER: LazyLock<Sizer<'static>> = LazyLock::new(|| trained(&SYSTEM));
    SIZER.clone()
}

fn trained(system: &System) -> Sizer<'_> {
    let objective: tailfit_core::Objective = "p95=150ms".parse().unwrap();
    let space = Space::around(system, &objective, Rps(100.0), &Silent).unwrap();
    let samples = space.collect(200, Precision::ROUGH, 0, &Silent);
    let training = Training {
        steps: Some(1000),
        ..Training::new(Method::QueueingGnn, objective.target.clone(), 0)
    };
    let model = training.run(&system.app, &samples, &Silent).unwrap();
    Sizer::new(system, &[objective], vec![model], [Rps(100.0), Rps(200.0)], 0, &Silent).unwrap()
}

/// Pods request 100m and may burst to 200m, on nodes that are 70% busy.
pub fn bursting_replay(workload: LoadProfile, scenario: Option<Scenario>) -> Replay<'static> {
    static BURSTING: LazyLock<(Bindings, System)> = LazyLock::new(|| {
        let mut bindings = BINDINGS.clone();
        for binding in bindings.services.iter_mut().flatten() {
            (binding.today.request, binding.today.limit) = (Cores(0.1), Some(Cores(0.2)));
        }
        let mut app = App { nodes: Some(Nodes { cores: 8, load: 0.7, count: None }), ..app() };
        bindings.count_on_bursts(&mut app);
        let system = System::new(app, bindings.limits());
        (bindings, system)
    });
    static SIZER: LazyLock<Sizer<'static>> = LazyLock::new(|| trained(&BURSTING.1));
    replay_of(&BURSTING.0, SIZER.clone(), workload, scenario, false)
}

/// `rate` gives the load at each minute, and its fractions.
pub fn workload(minutes: u32, rate: impl Fn(f64) -> f64) -> LoadProfile {
    LoadProfile::stepped(
        Millis::from_seconds(1.0),
        (0..minutes * 60).map(|second| Rps(rate(f64::from(second) / 60.0))),
    )
}

pub fn wave() -> LoadProfile {
    workload(30, |minute| 150.0 - 60.0 * (minute / 30.0 * std::f64::consts::TAU).cos())
}

pub fn replay(
    workload: LoadProfile,
    scenario: Option<Scenario>,
    mismatch: bool,
) -> Replay<'static> {
    replay_of(&BINDINGS, sizer(), workload, scenario, mismatch)
}

/// Today's pods request [`POD`], and have this limit.
pub fn replay_with_limit(workload: LoadProfile, limit: Option<Cores>) -> Replay<'static> {
    let mut bindings = BINDINGS.clone();
    bindings.services.iter_mut().flatten().for_each(|binding| binding.today.limit = limit);
    replay_of(&bindings, sizer(), workload, None, false)
}

fn replay_of(
    bindings: &Bindings,
    sizer: Sizer<'static>,
    workload: LoadProfile,
    scenario: Option<Scenario>,
    mismatch: bool,
) -> Replay<'static> {
    let mut load = Load::new(workload, &SYSTEM.app, &mut Vec::new()).unwrap();
    let coverage = Coverage::choose(&mut load.workload, 3e6);
    Replay::new(Setup { bindings, load, coverage, scenario, mismatch, seed: 0 }, sizer).unwrap()
}
