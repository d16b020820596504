//! Turns the planner's answer into the result of `plan`.

use tailfit_core::{Allocation, Cores, Millis, Objective, Percentile, Pods};
use tailfit_report::plan as report;
use tailfit_services::Limits;
use tailfit_services::check::Verdict;
use tailfit_services::plan::{Planner, Unreachable};
use tailfit_services::proposal::{Proposal, QuotaExcess};
use tailfit_traces::{PathShare, Stalls, Tail, critical_path};

use super::context::Context;
use super::explain;
use crate::accuracy::Measured;
use crate::error::Result;
use crate::simulate::{api_latencies, service_pods};

/// Loads that differ by less than this factor are the same to a measurement.
pub const SAME_LOAD: f64 = 1.1;

/// `as_measured` has no margin.
pub fn feasible(
    context: &Context<'_>,
    as_measured: &Planner<'_>,
    proposal: &Proposal,
) -> Result<report::Plan> {
    let (Context { request, system, bindings, load, checked, .. }, plan) =
        (context, &proposal.plan);
    let (today, autoscaled) = (bindings.today(), bindings.today_under(system, load.rate));
    let current = as_measured.screen(&autoscaled, "today").1;
    let overruled = |(verdict, measured): (&Verdict, &Option<Measured>)| {
        measured
            .filter(|it| context.calibrated.workloads.is_some() && overrules(context, it, verdict))
    };
    let measured: Vec<Option<Measured>> =
        current.iter().zip(&checked.today).map(overruled).collect();

    let (throttled, served) = (context.calibrated.throttled(), system.app.served_calls());
    let service = |(id, pods): (usize, &Pods)| {
        let (reason_code, reason) = explain::reason(context, id, proposal, throttled[id])?;
        Some(report::Service {
            planned: service_pods(system, id, pods, load.rate, served[id]),
            burst_cpu: Some(system.ceiling(id, pods.request)).filter(|it| *it > pods.request),
            reason,
            reason_code,
            current_replicas: today.0[id]?.replicas,
            current_cpu: today.0[id]?.request,
            throttled: throttled[id],
            slots: system.app.services[id].runtime.slots,
            runtime_cores: system.app.services[id].runtime.cores,
            memory: None,
            hpa: proposal.hpas[id].map(|it| report::Hpa {
                target: f64::from(it.percent) / 100.0,
                min_replicas: it.min_replicas,
                max_replicas: it.max_replicas,
            }),
        })
    };
    let objective = |(index, Objective { target, limit }): (usize, &Objective)| {
        let tail = Tail::of(&system.app, &target.scope(&system.app)?, target.percentile);
        Ok(report::Objective {
            api: target.api.clone(),
            percentile: target.percentile,
            target_ms: *limit,
            predicted_ms: plan.predicted[index],
            verified_ms: plan.verified[index].latency,
            attainment: plan.verified[index].attainment,
            current_ms: measured[index].map(|it| it.latency).or(finite(current[index].latency)),
            current_attainment: measured[index].is_none().then_some(current[index].attainment),
            uncertainty: report::Uncertainty {
                requests: tail.requests,
                estimate_ms: tail.estimate,
                low_ms: tail.low,
                high_ms: tail.high,
            },
        })
    };
    let [planned, present] = [&plan.allocation, &today].map(|it| Totals::of(context, it));
    let is_met = |(verdict, measured): (&Verdict, &Option<Measured>)| {
        measured.map_or(verdict.is_met(), |it| it.is_met)
    };
    Ok(report::Plan {
        version: report::VERSION,
        feasible: true,
        accuracy: checked.report("plan", context.request.wording),
        saving_claimed: checked.accuracy.as_ref().is_none_or(|it| it.agrees),
        is_estimate: context.guessed_cpu().is_some() || checked.is_contradicted,
        current_is_assumed: context.calibrated.workloads.is_none(),
        waiting_share: waiting_share(context),
        rps: load.rate,
        total_cpu: planned.requested,
        current_total_cpu: present.requested,
        reserved_cpu: planned.reserved,
        current_reserved_cpu: present.reserved,
        monthly_cost: request.policy.monthly(planned.price),
        current_monthly_cost: request.policy.monthly(present.price),
        current_meets_objectives: current.iter().zip(&measured).all(is_met),
        current_autoscaled_cpu: (autoscaled != today).then(|| rounded(autoscaled.total())),
        services: plan.allocation.iter().filter_map(service).collect(),
        objectives: request.objectives.iter().enumerate().map(objective).collect::<Result<_>>()?,
        apis: api_latencies(system, &plan.run),
        untraced: Vec::new(),
        cost_curve: Vec::new(),
        verified_s: plan.run.duration.seconds(),
        solve_ms: Millis::ZERO,
        cpu_margin: context.margin_range()[1],
        assumptions: explain::assumptions(context, Some(&plan.allocation))
            .into_iter()
            .chain(explain::rollout(context, proposal))
            .collect(),
    })
}

/// The price of an allocation's whole pods for a month.
pub fn monthly_cost(context: &Context<'_>, allocation: &Allocation) -> f64 {
    context.request.policy.monthly(Totals::of(context, allocation).price)
}

/// Whether what was measured shows the twin wrong about today's allocation at the planned load.
fn overrules(context: &Context<'_>, measured: &Measured, twin: &Verdict) -> bool {
    let planned = context.load.rate;
    let holds_there = match measured.is_met {
        true => measured.rate * SAME_LOAD >= planned,
        false => measured.rate <= planned * SAME_LOAD || context.checked.is_contradicted,
    };
    holds_there && measured.is_met != twin.is_met()
}

/// The CPU of all the pods of an allocation.
struct Totals {
    /// Requested by the services' own containers.
    requested: Cores,
    /// Reserved by the scheduler for the whole pods.
    reserved: Cores,
    /// The cost of their CPU and memory, expressed in cores.
    price: Cores,
}

impl Totals {
    fn of(Context { bindings, system, .. }: &Context<'_>, allocation: &Allocation) -> Self {
        let (mut requested, mut reserved, mut price) =
            (allocation.total(), allocation.total(), system.price(allocation));
        for (id, pods) in allocation.iter() {
            for (_, new) in bindings.services[id].iter().flat_map(|it| it.patched(*pods)) {
                let (count, own) = (f64::from(new.replicas), new.pods().request);
                let (all, beside) =
                    (new.pod_resources().cpu, new.pod.sidecar_cpu() + new.pod.overhead.cpu);
                // A version may have larger pods than the others, and an init container a larger request.
                let larger = (own - pods.request).max(Cores::ZERO) * count;
                requested += larger;
                reserved += larger + (all - own) * count;
                price += larger + (all - own - beside) * count;
            }
        }
        Self { requested: rounded(requested), reserved: rounded(reserved), price }
    }
}

/// `limits` are those within which nothing was found, and `quota` the one that stood in the way.
pub fn infeasible(
    context: &Context<'_>,
    unreachable: &Unreachable,
    limits: &[Option<Limits>],
    quota: Option<&QuotaExcess>,
) -> report::Infeasible {
    let causes = if quota.is_some() { &[] } else { unreachable.causes.as_slice() };
    let slowest_api = unreachable.slowest_api.filter(|_| quota.is_none());
    let name = |id: usize| context.system.app.services[id].name.clone();
    let ceiling = finite(unreachable.at_best[unreachable.objective].ceiling);
    report::Infeasible {
        version: report::VERSION,
        feasible: false,
        accuracy: context.checked.report("plan", context.request.wording),
        waiting_share: waiting_share(context),
        rps: context.load.rate,
        objective: context.request.objectives[unreachable.objective].to_string(),
        least_latency_ms: unreachable.least_latency,
        least_objective_ms: ceiling.map(|ceiling| Millis(ceiling.0.ceil())),
        slowest_api: slowest_api.map(|(api, _)| context.system.app.apis[api].name.clone()),
        quota: quota.map(|it| it.quota.clone()),
        limited_by: causes.iter().map(|(id, _)| name(*id)).collect(),
        causes: (causes.iter().map(|(id, cause)| explain::cause(context, *id, cause, limits[*id])))
            .chain(slowest_api.map(|it| explain::slowest_api(context, it)))
            .chain(quota.map(explain::quota))
            .collect(),
        assumptions: explain::assumptions(context, None),
    }
}

fn waiting_share(context: &Context<'_>) -> f64 {
    let app = &context.system.app;
    let path = critical_path(app, &app.front_door(), Percentile::P95, Stalls::Removed);
    let whole = path.iter().map(PathShare::total).sum::<Millis>().max(Millis(1e-9));
    path.iter().map(|share| share.wait).sum::<Millis>() / whole
}

/// Rounds to a millicore, which removes the error of adding floats.
fn rounded(cpu: Cores) -> Cores {
    Cores::from_millicores(cpu.millicores())
}

fn finite(latency: Millis) -> Option<Millis> {
    latency.0.is_finite().then_some(latency)
}
