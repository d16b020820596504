//! A log of the decisions that a person would want to see.

use serde::{Deserialize, Serialize};
use tailfit_core::control::{Decision, Observation, Reason};
use tailfit_core::{Cores, Millis, Pods, ServiceId};

/// A resize by a smaller factor is not logged.
const NOTABLE: f64 = 1.15;
/// These reason codes alternate from scrape to scrape, so they are logged only when the pods change.
const ROUTINE: [&str; 2] = ["load", "latency-high"];
/// A hold is logged again only after it has been absent for this long.
const HOLD_SILENCE: Millis = Millis::from_seconds(120.0);
const MOST_ENTRIES: usize = 20_000;

/// One decision about one service.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DecisionRecord {
    /// When, in the workload's time.
    pub time: Millis,
    /// The service.
    pub service: ServiceId,
    /// Its replicas and request, as they were last logged.
    pub from: (u32, Cores),
    /// Its replicas and request after this decision.
    pub to: (u32, Cores),
    /// Why.
    #[serde(with = "reason")]
    pub reason: Reason,
}

#[derive(Clone, Copy)]
struct Logged {
    pods: (u32, Cores),
    code: &'static str,
    held: Option<Millis>,
}

pub(crate) struct DecisionLog {
    /// Nothing is logged before this time.
    starts_at: Millis,
    logged: Vec<Logged>,
    pub entries: Vec<DecisionRecord>,
}

impl DecisionLog {
    pub fn new(start: &[Option<Pods>], starts_at: Millis) -> Self {
        let logged = |pods: &Option<Pods>| Logged {
            pods: pods.map(|it| (it.replicas, it.request)).unwrap_or_default(),
            code: "",
            held: None,
        };
        Self { starts_at, logged: start.iter().map(logged).collect(), entries: Vec::new() }
    }

    pub fn decided(&mut self, decision: &Decision, observation: &Observation) {
        for (service, sizing, _) in decision.iter(observation) {
            let (Logged { pods: from, code, .. }, to) =
                (self.logged[service], (sizing.replicas, sizing.request));
            let has_changed = from.0 != to.0 || (to.1 / from.1).max(from.1 / to.1) >= NOTABLE;
            if has_changed || code != sizing.reason.code && !ROUTINE.contains(&sizing.reason.code) {
                let (time, reason) = (observation.time, sizing.reason.clone());
                self.write(DecisionRecord { time, service, from, to, reason });
            }
            // A reason that began in the warm-up is logged when the warm-up ends.
            self.logged[service].code =
                if observation.time < self.starts_at { "" } else { sizing.reason.code };
        }
    }

    pub fn held(&mut self, service: ServiceId, reason: Reason, time: Millis) {
        let Logged { pods, held, .. } = self.logged[service];
        if held.is_none_or(|held| time - held > HOLD_SILENCE) {
            self.write(DecisionRecord { time, service, from: pods, to: pods, reason });
        }
        self.logged[service].held = Some(time);
    }

    fn write(&mut self, entry: DecisionRecord) {
        self.logged[entry.service].pods = entry.to;
        if entry.time >= self.starts_at && self.entries.len() < MOST_ENTRIES {
            self.entries.push(entry);
        }
    }
}

mod reason {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use tailfit_core::control::Reason;

    pub fn serialize<S: Serializer>(it: &Reason, to: S) -> Result<S::Ok, S::Error> {
        (it.code, &it.sentence).serialize(to)
    }

    /// A code is a `&'static str`. Leaking it is harmless, since it is needed until the process ends.
    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Reason, D::Error> {
        let (code, sentence) = <(String, String)>::deserialize(from)?;
        Ok(Reason::new(code.leak(), sentence))
    }
}
