//! Takes each scoring of the running containers, and checks the pods of those that are at risk.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use tailfit_core::Millis;
use tailfit_failures::Risk;
use tailfit_k8s::kinds::{api, list};
use tailfit_k8s::pod::PodExt;
use tokio::sync::watch;

use super::container::{AtRisk, RECHECK_INTERVAL};
use crate::context::{Context, locked};
use crate::events::Event;
use crate::metrics::{self, Sample};
use crate::workers::{Scores, take_new};

/// A lower probability is not exported as a metric, which keeps the series of a large cluster few.
const MIN_PROBABILITY: f64 = 0.1;

#[derive(Default)]
pub(crate) struct FailureMonitor {
    scores: Option<watch::Receiver<Option<Scores>>>,
    /// By namespace, pod and container.
    containers: BTreeMap<[String; 3], AtRisk>,
    /// The reason of the problem that was last logged.
    problem: Option<&'static str>,
    pub samples: Vec<Sample>,
}

impl FailureMonitor {
    pub async fn step(&mut self, context: &Context) {
        match take_new(self.scores.get_or_insert_with(|| context.workers.score_containers())) {
            Some(Ok(risks)) => self.update(risks),
            Some(Err(cause)) => {
                self.update(Vec::new());
                self.log_problem("NoMetrics", format!("Containers cannot be scored: {cause}"));
            }
            None => {}
        }
        let now = context.clock.now();
        let due = self.containers.iter().filter(|(_, it)| it.is_due(now));
        for namespace in BTreeSet::from_iter(due.map(|([namespace, ..], _)| namespace.clone())) {
            self.check_pods(context, &namespace, now).await;
        }
        self.containers.retain(|_, it| it.expire(now));
        let replaced =
            self.containers.values().filter_map(|it| Some(it.replaced.as_ref()?.0.clone()));
        *locked(&context.failing_pods) = replaced.collect();
    }

    async fn check_pods(&mut self, context: &Context, namespace: &str, now: Millis) {
        let pods = list(&api::<Pod>(&context.client, Some(namespace)), "").await;
        for ([own, pod, container], state) in &mut self.containers {
            match &pods {
                _ if own != namespace || !state.is_due(now) => {}
                Ok(all) => {
                    let pod = all.iter().find(|it| it.name_any() == *pod && it.is_alive());
                    state.check(&context.client, pod.map(|it| &**it), container, now).await;
                }
                Err(_) => state.next_check = now + RECHECK_INTERVAL,
            }
        }
        if let Err(error) = pods {
            self.log_problem("WorkloadUnreadable", error.message);
        }
    }

    fn update(&mut self, risks: Vec<Risk>) {
        let earlier =
            self.containers.iter_mut().filter_map(|(key, it)| Some((key.clone(), it.risk.take()?)));
        let mut earlier = BTreeMap::from_iter(earlier);
        self.samples = vec![metrics::SCORED_CONTAINERS.at(&[], risks.len() as f64)];
        self.problem.take_if(|_| !risks.is_empty() && earlier.is_empty());
        for risk in risks {
            let Risk { namespace, pod, container, .. } = &risk;
            let mut warned_of = None;
            // The namespace goes into a URL, and comes from a label that any exporter can set.
            let is_safe = namespace.chars().all(|it| it.is_ascii_alphanumeric() || it == '-');
            if risk.warning.is_some() && is_safe {
                let key = [namespace, pod, container].map(Clone::clone);
                let (before, state) =
                    (earlier.remove(&key), self.containers.entry(key).or_default());
                if before.is_none_or(|it| (&it.warning, it.limit) != (&risk.warning, risk.limit)) {
                    (state.agreeing_scorings, state.next_check) = (0, Millis::ZERO);
                }
                (state.agreeing_scorings, state.risk) =
                    (state.agreeing_scorings.saturating_add(1), Some(risk.clone()));
                warned_of = state.warning().and(risk.warning.as_ref());
            }
            let labels =
                [("namespace", namespace.as_str()), ("pod", pod), ("container", container)];
            let labels = |reason| [&labels[..], &[("reason", reason)]].concat();
            for (reason, probability) in &risk.probabilities {
                if warned_of == Some(reason) || *probability >= MIN_PROBABILITY {
                    self.samples
                        .push(metrics::FAILURE_PROBABILITY.at(&labels(reason), *probability));
                }
            }
            self.samples.extend(warned_of.map(|it| metrics::FAILURE_WARNING.at(&labels(it), 1.0)));
        }
    }

    /// The message may name the time, so only the reason says whether a problem is new.
    fn log_problem(&mut self, reason: &'static str, message: String) {
        if self.problem.replace(reason) != Some(reason) {
            Event::warning(reason, message).log();
        }
    }
}
