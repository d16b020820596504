//! The ways in which HPAs are set up as rivals.

use tailfit_core::progress::Silent;
use tailfit_core::{Allocation, Cores, HpaBehavior, Millis, Pods, Rps, stats};
use tailfit_services::bindings::{Binding, Bindings};
use tailfit_services::proposal::{HpaSetting, Proposal, Proposer, Refusal};
use tailfit_services::solver::Demand;
use tailfit_services::{Limits, System};

use super::hpa::{Hpa, Scaler};
use crate::controllers::Controllers;
use crate::tuning::Family;
use crate::{Candidate, Replay, ReplayError};

/// Thresholds are tried from 100% down to this.
const LEAST_TARGET: f64 = 0.05;
const EXPERT_WINDOW: Millis = Millis::from_seconds(60.0);
/// The expert tries today's pod sizes, and those that give each service about this many pods at the peak.
const EXPERT_PODS: [f64; 3] = [1.0, 2.0, 4.0];
/// Each service's best utilisation is found at this many times the peak, where rounding to whole pods is
/// negligible.
const MANY_PODS: f64 = 20.0;

/// KRR reads use at this interval, and requests this quantile of it.
const KRR_STEP: Millis = Millis::from_seconds(75.0);
const KRR_QUANTILE: f64 = 0.95;

/// An HPA takes whole percentages.
fn whole_percent(share: f64) -> f64 {
    (100.0 * share).round().clamp(1.0, 100.0) / 100.0
}

/// One HPA for each service that has a target.
pub(crate) struct HpaConfig {
    templates: Allocation,
    /// The CPU utilisation that each HPA aims at.
    targets: Vec<Option<f64>>,
    /// `minReplicas` and `maxReplicas`.
    bounds: Vec<[u32; 2]>,
    behaviors: Vec<Option<HpaBehavior>>,
}

impl HpaConfig {
    pub fn controller(&self) -> Hpa {
        let scaler = |(id, target): (usize, &Option<f64>)| {
            target.map(|it| Scaler::new(it, self.bounds[id], self.behaviors[id].clone()))
        };
        Hpa { scalers: self.targets.iter().enumerate().map(scaler).collect() }
    }
}

/// The `behavior` of each service's HPA.
fn behaviors(bindings: &Bindings) -> Vec<Option<HpaBehavior>> {
    let behavior = |binding: &Option<Binding>| {
        binding.as_ref()?.workload.as_ref()?.autoscaler.as_ref()?.behavior.clone()
    };
    bindings.services.iter().map(behavior).collect()
}

impl Replay<'_> {
    /// The bounds on each service's replicas. The maximum is at most what serves the peak at
    /// `least_utilization`. Otherwise idle CPU above a low target would add pods without end.
    pub(crate) fn replica_bounds(
        &self,
        limits: &[Option<Limits>],
        templates: &Allocation,
        least_utilization: f64,
    ) -> Vec<[u32; 2]> {
        let peak = self.tuning.load.workload.peak();
        let bounds = |(id, (template, limits)): (usize, (&Option<Pods>, &Option<Limits>))| {
            let Some((template, limits)) = template.zip(*limits) else { return [0; 2] };
            let ample =
                (self.system.load(id, peak) / template.request / least_utilization).ceil() as u32;
            [limits.min_replicas, limits.max_replicas.min(ample.max(limits.min_replicas + 4))]
        };
        templates.0.iter().zip(limits).enumerate().map(bounds).collect()
    }

    /// HPAs with Kubernetes' defaults, within each service's limits.
    pub(crate) fn hpa_config(&self, pods: &Allocation, targets: Vec<Option<f64>>) -> HpaConfig {
        let bounds = self.replica_bounds(&self.system.limits, pods, LEAST_TARGET);
        HpaConfig { templates: pods.clone(), behaviors: vec![None; targets.len()], targets, bounds }
    }

    /// Today's HPAs on today's pods, for the services that have one of `targets`.
    pub(crate) fn own_hpa_config(&self, targets: Vec<Option<f64>>) -> HpaConfig {
        let config = self.hpa_config(&self.templates, targets);
        HpaConfig { behaviors: behaviors(&self.bindings), ..config }
    }

    /// The pods on which the HPAs settle at `rate`.
    pub(crate) fn settled(&self, config: &HpaConfig, rate: Rps) -> Allocation {
        let HpaConfig { templates, targets, bounds, .. } = config;
        let settled = |(id, template): (usize, &Option<Pods>)| {
            let (template, (cpu, idle)) = ((*template)?, self.tuning.env.costs[id]);
            let replicas = targets[id].map_or(template.replicas, |target| {
                let wanted = rate * cpu / (template.request * target - idle).max(Cores(1e-6));
                (wanted.ceil() as u32).clamp(bounds[id][0], bounds[id][1])
            });
            Some(Pods { replicas, ..template })
        };
        Allocation(templates.0.iter().enumerate().map(settled).collect())
    }

    fn hpas(&self, setting: String, config: HpaConfig) -> Candidate<'_> {
        let services = config.templates.0.iter().zip(&config.targets);
        let hpas = services.map(|(pods, target)| pods.map(|it| it.request).zip(*target)).collect();
        let candidate = Candidate::new(setting, move |origin| {
            let start = self.settled(&config, origin.rate());
            Controllers::of(config.controller(), None, &config.templates, start)
        });
        Candidate { hpas, ..candidate }
    }

    pub(crate) fn own_hpas(&self) -> Candidate<'_> {
        let setting = if self.has_own_hpas { "your own HPAs" } else { "50% CPU" };
        self.hpas(setting.into(), self.own_hpa_config(self.targets.clone()))
    }

    /// HPAs with Kubernetes' defaults on today's pods, all with one target utilisation.
    pub fn hpas_at(&self, target: f64) -> Candidate<'_> {
        let config = self.hpa_config(&self.templates, vec![Some(target); self.targets.len()]);
        self.hpas(format!("{:.0}% CPU", 100.0 * target), config)
    }

    pub(crate) fn one_threshold(&self) -> Family<'_> {
        Box::new(move |knob| self.hpas_at(whole_percent(LEAST_TARGET.powf(knob))))
    }

    /// KRR has watched the workload under today's HPAs, taken as always settled. It sets no limit, but a
    /// limit that equals its request moves with it.
    pub(crate) fn krr_with_one_threshold(&self) -> Family<'_> {
        let (today, workload) =
            (self.hpa_config(&self.templates, self.targets.clone()), &self.tuning.load.workload);
        let times = (0..(workload.end / KRR_STEP).ceil() as u32).map(|it| KRR_STEP * f64::from(it));
        let rates = times.map(|time| workload.mean(time, time + KRR_STEP));
        let run = Vec::from_iter(rates.map(|rate| (rate, self.settled(&today, rate))));
        let mut templates = self.sized(|id, limits| {
            let used = run
                .iter()
                .filter_map(|(rate, pods)| Some(self.pod_use(id, *rate, pods.0[id]?.replicas).0));
            Some(limits.size(Cores(stats::quantile(&mut Vec::from_iter(used), KRR_QUANTILE)?)))
        });
        for pods in templates.0.iter_mut().flatten() {
            pods.limit = pods.limit.filter(|it| *it == pods.request);
        }
        Box::new(move |knob| {
            let target = whole_percent(LEAST_TARGET.powf(knob));
            let config = self.hpa_config(&templates, vec![Some(target); self.targets.len()]);
            self.hpas(format!("{:.0}% CPU", 100.0 * target), config)
        })
    }

    /// Today's templates, with other requests.
    fn sized(&self, request: impl Fn(usize, &Limits) -> Option<Cores>) -> Allocation {
        let one = |(id, (template, limits)): (usize, (&Option<Pods>, &Option<Limits>))| {
            Some(template.as_ref()?.resized(request(id, limits.as_ref()?)?))
        };
        Allocation(self.templates.0.iter().zip(&self.system.limits).enumerate().map(one).collect())
    }

    pub(crate) fn planned_hpas(&self) -> Result<Candidate<'_>, ReplayError> {
        let bindings = self.bindings.all_autoscaled();
        let proposer = Proposer {
            system: &System::new(self.system.app.clone(), bindings.limits()),
            bindings: &bindings,
            holds: &self.holds,
            min_limit: self.min_limit,
            rate: self.tuning.load.workload.peak(),
            objectives: &self.sizer.objectives,
            seed: self.seed,
            progress: &Silent,
        };
        let Proposal { plan, hpas, .. } = match proposer.propose(&mut self.sizer.models.clone()) {
            Err(Refusal::Check(error)) => return Err(error.into()),
            proposed => proposed.map_err(|_| ReplayError::NoPlan)?,
        };
        let targets: Vec<_> = hpas.iter().map(|it| it.as_ref().map(HpaSetting::target)).collect();
        let templates = self.sized(|id, _| Some(plan.allocation.0[id]?.request));
        let maxima = |(hpa, limits): (&Option<HpaSetting>, &Option<Limits>)| {
            let max_replicas = hpa.map_or(limits.as_ref()?.max_replicas, |it| it.max_replicas);
            Some(Limits { max_replicas, ..(*limits)? })
        };
        let limits: Vec<_> = hpas.iter().zip(&self.system.limits).map(maxima).collect();
        let bounds = self.replica_bounds(&limits, &templates, LEAST_TARGET);
        let config = HpaConfig { templates, targets, bounds, behaviors: behaviors(&bindings) };
        Ok(self.hpas("the plan for the peak".into(), config))
    }

    /// For each of several pod sizes: one threshold for all, and thresholds in the proportions that
    /// our solver finds best.
    pub(crate) fn expert_families(&self) -> Vec<Family<'_>> {
        let (mut sizer, peak) = (self.sizer.clone(), self.tuning.load.workload.peak());
        let needed = sizer.size_for_rate(peak, &[]);
        let mut sizes = vec![("today's pods".to_owned(), self.templates.clone())];
        for pods in EXPERT_PODS {
            let templates =
                self.sized(|id, limits| Some(limits.size(needed.0[id]?.total() / pods)));
            if sizes.iter().all(|(_, other)| *other != templates) {
                sizes.push((format!("pods of 1/{pods} of the peak's need"), templates));
            }
        }
        let mut families: Vec<Family<'_>> = Vec::new();
        for (name, templates) in sizes {
            let rate = peak * MANY_PODS;
            let demand = |(template, limits): (&Option<Pods>, &Option<Limits>)| {
                let limits = Limits { max_replicas: Limits::DEFAULT.max_replicas, ..(*limits)? };
                Some(Demand::steady(rate, limits.with_size(template.as_ref()?.request)))
            };
            let demands: Vec<_> = templates.0.iter().zip(&self.system.limits).map(demand).collect();
            let best = sizer.size(&demands, peak, &[]);
            // The lower bound is for a service that barely fills one pod, whose utilisation says nothing of
            // its best target.
            let share = |(id, pods): (usize, &Option<Pods>)| {
                let replicas = f64::from(pods.as_ref()?.replicas);
                let capacity = pods.as_ref()?.request * (replicas - 0.5);
                Some((self.system.used(id, rate, replicas) / capacity).clamp(0.3, 1.0))
            };
            let solved: Vec<Option<f64>> = best.0.iter().enumerate().map(share).collect();
            for (kind, shares, most) in [
                ("CPU", vec![Some(1.0); solved.len()], 1.0),
                ("of each service's best", solved, 1.25),
            ] {
                let (name, templates) = (name.clone(), templates.clone());
                families.push(Box::new(move |knob| {
                    let factor = most * (2.0 * LEAST_TARGET).powf(knob);
                    let targets =
                        shares.iter().map(|it| it.map(|it| whole_percent(it * factor))).collect();
                    let setting = format!("{:.0}% {kind}, {name}", 100.0 * factor);
                    let config = self.hpa_config(&templates, targets);
                    let mut behavior = HpaBehavior::default();
                    behavior.down.stabilization_window = EXPERT_WINDOW;
                    let behaviors = vec![Some(behavior); shares.len()];
                    self.hpas(setting, HpaConfig { behaviors, ..config })
                }));
            }
        }
        families
    }
}
