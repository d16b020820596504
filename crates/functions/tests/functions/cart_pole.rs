//! PPO balances the pole of Barto, Sutton and Anderson (1983).

use tailfit_core::{hash, stats};
use tailfit_functions::ppo::*;

const LONGEST: u32 = 500;

struct CartPole {
    /// The cart's place and speed, and the pole's angle and its speed.
    state: [Vec<f32>; 1],
    steps: u32,
    seed: u64,
}

impl CartPole {
    fn new(seed: u64) -> Self {
        let mut environment = Self { state: [Vec::new()], steps: 0, seed };
        environment.reset();
        environment
    }
}

impl Environment for CartPole {
    fn observations(&self) -> &[Vec<f32>] {
        &self.state
    }

    fn step(&mut self, actions: &[usize]) -> (Vec<f32>, Option<Ending>) {
        let (gravity, mass, pole_mass, half_length, tick) = (9.8, 1.1, 0.1, 0.5, 0.02);
        let [place, speed, angle, spin] = self.state[0][..].try_into().unwrap();
        let ((sin, cos), force) = (f32::sin_cos(angle), if actions[0] == 1 { 10.0 } else { -10.0 });
        let push = (force + pole_mass * half_length * spin * spin * sin) / mass;
        let turn = (gravity * sin - cos * push)
            / (half_length * (4.0 / 3.0 - pole_mass * cos * cos / mass));
        let rates = [speed, push - pole_mass * half_length * turn * cos / mass, spin, turn];
        self.state[0].iter_mut().zip(rates).for_each(|(it, rate)| *it += tick * rate);
        self.steps += 1;
        let has_fallen =
            (place + tick * speed).abs() > 2.4 || self.state[0][2].abs() > 12_f32.to_radians();
        let ending = has_fallen
            .then_some(Ending::Terminal)
            .or((self.steps == LONGEST).then_some(Ending::Truncated));
        (vec![1.0], ending)
    }

    fn reset(&mut self) {
        (self.seed, self.steps) = (hash::mix(self.seed, 9), 0);
        self.state[0] =
            (0..4).map(|at| 0.1 * hash::unit(hash::mix(self.seed, at)) as f32 - 0.05).collect();
    }
}

fn mean_return(model: &mut ActorCritic) -> f64 {
    stats::mean((1000..1100).map(|seed| {
        let mut environment = CartPole::new(seed);
        while environment.step(&[model.best(&environment.state[0])]).1.is_none() {}
        environment.steps.into()
    }))
}

fn trained(rounds: usize, seed: u64) -> ActorCritic {
    let environments = (0..8).map(|it| CartPole::new(8 * seed + it)).collect();
    let mut trainer =
        Trainer::new(vec![ActorCritic::new(4, 2, seed)], environments, PpoConfig::default(), seed);
    for _ in 0..rounds {
        trainer.round();
    }
    trainer.models().remove(0)
}

#[test]
fn it_learns_to_balance() {
    for seed in 0..3 {
        let [before, after] = [0, 80].map(|rounds| mean_return(&mut trained(rounds, seed)));
        assert!(before < 400.0 && after >= 475.0, "seed {seed}: {before} to {after}");
    }
}

#[test]
fn the_number_of_threads_changes_nothing() {
    let [one, three] = [1, 3].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        mean_return(&mut pool.install(|| trained(3, 0)))
    });
    assert_eq!(one, three);
}
