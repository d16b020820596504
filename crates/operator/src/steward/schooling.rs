//! When a model is trained, and whether a new one replaces the one in use.

use tailfit_core::Millis;

use super::Turn;
use super::mind::Mind;
use crate::assistants::Assistants;
use crate::cluster::uid;
use crate::evidence::Event;
use crate::knowledge::{Knowledge, Opened};
use crate::moment::minutes;
use crate::resource::{Question, WorkloadName};
use crate::scene::Scene;
use crate::store::Shelf;
use crate::study::Assignment;
use crate::trial::Trial;

/// The wait after a failure doubles from the first of these to the second.
const RETRIES: [Millis; 2] = [minutes(0.5), minutes(10.0)];
/// A first model may rest on little, so the second comes this soon. The wait then doubles.
const FIRST_RETRAINING: Millis = minutes(30.0);

#[derive(Default)]
pub(super) struct Schooling {
    pub mind: Option<Mind>,
    pub trial: Trial,
    /// Why the last training failed, if it did.
    pub fault: Option<String>,
    /// What was last asked.
    question: Option<Question>,
    is_under_way: bool,
    next: Millis,
    failures: i32,
    successes: i32,
    is_unsaved: bool,
}

impl Schooling {
    pub fn resume(&mut self, mind: Mind, every: Millis) {
        let knowledge = &mind.model.knowledge;
        (self.question, self.next) = (Some(knowledge.question.clone()), knowledge.trained + every);
        self.mind = Some(mind);
    }

    /// Whether the model in use, if there is one, answers `question`.
    pub fn answers(&self, question: &Question) -> bool {
        self.mind.as_ref().is_some_and(|it| it.model.knowledge.question == *question)
    }

    pub fn is_due(&self, question: &Question, now: Millis) -> bool {
        !self.is_under_way && (now >= self.next || self.question.as_ref() != Some(question))
    }

    pub fn assign(
        &mut self,
        turn: &Turn<'_>,
        assistants: &mut dyn Assistants,
        scene: &Scene,
        question: &Question,
    ) {
        // Anything but a Deployment is touched only if the spec names it, and then wins over a namesake.
        let named = || question.workloads.values();
        let is_candidate = |it: &WorkloadName| match named().find(|named| named.name == it.name) {
            Some(named) => named.kind == it.kind,
            None => it.is_deployment(),
        };
        let workloads =
            scene.names().filter(is_candidate).filter_map(|it| scene.workload(turn.cluster, &it));
        let workloads = workloads.map(|it| it.deployed).collect();
        let assignment =
            Assignment { question: question.clone(), workloads, wants_past: self.mind.is_none() };
        assistants.assign(uid(turn.objective), assignment);
        (self.question, self.is_under_way) = (Some(question.clone()), true);
    }

    /// Takes in a training that has ended. True if there is now another model.
    pub fn conclude(&mut self, turn: &Turn<'_>, result: Result<Knowledge, String>) -> bool {
        self.is_under_way = false;
        let candidate = match result.and_then(|it| it.open().map_err(|error| format!("{error:#}")))
        {
            Ok(candidate) => candidate,
            Err(fault) => {
                turn.record(Event::warning("TrainingFailed", &fault));
                self.next = turn.now + (RETRIES[0] * 2f64.powi(self.failures)).min(RETRIES[1]);
                (self.fault, self.failures) = (Some(fault), self.failures + 1);
                return false;
            }
        };
        self.next = turn.now
            + (FIRST_RETRAINING * 2f64.powi(self.successes)).min(turn.settings.retrain_every);
        (self.fault, self.failures, self.successes) = (None, 0, self.successes + 1);
        self.consider(turn, candidate)
    }

    fn consider(&mut self, turn: &Turn<'_>, mut candidate: Opened) -> bool {
        // A model that distrusts the histograms gathers no measurements, so none could ever beat it.
        let can_be_judged = self.mind.as_ref().is_some_and(|it| it.model.knowledge.trusts_latency);
        let is_rival = can_be_judged && self.answers(&candidate.knowledge.question);
        let (is_better, sentence) = match self.mind.as_mut().filter(|_| is_rival) {
            None => (
                true,
                format!("Trained a model of {} services.", candidate.system.app.services.len()),
            ),
            Some(mind) => {
                match self.trial.error(&mut candidate).zip(self.trial.error(&mut mind.model)) {
                    Some((new, old)) => {
                        let [new_error, old_error] = [new, old].map(|it| 100.0 * it.exp_m1());
                        (
                            new < old,
                            format!(
                                "A new model is {new_error:.1}% off on recent measurements, and the old one {old_error:.1}%."
                            ),
                        )
                    }
                    None => (
                        false,
                        "There are too few recent measurements to judge a new model on.".into(),
                    ),
                }
            }
        };
        turn.record(Event::normal(
            if is_better { "ModelAdopted" } else { "ModelRejected" },
            sentence,
        ));
        if is_better {
            if !is_rival {
                self.trial = Trial::default();
            }
            self.mind =
                Some(Mind::new(candidate, self.mind.as_ref().map(|it| (it.state(), false))));
            self.is_unsaved = true;
        }
        is_better
    }

    pub fn save_model(&mut self, turn: &Turn<'_>) -> anyhow::Result<()> {
        if let Some(mind) = self.mind.as_ref().filter(|_| self.is_unsaved) {
            turn.settings.store.save(
                turn.cluster,
                turn.objective,
                Shelf::Model,
                &mind.model.knowledge,
            )?;
        }
        self.is_unsaved = false;
        Ok(())
    }
}
