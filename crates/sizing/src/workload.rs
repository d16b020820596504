//! Advice for all the containers of one workload.

use std::collections::BTreeMap;

use tailfit_core::{Container, Cores, Deployed, Millis, PodHistory, stats};

use crate::advice::{Advice, Basis, ContainerAdvice, CpuSource, Margins, Risk};
use crate::container_cpu::CpuRules;
use crate::container_memory::MemoryRules;
use crate::hpa::{self, CpuScaler};

/// The pods of each container of one workload, by the container's name.
pub type Histories = BTreeMap<String, Vec<PodHistory>>;

/// Advice for a workload that no manifest describes. Its history should reach `end`.
pub fn advise_unknown(histories: &Histories, end: Millis, margins: Margins) -> Advice {
    let one = |(name, pods): (&String, &Vec<PodHistory>)| unstated(name, pods, end, margins);
    finished(None, histories.iter().map(one).collect(), false)
}

fn unstated(name: &str, pods: &[PodHistory], end: Millis, margins: Margins) -> ContainerAdvice {
    let mut advice = ContainerAdvice::new(name, None);
    let cpu = CpuRules { workload: None, end, margin: margins.cpu };
    if let Some(need) = cpu.need(&mut advice, pods) {
        cpu.apply(&mut advice, pods, &need, need.request);
    }
    let memory = MemoryRules { workload: None, end, margin: margins.memory, may_cut: true };
    memory.apply(&mut advice, pods);
    advice
}

/// Advice for a workload, whose history should reach `end`.
pub fn advise(
    workload: &Deployed,
    histories: &Histories,
    source: &CpuSource,
    end: Millis,
    margins: Margins,
) -> Advice {
    let pods_of = |name: &str| histories.get(name).map_or(&[][..], Vec::as_slice);
    let cpu = CpuRules { workload: Some(workload), end, margin: margins.cpu };
    let may_cut = !matches!(source, CpuSource::Planned { may_cut_memory: false });
    let memory = MemoryRules { workload: Some(workload), end, margin: margins.memory, may_cut };
    let (mut containers, mut target, mut is_planned) =
        (Vec::new(), hpa::unchanged(workload), false);
    for container in workload.containers() {
        let (mut advice, pods) =
            (ContainerAdvice::new(&container.name, Some(container)), pods_of(&container.name));
        let is_main = container.name == workload.main.name;
        let need = match source {
            CpuSource::Planned { .. } => None,
            _ => cpu.need(&mut advice, pods),
        };
        match (need, source) {
            (None, _) => {}
            // A history that shows more use than a cut would leave overrules the twin.
            (Some(need), CpuSource::Latency { request, hpa, reason })
                if is_main && *request >= need.level =>
            {
                advice.advised = workload.resized(*request).main;
                advice.reasons.push(format!("CPU: {reason}"));
                (target, is_planned) = (hpa.or(target), true);
            }
            (Some(_), _) if hpa::counts_sidecar(workload, &container.name) => {
                advice.reasons.push("CPU stays, since the HPA's target counts it.".into());
            }
            (Some(need), _) if !is_main || !hpa::scales_on_cpu(workload) => {
                cpu.apply(&mut advice, pods, &need, need.request);
            }
            (Some(need), _) => match CpuScaler::new(workload, sidecar_use(workload, histories)) {
                Ok(scaler) => {
                    cpu.apply(&mut advice, pods, &need, scaler.request_for(need.request));
                    target =
                        advice.advised.request.and_then(|it| scaler.target_for(it, need.level));
                    advice.reasons.push(match target.filter(|it| !it.keeps_metrics) {
                        Some(it) => format!(
                            "Its HPA's target becomes {}%, with up to {} pods.",
                            it.percent, it.max_replicas
                        ),
                        None => "Its HPA needs that request.".into(),
                    });
                }
                Err(why) => advice.reasons.push(format!("CPU stays, since {why}.")),
            },
        }
        memory.apply(&mut advice, pods);
        keep_memory_under_hpa(workload, container, &mut advice);
        let lacks_request = container.request.is_none() || container.memory.is_none();
        advice.risks.extend(lacks_request.then_some(Risk::NoRequest));
        containers.push(advice);
    }
    let init = |it: &Container| ContainerAdvice {
        reasons: vec!["It stays, since it runs only as a pod starts.".into()],
        ..ContainerAdvice::new(&it.name, Some(it))
    };
    containers.extend(workload.pod.init_containers.iter().map(init));
    for (name, pods) in histories {
        let is_running = pods
            .iter()
            .filter_map(|it| it.memory.range())
            .any(|[_, last]| end - last < tailfit_core::DAY);
        if is_running && containers.iter().all(|it| it.advised.name != *name) {
            containers.push(unstated(name, pods, end, margins));
        }
    }
    for advice in containers.iter_mut().filter(|it| it.has_evidence && !it.is_in_template()) {
        advice.reasons.push("No patch sets it, since the pod template lacks it.".into());
    }
    let mut advice = finished(Some(workload.clone()), containers, is_planned);
    advice.hpa = target;
    why_withheld(workload, &advice).into_iter().for_each(|why| advice.withhold(why));
    advice
}

fn finished(
    current: Option<Deployed>,
    mut containers: Vec<ContainerAdvice>,
    is_planned: bool,
) -> Advice {
    for advice in &mut containers {
        advice.risks.sort();
        // The same lack usually holds for both resources, and is then said once.
        if let [cpu, memory] = &advice.reasons[..]
            && let Some(lack) = cpu.strip_prefix("CPU stays").filter(|it| memory.ends_with(it))
        {
            advice.reasons = vec![format!("It keeps its size{lack}")];
        }
    }
    let basis = match containers.iter().any(|it| it.has_evidence) {
        true if is_planned => Basis::Latency,
        true => Basis::Usage,
        false => Basis::None,
    };
    Advice { current, basis, containers, hpa: None, withheld: None }
}

/// The mean CPU that one pod's sidecars use.
fn sidecar_use(workload: &Deployed, histories: &Histories) -> Cores {
    let is_sidecar = |name: &String| {
        *name != workload.main.name
            && workload.pod.init_containers.iter().all(|it| it.name != *name)
    };
    let mean = |pods: &Vec<PodHistory>| stats::mean(pods.iter().flat_map(|it| it.cpu.values()));
    histories.iter().filter(|(name, _)| is_sidecar(name)).map(|(_, pods)| Cores(mean(pods))).sum()
}

/// A target for memory is a share of the request. The limit may still rise, unless the two are equal.
fn keep_memory_under_hpa(workload: &Deployed, today: &Container, advice: &mut ContainerAdvice) {
    let has_moved = advice.advised.memory != today.memory;
    if has_moved && workload.autoscaler.as_ref().is_some_and(|it| it.scales_on_memory) {
        let may_rise = today.memory != today.memory_limit;
        let raised =
            advice.advised.memory_limit.filter(|it| may_rise && Some(*it) > today.memory_limit);
        (advice.advised.memory, advice.advised.memory_limit) =
            (today.memory, raised.or(today.memory_limit));
        advice.reasons.push("The request stays, since its HPA scales on a share of it.".into());
    }
}

fn why_withheld(workload: &Deployed, advice: &Advice) -> Option<String> {
    let (pod, new) = (&workload.pod, advice.patched()?);
    let has_shared =
        pod.shared != Default::default() || pod.shared_memory.or(pod.shared_memory_limit).is_some();
    Some(if let Some(kind) = &workload.controller {
        format!("a {kind} writes it, and would undo a patch")
    } else if let Some(why) = workload.why_size_is_fixed() {
        why.into()
    } else if workload.best_effort {
        "a first request would change its QoS class".into()
    } else if has_shared {
        "its pod sets resources of its own".into()
    } else if !advice.changes_pods() {
        return None;
    } else if !new.admits_all_containers() {
        "a LimitRange would refuse the new pods".into()
    } else if new.is_guaranteed() != workload.is_guaranteed() {
        "its QoS class would change".into()
    } else {
        return None;
    })
}
