//! Marks the containers that loop on a failure, and those whose memory is on course for their limit.

use tailfit_core::naming::owner_of;
use tailfit_core::{Deployed, History, Mebibytes, Millis, PodHistory};
use tailfit_failures::exhaustion::{Forecast, Forecaster, Range, Sample};
use tailfit_failures::outlooks;
use tailfit_sizing::{Advice, ContainerAdvice, Histories, Risk};

use crate::history::Owners;

/// A pod whose last value is more steps old than this no longer runs.
const RECENT_STEPS: f64 = 3.0;

/// A container whose restarts will keep failing.
pub(super) struct CrashLoop {
    /// Its workload's kind, if a manifest says, and its name.
    workload: (Option<String>, String),
    container: String,
    pub sentence: String,
}

/// The crash loops in `recent`, one for each container of a workload.
pub(super) fn crash_loops(recent: &History, workloads: &[Deployed]) -> Vec<CrashLoop> {
    let (owners, mut all) = (Owners::new(workloads.iter().enumerate()), Vec::<CrashLoop>::new());
    for (restarts, outlook) in outlooks(recent) {
        let Some(found) = outlook.crash_loop() else { continue };
        let [namespace, pod, container] = restarts.key();
        let known = owners.of_pod(pod, Some(namespace)).map(|at| &workloads[at]);
        let workload =
            (known.map(|it| it.kind.clone()), known.map_or(owner_of(pod), |it| &it.name).into());
        if !all.iter().any(|it| it.workload == workload && it.container == container) {
            let sentence = format!(
                "Restarts of {container} in {namespace}/{pod} will keep failing. {}",
                found.advice
            );
            all.push(CrashLoop { workload, container: container.into(), sentence });
        }
    }
    all
}

fn mark(container: &mut ContainerAdvice, risk: Risk, sentence: String) {
    container.reasons.insert(0, sentence);
    container.risks.push(risk);
    container.risks.sort();
    container.risks.dedup();
}

/// Takes the crash loops of this workload out of `loops`. `name` is that of a workload that no manifest describes.
pub(super) fn mark_crash_loops(advice: &mut Advice, name: &str, loops: &mut Vec<CrashLoop>) {
    let current = advice.current.as_ref();
    let workload =
        (current.map(|it| it.kind.clone()), current.map_or(name, |it| &it.name).to_owned());
    for found in loops.extract_if(.., |it| it.workload == workload) {
        // An init container has no row, so its pod's main container stands for it.
        let own = advice.containers.iter().position(|it| it.advised.name == found.container);
        if let Some(container) = advice.containers.get_mut(own.unwrap_or(0)) {
            mark(container, Risk::CrashLoop, found.sentence);
        }
    }
}

/// Marks each container of which a pod that still runs at `end` will reach its limit.
pub(super) fn mark_leaks(
    advice: &mut Advice,
    histories: &Histories,
    end: Millis,
    forecaster: &mut Forecaster,
) {
    for container in &mut advice.containers {
        let Some(limit) = container.current.as_ref().and_then(|it| it.memory_limit) else {
            continue;
        };
        let pods = histories.get(&container.advised.name).into_iter().flatten();
        let times = pods.filter_map(|pod| time_left(pod, limit, end, forecaster));
        if let Some(left) = times.min_by(|a, b| a.expected.0.total_cmp(&b.expected.0)) {
            mark(container, Risk::Leak, format!("Its memory may reach its limit in {left}."));
        }
    }
}

fn time_left(
    pod: &PodHistory,
    limit: Mebibytes,
    end: Millis,
    forecaster: &mut Forecaster,
) -> Option<Range<Millis>> {
    let step = pod.memory.step();
    pod.memory.range().filter(|[_, last]| end - *last <= step * RECENT_STEPS)?;
    let sample = |(time, used): (Millis, f64)| {
        Sample::of_memory(((time - end) / step) as f32, (used / limit.0) as f32)
    };
    let forecast = forecaster.forecast(&Vec::from_iter(pod.memory.points().map(sample)));
    Some(forecast.filter(Forecast::warns)?.slots_left.map(|slots| step * slots))
}
