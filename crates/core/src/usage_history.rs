//! Days of CPU and memory use, for each pod of each container.

use std::collections::BTreeMap;

use crate::{Mebibytes, Millis};

/// Values at equal steps, with gaps. A cluster has tens of millions of them, hence `f32`.
#[derive(Clone, Debug, Default)]
pub struct Series {
    step: Millis,
    /// The time of the first value, in steps.
    first: i64,
    /// NaN is a gap.
    values: Vec<f32>,
}

impl Series {
    /// An empty series.
    pub fn new(step: Millis) -> Self {
        Self { step, ..Self::default() }
    }

    /// The time between two values.
    pub fn step(&self) -> Millis {
        self.step
    }

    /// Records a value at the nearest step, which keeps the largest that it is given. The series
    /// grows to reach `time`, so the caller must bound the range of times.
    pub fn raise(&mut self, time: Millis, value: f64) {
        let at = (time / self.step).round() as i64;
        if self.values.is_empty() {
            self.first = at;
        } else if at < self.first {
            self.values.splice(..0, std::iter::repeat_n(f32::NAN, (self.first - at) as usize));
            self.first = at;
        }
        let index = (at - self.first) as usize;
        if index >= self.values.len() {
            self.values.resize(index + 1, f32::NAN);
        }
        self.values[index] = self.values[index].max(value as f32);
    }

    /// Each time and value, in order, without the gaps.
    pub fn points(&self) -> impl DoubleEndedIterator<Item = (Millis, f64)> + Clone {
        let known = self.values.iter().enumerate().filter(|(_, value)| !value.is_nan());
        known.map(|(at, value)| (self.step * (self.first + at as i64) as f64, f64::from(*value)))
    }

    /// The values, without the gaps.
    pub fn values(&self) -> impl Iterator<Item = f64> + Clone {
        self.points().map(|(_, value)| value)
    }

    /// The times of its first value and its last.
    pub fn range(&self) -> Option<[Millis; 2]> {
        Some([self.points().next()?.0, self.points().next_back()?.0])
    }

    /// The part before `time`, and the rest.
    pub fn split(&self, time: Millis) -> [Self; 2] {
        let steps = (time / self.step - 1e-9).ceil() as i64 - self.first;
        let at = steps.clamp(0, self.values.len() as i64);
        let (before, after) = self.values.split_at(at as usize);
        [(self.first, before), (self.first + at, after)].map(|(first, values)| Self {
            step: self.step,
            first,
            values: values.to_vec(),
        })
    }
}

/// One container in one pod.
#[derive(Clone, Debug, Default)]
pub struct PodHistory {
    /// The pod's name. It is empty if the source does not tell pods apart.
    pub pod: String,
    /// The cores that it used in each step.
    pub cpu: Series,
    /// Its peak working set in each step, in mebibytes.
    pub memory: Series,
    /// Set if it was killed for lack of memory: its limit at that time, or zero if that is unknown.
    pub killed_at: Option<Mebibytes>,
    /// The share of its recent CFS periods in which it was throttled.
    pub throttled: f64,
}

/// Names a container of a workload, as far as the source knows it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ContainerId {
    /// The workload's name.
    pub workload: String,
    /// Its namespace.
    pub namespace: Option<String>,
    /// Its kind.
    pub kind: Option<String>,
    /// The container's name.
    pub container: Option<String>,
}

/// What containers used, across the pods that came and went.
#[derive(Clone, Debug, Default)]
pub struct UsageHistory {
    /// The time up to which a running container should have values.
    pub end: Millis,
    /// The pods of each container.
    pub containers: BTreeMap<ContainerId, Vec<PodHistory>>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_keeps_its_largest_value_in_any_order() {
        let mut series = Series::new(Millis(10.0));
        for (time, value) in [(41.0, 1.0), (39.0, 5.0), (40.0, 2.0), (10.0, 3.0)] {
            series.raise(Millis(time), value);
        }
        let points = |it: &Series| Vec::from_iter(it.points().map(|(time, value)| (time.0, value)));
        assert_eq!(points(&series), [(10.0, 3.0), (40.0, 5.0)]);
        assert_eq!(
            series.split(Millis(40.0)).map(|it| points(&it)),
            [[(10.0, 3.0)], [(40.0, 5.0)]]
        );
    }
}
