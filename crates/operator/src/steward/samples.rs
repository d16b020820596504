//! The objective's metrics.

use tailfit_core::Millis;

use super::report::Outcome;
use super::standing::Standing;
use super::{Steward, Turn};
use crate::cluster::{name, namespace};
use crate::metrics::{self, Sample};

impl Steward {
    pub(super) fn measure(&self, turn: &Turn<'_>, outcome: &Outcome<'_>) -> Vec<Sample> {
        let objective = format!("{}/{}", namespace(turn.objective), name(turn.objective));
        let objective = ("objective", objective.as_str());
        let mut samples = Vec::new();
        let mut add =
            |metric: metrics::Metric, labels: &[(&'static str, &str)], value: Option<f64>| {
                samples.extend(value.map(|value| metric.at(labels, value)));
            };
        let mind = self.schooling.mind.as_ref();
        add(
            metrics::RATE,
            &[objective],
            mind.and_then(|it| it.rate(outcome.observation)).map(|it| it.0),
        );
        for (at, (target, tail)) in self.lately.0.iter().enumerate() {
            let labels = [objective, ("target", &target.target.to_string())];
            let expected = |all: &[Millis]| {
                all.get(at)
                    .filter(|_| self.schooling.answers(&outcome.wishes.question))
                    .map(|it| it.seconds())
            };
            add(metrics::LIMIT, &labels, Some(target.limit.seconds()));
            add(metrics::MEASURED, &labels, tail.map(|it| it.latency.seconds()));
            add(metrics::PREDICTED, &labels, expected(&self.expected.as_it_is));
            add(
                metrics::PREDICTED_IF_RECOMMENDED,
                &labels,
                expected(&self.expected.as_recommended),
            );
        }
        for (id, seat) in outcome.seats.iter() {
            let name = &seat.workload.deployed.name;
            let labels = [objective, ("workload", name)];
            let pods = outcome.observation.services[id].iter().flat_map(|it| &it.pods);
            let used =
                pods.filter_map(|pod| pod.used.fresh(turn.now)).map(|it| it.0).reduce(|a, b| a + b);
            let is_meant_to_act = seat.standing != Standing::Advised;
            add(metrics::REQUESTED_CPU, &labels, Some(seat.workload.requested().0));
            add(metrics::RECOMMENDED_CPU, &labels, outcome.recommended_cpu(id).map(|it| it.0));
            add(metrics::USED_CPU, &labels, used);
            add(metrics::REPLICAS, &labels, Some(seat.workload.pods.len() as f64));
            add(
                metrics::RECOMMENDED_REPLICAS,
                &labels,
                outcome.sizing(id).map(|it| it.replicas.into()),
            );
            add(
                metrics::ACTING,
                &labels,
                is_meant_to_act.then(|| u8::from(self.acts_on(seat, turn.now)).into()),
            );
            add(
                metrics::CHANGES,
                &labels,
                Some(self.changes.get(name).copied().unwrap_or(0).into()),
            );
        }
        samples
    }
}
