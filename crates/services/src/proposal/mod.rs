//! A plan that is safe to apply: inside the namespace's bounds, with no cut that lacks evidence,
//! and verified together with the HPAs that will run it.

mod hpa;
mod limits;
mod quota;
mod rollout;
mod verify;

use tailfit_core::{Allocation, Cores, Millis, Objective, Pods, Rps, ServiceId};

use crate::bindings::{Binding, Bindings};
use crate::check::CheckError;
use crate::model::Model;
use crate::plan::{FIRST_VERIFICATION, Plan, Planner, Reason, Unreachable};
use crate::{Limits, System};
pub use hpa::HpaSetting;
use hpa::PatchSettings;
pub use limits::{Floor, Hold};
use limits::{Restriction, patch_limits};
pub use quota::QuotaExcess;
pub use rollout::SETTLING;
use tailfit_core::progress::Progress;

/// A saving of less than this share is not worth a rollout. The threshold also makes a second plan keep the
/// result of the first, even if its search ends elsewhere.
pub const LEAST_SAVING: f64 = 0.05;
/// The target for an HPA that has no CPU target today, if the plan does not determine one.
const USUAL_TARGET: f64 = 0.5;
/// Past the planned load, an HPA at its minimum may let latency rise by this share of the objective
/// before it adds a pod.
const RISE_AT_MINIMUM: f64 = 0.05;
/// If the HPAs fail on the twin, each step lowers their targets by this share.
const TARGET_STEP: f64 = 0.07;
const MOST_TARGET_STEPS: usize = 8;

/// What a patch sets.
pub struct Proposal {
    /// The pods at the planned load.
    pub plan: Plan,
    /// For each service, its HPA if the patch changes one.
    pub hpas: Vec<Option<HpaSetting>>,
    /// For each service, what sets its smallest pod size, if the policy does not.
    pub floors: Vec<Option<Floor>>,
    /// Whether it is today's allocation, which meets the objectives at nearly the least cost.
    pub is_unchanged: bool,
    /// The quota that had no room for a cheaper plan.
    pub narrowed_by: Option<QuotaExcess>,
    /// How its rollout did on the twin.
    pub rollout: Rollout,
}

/// What the simulation of a patch's rollout showed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Rollout {
    /// No pod is replaced whose warm-up is known.
    #[default]
    NotNeeded,
    /// No queue outlasts a probe, and the objectives hold from a minute after it.
    Verified,
    /// No size within the limits was found for which that holds.
    Fails,
    /// The load is too high to simulate it.
    TooHeavy,
}

/// The cheapest settings within some limits.
struct Found {
    plan: Plan,
    settings: PatchSettings,
    /// Whether they are today's.
    is_unchanged: bool,
    rollout: Rollout,
}

/// Why there is no proposal.
#[derive(Debug)]
pub enum Refusal {
    /// No allocation within these limits meets the objectives.
    Unreachable(Unreachable, Vec<Option<Limits>>),
    /// Every allocation that meets the objectives is too large for a quota. The results with ample CPU come
    /// second.
    Quota(Box<QuotaExcess>, Unreachable),
    /// The objectives cannot be checked.
    Check(CheckError),
}

impl From<CheckError> for Refusal {
    fn from(error: CheckError) -> Self {
        Self::Check(error)
    }
}

/// Makes a [`Proposal`] for one load.
pub struct Proposer<'a> {
    /// The application, within the limits of `bindings`.
    pub system: &'a System,
    /// What runs today.
    pub bindings: &'a Bindings,
    /// For each service, how far it may be cut.
    pub holds: &'a [Hold],
    /// The lowest that a CPU limit may fall.
    pub min_limit: Cores,
    /// The highest load to provide for.
    pub rate: Rps,
    /// What must hold.
    pub objectives: &'a [Objective],
    /// Keys the simulated requests.
    pub seed: u64,
    /// Receives progress reports.
    pub progress: &'a dyn Progress,
}

impl Proposer<'_> {
    /// Tries ample CPU. This needs no model, so a hopeless objective is refused at once.
    pub fn reach(&self) -> Result<(), Refusal> {
        let system = System::new(self.system.app.clone(), self.limits(Restriction::Unrestricted).0);
        let reached = self.planner(&system)?.reach();
        reached.map(drop).map_err(|it| Refusal::Unreachable(it, system.limits.clone()))
    }

    /// `models` has one for each objective.
    pub fn propose(&self, models: &mut [Model]) -> Result<Proposal, Refusal> {
        let (mut tried, mut first_excess) = (Vec::new(), None);
        for restriction in Restriction::ALL {
            let (limits, floors) = self.limits(restriction);
            if tried.contains(&limits) {
                continue;
            }
            tried.push(limits.clone());
            let Found { plan, settings, is_unchanged, rollout } = match self.within(limits, models)
            {
                Err(Refusal::Unreachable(..)) if first_excess.is_some() => continue,
                found => found?,
            };
            match quota::excess(self.bindings, &settings).filter(|_| !is_unchanged) {
                Some(excess) => first_excess = first_excess.or(Some(excess)),
                None => {
                    let (hpas, narrowed_by) = (settings.hpas, first_excess);
                    return Ok(Proposal { plan, hpas, floors, is_unchanged, narrowed_by, rollout });
                }
            }
        }
        let at_best = self.planner(self.system)?.at_best();
        Err(match first_excess {
            Some(excess) => Refusal::Quota(Box::new(excess), at_best),
            None => Refusal::Unreachable(at_best, self.system.limits.clone()),
        })
    }

    fn planner<'s>(&'s self, system: &'s System) -> Result<Planner<'s>, CheckError> {
        Planner::new(system, self.rate, self.objectives, self.seed, self.progress)
    }

    fn binding(&self, id: ServiceId) -> Option<&Binding> {
        self.bindings.services[id].as_ref()
    }

    fn limits(&self, restriction: Restriction) -> (Vec<Option<Limits>>, Vec<Option<Floor>>) {
        let settled = self.bindings.today_under(self.system, self.rate);
        let of_service = |id: ServiceId| {
            let (binding, settled) = self.binding(id).zip(settled.0[id])?;
            Some(patch_limits(binding, settled, self.holds[id], self.min_limit, restriction))
        };
        let both = (0..settled.0.len()).map(of_service);
        both.map(|it| (it.map(|it| it.0), it.and_then(|it| it.1))).unzip()
    }

    /// An HPA lets its pods run past its target by its tolerance, so they are sized for that much
    /// more CPU. `None` if there is no HPA, or if they cannot all have that room.
    fn with_tolerance(&self, limits: &[Option<Limits>]) -> Option<System> {
        let tolerance = |id: ServiceId| Some(self.binding(id)?.patched_hpa()?.tolerance());
        (0..limits.len()).find_map(tolerance)?;
        let share = |id: ServiceId| {
            let room = limits[id].map(|it| {
                let most = it.max_cpu * f64::from(it.max_replicas);
                most / self.system.used(id, self.rate, it.max_replicas.into()) > 1.5
            });
            // An HPA at its maximum cannot add pods, so its tolerance does not matter.
            tolerance(id).filter(|_| room == Some(true)).unwrap_or(0.0)
        };
        let mut app = self.system.app.clone();
        app.add_cpu_margin(share);
        let raised = |(id, limits): (usize, &Option<Limits>)| {
            let max_utilization = (limits.as_ref()?.max_utilization * (1.0 + share(id))).min(0.99);
            Some(if share(id) > 0.0 {
                (*limits)?.with_utilization(max_utilization)
            } else {
                (*limits)?
            })
        };
        Some(System::new(app, limits.iter().enumerate().map(raised).collect()))
    }

    fn within(&self, limits: Vec<Option<Limits>>, models: &mut [Model]) -> Result<Found, Refusal> {
        let system = System::new(self.system.app.clone(), limits);
        let planner = self.planner(&system)?;
        let refusal = |it: Unreachable| Refusal::Unreachable(it, system.limits.clone());
        let has_manifests = self.bindings.services.iter().flatten().any(|it| it.workload.is_some());
        let today = self.bindings.today_under(&system, self.rate);
        let mut cheapest = |planner: &Planner<'_>| {
            let plan = planner.plan(&planner.reach()?, models)?;
            Ok(if has_manifests { planner.protect_rare_apis(plan, &today, models) } else { plan })
        };
        let tolerant = self.with_tolerance(&system.limits);
        let tolerant = tolerant.as_ref().map(|it| self.planner(it)).transpose()?;
        let mut plan = match tolerant.as_ref().map(&mut cheapest) {
            Some(Ok(plan)) => plan,
            _ => cheapest(&planner).map_err(refusal)?,
        };

        let (safe, rollout) = match has_manifests {
            true => self.safe_to_roll_out(&system, &plan.allocation),
            false => (plan.allocation.clone(), Rollout::NotNeeded),
        };
        let enlarged =
            Vec::from_iter((0..safe.0.len()).filter(|id| safe.0[*id] != plan.allocation.0[*id]));
        if !enlarged.is_empty() {
            let judged = planner.judge(&safe, FIRST_VERIFICATION);
            plan = planner.replaced(plan, safe, judged, models);
        }
        let explained = |mut plan: Plan| {
            enlarged.iter().for_each(|id| plan.reasons[*id] = Some(Reason::Rollout));
            plan
        };

        let mut settings = self.with_hpas(&plan, models);
        if settings.hpas.iter().any(Option::is_some) {
            let mut steps = 0..MOST_TARGET_STEPS;
            let verified = loop {
                let verified = self.verify(&planner, &settings, models);
                if verified.passes {
                    break verified;
                }
                steps.next().ok_or_else(|| refusal(planner.at_best()))?;
                settings.hpas.iter_mut().flatten().for_each(|it| *it = it.lowered(TARGET_STEP));
                settings.allocation = settings.with(|hpa, id| hpa.settled(&system, id, self.rate));
            };
            plan = planner.replaced(plan, settings.allocation.clone(), verified.result, models);
        }
        let is_near = |today: &PatchSettings| {
            system.price(&plan.allocation) >= system.price(&today.allocation) * (1.0 - LEAST_SAVING)
        };
        let unchanged = |plan, settings| Found {
            plan: explained(plan),
            settings,
            is_unchanged: true,
            rollout: Rollout::NotNeeded,
        };
        if let Some(today) = self.today(&system).filter(|it| has_manifests && is_near(it)) {
            let is_same =
                today.allocation == plan.allocation && today.hpas.iter().all(Option::is_none);
            if is_same {
                return Ok(unchanged(plan, today));
            }
            let verified = self.verify(&planner, &today, models);
            if verified.passes {
                let plan =
                    planner.replaced(plan, today.allocation.clone(), verified.result, models);
                return Ok(unchanged(plan, today));
            }
        }
        Ok(Found { plan: explained(plan), settings, is_unchanged: false, rollout })
    }

    /// Today's pods and HPAs, if they are within the limits of `system`.
    fn today(&self, system: &System) -> Option<PatchSettings> {
        let mut settings = PatchSettings { allocation: Allocation::default(), hpas: Vec::new() };
        for (id, limits) in system.limits.iter().enumerate() {
            let most = system.limits_at(id, self.rate).map_or(0.0, |it| it.max_utilization);
            let (mut pods, mut hpa) = (None, None);
            if let Some((binding, limits)) = self.binding(id).zip(*limits) {
                let mut own = Pods::guaranteed(binding.today.replicas, binding.today.request);
                if binding.patched_hpa().is_some() {
                    own = hpa.insert(HpaSetting::today(binding)?).settled(system, id, self.rate);
                }
                let is_allowed = (limits.min_replicas..=limits.max_replicas)
                    .contains(&own.replicas)
                    && (limits.min_cpu..=limits.max_cpu).contains(&own.request)
                    && system.utilization(id, self.rate, &own) <= most;
                pods = Some(is_allowed.then_some(own)?);
            }
            settings.allocation.0.push(pods);
            settings.hpas.push(hpa);
        }
        Some(settings)
    }

    /// Each HPA gets the target at which it runs the planned pods at the planned load.
    fn with_hpas(&self, plan: &Plan, models: &mut [Model]) -> PatchSettings {
        let of_service = |(id, pods): (usize, &Option<Pods>)| {
            let (binding, pods) = self.binding(id).zip(*pods)?;
            let today = binding.patched_hpa()?.cpu_target;
            let mut target = self.system.utilization(id, self.rate, &pods);
            // Pods that exist only because of `minReplicas` are mostly idle, so their utilisation is too low
            // a target.
            if pods.replicas <= binding.limits.min_replicas {
                let range = [target, today.unwrap_or(USUAL_TARGET)];
                target = self.highest_safe_utilization(plan, id, range, models);
            }
            let is_held = self.holds[id].keeps_today;
            // A service that may not be cut gets no higher target, since the HPA would then run fewer cores
            // for the same use.
            let target = today.filter(|_| is_held).map_or(target, |it| it.min(target));
            let planned = HpaSetting::new(binding, pods.request, target);
            // A service that may not be cut keeps today's target, unless it needs more than that gives.
            let kept = HpaSetting::today(binding)
                .filter(|_| is_held && pods.request == binding.today.request);
            let is_enough = |it: &HpaSetting| {
                it.settled(self.system, id, self.rate).replicas >= pods.replicas
                    && (pods.replicas > it.min_replicas || it.target() <= target + 0.01)
            };
            kept.filter(is_enough).or(planned)
        };
        let hpas = plan.allocation.0.iter().enumerate().map(of_service).collect();
        let settings = PatchSettings { allocation: plan.allocation.clone(), hpas };
        let allocation = settings.with(|hpa, id| hpa.settled(self.system, id, self.rate));
        PatchSettings { allocation, ..settings }
    }

    /// The highest utilisation from `low` to `high` at which the models still accept service `id`.
    fn highest_safe_utilization(
        &self,
        plan: &Plan,
        id: ServiceId,
        [low, high]: [f64; 2],
        models: &mut [Model],
    ) -> f64 {
        let planned = self.system.loads(&plan.allocation, self.rate);
        let each = models.iter_mut().zip(self.objectives).zip(&plan.verified);
        let allowed: Vec<Millis> = each
            .map(|((model, objective), verdict)| {
                let spare = (objective.limit - verdict.ceiling) / 2.0;
                model.predict(&planned) + spare.max(objective.limit * RISE_AT_MINIMUM)
            })
            .collect();
        let Some(pods) = plan.allocation.0[id] else { return low };
        let busy = self.system.load(id, self.rate) / pods.total();
        let is_safe = |share: &f64| {
            let mut loads = planned.clone();
            let factor = 1.0 + (share - low) / busy.max(1e-9);
            loads[id].iter_mut().for_each(|it| it.rps = it.rps * factor);
            models.iter_mut().zip(&allowed).all(|(model, most)| model.predict(&loads) <= *most)
        };
        let most = self.binding(id).map_or(high, |it| high.min(it.limits.max_utilization));
        let shares =
            (1..=(100.0 * most + 1e-9) as u32).rev().map(|percent| f64::from(percent) / 100.0);
        shares.take_while(|share| *share > low).find(is_safe).unwrap_or(low)
    }
}
