//! The shop under load, in a cluster, with an operator. Tokio's clock is paused, so it moves only once
//! every task waits, and no test races the operator.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use serde_json::{Value, json};
use tailfit_core::{Cores, Millis};
use tailfit_operator::explain::{Explanation, explain};
use tailfit_operator::release_command::{Release, Scope};
use tailfit_operator::workers::Reading;
use tailfit_operator::{Clock, Operator, Settings, Store, log, metrics};
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::api::{Api, items, text};
use crate::nodes::{self, Nodes, is_ready, pods_of, size};
use crate::shop::{self, SERVICES, USUAL_RATE};
use crate::workers::Sources;

const FIRST_SECOND: i64 = 1_767_225_600;
pub const EPOCH: Millis = Millis::from_seconds(FIRST_SECOND as f64);
pub const HPAS: &str = "horizontalpodautoscalers";
pub const OBJECTIVES: &str = "latencyobjectives";

/// In each second, the cluster changes this long before the operator's clock reads that second.
const HEAD_START: Duration = Duration::from_millis(10);

thread_local!(static LOG: RefCell<Vec<Value>> = RefCell::default());

pub struct World {
    pub runtime: Runtime,
    pub client: Client,
    clock: Clock,
    pub api: Api,
    pub nodes: Nodes,
    pub sources: Arc<Sources>,
    /// Dropping it kills the operator.
    pub operator: Option<(Arc<Operator>, JoinSet<()>)>,
    pub log: Vec<Value>,
    pub rate: f64,
    pub failed_share: f64,
    /// Why requests, and CPU, are not measured.
    pub no_requests: Option<&'static str>,
    pub no_cpu: bool,
    pub has_ingress: bool,
    /// What the containers named `proxy` of each service use together.
    pub proxy_cpu: f64,
    /// Latency that no CPU shortens.
    pub wait: Millis,
    /// The most that any service was asked for, over what its ready pods had.
    pub fullest: f64,
    now: i64,
}

/// How a release ended.
pub struct Released {
    pub is_complete: bool,
    pub seconds: u32,
    pub messages: Value,
    pub left: Value,
    pub unchecked: Vec<String>,
}

fn settings(selector: &str) -> Settings {
    let store =
        Store { namespace: "tailfit".into(), operator: format!("tailfit{}", selector.len()) };
    let retrain_every = Millis::from_seconds(6.0 * 3600.0);
    Settings {
        namespace: None,
        selector: tailfit_k8s::selector::parse(selector).unwrap(),
        store,
        retrain_every,
    }
}

impl World {
    /// `web` has 4 pods of half a core and uses 0.4. `api` has 8, and uses 1.2.
    pub fn new() -> Self {
        Self::of([
            ("deployments", shop::deployment("web", 4)),
            ("deployments", shop::deployment("api", 8)),
        ])
    }

    pub fn of(objects: impl IntoIterator<Item = (&'static str, Value)>) -> Self {
        log::init(|line| LOG.with_borrow_mut(|all| all.push(line)));
        let runtime =
            Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let (api, now) = (Api::default(), FIRST_SECOND - 120);
        let (client, clock) = runtime.block_on(async {
            let clock = Clock::new(Millis::from_seconds(now as f64));
            sleep(Duration::from_secs(1) - HEAD_START).await;
            (api.client(), clock)
        });
        let mut world = Self {
            runtime,
            client,
            clock,
            api,
            nodes: Nodes::default(),
            sources: Sources::new(),
            operator: None,
            log: Vec::new(),
            rate: USUAL_RATE,
            failed_share: 0.0,
            no_requests: None,
            no_cpu: false,
            has_ingress: false,
            proxy_cpu: 0.0,
            wait: Millis::ZERO,
            fullest: 0.0,
            now,
        };
        objects.into_iter().for_each(|(plural, it)| world.create(plural, it));
        world.run(120);
        world.fullest = 0.0;
        world.restart();
        world
    }

    /// With `api` changed first.
    pub fn with_api(change: impl FnOnce(&mut Value)) -> Self {
        let mut api = shop::deployment("api", 8);
        change(&mut api);
        let plural = if api["kind"] == "Deployment" { "deployments" } else { "statefulsets" };
        Self::of([("deployments", shop::deployment("web", 4)), (plural, api)])
    }

    /// After ten minutes with the objective `shop`.
    pub fn settled(mut self, spec: Value) -> Self {
        self.ask("shop", spec);
        self.run(600);
        self
    }

    /// `spec` adds to the entry and the objective.
    pub fn ask(&self, name: &str, spec: Value) {
        let least = json!({"entry": "web", "objectives": ["p95=150ms"]});
        self.create(OBJECTIVES, json!({"metadata": {"name": name}, "spec": least}));
        self.patch(OBJECTIVES, name, json!({"spec": spec}));
    }

    /// Nothing is saved first.
    pub fn restart(&mut self) {
        self.start("", self.client.clone());
        self.sources.readings.send_replace(None);
        self.sources.scores.send_replace(None);
        self.api.objects().fails_from = None;
    }

    /// Replaces the operator with one for the objectives that `selector` selects.
    pub fn start(&mut self, selector: &str, client: Client) {
        let operator =
            Arc::new(Operator::new(client, self.sources.clone(), settings(selector), self.clock));
        let (mut task, running) = (JoinSet::new(), operator.clone());
        let run = async move {
            sleep(HEAD_START).await;
            running.run().await;
        };
        task.spawn_on(run, self.runtime.handle());
        self.operator = Some((operator, task));
    }

    pub fn now(&self) -> Millis {
        Millis::from_seconds(self.now as f64)
    }

    pub fn run(&mut self, seconds: u32) {
        for _ in 0..seconds {
            self.now += 1;
            self.nodes.step(&mut self.api.objects(), self.now);
            self.fullest = self.fullest.max(self.fullness());
            if self.now % 15 == 0 {
                self.sources.readings.send_replace(Some(self.read()));
                let used =
                    SERVICES.map(|(name, _)| (name, self.demand(name).min(self.capacity(name))));
                nodes::autoscale(&mut self.api.objects(), |name| {
                    used.iter().find(|it| it.0 == name).unwrap().1
                });
            }
            self.api.objects().is_down();
            self.runtime.block_on(async { sleep(Duration::from_secs(1)).await });
            self.log.extend(LOG.take());
        }
    }

    fn demand(&self, service: &str) -> f64 {
        self.rate * SERVICES.iter().find(|it| it.0 == service).unwrap().1 / 1000.0
    }

    pub fn fullness(&self) -> f64 {
        SERVICES.iter().map(|(name, _)| self.demand(name) / self.capacity(name)).fold(0.0, f64::max)
    }

    fn read(&self) -> Reading {
        let mut cpu = std::collections::BTreeMap::new();
        for (service, _) in SERVICES.iter().filter(|_| !self.no_cpu) {
            let ready: Vec<Value> = self.pods(service).into_iter().filter(is_ready).collect();
            for pod in &ready {
                let used = Cores((self.demand(service) / ready.len() as f64).min(size(pod)));
                cpu.insert((text(&pod["metadata"]["name"]).into(), "app".into()), used);
                let proxy = Cores(self.proxy_cpu / ready.len() as f64);
                cpu.insert((text(&pod["metadata"]["name"]).into(), "proxy".into()), proxy);
            }
        }
        // A pod that is gone, whose last sample is still about.
        cpu.extend((!self.no_cpu).then(|| (("api-gone".into(), "app".into()), Cores(0.01))));
        let p95 = self.wait + Millis(40.0 + 12.0 / (1.0 - self.fullness()).max(0.005));
        let mut period = shop::period(self.rate, self.failed_share, p95);
        period.ingress.extend(self.has_ingress.then(|| period.routes[0].clone()));
        Reading {
            taken: self.now(),
            requests: self.no_requests.map_or(Ok(period), |it| Err(it.into())),
            cpu,
            open_calls: Default::default(),
            traces: None,
        }
    }

    /// As `tailfit release` does, and whether all was handed back.
    pub fn release(&mut self, services: &[String]) -> bool {
        self.released(services).is_complete
    }

    pub fn released(&mut self, services: &[String]) -> Released {
        let scope = Scope { services, ..Scope::default() };
        let mut release =
            self.runtime.block_on(Release::begin(&self.client, "shop", &scope)).unwrap();
        let ended = (0..130).find(|second| {
            let has_ended = self.runtime.block_on(release.step(*second < 120)).unwrap();
            self.run(1);
            has_ended
        });
        let left = release.workloads.iter().filter_map(|it| it.left.as_deref());
        Released {
            left: json!(Vec::from_iter(left).join(" ")),
            seconds: ended.unwrap(),
            is_complete: release.is_complete(),
            messages: json!(release.take_messages().join("\n")),
            unchecked: release.unchecked,
        }
    }

    pub fn explain(&self, service: &str) -> anyhow::Result<Explanation> {
        Ok(self.runtime.block_on(explain(&self.client, "shop", service))?.remove(0))
    }

    pub fn replicas(&self, deployment: &str) -> u64 {
        self.get("deployments", deployment)["spec"]["replicas"].as_u64().unwrap()
    }

    pub fn create(&self, plural: &str, object: Value) {
        self.api.objects().create(plural, object);
    }

    pub fn patch(&self, plural: &str, name: &str, patch: Value) {
        self.api.objects().patch(plural, name, patch);
    }

    pub fn get(&self, plural: &str, name: &str) -> Value {
        self.api.objects().get(plural, name)
    }

    pub fn pods(&self, service: &str) -> Vec<Value> {
        pods_of(&self.api.objects(), service)
    }

    pub fn sizes(&self, service: &str) -> Vec<f64> {
        self.pods(service).iter().map(size).collect()
    }

    pub fn capacity(&self, service: &str) -> f64 {
        self.pods(service).iter().filter(|it| is_ready(it)).map(size).sum()
    }

    pub fn status(&self) -> Value {
        self.get(OBJECTIVES, "shop")["status"].clone()
    }

    pub fn service(&self, name: &str) -> Value {
        items(&self.status()["services"]).iter().find(|it| it["name"] == name).unwrap().clone()
    }

    /// The writes to anything but the operator's own objects.
    pub fn changes(&self) -> Vec<String> {
        let is_own = |path: &String| {
            ["/status", "/events", "/configmaps"].iter().any(|it| path.contains(it))
        };
        self.api.objects().writes.iter().filter(|it| !is_own(it)).cloned().collect()
    }

    pub fn events(&self, reason: &str) -> Vec<String> {
        let all = self.api.objects().list("events");
        all.iter().filter(|it| it["reason"] == reason).map(|it| text(&it["note"]).into()).collect()
    }

    pub fn metrics(&self) -> String {
        metrics::exposition(self.operator.as_ref().unwrap().0.samples())
    }

    /// `parts` must all be in the message.
    #[track_caller]
    pub fn assert_condition(&self, name: &str, reason: &str, parts: &[&str]) {
        let status = self.status();
        let it = items(&status["conditions"]).iter().find(|it| it["type"] == name).unwrap();
        assert_eq!(it["reason"], reason, "{it}");
        assert_has(&it["message"], parts);
    }
}

#[track_caller]
pub fn assert_has(message: &Value, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text(message).contains(part), "no {part:?} in {message}"));
}

pub fn mode(mode: &str) -> Value {
    json!({"mode": mode})
}

/// `api` is taken from its HPA.
pub fn take_over(mode: &str) -> Value {
    json!({"services": {"api": {"mode": mode, "takeOver": true}}})
}

pub fn with_hpa() -> World {
    let mut world = World::new();
    world.create(HPAS, shop::hpa("api"));
    world.run(30);
    world
}
