//! Real series of memory, with limits and leaks added.

use anyhow::Result;
use tailfit_core::{HOUR, Millis, hash};
use tailfit_failures::exhaustion::Sample;
use tailfit_inputs::read_history;

use crate::apps::Data;

/// A limit is this many times a series' peak.
pub const LIMITS: [f64; 2] = [1.02, 2.0];
pub const LEAK_HOURS: [f64; 2] = [2.0, 48.0];
/// A series is cut at a gap of more slots than this.
const LONGEST_GAP: f64 = 12.0;
/// A shorter series is left out, since a leak of two days would not fit.
const FEWEST_HOURS: f64 = 24.0;

pub struct Dice(pub u64);

impl Dice {
    pub fn unit(&mut self) -> f64 {
        self.0 = hash::mix(self.0, 0);
        hash::unit(self.0)
    }

    pub fn uniform(&mut self, [low, high]: [f64; 2]) -> f64 {
        low + (high - low) * self.unit()
    }

    pub fn log_uniform(&mut self, range: [f64; 2]) -> f64 {
        self.uniform(range.map(f64::ln)).exp()
    }

    pub fn below(&mut self, count: usize) -> usize {
        (self.unit() * count as f64) as usize
    }
}

/// One workload's memory in mebibytes, and its CPU in cores.
#[derive(Clone)]
pub struct Series {
    pub name: String,
    pub slot: Millis,
    pub memory: Vec<f32>,
    pub cpu: Vec<f32>,
}

/// A series that leaks from `onset` on. Its last sample is the first at the limit.
pub struct Leak {
    pub samples: Vec<Sample>,
    pub onset: usize,
}

impl Leak {
    pub fn death(&self) -> usize {
        self.samples.len() - 1
    }
}

/// The series of both files, for training and for the test. Workloads go to the two in turn, in the order of their names.
pub fn read(data: &Data) -> Result<[Vec<Series>; 2]> {
    let (mut parts, mut number) = ([Vec::new(), Vec::new()], 0);
    for file in ["borg-jobs.csv.gz", "openshift-containers.csv.gz"] {
        let history = read_history(&data.0.join("history").join(file).as_path().into())?;
        for (id, pod) in
            history.containers.iter().filter_map(|(id, pods)| Some((id, pods.first()?)))
        {
            let slot = pod.memory.step();
            let cpu = std::collections::BTreeMap::from_iter(
                pod.cpu.points().map(|(time, it)| (time.0 as i64, it as f32)),
            );
            let points = Vec::from_iter(pod.memory.points());
            let runs = points.chunk_by(|a, b| (b.0 - a.0) / slot <= LONGEST_GAP);
            for run in runs.filter(|it| slot * it.len() as f64 >= HOUR * FEWEST_HOURS) {
                let memory = run.iter().map(|it| it.1 as f32).collect();
                let cpu = run
                    .iter()
                    .map(|it| cpu.get(&(it.0.0 as i64)).copied().unwrap_or(f32::NAN))
                    .collect();
                parts[number % 2].push(Series { name: id.workload.clone(), slot, memory, cpu });
            }
            number += 1;
        }
    }
    Ok(parts)
}

impl Series {
    pub fn peak(&self) -> f32 {
        self.memory.iter().copied().fold(0.0, f32::max)
    }

    /// Under a limit of this many times its peak.
    pub fn under(&self, limit: f64) -> Vec<Sample> {
        let limit = self.peak() * limit as f32;
        let sample = |(at, (memory, cpu)): (usize, (&f32, &f32))| Sample {
            cpu: *cpu,
            ..Sample::of_memory(at as f32, memory / limit)
        };
        self.memory.iter().zip(&self.cpu).enumerate().map(sample).collect()
    }

    /// Adds a steady leak that reaches the limit in about `slots`, from a random onset. `None` if it does not fit, or a
    /// peak of the series ends it in under `fewest` slots.
    pub fn leaking(
        &self,
        limit: f64,
        [fewest, slots]: [usize; 2],
        dice: &mut Dice,
    ) -> Option<Leak> {
        let mut samples = self.under(limit);
        let onset = dice.below(samples.len().checked_sub(slots + 1)?);
        let rise = (1.0 - samples[onset + slots].resident) / slots as f32 * 1.0001;
        for (elapsed, sample) in samples[onset..].iter_mut().enumerate() {
            sample.resident = (sample.resident + rise * elapsed as f32).min(1.0);
            sample.working_set = sample.resident;
        }
        samples.truncate(samples.iter().position(|it| it.resident >= 1.0)? + 1);
        (samples.len() > onset + fewest).then_some(Leak { samples, onset })
    }

    /// A leak as the benchmark draws it: its limit uniformly, and its length uniformly in the logarithm.
    pub fn usual_leak(&self, dice: &mut Dice) -> Option<Leak> {
        let hours = [LEAK_HOURS[0], dice.log_uniform(LEAK_HOURS)];
        self.leaking(
            dice.uniform(LIMITS),
            hours.map(|it| (HOUR * it / self.slot).round() as usize),
            dice,
        )
    }
}
