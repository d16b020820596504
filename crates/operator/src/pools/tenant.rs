//! One function of a pool at one moment: its pods, its metrics, and whether it may be changed.

use tailfit_core::naming::best_match;
use tailfit_core::{Cores, Histogram, Millis, Percentile, Period, Rps};
use tailfit_functions::{Function, Observation, Reading, Setting};

use super::resource::PoolMode;
use crate::cluster::{controller, name, text};
use crate::pending::Blockage;
use crate::rollback::is_paused;
use crate::workload::Workload;
use crate::{gauges, senses};

/// With more failures than this, a low load may be an outage's.
const OUTAGE: f64 = 0.05;
const LIMITED: &str =
    "It has a CPU limit, which a smaller request would lower, so only replicas change.";

pub(super) struct Tenant {
    /// If its pods cannot be resized, its bounds on CPU are their mean request.
    pub function: Function,
    pub workload: Workload,
    pub measured: Option<Measured>,
    /// Why nothing may be changed.
    pub hold: Option<String>,
    /// Why its pods cannot be resized although the mode asks for that.
    pub why_fixed: Option<&'static str>,
    pub is_resizable: bool,
    /// What the cluster's lack of room allows.
    pub blockage: Option<Blockage>,
}

#[derive(Clone, Copy)]
pub(super) struct Measured {
    pub reading: Reading,
    pub failed_share: f64,
    /// `None` if no request was timed.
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

/// `None` if the function has no series, which is not a load of zero.
fn measure(
    function: &Function,
    period: &Period,
    used: Option<Cores>,
    ready: u32,
    step: Millis,
) -> Option<Measured> {
    let mut services: Vec<&str> = period.routes.iter().map(|it| it.service.as_str()).collect();
    services.sort_unstable();
    services.dedup();
    best_match(&function.name, services.into_iter().enumerate())?;
    let routes = gauges::calls(&function.name, period);
    let (rate, histogram) = (gauges::total(&routes), Histogram::pooled(routes.iter().copied()));
    let failed_share = routes.iter().map(|it| it.failed_rps).sum::<Rps>() / rate.max(Rps(1e-9));
    let longest = histogram.0.last().map(|(bound, _)| *bound);
    let reading = Reading {
        rate,
        latency: histogram.percentile(Percentile::P99).or(longest),
        served: (rate.0 * step.seconds()).round() as u32,
        // Metrics do not tell a run from the wait before it.
        runtime: None,
        served_by: ready,
        concurrency: rate.0 * mean(&histogram).seconds(),
        used: used.unwrap_or(Cores(function.busy_at(rate) * function.cpu_fraction)),
    };
    let attainment =
        longest.map(|_| (histogram.share_within(function.objective) - failed_share).max(0.0));
    Some(Measured { reading, failed_share, attainment })
}

fn mean_request(workload: &Workload) -> Cores {
    let mean = workload.requested() / workload.pods.len().max(1) as f64;
    if mean > Cores::ZERO {
        Cores::from_millicores(mean.millicores())
    } else {
        workload.template().request
    }
}

fn hold(function: &Function, workload: &Workload) -> Option<String> {
    let object = &workload.object;
    let hold = match (workload.hpas.first(), controller(object)) {
        _ if is_paused(object) => "Its Deployment is paused.".into(),
        (Some(hpa), _) => {
            format!("The HPA {} scales it. Delete that to let the pool do so.", name(hpa))
        }
        (_, Some(owner)) => format!(
            "Its Deployment belongs to the {} {}.",
            text(&owner["kind"]),
            text(&owner["name"])
        ),
        _ if workload.claim != Ok(None) => "A LatencyObjective acts on it.".into(),
        _ if workload.has_argo_pods => "An Argo Rollout runs the pods of its template.".into(),
        _ if workload.replicas == 0 => "It was scaled to zero, and stays so.".into(),
        _ if !function.can_be_in_time() => {
            "Its objective is shorter than any run, so no number of pods meets it.".into()
        }
        _ => return None,
    };
    Some(hold)
}

impl Tenant {
    /// `step` is the time between two decisions.
    pub fn new(
        function: &Function,
        workload: Workload,
        mode: PoolMode,
        reading: Option<&senses::Reading>,
        step: Millis,
    ) -> Self {
        let is_limited = workload.pods.iter().any(|it| it.limit.is_some())
            || workload.template().limit.is_some();
        let why_fixed = workload
            .why_fixed()
            .or(is_limited.then_some(LIMITED))
            .filter(|_| mode != PoolMode::Replicas);
        let is_resizable = why_fixed.is_none() && mode != PoolMode::Replicas;
        let cpu = if is_resizable { function.cpu } else { [mean_request(&workload); 2] };
        let mut tenant = Self {
            function: Function { cpu, ..function.clone() },
            hold: hold(function, &workload),
            workload,
            measured: None,
            why_fixed,
            is_resizable,
            blockage: None,
        };
        tenant.measured = reading.and_then(|reading| {
            let uses = tenant
                .workload
                .pods
                .iter()
                .filter_map(|pod| reading.cpu.get(&(pod.name().into(), pod.container.clone())));
            let used = uses.copied().reduce(|sum, it| sum + it);
            measure(
                function,
                reading.requests.as_ref().ok()?,
                used,
                tenant.workload.ready_pods(),
                step,
            )
        });
        tenant
    }

    /// Its replicas, at the mean request of its pods.
    pub fn present(&self) -> Setting {
        Setting {
            containers: self.workload.replicas,
            cpu: mean_request(&self.workload),
            ..Setting::least(&self.function)
        }
    }

    /// What it has or has asked for, with the pods that are still to be made.
    pub fn claimed(&self) -> Cores {
        let Workload { pods, replicas, .. } = &self.workload;
        let template = self.workload.template().request;
        let own =
            pods.iter().map(|it| it.request.unwrap_or(template).max(it.asked.unwrap_or_default()));
        own.sum::<Cores>() + template * f64::from(replicas.saturating_sub(pods.len() as u32))
    }

    pub fn sight(&self, setting: Setting) -> Observation<'_> {
        Observation {
            function: &self.function,
            setting,
            containers: self.workload.replicas,
            ready: self.workload.ready_pods(),
            reading: self.measured.map(|it| it.reading),
        }
    }

    /// Why less than it has now must not be recommended.
    pub fn doubt(&self) -> Option<&'static str> {
        match self.measured {
            None => Some("It has no fresh metrics, so it is not cut."),
            Some(it) if it.failed_share > OUTAGE => {
                Some("Many of its requests fail, so it is not cut.")
            }
            _ if 2 * self.workload.ready_pods() < self.workload.replicas => {
                Some("Most of its pods are not ready, so it is not cut.")
            }
            _ => self.workload.is_rolling_out.then_some("It is rolling out, so it is not cut."),
        }
    }

    /// What was measured, in a sentence.
    pub fn account(&self) -> String {
        let Some(Measured { reading, attainment, .. }) = self.measured else {
            return String::new();
        };
        let met = attainment
            .map(|it| format!(", and {:.1}% end within {}", 100.0 * it, self.function.objective));
        format!(
            "{} keep {:.1} pods busy{}.",
            reading.rate,
            self.function.busy_at(reading.rate),
            met.unwrap_or_default()
        )
    }
}
