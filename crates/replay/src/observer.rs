//! The twin as a controller sees it: pods through the API server, and all else through scrapes.

use tailfit_core::control::{
    Action, Measurement, Observation, PodState, Resize, ServiceState, Tail,
};
use tailfit_core::scoring::Outcome;
use tailfit_core::{App, CFS_PERIOD, Cores, Millis, Nanos, Objective, Pods, Rps, Scope, stats};
use tailfit_traces::{OwnTimes, RecentTraces};
use tailfit_twin::{Cluster, PodStatus, Twin};

/// The age of the pods that a run starts with.
const OLD: Millis = Millis::from_seconds(3600.0);

#[derive(Clone, Default)]
struct Meter {
    /// The time and the counters at the last scrape.
    last: Option<(Millis, Millis, u64)>,
    used: Measurement<Cores>,
    throttled: Measurement<f64>,
    resize: Option<Resize>,
}

pub(crate) struct Observer<'a> {
    pub observation: Observation,
    app: &'a App,
    objectives: &'a [(Objective, Scope)],
    /// The workload's time at the twin's zero.
    zero: Millis,
    /// By the pod's id.
    meters: Vec<Meter>,
    own_times: OwnTimes,
    /// Since the last scrape: each API's requests, those that failed, and each objective's latencies.
    ended: Vec<f64>,
    failed: f64,
    latencies: Vec<Vec<f64>>,
    calls: Vec<u64>,
}

impl<'a> Observer<'a> {
    pub fn new(
        app: &'a App,
        objectives: &'a [(Objective, Scope)],
        cluster: &Cluster,
        zero: Millis,
    ) -> Self {
        let state = |template| ServiceState::new(template, Vec::new());
        let services = (0..app.services.len()).map(|id| cluster.template(id).map(state)).collect();
        let tails = vec![Measurement::default(); objectives.len()];
        Self {
            observation: Observation { time: zero, tails, services, ..Observation::default() },
            app,
            objectives,
            zero,
            meters: Vec::new(),
            own_times: OwnTimes::new(app),
            ended: vec![0.0; app.apis.len()],
            failed: 0.0,
            latencies: vec![Vec::new(); objectives.len()],
            calls: vec![0; app.services.len()],
        }
    }

    /// Requests are counted as they end, as a mesh counts them.
    pub fn count(&mut self, outcomes: &[Outcome]) {
        for outcome in outcomes {
            self.ended[outcome.api] += 1.0;
            if outcome.latency.is_none() && !self.app.apis[outcome.api].background {
                self.failed += 1.0;
            }
        }
        for (latencies, (_, scope)) in self.latencies.iter_mut().zip(self.objectives) {
            latencies.extend(outcomes.iter().filter(|it| scope.0[it.api]).map(Outcome::millis));
        }
    }

    /// Brings the pods up to date, and their use too if `is_scrape`.
    pub fn observe_pods(&mut self, cluster: &Cluster, now: Millis, is_scrape: bool) {
        self.observation.time = now;
        for (id, state) in self.observation.services.iter_mut().enumerate() {
            let Some((state, template)) = state.as_mut().zip(cluster.template(id)) else {
                continue;
            };
            (state.template, state.rolling_out) = (template, cluster.is_rolling_out(id));
            state.pods.clear();
            for pod in cluster.status(id) {
                if self.meters.len() <= pod.id {
                    self.meters.resize(pod.id + 1, Meter::default());
                }
                state.pods.push(self.meters[pod.id].read(&pod, self.zero, now, is_scrape));
            }
        }
    }

    /// Ends a scrape of request metrics that lasted `length`. A lost scrape leaves the old figures in place.
    pub fn scrape(&mut self, twin: &mut Twin<'_>, now: Millis, length: Millis, is_lost: bool) {
        let rate = |count: f64| Rps(count / length.seconds());
        twin.take_spans(&mut self.own_times);
        let RecentTraces { own_times, arrivals } = self.own_times.take();
        let services = self.observation.services.iter_mut().zip(own_times);
        for (id, (state, own_time)) in services.enumerate() {
            let calls = twin.cluster().counters(id).calls;
            let before = std::mem::replace(&mut self.calls[id], calls);
            if let Some(state) = state.as_mut().filter(|_| !is_lost) {
                state.calls = Measurement::new(rate((calls - before) as f64), now);
                state.own_time =
                    own_time.map(|time| Measurement::new(time, now)).unwrap_or_default();
            }
        }
        if !is_lost {
            self.observation.arrivals =
                arrivals.map(|it| Measurement::new(it, now)).unwrap_or_default();
            let waited_for =
                self.app.apis.iter().zip(&self.ended).filter(|(api, _)| !api.background);
            let requests: f64 = waited_for.map(|(_, count)| count).sum();
            self.observation.failed_share = Measurement::new(self.failed / requests.max(1.0), now);
            self.observation.rates =
                Measurement::new(self.ended.iter().copied().map(rate).collect(), now);
            let tail = |(latencies, (objective, _)): (&mut Vec<f64>, &(Objective, Scope))| {
                let too_slow =
                    latencies.iter().filter(|it| **it > objective.limit.0).count() as f64;
                let latency = stats::quantile(latencies, objective.target.percentile.fraction());
                let (requests, latency) = (latencies.len() as f64, Millis(latency.unwrap_or(0.0)));
                Measurement::new(Tail { requests, too_slow, latency }, now)
            };
            self.observation.tails =
                self.latencies.iter_mut().zip(self.objectives).map(tail).collect();
        }
        self.latencies.iter_mut().for_each(Vec::clear);
        self.ended.fill(0.0);
        self.failed = 0.0;
    }

    /// Applies a controller's action. A refused resize stays pending forever.
    pub fn act(&mut self, cluster: &mut Cluster, action: Action, grants_growth: bool) {
        let service = action.service();
        let Some(state) = &self.observation.services[service] else { return };
        match action {
            Action::Scale(_, replicas) => {
                drop(cluster.scale(service, Pods { replicas, ..state.template }))
            }
            Action::Resize(_, id, request) => {
                self.meters[id as usize].resize =
                    Some(Resize { request, since: self.observation.time });
                let is_cut = state.pods.iter().any(|pod| pod.id == id && request <= pod.request);
                if grants_growth || is_cut {
                    let limit = state.template.resized(request).limit;
                    drop(cluster.resize(id as usize, request, limit));
                }
            }
        }
    }
}

impl Meter {
    fn read(&mut self, pod: &PodStatus, zero: Millis, now: Millis, is_scrape: bool) -> PodState {
        let ready_at = zero + pod.ready_at.millis();
        let (since, used, throttled) = self.last.unwrap_or((ready_at, Millis::ZERO, 0));
        if is_scrape && (pod.ready || self.last.is_some()) && now > since {
            let periods = (now - since) / CFS_PERIOD;
            self.used = Measurement::new(Cores((pod.cpu_used - used) / (now - since)), now);
            self.throttled =
                Measurement::new((pod.throttled_periods - throttled) as f64 / periods, now);
            self.last = Some((now, pod.cpu_used, pod.throttled_periods));
        }
        self.resize = self.resize.filter(|resize| resize.request != pod.request);
        let age = if pod.ready_at == Nanos(0) { OLD } else { Millis::ZERO };
        let ready_since = pod.recovered_at.map_or(ready_at - age, |it| zero + it.millis());
        PodState {
            id: pod.id as u64,
            created: zero + pod.created.millis() - age,
            ready_since: pod.ready.then_some(ready_since),
            request: pod.request,
            limit: pod.limit,
            resize: self.resize,
            used: self.used.clone(),
            throttled: self.throttled.clone(),
        }
    }
}
