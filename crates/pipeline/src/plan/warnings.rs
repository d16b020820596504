//! Warnings about a plan: what it does not protect, and what it rests on too lightly.

use anyhow::Result;
use tailfit_core::prose::counted;
use tailfit_core::{AutoscalerKind, Objective, Pods, Warning};
use tailfit_report::figures::percent;
use tailfit_report::plan as report;
use tailfit_services::plan::{Planner, SlowApi};
use tailfit_services::proposal::Proposal;

use super::{Setting, explain};
use crate::load::RateOrigin;

/// A measured load is worth a warning at this many times what was planned.
const FAR_OVER: f64 = 1.5;
const MOST_SLOW_APIS: usize = 5;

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

pub(super) fn of_plan(
    setting: &Setting<'_>,
    planner: &Planner<'_>,
    proposal: &Proposal,
    result: &report::Plan,
) -> Vec<Warning> {
    let (plan, mut warnings) = (&proposal.plan, Vec::new());
    if !result.current_meets_objectives {
        let owner = result.owner_of_today();
        let message = match result.current_attainment() {
            Some(share) => format!(
                "{owner} allocation would miss the objective at {}, in {} of windows.",
                result.rps,
                percent(1.0 - share)
            ),
            None => format!("{owner} allocation was measured to miss the objective."),
        };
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
    warnings.extend(
        planner.slow_apis(&plan.run).iter().take(MOST_SLOW_APIS).map(|it| unprotected(setting, it)),
    );
    warnings.extend(higher_peak(setting).or_else(|| mean_load(setting)));
    warnings.extend(proposal.narrowed_by.iter().map(|it| {
        Warning::new("quota-binds", format!("A cheaper plan would not fit. {}", explain::quota(it)))
    }));
    warnings.extend(plan.allocation.iter().filter_map(|(id, pods)| autoscaler(setting, id, pods)));
    warnings
}

fn unprotected(setting: &Setting<'_>, SlowApi { api, percentile, latency }: &SlowApi) -> Warning {
    let api = &setting.system.app.apis[*api];
    let message = format!(
        "{} ({} of requests) has a {percentile} of {latency} under this plan. If that matters, give it an objective of its own.",
        api.name,
        percent(api.share),
    );
    Warning::new("api-unprotected", message)
}

fn higher_peak(Setting { loaded, load, .. }: &Setting<'_>) -> Option<Warning> {
    let peak = loaded
        .measured_peak()
        .filter(|it| load.origin == RateOrigin::Flag && *it > load.rate * FAR_OVER)?;
    let message = format!(
        "--rps is {}, but the metrics show a peak of {peak}. This plan is too small for that.",
        load.rate
    );
    Some(Warning::new("load-below-peak", message))
}

fn mean_load(Setting { request, load, .. }: &Setting<'_>) -> Option<Warning> {
    let is_mean = matches!(load.origin, RateOrigin::Usage | RateOrigin::SampledTraces);
    let message = format!(
        "The load of {} is the mean over the time that was measured. If your peak is higher, give it with --rps.",
        load.rate
    );
    (is_mean && request.workloads.is_some()).then(|| Warning::new("load-is-mean", message))
}

fn autoscaler(setting: &Setting<'_>, id: usize, planned: &Pods) -> Option<Warning> {
    let binding = setting.bindings.services[id].as_ref()?;
    let (autoscaler, pods) = (binding.autoscaler()?, counted(planned.replicas as usize, "pod"));
    let name = &autoscaler.name;
    let (code, message) = match autoscaler.kind {
        AutoscalerKind::Keda => (
            "keda-owned",
            format!(
                "KEDA's {name} owns the replicas, so a patch leaves them alone. The plan needs it to run {pods}."
            ),
        ),
        AutoscalerKind::OtherHpa => (
            "hpa-not-patchable",
            format!(
                "A patch leaves the HPA {name} alone, since it may not scale up, has an owner, or is of a removed API version. The plan needs it to run {pods}."
            ),
        ),
        _ if binding.patched_hpa()?.cpu_target.is_some() => return None,
        _ => (
            "hpa-metric-added",
            format!("The HPA {name} has no target for CPU today. A patch gives it one."),
        ),
    };
    Some(Warning::new(code, message))
}
