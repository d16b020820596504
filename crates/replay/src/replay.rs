//! Compares candidates on one application, load and environment.

use rayon::prelude::*;
use tailfit_core::control::SCRAPE;
use tailfit_core::progress::Progress;
use tailfit_core::scoring::WINDOW;
use tailfit_core::{
    Allocation, Cores, LoadProfile, Millis, Objective, ObjectiveError, Pods, Scope, hash,
};
use tailfit_services::System;
use tailfit_services::bindings::{Binding, Bindings, Policy};
use tailfit_services::control::Sizer;
use tailfit_services::proposal::Hold;

use crate::coverage::WARM_UP;
use crate::environment::Environment;
use crate::run::Run;
use crate::score::settling;
use crate::{Candidate, Coverage, Load, ReplayError, RunResult, Scenario, Score, Stretch};

const SURGE_PART: Millis = Millis::from_seconds(300.0);
/// How many seconds after a scrape a step comes, in each of the runs that time it.
const PHASES: [u32; 5] = [1, 4, 7, 10, 13];
const AFTER_STEP: Millis = Millis::from_seconds(360.0);
/// The target of an HPA that has none for CPU, or of every service if there is no HPA.
const USUAL_TARGET: f64 = 0.5;

/// What is to be played.
pub struct Setup<'a> {
    /// The pods and the HPAs of today.
    pub bindings: &'a Bindings,
    /// The load, already scaled as `coverage` says.
    pub load: Load,
    /// The parts of it to play.
    pub coverage: Coverage,
    /// What happens in the scored runs. Rivals are tuned without it.
    pub scenario: Option<Scenario>,
    /// Whether the simulated application differs from the models' one. Rivals are tuned with that difference.
    pub mismatch: bool,
    /// Keys tuning, training and the mismatch.
    pub seed: u64,
}

/// An environment, a load, and the stretches of that load to play.
pub(crate) struct Conditions {
    pub env: Environment,
    pub load: Load,
    pub stretches: Vec<Stretch>,
}

/// Tunes and scores candidates.
pub struct Replay<'a> {
    pub(crate) sizer: Sizer<'a>,
    pub(crate) system: &'a System,
    objectives: Vec<(Objective, Scope)>,
    /// Today's pod templates, and the targets of today's HPAs.
    pub(crate) templates: Allocation,
    pub(crate) targets: Vec<Option<f64>>,
    pub(crate) has_own_hpas: bool,
    /// What `hpa-planned` is planned from.
    pub(crate) bindings: Bindings,
    pub(crate) holds: Vec<Hold>,
    pub(crate) min_limit: Cores,
    pub(crate) fast_scrape: Option<Millis>,
    /// Rivals are tuned without the scenario. `scoring` has the scenario, if there is one.
    pub(crate) tuning: Conditions,
    scoring: Option<Conditions>,
    pub(crate) coverage: Coverage,
    pub(crate) seed: u64,
}

impl<'a> Replay<'a> {
    /// `sizer` has the application and the objectives.
    pub fn new(setup: Setup<'_>, sizer: Sizer<'a>) -> Result<Self, ReplayError> {
        let (Setup { bindings, load, coverage, scenario, mismatch, seed }, system) =
            (setup, sizer.system);
        let scoped = |it: &Objective| Ok((it.clone(), it.target.scope(&system.app)?));
        let objectives: Vec<_> =
            sizer.objectives.iter().map(scoped).collect::<Result<_, ObjectiveError>>()?;
        let limit = objectives.first().map_or(Millis::ZERO, |(objective, _)| objective.limit);
        let conditions = |scenario: Option<Scenario>| {
            let env = Environment::new(system, scenario, mismatch.then_some(seed), limit)?;
            let (mut load, mut stretches) = (load.clone(), coverage.stretches.clone());
            if scenario == Some(Scenario::Surge) {
                let peak = load.workload.peak();
                let surge = LoadProfile::stepped(SURGE_PART, [peak / 2.0, peak, peak]);
                (load, stretches) = (load.reshaped(&surge), vec![Stretch::whole(surge.end)]);
            }
            Ok::<_, ReplayError>(Conditions { env, load, stretches })
        };

        let hpa =
            |binding: &Option<Binding>| binding.as_ref()?.workload.as_ref()?.autoscaler.clone();
        let has_own_hpas = bindings.services.iter().any(|binding| hpa(binding).is_some());
        let target = |binding: &Option<Binding>| match hpa(binding) {
            Some(hpa) => hpa.cpu_target.or(Some(USUAL_TARGET)),
            None => (binding.is_some() && !has_own_hpas).then_some(USUAL_TARGET),
        };
        let template = |binding: &Option<Binding>| {
            let Binding { today, limits, .. } = binding.as_ref()?;
            // A pod that requests nothing has no cost and no utilisation.
            let request = if today.request > Cores::ZERO { today.request } else { limits.max_cpu };
            Some(Pods { replicas: today.replicas.max(1), request, limit: today.limit })
        };
        Ok(Self {
            templates: Allocation(bindings.services.iter().map(template).collect()),
            targets: bindings.services.iter().map(target).collect(),
            has_own_hpas,
            bindings: bindings.clone(),
            holds: vec![Hold::default(); bindings.services.len()],
            min_limit: Policy::default().min_limit,
            fast_scrape: None,
            tuning: conditions(None)?,
            scoring: scenario.map(|scenario| conditions(Some(scenario))).transpose()?,
            sizer,
            system,
            objectives,
            coverage,
            seed,
        })
    }

    /// Makes `hpa-planned` keep to these `holds`, and lower no limit below `min_limit`.
    pub fn with_patch_rules(self, holds: Vec<Hold>, min_limit: Cores) -> Self {
        Self { holds, min_limit, ..self }
    }

    /// Lets tailfit read a counter of front-door requests that is scraped at this `interval` of whole seconds.
    pub fn with_fast_scrape(self, interval: Option<Millis>) -> Self {
        Self { fast_scrape: interval, ..self }
    }

    fn scoring(&self) -> &Conditions {
        self.scoring.as_ref().unwrap_or(&self.tuning)
    }

    /// The stretches that are scored.
    pub fn stretches(&self) -> &[Stretch] {
        &self.scoring().stretches
    }

    /// The scenario in a sentence, with the times of the first stretch.
    pub fn scenario(&self) -> Option<String> {
        let Conditions { env, load, stretches } = self.scoring.as_ref()?;
        env.describe(&self.system.app, &env.fault_time(load, stretches.first()?))
    }

    /// About how many steps of progress [`Replay::score`] reports.
    pub fn steps_to_score(&self) -> usize {
        let Conditions { load, stretches, .. } = self.scoring();
        let timing =
            load.step.map_or(Millis::ZERO, |_| (AFTER_STEP + WARM_UP) * PHASES.len() as f64);
        minutes(stretches) + (timing.seconds() / 60.0) as usize
    }

    pub(crate) fn run<'r>(
        &'r self,
        env: &'r Environment,
        load: &'r Load,
        stretch: Stretch,
        seed: u64,
    ) -> Run<'r> {
        let phase = hash::choose(hash::derive(seed, "phase"), SCRAPE.seconds() as usize) as u32;
        let (app, objectives) = (&self.system.app, &self.objectives);
        Run { app, objectives, env, load, stretch, phase, seed }
    }

    pub(crate) fn play_one<'r>(
        &'r self,
        conditions: &'r Conditions,
        candidate: &Candidate<'r>,
        seed: u64,
        index: usize,
        progress: &dyn Progress,
    ) -> RunResult {
        let seed = hash::mix(seed, index as u64);
        let run = self.run(&conditions.env, &conditions.load, conditions.stretches[index], seed);
        let (recorder, decisions) = run.play((candidate.build)(run.start()), progress);
        let windows = recorder.windows(WINDOW).collect();
        RunResult { windows, services: recorder.services, timeline: recorder.timeline, decisions }
    }

    /// Adds up the result of each stretch.
    pub(crate) fn total(&self, conditions: &Conditions, parts: Vec<RunResult>) -> Score {
        Score::of(&conditions.stretches, parts, self.objectives.len(), self.coverage.scale)
    }

    /// Plays `candidate` on the arrivals that `seed` keys, which nothing was tuned or trained on.
    pub fn score<'r>(
        &'r self,
        candidate: &Candidate<'r>,
        seed: u64,
        progress: &dyn Progress,
    ) -> Score {
        let part = |index| self.part(candidate, seed, index, progress);
        let parts = (0..self.stretches().len()).into_par_iter().map(part).collect();
        self.score_results(candidate, seed, parts, progress)
    }

    /// Plays one of the stretches of [`Replay::score`].
    pub fn part<'r>(
        &'r self,
        candidate: &Candidate<'r>,
        seed: u64,
        stretch: usize,
        progress: &dyn Progress,
    ) -> RunResult {
        self.play_one(self.scoring(), candidate, hash::derive(seed, "scoring"), stretch, progress)
    }

    /// Whether a result from another process has this replay's objectives and services.
    pub fn fits(&self, part: &RunResult) -> bool {
        let services = self.system.app.services.len();
        (part.windows.len(), part.services.len()) == (self.objectives.len(), services)
            && part.decisions.iter().all(|it| it.service < services)
    }

    /// The same as [`Replay::score`], given the result of each stretch.
    pub fn score_results<'r>(
        &'r self,
        candidate: &Candidate<'r>,
        seed: u64,
        parts: Vec<RunResult>,
        progress: &dyn Progress,
    ) -> Score {
        let (conditions, seed) = (self.scoring(), hash::derive(seed, "scoring"));
        // The runs that measure the settling time leave out a scenario that is a single event.
        let env = if conditions.env.is_steady() { &conditions.env } else { &self.tuning.env };
        let settle = conditions.load.step.map(|step| {
            let stretch = Stretch { start: step, length: AFTER_STEP, weight: 1.0 };
            let time = |phase: &u32| {
                let seed = hash::mix(hash::derive(seed, "step"), (*phase).into());
                let run = Run { phase: *phase, ..self.run(env, &conditions.load, stretch, seed) };
                settling(&run.play((candidate.build)(run.start()), progress).0, AFTER_STEP)
            };
            let times: Vec<Millis> = PHASES.par_iter().map(time).collect();
            times.into_iter().sum::<Millis>() / PHASES.len() as f64
        });
        Score { settle, ..self.total(conditions, parts) }
    }
}

pub(crate) fn minutes(stretches: &[Stretch]) -> usize {
    stretches.iter().map(|it| ((it.length + WARM_UP).seconds() / 60.0) as usize).sum()
}
