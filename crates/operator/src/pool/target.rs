//! One function of a pool at one moment: its pods, its metrics, and whether it may be changed.

use kube::ResourceExt;
use tailfit_core::control::{self, Reason};
use tailfit_core::{Cores, Histogram, Millis, Percentile, Period};
use tailfit_functions::{Function, Observation, Reading, Setting};
use tailfit_k8s::Workload;
use tailfit_k8s::kinds::controller_of;
use tailfit_k8s::ownership::pause::is_workload_paused;
use tailfit_k8s::quantity::rounded;
use tailfit_pipeline::control::routes_without_probes;

use crate::crd::PoolMode;
use crate::observation::{Resizes, measurement};
use crate::pending_pods::RoomLimit;
use crate::route_mapping::{failed_share, has_series, total};
use crate::scalable::Scalable;
use crate::workers;

const HAS_LIMIT: &str =
    "Only replicas change, because it has a CPU limit, which a smaller request would lower.";

pub(super) struct Target {
    /// If its pods cannot be resized, its bounds on CPU are their mean request.
    pub function: Function,
    pub workload: Workload,
    /// `None` without fresh metrics.
    pub measured: Option<Measured>,
    /// What the guard is told. The function is its only service.
    pub observed: control::Observation,
    /// Why nothing about it may be changed.
    pub hold: Option<String>,
    /// Why it must not get less than it has now.
    pub shrink_hold: Option<Reason>,
    /// Why its pods cannot be resized, although the mode asks for that.
    pub why_not_resizable: Option<&'static str>,
    pub may_resize: bool,
    /// Set while the cluster lacks room for its pods.
    pub room_limit: Option<RoomLimit>,
}

#[derive(Clone, Copy)]
pub(super) struct Measured {
    pub reading: Reading,
    failed_share: f64,
    /// The share of requests that met the objective. `None` if none was timed.
    pub attainment: Option<f64>,
}

fn mean(histogram: &Histogram) -> Millis {
    let (mut mean, mut below) = (Millis::ZERO, (Millis::ZERO, 0.0));
    for &(bound, share) in &histogram.0 {
        mean += (below.0 + bound) / 2.0 * (share - below.1);
        below = (bound, share);
    }
    mean + below.0 * (1.0 - below.1)
}

fn measure(target: &Target, period: &Period, used: Option<Cores>, step: Millis) -> Measured {
    let function = &target.function;
    let routes = routes_without_probes(&function.name, period);
    let (rate, histogram) = (total(&routes), Histogram::pooled(routes.iter().copied()));
    let failed_share = failed_share(&routes);
    let longest = histogram.0.last().map(|(bound, _)| *bound);
    let reading = Reading {
        rate,
        latency: histogram.percentile(Percentile::P99).or(longest),
        served: (rate.0 * step.seconds()).round() as u32,
        // Metrics do not separate a request's run time from its time in the queue.
        runtime: None,
        served_by: target.workload.ready_pods(),
        concurrency: rate.0 * mean(&histogram).seconds(),
        used: used.unwrap_or(function.use_at(rate)),
    };
    let attainment =
        longest.map(|_| (histogram.share_within(function.objective) - failed_share).max(0.0));
    Measured { reading, failed_share, attainment }
}

fn mean_request(workload: &Workload) -> Cores {
    let mean = workload.requested() / workload.pods.len().max(1) as f64;
    if mean > Cores::ZERO { rounded(mean) } else { workload.template().request }
}

fn hold(function: &Function, workload: &Workload) -> Option<String> {
    Some(match (workload.hpas.first(), controller_of(&workload.object.metadata)) {
        _ if is_workload_paused(&workload.object) => "Its Deployment is paused.".into(),
        (Some(hpa), _) => {
            format!("The HPA {} scales it. Delete the HPA to let the pool do so.", hpa.name_any())
        }
        (_, Some((kind, name))) => format!("Its Deployment belongs to the {kind} {name}."),
        _ if workload.claim != Ok(None) => "A LatencyObjective acts on it.".into(),
        _ if workload.has_argo_pods => "An Argo Rollout runs the pods of its template.".into(),
        _ if workload.replicas == 0 => "It was scaled to zero, and stays so.".into(),
        _ if !function.can_be_in_time() => {
            "Its objective is shorter than any run, so no number of pods meets it.".into()
        }
        _ => return None,
    })
}

impl Target {
    pub fn new(function: &Function, workload: Workload, mode: PoolMode) -> Self {
        let has_limit = workload.pods.iter().any(|it| it.limit.is_some())
            || workload.template().limit.is_some();
        let why_not_resizable = workload.why_not_resizable().or(has_limit.then_some(HAS_LIMIT));
        let may_resize = why_not_resizable.is_none() && mode != PoolMode::Replicas;
        let cpu = if may_resize { function.cpu } else { [mean_request(&workload); 2] };
        Self {
            function: Function { cpu, ..function.clone() },
            hold: hold(function, &workload),
            workload,
            measured: None,
            observed: control::Observation::default(),
            shrink_hold: None,
            why_not_resizable: why_not_resizable.filter(|_| mode != PoolMode::Replicas),
            may_resize,
            room_limit: None,
        }
    }

    /// Adds what `reading` shows. `step` is the time between two decisions.
    pub fn observe(
        &mut self,
        reading: Option<&workers::Reading>,
        resizes: &Resizes,
        step: Millis,
        now: Millis,
    ) {
        let Self { function, workload, .. } = &*self;
        let state = resizes.service_state(self.scalable(), reading, now);
        let used =
            state.pods.iter().filter_map(|it| it.used.fresh(now).copied()).reduce(|a, b| a + b);
        let period = reading.and_then(|it| it.requests.as_ref().ok());
        let period = period.filter(|it| has_series(&function.name, it));
        let measured = period.map(|it| measure(self, it, used, step));
        let mut observed = control::Observation {
            time: now,
            rates: measurement(measured.map(|it| vec![it.reading.rate]), reading),
            failed_share: measurement(measured.map(|it| it.failed_share), reading),
            ..control::Observation::default()
        };
        // Requests that no pod was ready to serve are in no metric, so the load may seem low.
        let unready = (2 * workload.ready_pods() < workload.replicas)
            .then(|| Reason::new("not-ready", "Not shrinking: most of its pods are not ready."));
        self.shrink_hold = observed.shrink_hold(&state).or(unready);
        self.measured = measured.filter(|_| observed.rates.fresh(now).is_some());
        observed.services = vec![Some(state)];
        self.observed = observed;
    }

    /// Whether its requests, or the CPU of its ready pods, are not measured.
    pub fn lacks_metrics(&self) -> bool {
        let is_stale = self.shrink_hold.as_ref().is_some_and(|it| it.code == "stale-data");
        self.measured.is_none() || is_stale && self.workload.ready_pods() > 0
    }

    pub fn scalable(&self) -> Scalable<'_> {
        let (name, workload) = (&self.function.name, &self.workload);
        let room_limit = self.room_limit.as_ref();
        Scalable { name, workload, floor: None, may_resize: self.may_resize, room_limit }
    }

    /// Its replicas, at the mean request of its pods.
    pub fn present(&self) -> Setting {
        let (containers, cpu) = (self.workload.replicas, mean_request(&self.workload));
        Setting { containers, cpu, ..Setting::least(&self.function) }
    }

    /// What the pool's controller is told.
    pub fn observation(&self, setting: Setting) -> Observation<'_> {
        Observation {
            function: &self.function,
            setting,
            containers: self.workload.replicas,
            ready: self.workload.ready_pods(),
            reading: self.measured.map(|it| it.reading),
        }
    }

    /// What was measured, in a sentence. It is empty if nothing was.
    pub fn summary(&self) -> String {
        let Some(Measured { reading, attainment, .. }) = self.measured else {
            return String::new();
        };
        let met = attainment.map(|it| {
            format!(", and {:.1}% of them end within {}", 100.0 * it, self.function.objective)
        });
        let busy = self.function.busy_at(reading.rate) / self.function.capacity();
        format!("{} keep {busy:.1} pods busy{}.", reading.rate, met.unwrap_or_default())
    }
}
