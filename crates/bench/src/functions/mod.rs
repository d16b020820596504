//! The benchmarks for functions, and the Azure data that they share.

pub mod changes;
pub mod paper;
pub mod rivals;
pub mod short;
pub mod update;

use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tailfit_core::progress::Silent;
use tailfit_core::scoring::TIME_OUT;
use tailfit_core::{FunctionConfig, LoadProfile, Millis, PoolConfig, stats};
use tailfit_functions::agents::{Method, Policy, Reward, Thrift, TrainingConfig};
use tailfit_functions::comparison::{Candidate, Comparison};
use tailfit_functions::{Pool, Score, USUAL_HEADROOM};
use tailfit_inputs::{Source, read_functions, read_workload};

use crate::apps::Data;
use crate::store::Store;

const SEEDS: [u64; 5] = [0, 1, 2, 3, 4];
/// The CPU fractions of six measured Lambda functions, assigned to the functions in turn.
const CPU_FRACTIONS: [f64; 6] = [0.56, 1.0, 1.0, 0.49, 1.0, 1.0];
const TRAINED_ON: [&str; 5] = ["steady_2", "trend_3", "periodic_3", "irregular_1", "burst_1"];
const HALF: Millis = Millis::from_seconds(4.0 * 3600.0);
/// Multiples of the peak demand.
const SHORT_POOLS: [f64; 2] = [0.6, 0.8];
const CURVE_POINTS: usize = 10;

pub struct Azure<'a> {
    data: &'a Data,
    store: &'a Store,
    functions: Vec<FunctionConfig>,
    whole: LoadProfile,
    training: LoadProfile,
    test: LoadProfile,
}

/// What is kept of a score.
#[derive(Clone, Serialize, Deserialize)]
struct Summary {
    cores: f64,
    /// In percent.
    missed: f64,
    /// The same where every request counts alike, and not every function.
    missed_of_all: f64,
    /// Each function's p99. An infinite p99 counts as one minute.
    p99_ms: Vec<f64>,
}

impl From<Score> for Summary {
    fn from(score: Score) -> Self {
        let p99_ms =
            score.functions.iter().filter_map(|it| Some(it.p99?.min(TIME_OUT).0)).collect();
        let requests: usize = score.functions.iter().map(|it| it.requests).sum();
        let in_time: f64 =
            score.functions.iter().filter_map(|it| Some(it.attainment? * it.requests as f64)).sum();
        let [missed, missed_of_all] =
            [score.attainment(), in_time / requests as f64].map(|it| 100.0 * (1.0 - it));
        Self { cores: score.cpu().0, missed, missed_of_all, p99_ms }
    }
}

fn mean(runs: &[Summary], of: fn(&Summary) -> f64) -> f64 {
    stats::mean(runs.iter().map(of))
}

/// The cells of cost and of misses.
fn cells(runs: &[Summary]) -> String {
    let [cores, missed] = [|it: &Summary| it.cores, |it: &Summary| it.missed]
        .map(|of| crate::spread(runs.iter().map(of), 2));
    format!("{cores} | {missed}")
}

fn source(data: &Data, name: &str) -> Source {
    data.0.join("functions").join(name).as_path().into()
}

fn new_comparison<'a>(pool: &'a Pool, workload: &'a LoadProfile, seed: u64) -> Comparison<'a> {
    Comparison { pool, workload, seed, progress: &Silent }
}

fn play(pool: &Pool, workload: &LoadProfile, candidate: Candidate, seed: u64) -> Result<Summary> {
    Ok(new_comparison(pool, workload, seed).run(candidate)?.score.into())
}

fn run_policy(pool: &Pool, workload: &LoadProfile, policy: &Policy, seed: u64) -> Result<Score> {
    Ok(new_comparison(pool, workload, seed).run_policy(policy, Thrift::USUAL)?.score)
}

fn sized(functions: Vec<FunctionConfig>, workload: &LoadProfile, gateway: bool) -> Result<Pool> {
    Ok(Pool::new(&PoolConfig::without_nodes(functions, gateway))?
        .sized_for(workload, USUAL_HEADROOM))
}

/// A trained policy, with its training time and learning curve.
#[derive(Serialize, Deserialize)]
struct Trained {
    bytes: Vec<u8>,
    seconds: f64,
    /// The training steps, and the results on the test hours, at each checkpoint. They do not influence training.
    curve: Vec<(u64, Summary)>,
}

impl<'a> Azure<'a> {
    pub fn read(data: &'a Data, store: &'a Store) -> Result<Self> {
        let rows = read_functions(&source(data, "azure-functions.csv"), &mut Vec::new())?;
        let with_fraction = rows.into_iter().zip(CPU_FRACTIONS.into_iter().cycle());
        let functions = with_fraction
            .map(|(row, cpu_fraction)| FunctionConfig { cpu_fraction, ..row.function })
            .collect();
        let whole = read_workload(&source(data, "azure-invocations.csv"), &mut Vec::new())?;
        let (training, test) = (whole.part(Millis::ZERO, HALF), whole.part(HALF, whole.end));
        Ok(Self { data, store, functions, whole, training, test })
    }

    fn pool(&self, is_wanted: impl Fn(&str) -> bool, gateway: bool) -> Result<Pool> {
        let functions = self.functions.iter().filter(|it| is_wanted(&it.name));
        sized(functions.cloned().collect(), &self.whole, gateway)
    }

    fn five(&self) -> Result<Pool> {
        self.pool(|name| TRAINED_ON.contains(&name), true)
    }

    fn config<'b>(&'b self, pool: &'b Pool, method: Method, seed: u64) -> TrainingConfig<'b> {
        let rounds = method.usual_rounds(pool.functions.len());
        TrainingConfig { pool, workload: &self.training, reward: Reward::default(), rounds, seed }
    }

    /// Trains on the five functions, in the training hours.
    fn trained(&self, method: Method, reward: Reward, rounds: usize, seed: u64) -> Result<Trained> {
        self.store.value(&format!("functions: {method:?} {reward:?} {rounds} {seed}"), || {
            let pool = self.five()?;
            let config = TrainingConfig { reward, rounds, ..self.config(&pool, method, seed) };
            let (started, mut checkpoints, mut round) = (Instant::now(), Vec::new(), 0);
            let policy = config.train(method, &mut |policy, _| {
                round += 1;
                checkpoints
                    .extend((round % (config.rounds / CURVE_POINTS) == 0).then(|| policy.clone()));
            })?;
            let seconds = started.elapsed().as_secs_f64();
            let point =
                |it: &Policy| Ok((it.steps, run_policy(&pool, &self.test, it, seed)?.into()));
            let curve = checkpoints.iter().map(point).collect::<Result<_>>()?;
            Ok(Trained { bytes: policy.to_bytes()?, seconds, curve })
        })
    }

    fn usual(&self, method: Method, seed: u64) -> Result<Trained> {
        self.trained(method, Reward::default(), method.usual_rounds(TRAINED_ON.len()), seed)
    }

    /// A shared policy for each seed.
    fn shared_policies(&self) -> Result<Vec<Policy>> {
        let policy = |seed| Ok(Policy::from_bytes(&self.usual(Method::Shared, seed)?.bytes)?);
        SEEDS.into_iter().map(policy).collect()
    }

    pub fn ship(&self) -> Result<()> {
        let path = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("../functions/src/agents/shipped.safetensors");
        crate::store::write_whole(&path, &self.usual(Method::Shared, 0)?.bytes)
    }
}
