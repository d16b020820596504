//! Amounts of CPU, memory and pods.

use std::iter::Sum;
use std::ops::{Add, Mul, Sub};

use crate::{Cores, Mebibytes};

/// A CPU request and limit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CpuResources {
    /// The request.
    pub request: Option<Cores>,
    /// The limit.
    pub limit: Option<Cores>,
}

/// The amounts that a ResourceQuota can bound.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Resources {
    /// CPU requests.
    pub cpu: Cores,
    /// CPU limits.
    pub cpu_limit: Cores,
    /// Memory requests.
    pub memory: Mebibytes,
    /// Memory limits.
    pub memory_limit: Mebibytes,
    /// The number of pods.
    pub pods: f64,
}

impl Resources {
    fn zip(self, other: Self, join: impl Fn(f64, f64) -> f64) -> Self {
        Self {
            cpu: Cores(join(self.cpu.0, other.cpu.0)),
            cpu_limit: Cores(join(self.cpu_limit.0, other.cpu_limit.0)),
            memory: Mebibytes(join(self.memory.0, other.memory.0)),
            memory_limit: Mebibytes(join(self.memory_limit.0, other.memory_limit.0)),
            pods: join(self.pods, other.pods),
        }
    }

    /// The larger of the two in each amount.
    pub fn max(self, other: Self) -> Self {
        self.zip(other, f64::max)
    }

    /// The first amount that is over `bound`: its name in a quota, the amount and the bound.
    pub fn excess(self, bound: Self) -> Option<(&'static str, f64, f64)> {
        [
            ("requests.cpu", self.cpu.0, bound.cpu.0),
            ("limits.cpu", self.cpu_limit.0, bound.cpu_limit.0),
            ("requests.memory in MiB", self.memory.0, bound.memory.0),
            ("limits.memory in MiB", self.memory_limit.0, bound.memory_limit.0),
            ("pods", self.pods, bound.pods),
        ]
        .into_iter()
        .find(|(_, amount, bound)| *amount > bound + 1e-6)
    }
}

impl Add for Resources {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        self.zip(other, f64::add)
    }
}

impl Sub for Resources {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        self.zip(other, f64::sub)
    }
}

impl Mul<f64> for Resources {
    type Output = Self;
    fn mul(self, factor: f64) -> Self {
        self.zip(self, |amount, _| amount * factor)
    }
}

impl Sum for Resources {
    fn sum<I: Iterator<Item = Self>>(items: I) -> Self {
        items.fold(Self::default(), Add::add)
    }
}
