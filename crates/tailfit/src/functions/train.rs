//! `tailfit functions train`.

use anyhow::{Result, ensure};
use tailfit_core::{Warning, stats};
use tailfit_functions::agents::{Method, Policy, TrainingConfig};
use tailfit_report::functions::Trained;

use super::load;
use crate::args::functions::Train;
use crate::progress::stage;
use crate::text::Text;
use crate::{files, output};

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

    let rounds = args.rounds.map_or(method.usual_rounds(pool.functions.len()), |it| it as usize);
    let config =
        TrainingConfig { pool, workload, reward: args.reward(), rounds, seed: args.seed.seed };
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
    files::save(&args.save, &policy.to_bytes()?)?;

    let result = Trained { method: method.name(), steps: policy.steps, rewards };
    output::show(args.format.get(), &result, &warnings, |it| {
        let tenth = it.rewards.len().div_ceil(10);
        let [first, last] = [0, it.rewards.len() - tenth]
            .map(|from| stats::mean(it.rewards[from..][..tenth].iter().copied()));
        Text::default().lines([
            format!("{} has learned from {} decisions. Its mean reward went from {first:.3} to {last:.3}.", it.method, it.steps),
            format!("The policy is in {}. Replay it on other hours before you rely on it.", args.save.display()),
        ])
    })
}
