//! Takes each scoring of the running containers, and checks the pods of those that are at risk.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use tailfit_core::Millis;
use tailfit_failures::Risk;
use tailfit_failures::exhaustion::Range;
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
        let scored = risks.iter().filter(|it| !it.probabilities.is_empty()).count();
        self.samples = vec![metrics::SCORED_CONTAINERS.at(&[], scored as f64)];
        self.problem.take_if(|_| !risks.is_empty() && earlier.is_empty());
        for risk in risks {
            let Risk { namespace, pod, container, .. } = &risk;
            let mut is_confirmed = false;
            // The namespace goes into a URL, and comes from a label that any exporter can set.
            let is_safe = namespace.chars().all(|it| it.is_ascii_alphanumeric() || it == '-');
            if (risk.warning.is_some() || risk.crash_loop().is_some()) && is_safe {
                let key = [namespace, pod, container].map(Clone::clone);
                let (before, state) =
                    (earlier.remove(&key), self.containers.entry(key).or_default());
                state.update(before, risk.clone());
                is_confirmed = state.confirmed().is_some();
            }
            self.samples.extend(samples(&risk, is_confirmed));
        }
    }

    /// The message may name the time, so only the reason says whether a problem is new.
    fn log_problem(&mut self, reason: &'static str, message: String) {
        if self.problem.replace(reason) != Some(reason) {
            Event::warning(reason, message).log();
        }
    }
}

/// A warning or a crash loop is exported only once it `is_confirmed`.
fn samples(risk: &Risk, is_confirmed: bool) -> Vec<Sample> {
    let Risk { namespace, pod, container, .. } = risk;
    let labels = [("namespace", namespace.as_str()), ("pod", pod), ("container", container)];
    let with = |name, value| [&labels[..], &[(name, value)]].concat();
    let (warned_of, mut samples) = (risk.warning.as_ref().filter(|_| is_confirmed), Vec::new());
    for (reason, probability) in
        risk.probabilities.iter().filter(|it| risk.failures.contains(&it.0))
    {
        if warned_of == Some(reason) || *probability >= MIN_PROBABILITY {
            samples.push(metrics::FAILURE_PROBABILITY.at(&with("reason", reason), *probability));
        }
    }
    samples.extend(warned_of.map(|it| metrics::FAILURE_WARNING.at(&with("reason", it), 1.0)));
    if let Some(Range { earliest, expected, latest }) = risk.time_left.filter(|_| is_confirmed) {
        for (estimate, time) in [("earliest", earliest), ("expected", expected), ("latest", latest)]
        {
            samples.push(
                metrics::FAILURE_SECONDS_LEFT
                    .at(&with("estimate", estimate), time.seconds().round()),
            );
        }
    }
    let crash_loop = risk.crash_loop().filter(|_| is_confirmed);
    samples.extend(crash_loop.map(|it| metrics::CRASH_LOOP.at(&with("cause", it.cause), 1.0)));
    samples
}
