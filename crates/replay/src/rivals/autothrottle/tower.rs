//! Autothrottle's contextual bandit, which picks a throttle target for each of two groups of services.

use std::collections::BTreeMap;

use rand::RngExt;
use tailfit_core::{Rps, stats};
use tailfit_learn::{Random, random};

const TARGETS: [f64; 9] = [0.0, 0.02, 0.04, 0.06, 0.10, 0.15, 0.20, 0.25, 0.30];
const ACTIONS: usize = TARGETS.len() * TARGETS.len();
const HIDDEN: usize = 3;
const DRAWS: usize = 10_000;
const LEARNING_RATE: f64 = 0.5;
/// The paper rounds to 20 requests a second, for loads of about this many times that.
const BINS: f64 = 20.0;
const EXPLORATION: f64 = 0.5;

/// How one minute went.
#[derive(Clone, Copy, Debug)]
pub(super) enum Minute {
    /// With this many cores.
    Met(f64),
    /// With this latency.
    Missed(f64),
}

#[derive(Clone, Debug)]
pub(super) struct Tower {
    peak: Rps,
    /// Each minute's load, as a bin, with its action and result.
    history: Vec<(u32, usize, Minute)>,
    action: usize,
    minutes: usize,
    /// How many minutes it takes random actions. It then explores near the best action for as many minutes.
    trying: usize,
    random: Random,
}

impl Tower {
    pub fn new(peak: Rps, warm_up_minutes: usize, seed: u64) -> Self {
        let trying = warm_up_minutes / 2;
        Self { peak, history: Vec::new(), action: 0, minutes: 0, trying, random: random(seed) }
    }

    /// The two groups' targets.
    pub fn targets(&self) -> [f64; 2] {
        [TARGETS[self.action / TARGETS.len()], TARGETS[self.action % TARGETS.len()]]
    }

    /// Records a minute under the current action, and chooses the next action.
    pub fn step(&mut self, rate: Rps, minute: Minute) {
        self.minutes += 1;
        let (bin, is_trying) =
            ((rate / self.peak * BINS).round() as u32, self.minutes <= self.trying);
        // A random action is held for two minutes, and the second is scored.
        if is_trying && self.minutes % 2 == 1 {
            return;
        }
        self.history.push((bin, self.action, minute));
        self.action = if is_trying { self.least_tried() } else { self.best(bin) };
        if !is_trying && self.minutes <= 2 * self.trying && self.random.random_bool(EXPLORATION) {
            let (row, column, side) =
                (self.action / TARGETS.len(), self.action % TARGETS.len(), TARGETS.len());
            let (above, left) = (row.wrapping_sub(1), column.wrapping_sub(1));
            let moves = [(above, column), (row + 1, column), (row, left), (row, column + 1)];
            let inside = moves.iter().filter(|it| it.0 < side && it.1 < side);
            let near: Vec<usize> = inside.map(|it| it.0 * side + it.1).collect();
            self.action = near[self.random.random_range(0..near.len())];
        }
    }

    fn least_tried(&mut self) -> usize {
        let mut tries = [0; ACTIONS];
        self.history.iter().for_each(|(_, action, _)| tries[*action] += 1);
        let least = tries.iter().min().copied().unwrap_or(0);
        let rare: Vec<usize> = (0..ACTIONS).filter(|action| tries[*action] == least).collect();
        rare[self.random.random_range(0..rare.len())]
    }

    /// The median cost of each bin and action: from 0 to 1 by CPU if met, and from 2 to 3 by latency if not.
    fn costs(&self) -> Vec<((u32, usize), f64)> {
        let kind = |minute: &Minute| match *minute {
            Minute::Met(cpu) => (0, cpu),
            Minute::Missed(latency) => (1, latency),
        };
        let mut ranges = [(f64::INFINITY, f64::NEG_INFINITY); 2];
        for (kind, value) in self.history.iter().map(|it| kind(&it.2)) {
            ranges[kind] = (ranges[kind].0.min(value), ranges[kind].1.max(value));
        }
        let mut groups: BTreeMap<(u32, usize), Vec<f64>> = BTreeMap::new();
        for (bin, action, minute) in &self.history {
            let (kind, value) = kind(minute);
            let (low, high) = ranges[kind];
            let scaled = if high > low { (value - low) / (high - low) } else { 0.5 };
            groups.entry((*bin, *action)).or_default().push(2.0 * kind as f64 + scaled);
        }
        let median =
            |(key, mut costs): (_, Vec<f64>)| Some((key, stats::quantile(&mut costs, 0.5)?));
        groups.into_iter().filter_map(median).collect()
    }

    /// Trains a fresh regressor for each action that has been tried, and takes the cheapest.
    fn best(&mut self, bin: u32) -> usize {
        let (costs, context) = (self.costs(), |bin: u32| 2.0 * f64::from(bin) / BINS - 1.0);
        let mut regressors: Vec<Option<Regressor>> = vec![None; ACTIONS];
        for _ in 0..DRAWS {
            let ((bin, action), cost) = costs[self.random.random_range(0..costs.len())];
            let new = || Regressor::new(&mut self.random);
            regressors[action].get_or_insert_with(new).learn(context(bin), cost);
        }
        let tried = regressors.iter().enumerate().filter_map(|(at, it)| Some((at, it.as_ref()?)));
        let predicted = tried.map(|(at, it)| (at, it.predict(context(bin)).0));
        predicted.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(action, _)| action)
    }
}

/// One input, one hidden layer of tanh, and AdaGrad.
#[derive(Clone)]
struct Regressor {
    /// For each hidden unit its weight, bias and output weight, and then the output's bias.
    weights: [f64; 3 * HIDDEN + 1],
    squares: [f64; 3 * HIDDEN + 1],
}

impl Regressor {
    fn new(random: &mut Random) -> Self {
        let weights = std::array::from_fn(|_| random.random_range(-0.3..0.3));
        Self { weights, squares: [1e-6; 3 * HIDDEN + 1] }
    }

    /// The output, and its slope in each weight.
    fn predict(&self, input: f64) -> (f64, [f64; 3 * HIDDEN + 1]) {
        let (mut output, mut slopes) = (self.weights[3 * HIDDEN], [1.0; 3 * HIDDEN + 1]);
        for (unit, slopes) in self.weights.chunks_exact(3).zip(slopes.chunks_exact_mut(3)) {
            let hidden = (unit[0] * input + unit[1]).tanh();
            let through = unit[2] * (1.0 - hidden * hidden);
            output += unit[2] * hidden;
            slopes.copy_from_slice(&[through * input, through, hidden]);
        }
        (output, slopes)
    }

    fn learn(&mut self, input: f64, cost: f64) {
        let (output, slopes) = self.predict(input);
        let pairs = self.weights.iter_mut().zip(&mut self.squares);
        for ((weight, square), slope) in pairs.zip(slopes) {
            let gradient = (output - cost) * slope;
            *square += gradient * gradient;
            *weight -= LEARNING_RATE * gradient / square.sqrt();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_tries_every_action_and_then_keeps_to_the_cheapest_that_meets_the_objective() {
        let mut tower = Tower::new(Rps(400.0), 400, 0);
        for _ in 0..410 {
            let [first, second] = tower.targets();
            let is_met = first <= 0.1 && second <= 0.2;
            let met = Minute::Met(2.0 - first - second);
            tower.step(Rps(200.0), if is_met { met } else { Minute::Missed(500.0) });
        }
        let first = &tower.history[..ACTIONS];
        assert!((0..ACTIONS).all(|action| first.iter().any(|it| it.1 == action)));
        assert_eq!(tower.targets(), [0.1, 0.2]);
    }
}
