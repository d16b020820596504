//! Warnings about a plan: what it does not protect, and where its input is weak.

use tailfit_core::prose::counted;
use tailfit_core::{AutoscalerKind, CoreSetting, Language, Objective, Pods, Rps};
use tailfit_report::figures::percent;
use tailfit_report::plan as report;
use tailfit_services::plan::{Planner, SlowApi};
use tailfit_services::proposal::{Proposal, Rollout};

use super::context::Context;
use super::explain;
use crate::error::Result;
use crate::evidence::{FAR_OVER, cuts_withheld, too_few_traces};
use crate::load::RateOrigin;
use crate::{Diagnostic, Input};

const MOST_SLOW_APIS: usize = 5;

/// These apply whether or not a plan is found.
pub fn of_input(context: &Context<'_>) -> Result<Vec<Diagnostic>> {
    let doubt = context.checked.report("plan", context.request.wording).filter(|it| !it.confirms);
    let mut warnings =
        Vec::from_iter(doubt.map(|it| Diagnostic::new("twin-unconfirmed", it.summary)));
    for Objective { target, .. } in context.request.objectives {
        if let Some(traces) = too_few_traces(&context.system.app, target)? {
            let message = format!(
                "{target} rests on {}, and needs about {}. The real tail may be much slower.",
                counted(traces, "recorded request"),
                target.percentile.requests_needed(),
            );
            warnings.push(Diagnostic::new("few-traces", message));
        }
    }
    warnings.extend(context.guessed_cpu());
    Ok(warnings)
}

pub fn of_plan(
    context: &Context<'_>,
    planner: &Planner<'_>,
    proposal: &Proposal,
    result: &report::Plan,
) -> Vec<Diagnostic> {
    let plan = &proposal.plan;
    let today = context.bindings.today_under(&context.system, context.load.rate);
    let grows = |id: usize| {
        plan.allocation.0[id].zip(today.0[id]).is_some_and(|(new, old)| new.total() > old.total())
    };
    let mut warnings = cuts_withheld(&context.gaps, context.calibrated, grows);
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
        warnings.push(Diagnostic::new("current-misses", message));
    }
    for (objective, verdict) in context.request.objectives.iter().zip(&plan.at_best) {
        if verdict.ceiling > objective.limit {
            let message = format!(
                "{objective} is so near the least latency possible that some minutes will miss it whatever the CPU."
            );
            warnings.push(Diagnostic::new("thin-margin", message));
        }
    }
    for (objective, predicted) in context.request.objectives.iter().zip(&plan.predicted) {
        let message = format!(
            "The twin meets {objective} with this plan, but the model that you gave predicts {predicted}."
        );
        let disagrees = context.request.model.is_some() && *predicted > objective.limit;
        warnings.extend(disagrees.then(|| Diagnostic::new("model-disagrees", message)));
    }
    let slow_apis = planner.slow_apis(&plan.run);
    warnings.extend(slow_apis.iter().take(MOST_SLOW_APIS).map(|it| unprotected(context, it)));
    warnings.extend(higher_peak(context).or_else(|| mean_load(context)));
    for quota in proposal.narrowed_by.iter().map(explain::quota) {
        let message = format!("A cheaper plan would not fit. {quota}");
        warnings.push(Diagnostic::new("quota-binds", message));
    }
    warnings.extend(plan.allocation.iter().filter_map(|(id, pods)| autoscaler(context, id, pods)));
    warnings.extend(context.calibrated.too_few_nodes(&plan.allocation));
    warnings.extend(unsafe_rollout(proposal.rollout));
    warnings
        .extend(plan.allocation.iter().filter_map(|(id, pods)| core_setting(context, id, pods)));
    warnings
}

fn unsafe_rollout(rollout: Rollout) -> Option<Diagnostic> {
    let cause = match rollout {
        Rollout::NotNeeded | Rollout::Verified => return None,
        Rollout::Fails => {
            "New pods would be too slow in a rollout at this load, at any size allowed."
        }
        Rollout::TooHeavy => {
            "The load is too high to simulate the rollout, in which new pods are slower."
        }
    };
    let message = format!("{cause} Apply the patch at a quiet time, one service after another.");
    Some(Diagnostic::new("rollout-unverified", message))
}

/// A runtime that was told its cores, or that counts them at its start, must follow a new size.
fn core_setting(context: &Context<'_>, id: usize, planned: &Pods) -> Option<Diagnostic> {
    let service = &context.system.app.services[id];
    let (old, new) = context.bindings.services[id].as_ref()?.patched(*planned).next()?;
    let [before, after] =
        [old, &new].map(|it| it.pods().limit.map(|it| it.millicores().div_ceil(1000)));
    let (name, after) = (&service.name, after.filter(|_| after != before)?);
    let cores = counted(after as usize, "core");
    let advice = match (old.command.core_setting, service.runtime.language) {
        (Some(_), _) if old.command.cores.map(u64::from) == Some(after) => return None,
        (Some(CoreSetting::GoMaxProcs), _) => format!("Set its GOMAXPROCS to {after}."),
        (Some(CoreSetting::ActiveProcessorCount), _) => {
            format!("Set its -XX:ActiveProcessorCount to {after}.")
        }
        (Some(CoreSetting::Workers), _) => {
            "Keep its number of workers, which the plan counts on.".into()
        }
        (None, Some(Language::Jvm)) => {
            "The JVM sizes its thread pools by that, and under two it changes to the serial collector unless one is named.".into()
        }
        _ => return None,
    };
    Some(Diagnostic::new(
        "runtime-setting",
        format!("The limit of {name} becomes {cores}, rounded up. {advice}"),
    ))
}

fn unprotected(context: &Context<'_>, slow: &SlowApi) -> Diagnostic {
    let SlowApi { api, percentile, latency } = slow;
    let api = &context.system.app.apis[*api];
    let message = format!(
        "{} ({} of requests) has a {percentile} of {latency} under this plan. If that matters, give it an objective of its own.",
        api.name,
        percent(api.share),
    );
    Diagnostic::new("api-unprotected", message)
}

fn higher_peak(Context { calibrated, load, .. }: &Context<'_>) -> Option<Diagnostic> {
    let is_higher = |peak: &Rps| load.origin == RateOrigin::Given && *peak > load.rate * FAR_OVER;
    let peak = calibrated.measured_peak().filter(is_higher)?;
    let message = format!(
        "The given load is {}, but the metrics show a peak of {peak}. This plan is too small for that.",
        load.rate
    );
    Some(Diagnostic::new("load-below-peak", message).with(Input::Rate.remedy("Raise {}.")))
}

fn mean_load(Context { calibrated, load, .. }: &Context<'_>) -> Option<Diagnostic> {
    let is_mean = matches!(load.origin, RateOrigin::Usage | RateOrigin::SampledTraces);
    let message = format!("The load of {} is the mean over the time that was measured.", load.rate);
    let remedy = Input::Rate.remedy("If your peak is higher, give it with {}.");
    (is_mean && calibrated.workloads.is_some())
        .then(|| Diagnostic::new("load-is-mean", message).with(remedy))
}

fn autoscaler(context: &Context<'_>, id: usize, planned: &Pods) -> Option<Diagnostic> {
    let binding = context.bindings.services[id].as_ref()?;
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
                "A patch leaves the HPA {name} alone, since it is not allowed to scale up, another object owns it, or its API version was removed. The plan needs it to run {pods}."
            ),
        ),
        _ if binding.patched_hpa()?.cpu_target.is_some() => return None,
        _ => (
            "hpa-metric-added",
            format!("The HPA {name} has no target for CPU today. A patch gives it one."),
        ),
    };
    Some(Diagnostic::new(code, message))
}
