//! Finds the one service that is slow for a reason other than load, and tries whether CPU helps it.

use serde::{Deserialize, Serialize};
use tailfit_core::control::{Observation, Reason, SCRAPE};
use tailfit_core::{Millis, ServiceId};

use crate::System;

/// The weight of a healthy scrape in the moving average of a service's own time.
const USUAL_GAIN: f64 = 0.1;
/// A scrape with fewer traces says nothing about a service's own time.
const LEAST_TRACES: usize = 5;
/// A service is suspected if its time is this many times the usual, and adds this share of the objective.
const SUSPECT_SLOWDOWN: f64 = 1.3;
const SUSPECT_SHARE: f64 = 0.05;
/// A service has recovered once its time is at most this many times the usual.
const RECOVERED: f64 = 1.2;
/// Each try multiplies the load that the service is sized for by this.
const BOOST_STEP: f64 = 1.5;
const MOST_BOOST: f64 = 4.0;
/// A try has helped if it leaves no more than this share of the slowness.
const HELPED: f64 = 0.7;
/// CPU is tried twice, since a full queue can hide the effect of the first try.
const MOST_FAILED_TRIES: u32 = 2;
const DECAY: f64 = 0.98;
/// An incident starts after this many missed scrapes in a row.
const MISSES_TO_START: i32 = 2;
/// It winds down after this many scrapes in a row have met the objective.
const PASSES_TO_END: i32 = 12;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Phase {
    Trying { since: Millis, fruitless: u32 },
    Helped,
    Futile,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Incident {
    service: ServiceId,
    stage: Phase,
    /// The factor on the load now, and the last factor that helped.
    boost: f64,
    proven: f64,
    /// The service's own time with the `proven` factor.
    slow: Millis,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Contention {
    usual: Vec<Option<Millis>>,
    /// The number of scrapes in a row that missed the objective. A negative number counts those that met it.
    run: i32,
    case: Option<Incident>,
}

fn own_time(observation: &Observation, id: ServiceId) -> Option<Millis> {
    let time = observation.services[id].as_ref()?.own_time.fresh(observation.time)?;
    (time.traces >= LEAST_TRACES).then_some(time.mean)
}

impl Contention {
    /// Records a scrape in which load cannot explain a miss. `limit` is the missed objective's, if one was
    /// missed. A jump in any service's cost explains slow calls, since a service with few calls shows
    /// the same change too faintly.
    pub fn observe(
        &mut self,
        system: &System,
        observation: &Observation,
        limit: Option<Millis>,
        has_cost_jumped: bool,
    ) {
        self.usual.resize(observation.services.len(), None);
        self.run = match limit {
            Some(_) => self.run.max(0) + 1,
            None => (self.run.min(0) - 1).max(-PASSES_TO_END),
        };
        self.case = self.case.and_then(|case| self.follow(system, observation, case));
        match limit {
            Some(limit) if self.run >= MISSES_TO_START => {
                let is_open = self.case.is_some_and(|case| case.stage != Phase::Helped);
                let found = self.suspect(system, observation, limit);
                let found = found.filter(|_| !is_open && !has_cost_jumped);
                self.case = found.or(self.case);
            }
            Some(_) => {}
            None => self.learn_usual(observation),
        }
    }

    fn learn_usual(&mut self, observation: &Observation) {
        let suspect = self.case.map(|case| case.service);
        for (id, usual) in self.usual.iter_mut().enumerate().filter(|(id, _)| Some(*id) != suspect)
        {
            if let Some(own) = own_time(observation, id) {
                *usual = Some(usual.map_or(own, |usual| usual + (own - usual) * USUAL_GAIN));
            }
        }
    }

    /// Starts an incident for the slow service that adds most to a request's latency.
    fn suspect(
        &self,
        system: &System,
        observation: &Observation,
        limit: Millis,
    ) -> Option<Incident> {
        let added = |id: ServiceId| {
            let (own, usual) = (own_time(observation, id)?, self.usual[id]?);
            let added = (own - usual) * system.profile.services[id].visits;
            let is_slow = own > usual * SUSPECT_SLOWDOWN && added > limit * SUSPECT_SHARE;
            (is_slow && system.profile.is_awaited(id)).then_some((id, own, added))
        };
        let (service, slow, _) =
            (0..self.usual.len()).filter_map(added).max_by(|a, b| a.2.0.total_cmp(&b.2.0))?;
        let proven = self.boost(service);
        let stage = Phase::Trying { since: observation.time, fruitless: 0 };
        let boost = (proven * BOOST_STEP).min(MOST_BOOST);
        Some(Incident { service, stage, boost, proven, slow })
    }

    fn follow(
        &self,
        system: &System,
        observation: &Observation,
        case: Incident,
    ) -> Option<Incident> {
        let (now, Incident { service, boost, proven, slow, .. }) = (observation.time, case);
        let Some((own, usual)) = own_time(observation, service).zip(self.usual[service]) else {
            return (self.run > -PASSES_TO_END).then_some(case);
        };
        let has_recovered = own <= usual * RECOVERED;
        let wait = SCRAPE * 1.5 + system.app.services[service].startup;
        Some(match case.stage {
            Phase::Trying { since, .. } if now - since < wait => case,
            Phase::Trying { .. } if own - usual <= (slow - usual) * HELPED => {
                Incident { stage: Phase::Helped, proven: boost, slow: own, ..case }
            }
            Phase::Trying { fruitless, .. }
                if fruitless + 1 < MOST_FAILED_TRIES && boost < MOST_BOOST =>
            {
                let stage = Phase::Trying { since: now, fruitless: fruitless + 1 };
                Incident { stage, boost: (boost * BOOST_STEP).min(MOST_BOOST), ..case }
            }
            Phase::Trying { .. } => {
                Incident { stage: Phase::Futile, boost: proven, slow: own, ..case }
            }
            Phase::Helped if has_recovered || self.run == -PASSES_TO_END => {
                Some(Incident { boost: boost * DECAY, ..case }).filter(|it| it.boost > 1.0)?
            }
            Phase::Futile if has_recovered || self.run == -PASSES_TO_END => {
                Incident { stage: Phase::Helped, ..case }
            }
            Phase::Helped | Phase::Futile => case,
        })
    }

    /// Whether it refers only to services with an id under `services`.
    pub fn fits(&self, services: usize) -> bool {
        self.case.is_none_or(|case| case.service < services)
    }

    /// The factor on the load that the service is sized for.
    pub fn boost(&self, service: ServiceId) -> f64 {
        self.case.filter(|case| case.service == service).map_or(1.0, |case| case.boost)
    }

    /// Whether a slow service explains the latency, in which case the model must not be corrected for it.
    pub fn explains(&self) -> bool {
        self.case.is_some_and(|case| case.stage != Phase::Helped)
    }

    pub fn reason(&self, service: ServiceId) -> Option<Reason> {
        let Incident { stage, boost, slow, .. } =
            self.case.filter(|case| case.service == service)?;
        let usual = (*self.usual.get(service)?)?;
        let times = format!(
            "A call to the service takes {slow} instead of the usual {usual}, and load does not explain that."
        );
        let more = (100.0 * (boost - 1.0)).ceil();
        let (code, sentence) = match stage {
            Phase::Trying { .. } => (
                "contention",
                format!("{times} It is sized for {more}% more load, to see whether CPU helps."),
            ),
            Phase::Helped if boost <= 1.0 => return None,
            Phase::Helped => (
                "contention-eased",
                format!(
                    "More CPU made the service faster, so it stays sized for {more}% more load."
                ),
            ),
            Phase::Futile => (
                "cpu-does-not-help",
                format!(
                    "{times} More CPU did not help, so none is added. Check what the service waits for, such as a database or a lock."
                ),
            ),
        };
        Some(Reason::new(code, sentence))
    }
}
