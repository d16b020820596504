use std::sync::LazyLock;

use tailfit_core::progress::Silent;
use tailfit_core::{Api, App, Millis, Objective, Rps, Samples, Service, Step, Visit, Work, hash};
use tailfit_services::collector::{Precision, Space};
use tailfit_services::model::{Method, Model, Training};
use tailfit_services::{Limits, System};

pub const RATE: Rps = Rps(100.0);

/// `s0` calls `s1`, which calls `s2` and so on. Each computes for about its entry in `cpu`.
pub fn chain(cpu: &[f64]) -> App {
    let request = |index: u64| {
        let visit = |callee: Option<Visit>, (service, cpu): (usize, &f64)| {
            let draw = |which| -hash::unit(hash::mix(hash::mix(index, service as u64), which)).ln();
            let work = Step::Work(Work {
                cpu: Millis(cpu * draw(0)),
                wait: Millis(3.0 * draw(1)),
                ..Work::default()
            });
            let call =
                callee.map(|callee| [Step::call(Millis(1.0), callee), Step::cpu(Millis(0.2))]);
            Some(Visit {
                service,
                operation: "op".into(),
                steps: [work].into_iter().chain(call.into_iter().flatten()).collect(),
            })
        };
        cpu.iter().enumerate().rev().fold(None, visit).unwrap()
    };
    App {
        nodes: None,
        services: (0..cpu.len()).map(|index| Service::named(format!("s{index}"))).collect(),
        apis: vec![Api::uniform("all", 1.0, (0..1000).map(request).collect())],
    }
}

pub fn system(cpu: &[f64], limits: Limits) -> System {
    System::new(chain(cpu), vec![Some(limits); cpu.len()])
}

pub fn objective() -> Objective {
    "p95=150ms".parse().unwrap()
}

pub fn samples(system: &System, count: usize) -> Samples {
    Space::around(system, &objective(), RATE, &Silent).unwrap().collect(
        count,
        Precision::ROUGH,
        0,
        &Silent,
    )
}

pub const COSTS: [f64; 3] = [2.0, 8.0, 3.0];

/// A model of the chain with [`COSTS`], trained once.
pub fn trained(method: Method) -> Model {
    static FILES: LazyLock<[Vec<u8>; 3]> = LazyLock::new(|| {
        let system = system(&COSTS, Limits::DEFAULT);
        let samples = samples(&system, 300);
        Method::ALL.map(|method| {
            let training =
                Training { steps: Some(1000), ..Training::new(method, objective().target, 0) };
            training.run(&system.app, &samples, &Silent).unwrap().to_bytes().unwrap()
        })
    });
    Model::from_bytes(&FILES[Method::ALL.iter().position(|other| *other == method).unwrap()])
        .unwrap()
}
