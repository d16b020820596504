//! An application of two services, its objects, and assistants that need no Prometheus.

use std::collections::BTreeMap;
use std::sync::Mutex;

use serde_json::{Value, json};
use tailfit_core::{
    Api, App, Histogram, Millis, Period, Route, Rps, Service, Step, Usage, Visit, Work, hash,
};
use tailfit_failures::Risk;
use tailfit_operator::resource::Question;
use tailfit_operator::{Assignment, Assistants, Findings, Knowledge, Reading};

/// Each service, with the milliseconds of CPU that a call takes. The first calls the second.
pub const SERVICES: [(&str, f64); 2] = [("web", 2.0), ("api", 6.0)];
pub const USUAL_RATE: f64 = 200.0;
/// In a history of this length, no metric shows the CPU of `api`.
pub const WITHOUT_API_USAGE: &str = "7m";

pub fn deployment(name: &str, replicas: u32) -> Value {
    let resources = json!({"requests": {"cpu": "500m"}, "limits": {"cpu": "500m"}});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": {
        "replicas": replicas,
        "selector": {"matchLabels": {"app": name}},
        "template": {"spec": {"containers": [{"name": "app", "resources": resources}]}},
    }})
}

pub fn hpa(name: &str) -> Value {
    let target = json!({"type": "Utilization", "averageUtilization": 90});
    json!({"metadata": {"name": name, "labels": {"team": "shop"}}, "spec": {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name},
        "minReplicas": 2, "maxReplicas": 20,
        "metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": target}}],
    }})
}

/// Nineteen calls in twenty take up to `p95`.
pub fn period(rate: f64, failed_share: f64, p95: Millis) -> Period {
    let route = |(service, _): (&str, f64)| Route {
        service: service.into(),
        route: None,
        rps: Rps(rate),
        failed_rps: Rps(rate * failed_share),
        latency: Histogram(vec![(p95 / 2.0, 0.6), (p95, 0.95), (p95 * 2.0, 1.0)]),
    };
    let rates = SERVICES.map(|(service, _)| (service.into(), vec![Rps(rate)])).into();
    Period { seconds: 15.0, rates, routes: SERVICES.map(route).into() }
}

fn findings() -> Findings {
    let visit = |service: usize, index: u64, callee: Option<Visit>| {
        let draw = |which| -hash::unit(hash::mix(hash::mix(index, service as u64), which)).ln();
        let cpu = Millis(SERVICES[service].1 * (draw(0) + draw(1)) / 2.0);
        let work = Step::Work(Work { cpu, wait: Millis(5.0 * draw(2)), ..Work::default() });
        let calls = callee.map(|callee| Step::call(Millis(1.0), callee));
        Visit { service, operation: "op".into(), steps: [work].into_iter().chain(calls).collect() }
    };
    let requests = (0..900).map(|index| visit(0, index, Some(visit(1, index, None)))).collect();
    let usage = |(service, cpu): (&str, f64)| {
        let (service, cpu_per_call) = (service.into(), Millis(cpu));
        Some(Usage {
            service,
            cpu_per_call,
            rps: None,
            memory: None,
            idle: None,
            max_pod_cpu: None,
            startup: None,
        })
    };
    Findings {
        app: App {
            services: SERVICES.map(|it| Service::named(it.0)).into(),
            apis: vec![Api::uniform("web /", 1.0, requests)],
        },
        usage: SERVICES.map(usage).into(),
        period: period(USUAL_RATE, 0.0, Millis(60.0)),
        warnings: Vec::new(),
    }
}

/// Each question is trained for once, by whichever test asks first.
fn trained(assignment: &Assignment) -> Knowledge {
    static TRAINED: Mutex<Vec<(Question, Knowledge)>> = Mutex::new(Vec::new());
    let mut all = TRAINED.lock().unwrap();
    if all.iter().all(|(it, _)| *it != assignment.question) {
        let usual = SERVICES.map(|(name, _)| deployment(name, 4));
        let mut workloads: Vec<_> =
            tailfit_k8s::manifests::read_live(&usual, []).into_iter().flatten().collect();
        workloads.iter_mut().for_each(|it| {
            it.kind =
                assignment.workloads.iter().find(|own| own.name == it.name).unwrap().kind.clone();
        });
        let mut findings = findings();
        findings.usage[1]
            .take_if(|_| assignment.question.sources.history.as_deref() == Some(WITHOUT_API_USAGE));
        let knowledge =
            findings.learn(&Assignment { workloads, ..assignment.clone() }, crate::world::EPOCH);
        all.push((assignment.question.clone(), knowledge.unwrap()));
    }
    all.iter().find(|(it, _)| *it == assignment.question).unwrap().1.clone()
}

#[derive(Default)]
pub struct Staff {
    pub reading: Option<Reading>,
    /// Why training fails.
    pub fault: Option<&'static str>,
    pub trainings: usize,
    pub risks: Option<Result<Vec<Risk>, String>>,
    given: BTreeMap<String, Millis>,
    results: BTreeMap<String, Result<Knowledge, String>>,
}

impl Assistants for Staff {
    fn reading(&mut self, objective: &str, _: &Question, _: Vec<String>) -> Option<Reading> {
        let reading = self.reading.as_ref()?;
        (self.given.insert(objective.into(), reading.taken) != Some(reading.taken))
            .then(|| reading.clone())
    }

    fn assign(&mut self, objective: &str, assignment: Assignment) {
        self.trainings += 1;
        let result = self.fault.map_or_else(|| Ok(trained(&assignment)), |it| Err(it.into()));
        self.results.insert(objective.into(), result);
    }

    fn result(&mut self, objective: &str) -> Option<Result<Knowledge, String>> {
        self.results.remove(objective)
    }

    fn risks(&mut self) -> Option<Result<Vec<Risk>, String>> {
        self.risks.take()
    }

    fn end_watch(&mut self) {
        self.risks = None;
    }

    fn dismiss(&mut self, objective: &str) {
        self.results.remove(objective);
    }
}
