//! For each service, the last few decisions. The status holds them, and `tailfit explain` prints them.

use std::collections::BTreeMap;

use serde_json::json;
use tailfit_core::control::{Reason, Sizing};
use tailfit_core::prose::counted;
use tailfit_core::{Cores, Millis};
use tailfit_inputs::quantity;
use tailfit_k8s::time::timestamp;

use super::target::Target;
use crate::clock::minutes;
use crate::context::Step;
use crate::crd::{DecisionRecord, ServiceStatus, Status};
use crate::events::Event;

const MAX_RECORDS: usize = 10;
/// A pod size that changes by less than this factor is not recorded.
const NOTABLE_FACTOR: f64 = 1.15;
/// These reasons come and go with every scrape, so they are recorded only with a change.
const ROUTINE_REASONS: [&str; 2] = ["load", "latency-high"];
/// A hold is recorded again only after it has been absent for this long.
const HOLD_REPEAT_AFTER: Millis = minutes(5.0);
/// These holds last seconds, and their changes are recorded anyway.
const BRIEF_HOLDS: [&str; 2] = ["taking", "leaving"];
/// These holds are part of ordinary work, or have a condition's Event, so they get no Event of their own.
const ORDINARY_HOLDS: [&str; 11] = [
    "scaled-to-zero",
    "objective-missed",
    "first-look",
    "rollout",
    "stale-data",
    "failing",
    "waiting",
    "paused",
    "shared",
    "size-fixed",
    "twin-contradicted",
];

#[derive(Default)]
pub(super) struct DecisionLog(BTreeMap<String, ServiceLog>);

#[derive(Default)]
struct ServiceLog {
    records: Vec<DecisionRecord>,
    /// The replicas, the request and the reason's code that were last recorded.
    last_sizing: Option<(u32, Cores, String)>,
    /// When each hold was last in force.
    holds: BTreeMap<&'static str, Millis>,
}

impl DecisionLog {
    pub fn resume(status: &Status) -> Self {
        let log = |service: &ServiceStatus| {
            let sizing = || {
                let request = quantity::parse(service.recommended_pod_cpu.as_deref()?)?;
                Some((service.recommended_replicas?, Cores(request), service.reason.clone()?))
            };
            let (records, holds) = (service.decisions.clone(), BTreeMap::new());
            (service.name.clone(), ServiceLog { records, last_sizing: sizing(), holds })
        };
        Self(status.services().iter().map(log).collect())
    }

    pub fn records(&self, service: &str) -> Vec<DecisionRecord> {
        self.0.get(service).map(|log| log.records.clone()).unwrap_or_default()
    }

    fn of(&mut self, target: &Target) -> &mut ServiceLog {
        self.0.entry(target.service.clone()).or_default()
    }

    pub fn add(&mut self, target: &Target, reason: &str, message: String, now: Millis) {
        let records = &mut self.of(target).records;
        // After a restart, only the records show which hold has already been reported.
        if records.last().is_none_or(|last| last.message != message) {
            let time = timestamp(now).to_string();
            records.push(DecisionRecord { time, reason: reason.into(), message });
            records.drain(..records.len().saturating_sub(MAX_RECORDS));
        }
    }

    /// Records a sizing if it differs enough from the last one.
    pub fn decided(&mut self, target: &Target, sizing: &Sizing, now: Millis) {
        let Sizing { replicas, request, reason } = sizing;
        let last = &mut self.of(target).last_sizing;
        let is_new = last.as_ref().is_none_or(|(count, size, code)| {
            count != replicas
                || (*request / *size).ln().abs() >= NOTABLE_FACTOR.ln()
                || code != reason.code && !ROUTINE_REASONS.contains(&reason.code)
        });
        if is_new {
            *last = Some((*replicas, *request, reason.code.into()));
            let verb = if target.is_managed() { "Chose" } else { "Recommended" };
            let pods = counted(*replicas as usize, "pod");
            let message = format!("{verb} {pods} of {request}. {}", reason.sentence);
            self.add(target, reason.code, message, now);
        }
    }

    /// Records a hold that is new, with an Event if it needs the user's attention.
    pub fn held(&mut self, target: &Target, reason: &Reason, step: &mut Step<'_>) {
        let last = self.of(target).holds.insert(reason.code, step.now);
        let is_repeated = last.is_some_and(|it| step.now - it < HOLD_REPEAT_AFTER);
        if BRIEF_HOLDS.contains(&reason.code) || is_repeated {
            return;
        }
        self.add(target, reason.code, reason.sentence.to_string(), step.now);
        if !ORDINARY_HOLDS.contains(&reason.code) {
            let event = Event::warning("Held", format!("{}: {}", target.service, reason.sentence));
            step.events
                .record(event.with(json!({"service": target.service, "reason": reason.code})));
        }
    }

    /// Records the Event of a step of a claim or a release, if the step has one.
    pub fn claim_changed(&mut self, target: &Target, event: Option<Event>, step: &mut Step<'_>) {
        let Some(mut event) = event else { return };
        let (service, workload) = (&target.service, target.workload.name().to_string());
        let sentence = event.message;
        event.message = format!("{service}: {sentence}");
        step.events.record(event.with(json!({"service": service, "workload": workload})));
        self.add(target, "custody", sentence, step.now);
    }
}
