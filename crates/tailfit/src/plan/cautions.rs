//! Warnings about a plan: what it does not protect, and what it rests on too lightly.

use anyhow::Result;
use tailfit_core::{AutoscalerKind, Objective, Pods, Scope, Warning};
use tailfit_report::plan as report;
use tailfit_services::plan::Plan;

use super::Setting;
use crate::text::percent;

/// An API is worth a warning once it is this many times slower than the objective.
const FAR_OVER: f64 = 1.5;

pub(super) fn few_traces(setting: &Setting<'_>) -> Result<Vec<Warning>> {
    let mut warnings = Vec::new();
    for Objective { target, .. } in setting.request.objectives {
        let app = &setting.system.app;
        let (have, need) =
            (app.trees_in(&target.scope(app)?).count(), target.percentile.requests_needed());
        if have < need {
            let message = format!(
                "{target} rests on {have} recorded request(s), and needs about {need}. The real tail may be much slower."
            );
            warnings.push(Warning::new("few-traces", message));
        }
    }
    Ok(warnings)
}

pub(super) fn of_plan(setting: &Setting<'_>, plan: &Plan, result: &report::Plan) -> Vec<Warning> {
    let mut warnings = Vec::new();
    if !result.current_meets_objectives {
        let message = format!("Today's allocation would miss the objective at {}.", result.rps);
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
    warnings.extend(unprotected_apis(setting, plan));
    warnings.extend(plan.allocation.iter().filter_map(|(id, pods)| autoscaler(setting, id, pods)));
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

fn autoscaler(setting: &Setting<'_>, id: usize, planned: &Pods) -> Option<Warning> {
    let member = setting.fleet.members[id].as_ref()?;
    let autoscaler = member.workload.as_ref()?.autoscaler.as_ref()?;
    let (name, most) = (&autoscaler.name, f64::from(autoscaler.max_replicas));
    if autoscaler.kind == AutoscalerKind::Keda {
        let message = format!(
            "KEDA's {name} owns the replicas, so a patch sets only the pod size. The plan needs it to run {}.",
            planned.replicas
        );
        return Some(Warning::new("keda-owned", message));
    }
    let (before, after) = (member.today.request * most, planned.request * most);
    let message = format!(
        "With smaller pods, the HPA {name} reaches its maximum at {after} CPU instead of {before}. Raise maxReplicas if you need that room."
    );
    (after < before).then(|| Warning::new("hpa-ceiling-lower", message))
}
