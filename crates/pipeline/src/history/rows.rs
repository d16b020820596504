//! Turns advice into the rows of a result.

use tailfit_core::{Container, ContainerId, Deployed, Millis, PodHistory, Resources, Series};
use tailfit_report::sizes::{self, Hpa, Outline, Sizes};
use tailfit_services::bindings::Policy;
use tailfit_sizing::{Advice, Basis, ContainerAdvice};

const OUTLINE_POINTS: usize = 112;

/// `id` names a workload that no manifest describes. `outlines` go with the advice's containers.
pub(crate) fn row(
    advice: &Advice,
    id: &ContainerId,
    outlines: Vec<Outline>,
    policy: &Policy,
) -> sizes::Workload {
    let (current, mut outlines) = (advice.current.as_ref(), outlines.into_iter());
    let cost = |it: &Deployed| monthly_cost(it.pod_resources() * it.replicas.into(), policy);
    let container = |it: &ContainerAdvice| {
        let withheld =
            advice.withheld.as_ref().filter(|_| it.current.as_ref() != Some(&it.advised));
        let withheld = withheld.map(|why| format!("No patch sets it, since {why}."));
        sizes::Container {
            name: it.advised.name.clone(),
            advised: sizes_of(&it.advised),
            reason: Vec::from_iter(it.reasons.iter().cloned().chain(withheld)).join(" "),
            current: it.current.as_ref().map(sizes_of),
            risks: it.risks.iter().map(|it| it.code()).collect(),
            memory_peak_mib: it.memory_peak.map(|it| it.whole()),
            history: outlines.next().unwrap_or_default(),
        }
    };
    sizes::Workload {
        namespace: current.and_then(|it| it.namespace.clone()).or(id.namespace.clone()),
        kind: current.map(|it| it.kind.clone()).or(id.kind.clone()),
        name: current.map_or(&id.workload, |it| &it.name).clone(),
        basis: match advice.basis {
            Basis::Latency => "latency",
            Basis::Usage => "usage",
            Basis::None => "none",
        },
        replicas: current.map(|it| it.replicas),
        patched: current.is_some() && advice.withheld.is_none(),
        monthly_saving: current.zip(advice.patched()).map(|(old, new)| cost(old) - cost(&new)),
        hpa: advice.hpa.filter(|it| !it.keeps_metrics).map(|it| Hpa {
            target: f64::from(it.percent) / 100.0,
            min_replicas: it.min_replicas,
            max_replicas: it.max_replicas,
        }),
        containers: advice.containers.iter().map(container).collect(),
    }
}

pub(crate) fn monthly_cost(resources: Resources, policy: &Policy) -> f64 {
    policy.monthly(resources.cpu + policy.cpu_priced_as(resources.memory))
}

fn sizes_of(container: &Container) -> Sizes {
    Sizes {
        cpu_request: container.request,
        cpu_limit: container.limit,
        memory_request_mib: container.memory,
        memory_limit_mib: container.memory_limit,
    }
}

/// It runs from the container's first value to `end`.
pub(crate) fn outline(pods: &[PodHistory], end: Millis) -> Outline {
    let all = pods.iter().flat_map(|it| [&it.cpu, &it.memory]);
    let Some(start) = all.filter_map(|it| Some(it.range()?[0])).reduce(Millis::min) else {
        return Outline::default();
    };
    let length = (end - start).max(Millis(1.0));
    let highest = |of: fn(&PodHistory) -> &Series| {
        let step = pods.iter().map(|it| of(it).step()).fold(Millis(1.0), Millis::max);
        let mut parts = vec![f32::NAN; ((length / step) as usize).clamp(1, OUTLINE_POINTS)];
        for (time, value) in pods.iter().flat_map(|it| of(it).points()) {
            let at = (((time - start) / length * parts.len() as f64) as usize).min(parts.len() - 1);
            parts[at] = parts[at].max(value as f32);
        }
        parts
    };
    Outline { length, cpu: highest(|it| &it.cpu), memory: highest(|it| &it.memory) }
}
