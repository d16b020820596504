//! `tailfit functions replay`.

use anyhow::{Result, ensure};
use clap::ValueEnum;
use tailfit_core::Warning;
use tailfit_core::progress::{Progress, Silent};
use tailfit_core::prose::listed;
use tailfit_core::tuning::{MOST_TRIALS, TUNED_ATTAINMENT};
use tailfit_functions::agents::{Agents, Method, Policy, Reward, Thrift, TrainingConfig};
use tailfit_functions::comparison::{self, Comparison, Family, Outcome};
use tailfit_functions::rivals::OpenWhisk;
use tailfit_functions::{Pool, PoolError};
use tailfit_report::figures::percent;
use tailfit_report::html;

use super::{load, result};
use crate::args::functions::{Replay, Rival};
use crate::progress::stage;
use crate::{output, page};

pub fn run(args: &Replay) -> Result<()> {
    let inputs = args.policy.iter().chain([&args.files.config, &args.files.workload]);
    args.report.check(inputs)?;
    let mut warnings = Vec::new();
    let (pool, workload) = args.files.load(&mut warnings)?;
    let policy = load::policy(args.policy.as_deref())?;
    if let Some(path) = &args.policy {
        let names = pool.functions.iter().map(|it| it.name.as_str());
        let unserved: Vec<&str> = names.filter(|it| !policy.serves(it)).collect();
        let lack = format!("{}: has no agent for {}", path.display(), listed(&unserved));
        ensure!(
            unserved.len() < pool.functions.len(),
            "{lack}. A policy of {} serves only the functions that it was trained on",
            policy.method.name()
        );
        let message = format!("{lack}, which get the safe rule.");
        warnings.extend((!unserved.is_empty()).then(|| Warning::new("agents-missing", message)));
    }
    let workload = load::busiest(workload, pool.functions.len(), args.budget, &mut warnings);

    let comparison =
        Comparison { pool: &pool, workload: &workload, seed: args.seed.seed, progress: &Silent };
    let rounds =
        args.rounds.map_or(Method::Ppo.usual_rounds(pool.functions.len()), |it| it as usize);
    let runner = Runner { comparison, thrift: args.thrift, rounds };
    let mut played = vec![(policy.method.name().to_owned(), runner.policy(&policy)?)];
    for rival in args.rivals() {
        let name = rival.to_possible_value().map(|it| it.get_name().to_owned()).unwrap_or_default();
        if name != played[0].0 {
            played.extend(runner.rival(rival)?.map(|outcome| (name, outcome)));
        }
    }
    let has_shipped = args.rivals().iter().any(|it| matches!(it, Rival::MaPpo | Rival::Shipped));
    if args.thrift.is_some() && policy.method != Method::Shared && !has_shipped {
        warnings.push(Warning::new("flags-ignored", "--thrift applies only to ma-ppo."));
    }
    let result = result::of(&runner.comparison, played);
    let short = listed(
        result.controllers.iter().filter(|it| it.tuning_reached == Some(false)).map(|it| &it.name),
    );
    let message = format!(
        "No setting of {short} served {} of requests in time, so costs are not compared at equal attainment.",
        percent(TUNED_ATTAINMENT)
    );
    warnings.extend((!short.is_empty()).then(|| Warning::new("rival-falls-short", message)));
    let report = args.report.report.as_deref();
    page::save(report, || html::functions(&result, &warnings))?;
    output::show(args.format.get(), &result, &warnings, result::render)?;
    page::announce(report);
    Ok(())
}

struct Runner<'a> {
    comparison: Comparison<'a>,
    thrift: Option<Thrift>,
    rounds: usize,
}

impl Runner<'_> {
    fn tuned(&self, label: &'static str, families: &[Family<'_>]) -> Result<Outcome, PoolError> {
        stage(label, families.len() * MOST_TRIALS + 1, |progress| {
            Comparison { progress, ..self.comparison }.run_tuned(families, TUNED_ATTAINMENT)
        })
    }

    fn policy(&self, policy: &Policy) -> Result<Outcome, PoolError> {
        match (policy.method, self.thrift) {
            (Method::Shared, None) => {
                // It is never made thriftier than the operator runs it, even where that would still reach the goal.
                let pool = self.comparison.pool;
                let agents = |thrift| Agents::new(policy, pool, thrift);
                self.tuned("Tuning ma-ppo", &comparison::by_thrift(pool, Thrift::USUAL, agents))
            }
            (_, thrift) => self.comparison.run_policy(policy, thrift.unwrap_or(Thrift::USUAL)),
        }
    }

    fn train(
        &self,
        method: Method,
        pool: &Pool,
        progress: &dyn Progress,
    ) -> Result<Policy, PoolError> {
        let Comparison { workload, seed, .. } = self.comparison;
        TrainingConfig { pool, workload, reward: Reward::default(), rounds: self.rounds, seed }
            .train(method, &mut |_, _| progress.step())
    }

    /// `None` for `Rival::All`, which is not a controller.
    fn rival(&self, rival: Rival) -> Result<Option<Outcome>> {
        let pool = self.comparison.pool;
        let trained = |label, method| {
            self.policy(&stage(label, self.rounds, |progress| self.train(method, pool, progress))?)
        };
        let outcome = match rival {
            Rival::MaPpo | Rival::Shipped => self.policy(&Policy::shipped()?),
            Rival::Ppo => trained("Training ppo", Method::Ppo),
            Rival::MaPpoPaper => trained("Training ma-ppo-paper", Method::MaPpo),
            Rival::Isolated => {
                stage("Training isolated", self.rounds * pool.functions.len(), |progress| {
                    self.comparison.run_isolated(|alone| self.train(Method::Ppo, alone, progress))
                })
            }
            Rival::Ensure => self.tuned("Tuning ensure", &comparison::ensure(pool)),
            Rival::Knative => self.tuned("Tuning knative", &comparison::knative()),
            Rival::Queueing => self.tuned("Tuning queueing", &comparison::queueing(pool)),
            Rival::Openwhisk => {
                self.comparison.run((Box::new(OpenWhisk), "on demand, keep-alive 10 min".into()))
            }
            Rival::All => return Ok(None),
        };
        Ok(Some(outcome?))
    }
}
