//! Controllers side by side on one workload, each at its best setting.

use rayon::prelude::*;
use tailfit_core::progress::Progress;
use tailfit_core::tuning::{self, Trial};
use tailfit_core::{Cores, LoadProfile};

use crate::agents::{Agents, Method, Policy, Thrift};
use crate::control::BRIEF_KEEP_ALIVE;
use crate::rivals::{Ensure, Knative, Queueing, QueueingSettings};
use crate::{Controller, Pool, PoolError, Rationed, Score, replay};

/// A controller, and its setting in a few words.
pub type Candidate = (Box<dyn Controller>, String);
/// Settings from the cheapest, at zero, to the safest, at one.
pub type Family<'a> = tuning::Family<'a, Candidate>;

/// How one controller did.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// In a few words.
    pub setting: String,
    /// The score of the final run.
    pub score: Score,
    /// Every setting that tuning tried, on other random arrivals than the final run. Empty if there was no tuning.
    pub sweep: Vec<Trial>,
}

/// Interpolates on a logarithmic scale. It rounds to two digits, so that the printed setting is exactly the one that
/// ran.
fn between(cheapest: f64, safest: f64, knob: f64) -> f64 {
    let exact = cheapest * (safest / cheapest).powf(knob);
    format!("{exact:.1e}").parse().unwrap_or(exact)
}

/// Agents under rationing, tuned by their thrift from `thriftiest` down.
pub fn by_thrift<'a>(
    pool: &'a Pool,
    thriftiest: Thrift,
    agents: impl Fn(Thrift) -> Agents + Sync + 'a,
) -> Vec<Family<'a>> {
    vec![Box::new(move |knob| {
        let thrift = between(thriftiest.0, *Thrift::RANGE.start(), knob);
        (Box::new(Rationed::new(agents(Thrift(thrift)), pool)), format!("thrift {thrift}"))
    })]
}

/// ENSURE as published, and two variants whose shares rise later or never, and whose idle containers expire sooner.
pub fn ensure(pool: &Pool) -> Vec<Family<'static>> {
    let capacity = pool.cpu();
    let family = |(slow, keep_alive): (f64, _)| -> Family<'static> {
        Box::new(move |knob| {
            let spare = between(0.05, 8.0, knob);
            let rising = format!("shares rise at {slow} × the runtime");
            let shares = if slow.is_finite() { &rising } else { "fixed shares" };
            let setting = format!("{spare} × √busy spare, {shares}, keep-alive {keep_alive}");
            (Box::new(Ensure::new(capacity, spare, slow, keep_alive)), setting)
        })
    };
    let published = (Ensure::USUAL_SLOW, Ensure::USUAL_KEEP_ALIVE);
    [published, (2.0, BRIEF_KEEP_ALIVE), (f64::INFINITY, BRIEF_KEEP_ALIVE)].map(family).into()
}

/// Knative, tuned by its target, with and without scale to zero.
pub fn knative() -> Vec<Family<'static>> {
    let family = |min_scale: u32| -> Family<'static> {
        Box::new(move |knob| {
            let target = between(1.0, 0.05, knob);
            let setting = format!("target {target}, min-scale {min_scale}");
            (Box::new(Knative::new(target, min_scale)), setting)
        })
    };
    [0, 1, 2].map(family).into()
}

/// The queueing rival, tuned by the share of misses that it allows, in each useful variant.
pub fn queueing(pool: &Pool) -> Vec<Family<'static>> {
    let family = |(shares_by_use, on_demand, keeps_one): (bool, bool, bool)| -> Family<'static> {
        Box::new(move |knob| {
            let missed = between(0.9, 1e-5, knob);
            let shares = if shares_by_use { "shares by use" } else { "least shares" };
            let more = if on_demand { ", more on demand" } else { "" };
            let kept = if keeps_one { ", never zero" } else { "" };
            let rival =
                Queueing::new(missed, QueueingSettings { shares_by_use, on_demand, keeps_one });
            (Box::new(rival), format!("may miss {missed}, {shares}{more}{kept}"))
        })
    };
    let mut all = vec![(true, false, false), (false, false, false)];
    if pool.functions.iter().any(|it| it.behind_gateway) {
        all.extend([(false, true, false), (false, false, true), (false, true, true)]);
    }
    all.into_iter().map(family).collect()
}

/// One workload on one pool.
#[derive(Clone, Copy)]
pub struct Comparison<'a> {
    /// The functions.
    pub pool: &'a Pool,
    /// Their load.
    pub workload: &'a LoadProfile,
    /// The same seed gives every controller the same requests.
    pub seed: u64,
    /// Advances by one step for each run.
    pub progress: &'a dyn Progress,
}

impl Comparison<'_> {
    /// The core-hours of this mean cost over the whole workload.
    pub fn core_hours(&self, cpu: Cores) -> f64 {
        cpu.0 * self.workload.end.seconds() / 3600.0
    }

    /// Replays the workload under one candidate.
    pub fn run(&self, (mut controller, setting): Candidate) -> Result<Outcome, PoolError> {
        let score = replay(self.pool, self.workload, &mut *controller, &[], self.seed)?;
        self.progress.step();
        Ok(Outcome { setting, score, sweep: Vec::new() })
    }

    /// Finds the cheapest setting that reaches the attainment `goal`, on other random arrivals than the final run. Also
    /// returns every setting that was tried.
    pub fn tune(&self, families: &[Family<'_>], goal: f64) -> (Candidate, Vec<Trial>) {
        let trial = |candidate, seed| match (Self { seed, ..*self }).run(candidate) {
            Ok(Outcome { setting, score, .. }) => {
                let core_hours = self.core_hours(score.cpu());
                Trial { setting, core_hours, attainment: score.attainment() }
            }
            // The final run of the chosen setting reports this error.
            Err(error) => Trial { setting: error.to_string(), core_hours: 0.0, attainment: 0.0 },
        };
        tuning::tune(families, goal, self.seed, trial)
    }

    /// Tunes a controller, and replays the workload at the chosen setting.
    pub fn run_tuned(&self, families: &[Family<'_>], goal: f64) -> Result<Outcome, PoolError> {
        let (candidate, sweep) = self.tune(families, goal);
        Ok(Outcome { sweep, ..self.run(candidate)? })
    }

    /// Replays the workload under a policy, with no tuning.
    pub fn run_policy(&self, policy: &Policy, thrift: Thrift) -> Result<Outcome, PoolError> {
        let agents = Agents::new(policy, self.pool, thrift);
        self.run(match policy.method {
            Method::Shared => {
                (Box::new(Rationed::new(agents, self.pool)), format!("thrift {}", thrift.0))
            }
            _ => (Box::new(agents), format!("trained for {} steps", policy.steps)),
        })
    }

    /// Replays each function with the whole pool to itself, under the policy that `train` returns for that pool.
    pub fn run_isolated(
        &self,
        train: impl Fn(&Pool) -> Result<Policy, PoolError> + Sync,
    ) -> Result<Outcome, PoolError> {
        let alone = |function: usize| {
            let pool = &self.pool.only(function);
            Ok(Comparison { pool, ..*self }.run_policy(&train(pool)?, Thrift::USUAL)?.score)
        };
        let scores: Vec<Score> =
            (0..self.pool.functions.len()).into_par_iter().map(alone).collect::<Result<_, _>>()?;
        let steps = 0..scores.first().map_or(0, |it| it.timeline.len());
        let score = Score {
            peak_requested: scores.iter().map(|it| it.peak_requested).fold(Cores::ZERO, Cores::max),
            timeline: steps.map(|at| scores.iter().map(|it| it.timeline[at]).sum()).collect(),
            functions: scores.into_iter().flat_map(|it| it.functions).collect(),
        };
        let setting = "each function has the pool to itself".into();
        Ok(Outcome { setting, score, sweep: Vec::new() })
    }
}
