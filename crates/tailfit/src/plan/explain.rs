//! A plan's reasons and assumptions, in sentences.

use tailfit_core::{Allocation, Deployed, Millis, Pods, ServiceId};
use tailfit_report::figures::{self, percent};
use tailfit_services::fleet::Member;
use tailfit_services::plan::{Cause, Reason};

use super::Setting;
use crate::assumptions;

pub(super) fn pods(pods: &Pods) -> String {
    figures::pods(pods.replicas, pods.request)
}

/// A stable code, and a sentence.
pub(super) fn reason(
    setting: &Setting<'_>,
    id: ServiceId,
    planned: &Pods,
    reason: Reason,
    throttled: bool,
) -> Option<(&'static str, String)> {
    let member = setting.fleet.members[id].as_ref()?;
    if member.unmeasured {
        return Some((
            "unmeasured",
            "Left as it is: the traces show no work of its own, and it has no usage figure.".into(),
        ));
    }
    let (code, why) = match reason {
        Reason::Smallest if setting.request.policy.keep_pod_size => {
            ("smallest", "These are the fewest pods allowed.".into())
        }
        Reason::Smallest => ("smallest", "This is the smallest pod allowed.".into()),
        Reason::Utilization => (
            "utilization",
            format!(
                "Less would put it over {} busy.",
                percent(member.limits.max_utilization / (1.0 + setting.margin))
            ),
        ),
        Reason::Starvation => {
            ("starvation", "Less would slow its own callers by over half the objective.".into())
        }
        Reason::Latency { objective, with, added } => {
            let target = &setting.request.objectives[objective].target;
            (
                "latency",
                format!("{} would add {} to {target}.", pods(&with), added.max(Millis::ZERO)),
            )
        }
    };
    let used = setting.system.used(id, setting.load.rate, planned.replicas.into());
    let history = if throttled { "Was throttled. " } else { "" };
    let uses =
        if setting.loaded.calibration.usage[id].is_some() { "Uses" } else { "Guessed to use" };
    Some((code, format!("{history}{uses} {used}. {why}{}", replica_note(member, planned))))
}

fn replica_note(member: &Member, planned: &Pods) -> &'static str {
    let autoscaler = member.workload.as_ref().and_then(|workload| workload.autoscaler.as_ref());
    let fewer_would_hold =
        planned.total() <= member.limits.max_cpu * f64::from(planned.replicas - 1);
    match autoscaler {
        Some(hpa) if planned.replicas == hpa.max_replicas && hpa.max_replicas > 1 => {
            " At its autoscaler's maximum."
        }
        _ if planned.replicas != member.limits.min_replicas || !fewer_would_hold => "",
        Some(hpa) if planned.replicas == hpa.min_replicas => " At its autoscaler's minimum.",
        None if member.workload.as_ref().is_some_and(Deployed::is_stateful) => {
            " A StatefulSet keeps its pods."
        }
        _ if planned.replicas > 2 => " Keeps the pods that its disruption budget needs.",
        _ => " Keeps two pods, as it has at least two today.",
    }
}

pub(super) fn cause(setting: &Setting<'_>, id: ServiceId, cause: &Cause) -> String {
    let name = &setting.system.app.services[id].name;
    match (cause, &setting.system.limits[id]) {
        (Cause::Capped(utilization), limits) => {
            let most = limits
                .map_or(String::new(), |it| pods(&Pods::guaranteed(it.max_replicas, it.max_cpu)));
            format!(
                "{name} may have {most} at most, and its load is {} of that. Raise its autoscaler's maximum.",
                percent(*utilization)
            )
        }
        (Cause::Slow(share), None) => format!(
            "{name} takes {} of the slowest requests, and has no workload to resize.",
            share.total()
        ),
        (Cause::Slow(share), Some(_)) => format!(
            "{name} takes {} of the slowest requests: {} waiting and {} computing on one core. More CPU shortens neither.",
            share.total(),
            share.wait,
            share.cpu,
        ),
    }
}

/// `allocation` is the plan, if there is one.
pub(super) fn assumptions(setting: &Setting<'_>, allocation: Option<&Allocation>) -> Vec<String> {
    let Setting { request, loaded, load, system, .. } = setting;
    let mut sentences = assumptions::of_twin(loaded, Some(load), |id| setting.is_controlled(id));
    sentences.extend(assumptions::stalls_removed(loaded, &system.app));
    sentences.extend((setting.margin > 0.0).then(|| {
        format!(
            "The plan is sized and verified for {} more CPU than was measured, since the cost of a call drifts with nodes and neighbours. --cpu-margin sets that.",
            percent(setting.margin)
        )
    }));
    sentences.push("A pod counts only on its request, as if that were its limit.".into());
    sentences.push(match request.policy.keep_pod_size {
        true => "Pods keep their size.".into(),
        false => format!(
            "A pod has at least {}, and grows to one core or its present size at most, unless the usage file gives max_pod_cpu.",
            request.policy.min_pod_cpu,
        ),
    });
    if request.workloads.is_none() {
        sentences.push(format!("No manifests were given, so today every service is taken to be one pod with a request and limit of {} CPU.", request.policy.pod_cpu));
    }
    let Some(allocation) = allocation else { return sentences };

    let busy = allocation
        .iter()
        .filter(|(id, _)| setting.is_sized(*id))
        .map(|(id, pods)| (id, system.utilization(id, load.rate, pods)));
    if let Some((id, utilization)) =
        busy.max_by(|a, b| a.1.total_cmp(&b.1)).filter(|(_, share)| *share > 0.0)
    {
        sentences.push(format!(
            "The objective is checked only at {}, so plan for your peak. Latency rises with any more, and at {} {} runs out of CPU.",
            load.rate, load.rate / utilization, system.app.services[id].name,
        ));
    }
    sentences.push(format!(
        "A core costs ${} an hour and a GiB ${}. A pod's cost includes its memory and sidecars, where they are known.",
        request.policy.core_hour_price, request.policy.gibibyte_hour_price,
    ));
    sentences
}
