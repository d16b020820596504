//! What one entrant's run over one stretch leaves. Another process may have played it.

use serde::{Deserialize, Serialize};
use tailfit_core::Millis;
use tailfit_core::scoring::WINDOW;

use crate::run::Record;
use crate::{DecisionRecord, Point, ServiceScore};

/// One run, ready to be scored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunResult {
    /// For each objective, when each window begins and whether it was met.
    pub(crate) windows: Vec<Vec<(Millis, bool)>>,
    pub(crate) services: Vec<ServiceScore>,
    pub(crate) timeline: Vec<Point>,
    pub(crate) decisions: Vec<DecisionRecord>,
}

impl RunResult {
    pub(crate) fn of(Record { tally, diary }: Record<'_>, objectives: usize) -> Self {
        Self {
            windows: (0..objectives).map(|objective| tally.windows(objective, WINDOW)).collect(),
            services: tally.services,
            timeline: tally.timeline,
            decisions: diary,
        }
    }

    pub(crate) fn fits(&self, objectives: usize, services: usize) -> bool {
        (self.windows.len(), self.services.len()) == (objectives, services)
            && self.decisions.iter().all(|it| it.service < services)
    }
}

/// JSON has no infinity.
pub(crate) mod latency {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use tailfit_core::Millis;

    pub fn serialize<S: Serializer>(it: &Option<Millis>, to: S) -> Result<S::Ok, S::Error> {
        it.map(|it| it.0.min(f64::MAX)).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Millis>, D::Error> {
        let restored = |it: f64| Millis(if it == f64::MAX { f64::INFINITY } else { it });
        Ok(Option::deserialize(from)?.map(restored))
    }
}

pub(crate) mod reason {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use tailfit_core::control::Reason;

    pub fn serialize<S: Serializer>(it: &Reason, to: S) -> Result<S::Ok, S::Error> {
        (it.code, &it.sentence).serialize(to)
    }

    /// Codes are static, and what is read is needed until the process ends anyway.
    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Reason, D::Error> {
        let (code, sentence) = <(String, String)>::deserialize(from)?;
        Ok(Reason::new(code.leak(), sentence))
    }
}
