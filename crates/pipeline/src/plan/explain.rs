//! A plan's reasons and assumptions, in sentences.

use tailfit_core::prose::counted;
use tailfit_core::{Allocation, Deployed, Millis, Pods, Rps, ServiceId};
use tailfit_report::figures::{self, percent};
use tailfit_services::Limits;
use tailfit_services::bindings::Binding;
use tailfit_services::plan::{Cause, Reason};
use tailfit_services::proposal::{Floor, LEAST_SAVING, Proposal, QuotaExcess, Rollout, SETTLING};

use super::context::Context;
use crate::margin::is_history_short;
use crate::{Input, Wording, assumptions};

fn pods(pods: &Pods) -> String {
    figures::pods(pods.replicas, pods.request)
}

/// Why a service has its planned size: a stable code, and a sentence.
pub fn reason(
    context: &Context<'_>,
    id: ServiceId,
    proposal: &Proposal,
    throttled: bool,
) -> Option<(&'static str, String)> {
    let binding = context.bindings.services[id].as_ref()?;
    let (planned, reason) = (&proposal.plan.allocation.0[id]?, proposal.plan.reasons[id]?);
    let (gap, today) = (context.gaps.iter().find(|it| it.covers(id)), binding.today);
    if binding.unmeasured {
        let why = "Left as it is: the traces show no work of its own, and it has no usage figure.";
        return Some(("unmeasured", why.into()));
    }
    let is_same = planned.request == today.request
        && (planned.replicas == today.replicas || proposal.is_unchanged);
    let (code, why) = match reason {
        _ if gap.is_some() && (is_same || reason == Reason::Smallest) => {
            ("held", format!("Its pods are not cut, since {}.", gap?.cause))
        }
        Reason::Rollout if proposal.is_unchanged => {
            let why =
                "Left as it is: a warm pod needs less, but a rollout needs nearly what it has.";
            ("unchanged", why.into())
        }
        Reason::Utilization | Reason::Starvation | Reason::Latency { .. }
            if proposal.is_unchanged =>
        {
            let least = percent(LEAST_SAVING);
            ("unchanged", format!("Left as it is: a change would save under {least} in all."))
        }
        Reason::Smallest if context.request.policy.keep_pod_size => {
            ("smallest", "These are the fewest pods allowed.".into())
        }
        Reason::Smallest => ("smallest", smallest(proposal.floors[id], context.request.wording)),
        Reason::Utilization => {
            let limits = context.system.limits_at(id, Rps::ZERO).unwrap_or(binding.limits);
            let most = percent(limits.max_utilization / (1.0 + context.margins[id]));
            let margin = match context.margins[id] > 0.0 {
                true => format!(", which is {} with the margin", percent(limits.max_utilization)),
                false => String::new(),
            };
            ("utilization", format!("Less CPU would put it over {most} busy{margin}."))
        }
        Reason::Rollout => {
            let why = "A warm pod needs less, but a new one would then be too slow in the rollout.";
            ("rollout", why.into())
        }
        Reason::Starvation => {
            ("starvation", "Less CPU would slow its own callers by over half the objective.".into())
        }
        Reason::Latency { objective, with, added } => {
            let target = &context.request.objectives[objective].target;
            let added = added.max(Millis::ZERO);
            ("latency", format!("{} would add {added} to {target}.", pods(&with)))
        }
    };
    let used = context.system.used(id, context.load.rate, planned.replicas.into());
    let history = if throttled { "Was throttled. " } else { "" };
    let uses =
        if context.calibrated.calibration.usage[id].is_some() { "Uses" } else { "Guessed to use" };
    let note = slots_note(context, id, planned).unwrap_or(replica_note(binding, planned).into());
    let ceiling =
        Some(context.system.ceiling(id, planned.request)).filter(|it| *it > planned.request);
    let burst = ceiling.map(|it| format!(" Each pod bursts to {it} CPU.")).unwrap_or_default();
    Some((code, format!("{history}{uses} {used}. {why}{note}{burst}")))
}

/// `None` unless the service has more pods than its CPU needs, for the sake of their slots.
fn slots_note(context: &Context<'_>, id: ServiceId, planned: &Pods) -> Option<String> {
    let slots = context.system.app.services[id].runtime.slots?;
    let limits = context.system.limits_at(id, Rps::ZERO)?;
    (planned.replicas > limits.round_up(planned.total()).replicas).then(|| {
        format!(
            " Slots, not CPU, set its replicas: a pod holds {} at once, so with fewer pods more calls would wait for a worker. More workers in a pod would allow fewer pods.",
            counted(slots as usize, "call"),
        )
    })
}

fn smallest(floor: Option<Floor>, wording: Wording) -> String {
    let sentence = match floor {
        None | Some(Floor::Held) => "This is the smallest pod allowed.",
        Some(Floor::MeasuredUse) => {
            "It was measured to use this much at a higher load. To go lower, give idle_cpu in the usage file."
        }
        Some(Floor::Unpatchable) => "A patch cannot change the size of its pods.",
        Some(Floor::Startup) => {
            let remedy = Input::MinPodCpu.remedy("{} allows one.");
            return wording.advise("A lower limit could slow its start", remedy);
        }
        Some(Floor::InitContainer) => {
            "An init container requests as much, so a smaller pod frees nothing."
        }
        Some(Floor::HpaReach) => {
            "With smaller pods, its HPA would need too many of them to reach today's maximum CPU."
        }
        Some(Floor::Admission) => "Its LimitRange or its pod's own resources admit no smaller pod.",
    };
    sentence.into()
}

fn replica_note(binding: &Binding, planned: &Pods) -> &'static str {
    let autoscaler = binding.workload.as_ref().and_then(|workload| workload.autoscaler.as_ref());
    let fewer_would_hold =
        planned.total() <= binding.limits.max_cpu * f64::from(planned.replicas - 1);
    match autoscaler {
        None if binding.has_other_owner => {
            " Something else sets its replicas, so it is sized for the pods that run."
        }
        Some(hpa) if planned.replicas == hpa.max_replicas && hpa.max_replicas > 1 => {
            " At its autoscaler's maximum."
        }
        _ if planned.replicas != binding.limits.min_replicas || !fewer_would_hold => "",
        Some(hpa) if planned.replicas == hpa.min_replicas => " At its autoscaler's minimum.",
        None if binding.workload.as_ref().is_some_and(Deployed::is_stateful) => {
            " A StatefulSet keeps its pods."
        }
        _ if binding.workload.as_ref().is_some_and(|it| it.drainable_from >= planned.replicas) => {
            " Keeps the pods that its disruption budget needs."
        }
        _ if planned.replicas > 2 => " Keeps the pods that its rollouts and zones need.",
        _ => " Keeps two pods, as it has at least two today.",
    }
}

pub fn quota(QuotaExcess { quota, resource, needed, allowed }: &QuotaExcess) -> String {
    let [needed, allowed] = [needed, allowed].map(|it| (it * 1000.0).round() / 1000.0);
    format!(
        "The ResourceQuota {quota} allows {allowed} of {resource}, and the pods would need {needed}, counting a rollout's surge."
    )
}

pub fn slowest_api(context: &Context<'_>, (api, share): (usize, f64)) -> String {
    let cause = format!(
        "{} has {} of the requests that miss the objective. If that route may be slower, give the others objectives of their own.",
        context.system.app.apis[api].name,
        percent(share),
    );
    let remedy = Input::RootClass.remedy("If no user waits for it, say so with {}.");
    context.request.wording.advise(&cause, remedy)
}

fn cap_advice(binding: Option<&Binding>, limits: &Limits) -> &'static str {
    let Some((binding, workload)) = binding.and_then(|it| Some((it, it.workload.as_ref()?))) else {
        return "";
    };
    if workload.autoscaler.is_some() {
        "Raise its autoscaler's maximum."
    } else if workload.is_one_per_zone {
        "No two of its pods may share a zone. If it can use more cores, give max_pod_cpu in the usage file."
    } else if workload.is_singleton {
        "It is a single pod with data of its own, so it cannot have a second pod. If it can use more cores, give max_pod_cpu in the usage file."
    } else if limits.max_replicas == binding.today.replicas {
        "A patch cannot set its replicas, so add some yourself."
    } else {
        ""
    }
}

pub fn cause(
    context: &Context<'_>,
    id: ServiceId,
    cause: &Cause,
    limits: Option<Limits>,
) -> String {
    let name = &context.system.app.services[id].name;
    match (cause, limits) {
        (Cause::Capped(utilization), limits) => {
            let most = limits
                .map_or(String::new(), |it| pods(&Pods::guaranteed(it.max_replicas, it.max_cpu)));
            format!(
                "{name} may have {most} at most, and its load is {} of that. {}",
                percent(*utilization),
                limits.map_or("", |it| cap_advice(context.bindings.services[id].as_ref(), &it)),
            )
        }
        (Cause::FewSlots(share), limits) => format!(
            "{name} may have {} at most, and its calls take {} of their slots. More CPU does not help, so give each pod more workers or allow more pods.",
            counted(limits.map_or(1, |it| it.max_replicas as usize), "pod"),
            percent(*share),
        ),
        (Cause::Small(delay), limits) => format!(
            "{name} may have pods of {} at most, in which a call waits {delay} for CPU. This plan cannot enlarge them, so do that yourself.",
            limits.unwrap_or(Limits::DEFAULT).max_cpu,
        ),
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

/// How the patch's rollout was checked, if it was.
pub fn rollout(context: &Context<'_>, proposal: &Proposal) -> Option<String> {
    let is_assumed = |id: ServiceId| {
        let given = context.calibrated.calibration.usage[id].as_ref().and_then(|it| it.warm_up);
        let has_curve = context.system.app.services[id].runtime.warm_up.is_some();
        context.is_sized(id) && has_curve && given.is_none()
    };
    let assumed = context.calibrated.names(is_assumed).map(|names| {
        format!(
            " No new pod of {names} was measured, so each has a cautious curve for its language."
        )
    });
    (proposal.rollout == Rollout::Verified).then(|| {
        format!(
            "The rollout was simulated at this load, with new pods that start and warm up. No queue outlasts a probe, and the objective holds from {} s after it.{}",
            SETTLING.seconds(),
            assumed.unwrap_or_default(),
        )
    })
}

fn margin(context: &Context<'_>) -> Option<String> {
    let ([least, most], request) = (context.margin_range(), context.request);
    let share = match least < most {
        true => format!("{} to {}", percent(least), percent(most)),
        false => percent(most),
    };
    let largest =
        context.calibrated.names(|id| context.is_controlled(id) && context.margins[id] == most);
    let largest = largest.filter(|_| least < most).map(|it| format!(" It drifted most in {it}."));
    let largest = largest.unwrap_or_default();
    let is_short = context.calibrated.traffic.as_ref().is_some_and(is_history_short);
    let advice = match is_short && request.cpu_margin.is_none() {
        true => {
            " So short a history shows little of that drift, and one of a day usually gives a smaller plan."
        }
        false => "",
    };
    let cause = format!(
        "The plan is sized and simulated for {share} more CPU than was measured, since the cost of a call drifts with nodes and neighbours.{largest}{advice}"
    );
    (most > 0.0)
        .then(|| request.wording.advise(&cause, Input::CpuMargin.remedy("{} sets the margin.")))
}

fn bursting(Context { calibrated, system, bindings, request, .. }: &Context<'_>) -> String {
    let only_request = "is assumed to get only its request, as if that were its limit";
    match (calibrated.names(|id| system.is_burstable(id)), calibrated.why_no_bursts(bindings)) {
        (Some(names), _) => format!(
            "The pods of {names} are counted on to burst up to their limit, and to one core at most unless their runtime is known to use more, while their node has a free core. Each requests at least what it uses. Any other pod {only_request}."
        ),
        (None, Some(why)) => request.wording.advise(
            &format!("A pod {only_request}, since {why}."),
            Input::NodeLoad.remedy("With {}, the plan counts on bursting."),
        ),
        (None, None) => format!("A pod {only_request}."),
    }
}

/// `allocation` is the plan, if there is one.
pub fn assumptions(context: &Context<'_>, allocation: Option<&Allocation>) -> Vec<String> {
    let Context { request, calibrated, load, system, .. } = context;
    let controlled = |id| context.is_controlled(id);
    let mut sentences = assumptions::of_twin(calibrated, Some(load), controlled, request.wording);
    sentences.extend(assumptions::stalls_removed(calibrated, &system.app));
    sentences.extend(margin(context));
    sentences.push(calibrated.describe_nodes(system.app.nodes));
    sentences.push(bursting(context));
    sentences.push(match request.policy.keep_pod_size {
        true => "Pods keep their size.".into(),
        false => format!(
            "A pod has at least {}, and grows to one core or its present size at most, unless the usage file gives max_pod_cpu.",
            request.policy.min_pod_cpu,
        ),
    });
    if context.bindings.services.iter().flatten().any(|it| it.patched_hpa().is_some()) {
        sentences.push("An HPA adds a pod only when use exceeds its target by more than its tolerance. So each HPA is simulated with the fewest pods at which it would not scale up, at the planned load and at the worst lower loads. Load must rise slowly enough for the HPA to follow.".into());
    }
    if calibrated.workloads.is_none() {
        sentences.push(format!("No manifests were given, so today every service is taken to be one pod with a request and limit of {} CPU.", request.policy.pod_cpu));
    }
    let Some(allocation) = allocation else { return sentences };

    let sized = allocation.iter().filter(|(id, _)| context.is_sized(*id));
    let busy = sized.map(|(id, pods)| {
        let room = system.ceiling(id, pods.request) / pods.request;
        (id, system.utilization(id, load.rate, pods) / room)
    });
    if let Some((id, utilization)) = busy.max_by(|a, b| a.1.total_cmp(&b.1)).filter(|it| it.1 > 0.0)
    {
        let workload = context.bindings.services[id].as_ref().and_then(|it| it.workload.as_ref());
        let has_autoscaler = workload.is_some_and(|it| it.autoscaler.is_some());
        let unless = if has_autoscaler { ", unless its autoscaler adds pods" } else { "" };
        sentences.push(format!(
            "The objective is checked only at {}, so plan for your peak. Latency rises with any higher load, and at {} {} runs out of CPU{unless}.",
            load.rate, load.rate / utilization, system.app.services[id].name,
        ));
    }
    sentences.push(format!(
        "A core costs ${} an hour and a GiB ${}. A pod's cost includes its memory and sidecars, where they are known.",
        request.policy.core_hour_price, request.policy.gibibyte_hour_price,
    ));
    sentences
}
