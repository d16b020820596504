//! `tailfit functions train`.

use std::path::Path;

use anyhow::{Result, ensure};
use tailfit_core::progress::Silent;
use tailfit_core::{LoadProfile, Millis, Warning, stats};
use tailfit_functions::agents::{Method, Policy, Thrift, TrainingConfig};
use tailfit_functions::comparison::Comparison;
use tailfit_functions::{Pool, Score};
use tailfit_report::figures::requests_met;
use tailfit_report::functions::{HeldOut, Trained};

use super::load;
use crate::args::functions::Train;
use crate::progress::stage;
use crate::text::{Table, Text};
use crate::{files, output};

/// The rest of the workload is held out, to judge the result.
const TRAINED_SHARE: f64 = 0.75;
/// The most requests that a policy is judged on.
const HELD_OUT_REQUESTS: f64 = 3e6;

pub fn run(args: &Train) -> Result<()> {
    files::check_writable(&args.save, [&args.files.config, &args.files.workload])?;
    let mut warnings = Vec::new();
    let (pool, workload) = &args.files.load(&mut warnings)?;
    let start = args.from.as_deref().map(|path| load::policy(Some(path))).transpose()?;
    let learned = start.as_ref().map(|it| it.method);
    let method = args.method.map(Method::from).or(learned).unwrap_or(Method::Shared);
    if let Some((path, learned)) = args.from.as_ref().zip(learned) {
        let (file, own, wanted) = (path.display(), learned.name(), method.name());
        ensure!(learned == method, "{file}: is a policy of {own}, and not of {wanted}");
    }
    if method == Method::Shared && args.alpha.or(args.beta).is_some() {
        let message = "--alpha and --beta are not used, since ma-ppo is rewarded by cost and attainment. To tune it, use --thrift in a replay.";
        warnings.push(Warning::new("flags-ignored", message));
    }

    let cut = workload.end * TRAINED_SHARE;
    let rounds = args.rounds.map_or(method.usual_rounds(pool.functions.len()), |it| it as usize);
    let (earlier, seed) = (&workload.part(Millis::ZERO, cut), args.seed.seed);
    let config = TrainingConfig { pool, workload: earlier, reward: args.reward(), rounds, seed };
    let mut rewards = Vec::new();
    let policy = stage("Training the policy", rounds, |progress| {
        let on_round = &mut |_: &Policy, reward| {
            rewards.push(reward);
            progress.step();
        };
        match start {
            Some(start) => config.continue_from(start, on_round),
            None => config.train(method, on_round),
        }
    })?;

    let later = workload.part(cut, workload.end);
    let later = load::busiest(later, pool.functions.len(), HELD_OUT_REQUESTS, &mut Vec::new());
    let steps = policy.steps;
    let mut judged = vec![Judged::of("trained".into(), policy, pool, &later, seed)?];
    for (name, policy) in incumbents(args, method, pool) {
        judged.push(Judged::of(name, policy, pool, &later, seed)?);
    }
    let best = (0..judged.len()).min_by(|a, b| judged[*a].loss().total_cmp(&judged[*b].loss()));
    let best = best.unwrap_or(0);
    files::save(&args.save, &judged[best].policy.to_bytes()?)?;
    if best > 0 {
        let message = format!(
            "The trained policy did worse than {0} on the held-out hours, so {1} holds {0}.",
            judged[best].name,
            args.save.display()
        );
        warnings.push(Warning::new("training-discarded", message));
    } else if method == Method::Shared && judged.iter().all(|it| it.name != files::SHIPPED) {
        judged.push(Judged::of(files::SHIPPED.into(), Policy::shipped()?, pool, &later, seed)?);
        let message = "The shipped policy does better on the held-out hours. Use it, or train with --from shipped.";
        let is_worse = judged.last().is_some_and(|it| it.loss() < judged[0].loss());
        warnings.extend(is_worse.then(|| Warning::new("shipped-better", message)));
    }

    let held_out = judged.into_iter().map(|it| HeldOut {
        policy: it.name,
        mean_cpu: it.score.cpu(),
        attainment: it.score.attainment(),
    });
    let (held_out, replaced) = (held_out.collect(), best == 0);
    let result = Trained { method: method.name(), steps, rewards, replaced, held_out };
    output::show(args.format.get(), &result, &warnings, |it| render(it, &args.save))
}

/// The policies that a worse one must not replace: the one that training began with, and the one that it would overwrite.
fn incumbents(args: &Train, method: Method, pool: &Pool) -> Vec<(String, Policy)> {
    let overwritten = Some(&args.save).filter(|it| it.is_file() && args.from.as_ref() != Some(it));
    let open = |path: &Path| Some((path.display().to_string(), load::policy(Some(path)).ok()?));
    let is_alike =
        |it: &Policy| it.method == method && pool.functions.iter().all(|own| it.serves(&own.name));
    let paths = args.from.iter().chain(overwritten);
    paths.filter_map(|it| open(it)).filter(|(_, it)| is_alike(it)).collect()
}

/// A policy, with its score on the held-out hours.
struct Judged {
    name: String,
    policy: Policy,
    score: Score,
}

impl Judged {
    fn of(
        name: String,
        policy: Policy,
        pool: &Pool,
        workload: &LoadProfile,
        seed: u64,
    ) -> Result<Self> {
        let comparison = Comparison { pool, workload, seed, progress: &Silent };
        Ok(Self { name, score: comparison.run_policy(&policy, Thrift::USUAL)?.score, policy })
    }

    fn loss(&self) -> f64 {
        self.score.loss(Thrift::USUAL.0).0
    }
}

fn render(result: &Trained, file: &Path) -> Text {
    let tenth = result.rewards.len().div_ceil(10);
    let [first, last] = [0, result.rewards.len() - tenth]
        .map(|from| stats::mean(result.rewards[from..][..tenth].iter().copied()));
    let table = Table::of(&result.held_out)
        .name("POLICY", |it| &it.policy)
        .number("CORES", |it| format!("{:.2}", it.mean_cpu.0))
        .number("IN TIME", |it| requests_met(it.attainment));
    let saved = if result.replaced { "The trained policy" } else { "The better policy" };
    Text::default()
        .line(format!(
            "{} has learned from {} decisions. Its mean reward went from {first:.3} to {last:.3}.",
            result.method, result.steps
        ))
        .line("On the last quarter of the workload, which was not trained on:")
        .table(table)
        .line(format!("{saved} is in {}.", file.display()))
}
