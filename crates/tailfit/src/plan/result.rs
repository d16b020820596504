//! From the planner's answer to the result that is printed.

use anyhow::Result;
use tailfit_core::{Allocation, Cores, Millis, Objective, Percentile, Pods};
use tailfit_report::plan as report;
use tailfit_services::check::Verdict;
use tailfit_services::plan::{Plan, Planner, Unreachable};
use tailfit_traces::{PathShare, Stalls, Tail, critical_path};

use super::{Setting, explain};
use crate::progress::Reporter;
use crate::simulate::{api_latencies, service_pods};

pub(super) fn feasible(
    setting: &Setting<'_>,
    plan: &Plan,
    progress: &Reporter,
) -> Result<report::Plan> {
    let Setting { request, system, fleet, load, .. } = setting;
    let (today, autoscaled) = (fleet.today(), fleet.today_under(system, load.rate));
    let as_measured = Planner::new(system, load.rate, request.objectives, request.seed, progress)?;
    let current = as_measured.judge(&autoscaled, "today").1;

    let throttled = setting.loaded.throttled();
    let service = |(id, pods): (usize, &Pods)| {
        let (reason_code, reason) =
            explain::reason(setting, id, pods, plan.reasons[id]?, throttled[id])?;
        Some(report::Service {
            planned: service_pods(system, id, pods, load.rate),
            reason,
            reason_code,
            current_replicas: today.0[id]?.replicas,
            current_cpu: today.0[id]?.request,
            throttled: throttled[id],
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
            current_ms: finite(current[index].latency),
            current_attainment: current[index].attainment,
            uncertainty: report::Uncertainty {
                requests: tail.requests,
                estimate_ms: tail.estimate,
                low_ms: tail.low,
                high_ms: tail.high,
            },
        })
    };
    let monthly = |allocation: &Allocation| request.policy.monthly(system.price(allocation));
    Ok(report::Plan {
        version: report::VERSION,
        feasible: true,
        accuracy: setting.accuracy.clone(),
        saving_claimed: setting.accuracy.as_ref().is_none_or(|it| it.agrees),
        current_is_assumed: request.workloads.is_none(),
        waiting_share: waiting_share(setting),
        rps: load.rate,
        total_cpu: total(&plan.allocation),
        current_total_cpu: total(&today),
        monthly_cost: monthly(&plan.allocation),
        current_monthly_cost: monthly(&today),
        current_meets_objectives: current.iter().all(Verdict::is_met),
        current_autoscaled_cpu: (autoscaled != today).then(|| total(&autoscaled)),
        services: plan.allocation.iter().filter_map(service).collect(),
        objectives: request.objectives.iter().enumerate().map(objective).collect::<Result<_>>()?,
        apis: api_latencies(system, &plan.run),
        verified_s: plan.run.duration.seconds(),
        solve_ms: progress.longest_solve(),
        cpu_margin: setting.margin,
        assumptions: explain::assumptions(setting, Some(&plan.allocation)),
    })
}

pub(super) fn infeasible(setting: &Setting<'_>, unreachable: &Unreachable) -> report::Infeasible {
    let name = |id: usize| setting.system.app.services[id].name.clone();
    let ceiling = finite(unreachable.at_best[unreachable.objective].ceiling);
    report::Infeasible {
        version: report::VERSION,
        feasible: false,
        accuracy: setting.accuracy.clone(),
        waiting_share: waiting_share(setting),
        rps: setting.load.rate,
        objective: setting.request.objectives[unreachable.objective].to_string(),
        least_latency_ms: unreachable.least_latency,
        least_objective_ms: ceiling.map(|ceiling| Millis(ceiling.0.ceil())),
        limited_by: unreachable.causes.iter().map(|(id, _)| name(*id)).collect(),
        causes: unreachable
            .causes
            .iter()
            .map(|(id, cause)| explain::cause(setting, *id, cause))
            .collect(),
        assumptions: explain::assumptions(setting, None),
    }
}

fn waiting_share(setting: &Setting<'_>) -> f64 {
    let app = &setting.system.app;
    let path = critical_path(app, &app.front_door(), Percentile::P95, Stalls::Removed);
    let whole = path.iter().map(PathShare::total).sum::<Millis>().max(Millis(1e-9));
    path.iter().map(|share| share.wait).sum::<Millis>() / whole
}

/// Without the noise of adding floats.
fn total(allocation: &Allocation) -> Cores {
    Cores::from_millicores(allocation.total().millicores())
}

fn finite(latency: Millis) -> Option<Millis> {
    latency.0.is_finite().then_some(latency)
}
