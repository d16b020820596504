//! Warns of containers that are about to fail, and helps those whose pods ask for it. It ends nothing.

mod memory;

use std::collections::BTreeMap;

use serde_json::json;
use tailfit_core::Millis;
use tailfit_core::prose::listed;
use tailfit_failures::Risk;

use crate::assistants::Assistants;
use crate::cluster::{Object, POD, name, text, uid};
use crate::evidence::Event;
use crate::metrics::{self, Sample};
use crate::moment::minutes;
use crate::operator::Round;
use crate::pod::{Pod, named};
use crate::resource::is_paused;
use memory::Raise;

const REPLACE: &str = "tailfit.dev/replace-failing";
/// The scorings in a row that must agree, so that one odd sample warns of nothing.
const AGREEING: u32 = 2;
/// A warning that goes on is looked into this often.
const LOOK_EVERY: Millis = minutes(1.0);
/// A replacement stays this long after the last warning, which covers the restart.
const REPLACED_FOR: Millis = minutes(3.0);
/// No memory is asked for again so soon after its node had no room.
const AFTER_REFUSAL: Millis = minutes(10.0);
/// A risk that is lower has no series, so that a large cluster gets few.
const NOTABLE: f64 = 0.1;

/// A container that has lately been at risk.
#[derive(Default)]
struct Case {
    /// What the last scoring warned of, and at which memory limit.
    risk: Option<Risk>,
    agreeing: u32,
    next_look: Millis,
    raise: Option<Raise>,
    refused_until: Millis,
    /// Its pod's UID, and until when that should have a replacement.
    replaced: Option<(String, Millis)>,
}

#[derive(Default)]
pub(crate) struct Sentinel {
    /// By namespace, pod and container.
    cases: BTreeMap<[String; 3], Case>,
    complaint: Option<String>,
    pub samples: Vec<Sample>,
}

impl Sentinel {
    pub fn tick(&mut self, round: &Round<'_>, assistants: &mut dyn Assistants) {
        match assistants.risks() {
            Some(Ok(risks)) => self.hear(risks),
            Some(Err(cause)) => {
                self.hear(Vec::new());
                self.complain(round, "NoMetrics", format!("Containers cannot be scored: {cause}"));
            }
            None => {}
        }
        let mut pods: BTreeMap<String, _> = BTreeMap::new();
        for ([namespace, pod, container], case) in
            self.cases.iter_mut().filter(|(_, it)| it.is_due(round.now))
        {
            case.next_look = round.now + LOOK_EVERY;
            match pods
                .entry(namespace.clone())
                .or_insert_with(|| round.cluster.list(&POD, Some(namespace), ""))
            {
                Ok(all) => match all.iter().find(|it| name(it) == pod && Pod::is_alive(it)) {
                    Some(pod) => case.look(round, pod, container),
                    None => case.raise = None,
                },
                Err(_) => case.next_look = round.now + LOOK_EVERY / 12.0,
            }
        }
        for error in pods.into_values().filter_map(Result::err) {
            self.complain(round, "WorkloadUnreadable", error.message);
        }
        self.cases.retain(|_, case| {
            case.replaced.take_if(|(_, until)| *until <= round.now);
            case.risk.is_some()
                || case.raise.is_some()
                || case.replaced.is_some()
                || case.refused_until > round.now
        });
    }

    /// The UIDs of the pods that should have a replacement.
    pub fn replaced(&self) -> Vec<&str> {
        self.cases.values().filter_map(|it| Some(it.replaced.as_ref()?.0.as_str())).collect()
    }

    fn hear(&mut self, risks: Vec<Risk>) {
        let mut before: BTreeMap<_, _> = self
            .cases
            .iter_mut()
            .filter_map(|(key, it)| Some((key.clone(), it.risk.take()?)))
            .collect();
        self.samples = vec![metrics::SCORED_CONTAINERS.at(&[], risks.len() as f64)];
        self.complaint.take_if(|_| !risks.is_empty() && before.is_empty());
        for risk in risks {
            let (key, mut is_warned) =
                ([&risk.namespace, &risk.pod, &risk.container].map(Clone::clone), false);
            // The name goes into a path, and comes from a label that any exporter can set.
            if risk.warning.is_some()
                && risk.namespace.chars().all(|it| it.is_ascii_alphanumeric() || it == '-')
            {
                let (case, before) =
                    (self.cases.entry(key.clone()).or_default(), before.remove(&key));
                if before.is_none_or(|it| (&it.warning, it.limit) != (&risk.warning, risk.limit)) {
                    (case.agreeing, case.next_look) = (0, Millis::ZERO);
                }
                (case.agreeing, case.risk) = (case.agreeing.saturating_add(1), Some(risk.clone()));
                is_warned = case.agreeing >= AGREEING;
            }
            for (reason, probability) in &risk.probabilities {
                let is_warned = is_warned && risk.warning.as_ref() == Some(reason);
                self.samples.extend(
                    (is_warned || *probability >= NOTABLE).then(|| {
                        metrics::FAILURE_PROBABILITY.at(&labels(&key, reason), *probability)
                    }),
                );
            }
            let warning = risk.warning.as_deref().filter(|_| is_warned);
            self.samples.extend(
                warning.map(|reason| metrics::FAILURE_WARNING.at(&labels(&key, reason), 1.0)),
            );
        }
    }

    fn complain(&mut self, round: &Round<'_>, reason: &'static str, message: String) {
        // The message may name the time, so only its reason says whether it is new.
        if self.complaint.replace(reason.into()).is_none_or(|it| it != reason) {
            (round.log)(Event::warning(reason, message).line(round.now));
        }
    }
}

impl Case {
    fn warning(&self) -> Option<&Risk> {
        self.risk.as_ref().filter(|_| self.agreeing >= AGREEING)
    }

    fn is_due(&self, now: Millis) -> bool {
        now >= self.next_look && (self.warning().is_some() || self.raise.is_some())
    }

    fn look(&mut self, round: &Round<'_>, pod: &Object, container: &str) {
        let record = |event: Event| round.record(pod, event.with(json!({"container": container})));
        if let Some(raise) = self.raise.take().filter(|it| it.is_pending(pod, container, round.now))
        {
            match raise.withdraw_if_late(round, pod, container) {
                Some(event) => {
                    record(event);
                    self.refused_until = round.now + AFTER_REFUSAL;
                }
                None => self.raise = Some(raise),
            }
        }
        if let Some(risk) = self.warning().cloned() {
            record(alarm(&risk, pod));
            if self.raise.is_none() && round.now >= self.refused_until && !is_paused(pod) {
                match memory::raise(round, pod, &risk) {
                    Ok(Some((raise, event))) => {
                        record(event);
                        self.raise = Some(raise);
                    }
                    Ok(None) => {}
                    Err(None) => self.next_look = round.now + memory::CHECK_EVERY,
                    Err(Some(event)) => {
                        record(*event);
                        self.refused_until = round.now + AFTER_REFUSAL;
                    }
                }
            }
            if self.raise.is_none()
                && !is_paused(pod)
                && text(&pod["metadata"]["annotations"][REPLACE]).eq_ignore_ascii_case("true")
            {
                self.replaced = Some((uid(pod).into(), round.now + REPLACED_FOR));
            }
        }
        if self.raise.is_some() {
            self.next_look = round.now + memory::CHECK_EVERY;
        }
    }
}

fn labels<'a>(
    [namespace, pod, container]: &'a [String; 3],
    reason: &'a str,
) -> [(&'static str, &'a str); 4] {
    [("namespace", namespace), ("pod", pod), ("container", container), ("reason", reason)]
}

/// There is one for each run of a container, failure and memory limit.
fn alarm(risk: &Risk, pod: &Object) -> Event {
    let (container, reason) = (&risk.container, risk.warning.as_deref().unwrap_or_default());
    let chance = risk.probabilities.iter().find(|it| it.0 == reason).map_or(0.0, |it| 100.0 * it.1);
    let judged = match listed(risk.drivers.iter().map(|it| &it.channel)).as_str() {
        "" => "its memory is on course for the limit".into(),
        channels => format!("{chance:.0}%, judging by {channels}"),
    };
    let message = format!(
        "The container {container} may soon end as {reason} ({judged}). {}",
        risk.advice().unwrap_or_default()
    );
    let run = &named(&pod["status"]["containerStatuses"], "name", container)["restartCount"];
    Event::warning("FailureLikely", message).once(&format!(
        "{} {container} {run} {reason} {:?}",
        uid(pod),
        risk.limit
    ))
}
