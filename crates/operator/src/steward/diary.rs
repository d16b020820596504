//! For each service, the last few things that are worth telling a person.

use std::collections::BTreeMap;

use tailfit_core::control::{Reason, Sizing};
use tailfit_core::prose::counted;
use tailfit_core::{Cores, Millis};
use tailfit_inputs::quantity;

use crate::moment::{self, minutes};
use crate::resource::{Decided, Status};

const KEPT: usize = 10;
/// A smaller change in size is not news.
const NOTABLE: f64 = 1.15;
/// These come and go with every scrape, so they are told only with a change.
const ROUTINE: [&str; 2] = ["load", "latency-high"];
/// A hold is told again only after it has been away for this long.
const HOLD_SILENCE: Millis = minutes(5.0);

#[derive(Default)]
pub(super) struct Diary(BTreeMap<String, Page>);

#[derive(Default)]
struct Page {
    decisions: Vec<Decided>,
    /// The replicas, the request and the reason that were last told.
    told: Option<(u32, Cores, String)>,
    /// When each hold was last in force.
    holds: BTreeMap<&'static str, Millis>,
}

impl Diary {
    pub fn resume(status: &Status) -> Self {
        let page = |service: &crate::resource::ServiceStatus| {
            let request = service.recommended_pod_cpu.as_deref().and_then(quantity::parse);
            let told = service.recommended_replicas.zip(request).zip(service.reason.clone());
            let told = told.map(|((replicas, request), reason)| (replicas, Cores(request), reason));
            (
                service.name.clone(),
                Page { decisions: service.decisions.clone(), told, ..Page::default() },
            )
        };
        Self(status.services().iter().map(page).collect())
    }

    pub fn of(&self, service: &str) -> Vec<Decided> {
        self.0.get(service).map(|page| page.decisions.clone()).unwrap_or_default()
    }

    pub fn note(&mut self, service: &str, reason: &str, message: String, now: Millis) {
        let decisions = &mut self.0.entry(service.into()).or_default().decisions;
        // After a restart, the holds that were told are known only from here.
        if decisions.last().is_none_or(|last| last.message != message) {
            decisions.push(Decided { time: moment::stamp(now), reason: reason.into(), message });
            decisions.drain(..decisions.len().saturating_sub(KEPT));
        }
    }

    pub fn decided(&mut self, service: &str, sizing: &Sizing, is_driven: bool, now: Millis) {
        let Sizing { replicas, request, reason } = sizing;
        let told = &mut self.0.entry(service.into()).or_default().told;
        let is_news = told.as_ref().is_none_or(|(count, size, code)| {
            count != replicas
                || (*request / *size).ln().abs() >= NOTABLE.ln()
                || code != reason.code && !ROUTINE.contains(&reason.code)
        });
        if is_news {
            *told = Some((*replicas, *request, reason.code.into()));
            let (verb, pods) = (
                if is_driven { "Chose" } else { "Recommended" },
                counted(*replicas as usize, "pod"),
            );
            self.note(
                service,
                reason.code,
                format!("{verb} {pods} of {request}. {}", reason.sentence),
                now,
            );
        }
    }

    /// True if it is news.
    pub fn held(&mut self, service: &str, reason: &Reason, now: Millis) -> bool {
        let last = self.0.entry(service.into()).or_default().holds.insert(reason.code, now);
        let is_news = last.is_none_or(|last| now - last >= HOLD_SILENCE);
        if is_news {
            self.note(service, reason.code, reason.sentence.to_string(), now);
        }
        is_news
    }
}
