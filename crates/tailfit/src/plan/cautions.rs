//! Warnings about a plan: what it does not protect, and what it rests on too lightly.

use anyhow::Result;
use tailfit_core::prose::counted;
use tailfit_core::{AutoscalerKind, Cores, Objective, Pods, Rps, Scope, Warning};
use tailfit_report::figures::percent;
use tailfit_report::plan as report;
use tailfit_services::plan::Plan;

use super::Setting;
use crate::assumptions;
use crate::load::RateOrigin;

/// Under a lower limit, many runtimes start too slowly for their probes.
const STARTUP_LIMIT: Cores = Cores(0.2);
/// A latency or a load is worth a warning at this many times what was planned.
const FAR_OVER: f64 = 1.5;
/// A quiet service's rate swings by this much by chance.
const CHANCE_CALLS: Rps = Rps(2.0);

pub(super) fn few_traces(setting: &Setting<'_>) -> Result<Vec<Warning>> {
    let mut warnings = Vec::new();
    for Objective { target, .. } in setting.request.objectives {
        let app = &setting.system.app;
        let (have, need) =
            (app.trees_in(&target.scope(app)?).count(), target.percentile.requests_needed());
        if have < need {
            let message = format!(
                "{target} rests on {}, and needs about {need}. The real tail may be much slower.",
                counted(have, "recorded request")
            );
            warnings.push(Warning::new("few-traces", message));
        }
    }
    Ok(warnings)
}

pub(super) fn of_plan(setting: &Setting<'_>, plan: &Plan, result: &report::Plan) -> Vec<Warning> {
    let mut warnings = Vec::new();
    if !result.current_meets_objectives {
        let missed = percent(
            1.0 - result.objectives.iter().map(|it| it.current_attainment).fold(1.0, f64::min),
        );
        let message = format!(
            "{} allocation would miss the objective at {}, in {missed} of windows.",
            result.owner_of_today(),
            result.rps
        );
        warnings.push(Warning::new("current-misses", message));
    }
    for (objective, verdict) in setting.request.objectives.iter().zip(&plan.at_best) {
        if verdict.ceiling > objective.limit {
            let message = format!(
                "{objective} is so near the least latency possible that some minutes will miss it whatever the CPU."
            );
            warnings.push(Warning::new("thin-margin", message));
        }
    }
    for (objective, predicted) in setting.request.objectives.iter().zip(&plan.predicted) {
        let message = format!(
            "The twin meets {objective} with this plan, but the model that you gave predicts {predicted}."
        );
        let disagrees = setting.request.model.is_some() && *predicted > objective.limit;
        warnings.extend(disagrees.then(|| Warning::new("model-disagrees", message)));
    }
    warnings.extend(unprotected_apis(setting, plan));
    warnings.extend(slow_starts(setting, plan));
    warnings.extend(other_peaks(setting));
    warnings.extend(plan.allocation.iter().flat_map(|(id, pods)| autoscaler(setting, id, pods)));
    warnings
}

/// The APIs with no objective of their own that the plan leaves far over the loosest one.
fn unprotected_apis(setting: &Setting<'_>, plan: &Plan) -> Vec<Warning> {
    let (app, objectives) = (&setting.system.app, setting.request.objectives);
    let Some(loosest) = objectives.iter().max_by(|a, b| a.limit.0.total_cmp(&b.limit.0)) else {
        return Vec::new();
    };
    let own_scopes: Vec<Scope> = objectives
        .iter()
        .filter(|it| it.target.api.is_some())
        .filter_map(|it| it.target.scope(app).ok())
        .collect();
    let percentile = loosest.target.percentile;
    let warning = |(index, api): (usize, &tailfit_core::Api)| {
        let is_watched = api.background || own_scopes.iter().any(|scope| scope.0[index]);
        let latency = plan.run.served_latency(&Scope::only(index, app.apis.len()), percentile)?;
        let message = format!(
            "{} ({} of requests) has a {percentile} of {latency} under this plan. If that matters, give it an objective of its own.",
            api.name,
            percent(api.share),
        );
        (!is_watched && latency > loosest.limit * FAR_OVER)
            .then(|| Warning::new("api-unprotected", message))
    };
    app.apis.iter().enumerate().filter_map(warning).take(5).collect()
}

/// The mix of APIs is the mean one, so a service with a peak of its own may be sized too small.
fn other_peaks(setting: &Setting<'_>) -> Option<Warning> {
    let Setting { loaded, load, system, .. } = setting;
    let measured = &loaded.traffic.as_ref().filter(|_| load.origin == RateOrigin::Peak)?.whole;
    let peaks_higher = |id: usize| {
        let enough = system.calls(id, load.rate) * FAR_OVER + CHANCE_CALLS;
        loaded.calls(id, measured).is_some_and(|calls| calls.iter().any(|rate| *rate > enough))
    };
    let names = assumptions::names(&system.app, peaks_higher)?;
    let message = format!(
        "At times {names} got far more calls than this plan is for, since the mix of requests varies. Plan for those times too, with --since and --until."
    );
    Some(Warning::new("peak-elsewhere", message))
}

fn slow_starts(setting: &Setting<'_>, plan: &Plan) -> Option<Warning> {
    let falls_low = |id: usize| {
        let member =
            setting.fleet.members[id].as_ref().filter(|member| member.workload.is_some())?;
        let change = plan.allocation.0[id]?.request / member.today.request;
        Some(change < 1.0 && member.today.limit? * change < STARTUP_LIMIT)
    };
    let names = assumptions::names(&setting.system.app, |id| falls_low(id) == Some(true))?;
    let message = format!(
        "The CPU limit of {names} falls below {STARTUP_LIMIT}. Check that they still start in time, or raise --min-pod-cpu."
    );
    Some(Warning::new("startup-cpu", message))
}

fn autoscaler(setting: &Setting<'_>, id: usize, planned: &Pods) -> Vec<Warning> {
    let Some(member) = &setting.fleet.members[id] else { return Vec::new() };
    let Some(autoscaler) = member.workload.as_ref().and_then(|it| it.autoscaler.as_ref()) else {
        return Vec::new();
    };
    let (name, most) = (&autoscaler.name, f64::from(autoscaler.max_replicas));
    if autoscaler.kind == AutoscalerKind::Keda {
        let message = format!(
            "KEDA's {name} owns the replicas, so a patch leaves them alone. The plan needs it to run {}.",
            counted(planned.replicas as usize, "pod")
        );
        return vec![Warning::new("keda-owned", message)];
    }
    let (before, after) = (member.today.request.0 * most, planned.request.0 * most);
    let ceiling = format!(
        "With smaller pods, the HPA {name} can reach {after:.2} cores instead of {before:.2}. Raise maxReplicas if you need that room."
    );
    let metric = format!(
        "The HPA {name} has no target for CPU utilisation today. A patch gives it one, in place of any other CPU target."
    );
    let ceiling = (after < before).then(|| Warning::new("hpa-ceiling-lower", ceiling));
    ceiling
        .into_iter()
        .chain(autoscaler.cpu_target.is_none().then(|| Warning::new("hpa-metric-added", metric)))
        .collect()
}
