//! `tailfit functions replay`.

use anyhow::{Result, ensure};
use clap::ValueEnum;
use tailfit_core::naming::listed;
use tailfit_core::tuning::{MOST_TRIALS, TUNED_ATTAINMENT};
use tailfit_core::{Millis, Warning, Workload};
use tailfit_functions::agents::{Agents, Course, Method, Policy, Reward, Thrift};
use tailfit_functions::contest::{self, Contest, Family, Outcome};
use tailfit_functions::rivals::OpenWhisk;
use tailfit_functions::{Misfit, Pool};
use tailfit_report::html;
use tailfit_report::replay::length;

use super::{load, result};
use crate::args::functions::{Replay, Rival};
use crate::progress::Reporter;
use crate::{output, page};

/// A longer workload costs decisions even where it has no requests.
const MOST_FUNCTION_DAYS: f64 = 60.0;
const MINUTE: Millis = Millis::from_seconds(60.0);

pub fn run(args: &Replay) -> Result<()> {
    let inputs = args.policy.iter().chain([&args.files.config, &args.files.workload]);
    args.report.report.as_ref().map_or(Ok(()), |path| output::check_writable(path, inputs))?;
    let mut warnings = Vec::new();
    let (pool, workload) = args.files.load(&mut warnings)?;
    let policy = load::policy(args.policy.as_deref())?;
    if let Some(path) = &args.policy {
        let unserved: Vec<&str> = pool
            .functions
            .iter()
            .map(|it| it.name.as_str())
            .filter(|it| !policy.serves(it))
            .collect();
        let lack = format!("{}: has no agent for {}", path.display(), listed(&unserved));
        ensure!(
            unserved.len() < pool.functions.len(),
            "{lack}. A policy of {} serves only the functions that it was trained on",
            policy.method.name()
        );
        warnings.extend(
            (!unserved.is_empty()).then(|| {
                Warning::new("agents-missing", format!("{lack}, which get the safe rule."))
            }),
        );
    }
    let workload = busiest(workload, pool.functions.len(), args.budget, &mut warnings);

    let stage = Stage {
        args,
        contest: Contest { pool: &pool, workload: &workload, seed: args.seed.seed, on_run: &|| {} },
    };
    let mut played = vec![(policy.method.name().to_owned(), stage.policy(&policy)?)];
    for rival in args.rivals() {
        let name = rival.to_possible_value().map(|it| it.get_name().to_owned()).unwrap_or_default();
        if name != played[0].0 {
            played.extend(stage.rival(rival)?.map(|outcome| (name, outcome)));
        }
    }
    let result = result::of(&stage.contest, played);
    let short = listed(
        result.controllers.iter().filter(|it| it.tuning_reached == Some(false)).map(|it| &it.name),
    );
    let message = format!(
        "No setting of {short} served 99% of requests in time, so costs are not compared at equal attainment."
    );
    warnings.extend((!short.is_empty()).then(|| Warning::new("rival-falls-short", message)));
    let written =
        page::save(args.report.report.as_deref(), || html::functions(&result, &warnings))?;
    output::show(args.format.get(), &result, &warnings, result::render)?;
    written.announce();
    Ok(())
}

/// The workload, or as long a stretch as the budget allows about its peak.
pub fn busiest(
    workload: Workload,
    functions: usize,
    budget: f64,
    warnings: &mut Vec<Warning>,
) -> Workload {
    let requests = |it: &Workload| it.mean(Millis::ZERO, it.end).0 * it.end.seconds();
    let longest = MINUTE * 1440.0 * MOST_FUNCTION_DAYS / functions as f64;
    let rows = workload.rows.iter().zip(workload.totals());
    let peak =
        rows.max_by(|a, b| a.1.0.total_cmp(&b.1.0)).map_or(Millis::ZERO, |((start, _), _)| *start);
    let (mut part, mut from) = (workload.clone(), Millis::ZERO);
    while (requests(&part) > budget || part.end > longest) && part.end > MINUTE {
        let length = MINUTE * (part.end / MINUTE * 0.8).floor().max(1.0);
        from = (peak - length / 2.0).min(workload.end - length).max(Millis::ZERO);
        part = workload.part(from, from + length);
    }
    if part.end < workload.end {
        let [played, whole, from] = [part.end, workload.end, from].map(|it| length(it.seconds()));
        let message = format!(
            "Of the workload's {whole}, only the {played} about its peak are played, from {from} on.{}",
            if requests(&workload) > budget { " A larger --budget plays more." } else { "" }
        );
        warnings.push(Warning::new("replay-partial", message));
    }
    part
}

struct Stage<'a> {
    args: &'a Replay,
    contest: Contest<'a>,
}

impl Stage<'_> {
    fn tuned(&self, label: &'static str, families: &[Family<'_>]) -> Result<Outcome, Misfit> {
        Reporter::during(label, families.len() * MOST_TRIALS + 1, |on_run| {
            Contest { on_run, ..self.contest }.play_tuned(families, TUNED_ATTAINMENT)
        })
    }

    fn policy(&self, policy: &Policy) -> Result<Outcome, Misfit> {
        match (policy.method, self.args.thrift) {
            (Method::Shared, None) => self.tuned(
                "Tuning ma-ppo",
                &contest::by_thrift(|thrift| Agents::new(policy, self.contest.pool, thrift)),
            ),
            (_, thrift) => self.contest.play_policy(policy, thrift.unwrap_or(Thrift::USUAL)),
        }
    }

    fn rounds(&self) -> usize {
        self.args
            .rounds
            .map_or(Method::Ppo.usual_rounds(self.contest.pool.functions.len()), |it| it as usize)
    }

    fn train(
        &self,
        method: Method,
        pool: &Pool,
        step: &(dyn Fn() + Sync),
    ) -> Result<Policy, Misfit> {
        let Contest { workload, seed, .. } = self.contest;
        Course { pool, workload, reward: Reward::default(), rounds: self.rounds(), seed }
            .train(method, &mut |_, _| step())
    }

    /// `None` for what is no controller.
    fn rival(&self, rival: Rival) -> Result<Option<Outcome>> {
        let pool = self.contest.pool;
        let trained = |label, method| {
            self.policy(&Reporter::during(label, self.rounds(), |step| {
                self.train(method, pool, step)
            })?)
        };
        let outcome = match rival {
            Rival::MaPpo => self.policy(&Policy::shipped()?),
            Rival::Ppo => trained("Training ppo", Method::Ppo),
            Rival::MaPpoPaper => trained("Training ma-ppo-paper", Method::MaPpo),
            Rival::Isolated => Reporter::during(
                "Training isolated",
                self.rounds() * pool.functions.len(),
                |step| self.contest.play_isolated(|alone| self.train(Method::Ppo, alone, step)),
            ),
            Rival::Ensure => self.tuned("Tuning ensure", &contest::ensure(pool)),
            Rival::Knative => self.tuned("Tuning knative", &contest::knative()),
            Rival::Queueing => self.tuned("Tuning queueing", &contest::queueing(pool)),
            Rival::Openwhisk => {
                self.contest.play((Box::new(OpenWhisk), "on demand, keep-alive 10 min".into()))
            }
            Rival::All => return Ok(None),
        };
        Ok(Some(outcome?))
    }
}
