//! Times one update of PPO, on one thread.

use anyhow::Result;
use serde_json::json;
use tailfit_core::hash;
use tailfit_functions::ppo::{ActorCritic, Ending, Environment, PpoConfig, Trainer};

use crate::solver::least_time;

/// As in the paper's MA-PPO.
const INPUTS: usize = 11;
const ACTIONS: usize = 7;
const STEPS: usize = 2048;

/// Observations and rewards that mean nothing.
struct Noise(u64, Vec<Vec<f32>>);

impl Environment for Noise {
    fn observations(&self) -> &[Vec<f32>] {
        &self.1
    }

    fn step(&mut self, _: &[usize]) -> (Vec<f32>, Option<Ending>) {
        self.reset();
        (vec![hash::unit(self.0) as f32], None)
    }

    fn reset(&mut self) {
        self.0 = hash::mix(self.0, 0);
        self.1 =
            vec![(0..INPUTS as u64).map(|at| hash::unit(hash::mix(self.0, at)) as f32).collect()];
    }
}

pub fn run() -> Result<()> {
    let PpoConfig { epochs, batch, .. } = PpoConfig::default();
    let round = |epochs| {
        let config = PpoConfig { epochs, horizon: STEPS, ..PpoConfig::default() };
        let noise = Noise(0, vec![vec![0.0; INPUTS]]);
        let mut trainer =
            Trainer::new(vec![ActorCritic::new(INPUTS, ACTIONS, 0)], vec![noise], config, 0);
        least_time(3, || _ = trainer.round())
    };
    // Subtracting a round with no epochs leaves out the rollout's time.
    let one_thread = rayon::ThreadPoolBuilder::new().num_threads(1).build()?;
    let update_ms = one_thread.install(|| round(epochs) - round(0));
    let result = json!({"shape": [INPUTS, ACTIONS], "steps": STEPS, "epochs": epochs, "batch": batch, "update_ms": update_ms});
    println!("{result}");
    Ok(())
}
