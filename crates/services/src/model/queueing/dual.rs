//! Numbers that carry their derivatives, so that the closed form is written only once.

use std::ops::{Add, Div, Mul, Sub};

/// A value, and its slopes in replicas, pod size and the logarithm of CPU cost.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Dual {
    pub value: f64,
    pub slopes: [f64; 3],
}

impl Dual {
    pub fn variable(value: f64, index: usize) -> Self {
        Self { value, slopes: std::array::from_fn(|other| f64::from(other == index)) }
    }

    fn chain(self, value: f64, slope: f64) -> Self {
        Self { value, slopes: self.slopes.map(|own| own * slope) }
    }

    fn combine(self, other: Self, value: f64, [ours, theirs]: [f64; 2]) -> Self {
        let slopes = std::array::from_fn(|i| self.slopes[i] * ours + other.slopes[i] * theirs);
        Self { value, slopes }
    }

    pub fn exp(self) -> Self {
        let value = self.value.exp();
        self.chain(value, value)
    }

    pub fn ln(self) -> Self {
        self.chain(self.value.ln(), self.value.recip())
    }

    pub fn sqrt(self) -> Self {
        let value = self.value.sqrt();
        self.chain(value, 0.5 / value)
    }

    pub fn recip(self) -> Self {
        let value = self.value.recip();
        self.chain(value, -value * value)
    }

    /// At the bound itself the slope is that from below, as a pod at its largest can only shrink.
    pub fn at_most(self, bound: f64) -> Self {
        if self.value <= bound { self } else { bound.into() }
    }

    pub fn at_least(self, bound: f64) -> Self {
        if self.value > bound { self } else { bound.into() }
    }

    /// `1 - self`.
    pub fn complement(self) -> Self {
        self.chain(1.0 - self.value, -1.0)
    }
}

impl From<f64> for Dual {
    fn from(value: f64) -> Self {
        Self { value, slopes: [0.0; 3] }
    }
}

impl<T: Into<Dual>> Add<T> for Dual {
    type Output = Self;
    fn add(self, other: T) -> Self {
        let other = other.into();
        self.combine(other, self.value + other.value, [1.0, 1.0])
    }
}

impl<T: Into<Dual>> Sub<T> for Dual {
    type Output = Self;
    fn sub(self, other: T) -> Self {
        let other = other.into();
        self.combine(other, self.value - other.value, [1.0, -1.0])
    }
}

impl<T: Into<Dual>> Mul<T> for Dual {
    type Output = Self;
    fn mul(self, other: T) -> Self {
        let other = other.into();
        self.combine(other, self.value * other.value, [other.value, self.value])
    }
}

impl<T: Into<Dual>> Div<T> for Dual {
    type Output = Self;
    fn div(self, other: T) -> Self {
        let other = other.into();
        let (inverse, value) = (other.value.recip(), self.value / other.value);
        self.combine(other, value, [inverse, -value * inverse])
    }
}
