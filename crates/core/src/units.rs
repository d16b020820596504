//! Quantities that carry their unit in their type.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Div, Mul, Sub};

use serde::{Deserialize, Serialize};

/// The period over which Linux enforces a container's CPU limit.
pub const CFS_PERIOD: Millis = Millis(100.0);

/// Sixty seconds.
pub const MINUTE: Millis = Millis::from_seconds(60.0);

/// Sixty minutes.
pub const HOUR: Millis = Millis::from_seconds(3600.0);

/// Twenty-four hours.
pub const DAY: Millis = Millis::from_seconds(86_400.0);

macro_rules! unit {
    ($name:ident, $doc:literal) => {
        #[doc = $doc]
        #[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub f64);

        impl $name {
            /// None of this quantity.
            pub const ZERO: Self = Self(0.0);

            /// The larger of the two.
            pub fn max(self, other: Self) -> Self {
                Self(self.0.max(other.0))
            }

            /// The smaller of the two.
            pub fn min(self, other: Self) -> Self {
                Self(self.0.min(other.0))
            }
        }

        impl Add for $name {
            type Output = Self;
            fn add(self, other: Self) -> Self {
                Self(self.0 + other.0)
            }
        }

        impl AddAssign for $name {
            fn add_assign(&mut self, other: Self) {
                self.0 += other.0;
            }
        }

        impl Sub for $name {
            type Output = Self;
            fn sub(self, other: Self) -> Self {
                Self(self.0 - other.0)
            }
        }

        impl Mul<f64> for $name {
            type Output = Self;
            fn mul(self, factor: f64) -> Self {
                Self(self.0 * factor)
            }
        }

        impl Div<f64> for $name {
            type Output = Self;
            fn div(self, divisor: f64) -> Self {
                Self(self.0 / divisor)
            }
        }

        impl Div for $name {
            type Output = f64;
            fn div(self, other: Self) -> f64 {
                self.0 / other.0
            }
        }

        impl Sum for $name {
            fn sum<I: Iterator<Item = Self>>(items: I) -> Self {
                items.fold(Self::ZERO, Add::add)
            }
        }
    };
}

unit!(Cores, "CPU, in cores.");
unit!(Millis, "A length of time, in milliseconds.");
unit!(Rps, "A rate, in requests a second.");
unit!(Mebibytes, "Memory, in mebibytes.");

impl Cores {
    /// Whole millicores, rounded up as Kubernetes does.
    pub fn millicores(self) -> u64 {
        // The allowance keeps 0.07 * 1000 = 70.00000000000001 from becoming 71.
        (self.0 * 1000.0 - 1e-6).ceil().max(0.0) as u64
    }

    /// The inverse of [`Cores::millicores`].
    pub fn from_millicores(millicores: u64) -> Self {
        Self(millicores as f64 / 1000.0)
    }
}

impl Mebibytes {
    const BYTES: f64 = 1_048_576.0;

    /// From a number of bytes.
    pub fn from_bytes(bytes: f64) -> Self {
        Self(bytes / Self::BYTES)
    }

    /// As a number of bytes.
    pub fn bytes(self) -> f64 {
        self.0 * Self::BYTES
    }

    /// Rounded up to a whole number.
    pub fn whole(self) -> Self {
        Self((self.0 - 1e-4).ceil().max(0.0))
    }

    /// As a Kubernetes quantity, without rounding.
    pub fn quantity(self) -> String {
        if self.0.fract() == 0.0 { format!("{}Mi", self.0) } else { format!("{:.0}", self.bytes()) }
    }
}

impl Millis {
    /// From a number of seconds.
    pub const fn from_seconds(seconds: f64) -> Self {
        Self(seconds * 1000.0)
    }

    /// As a number of seconds.
    pub fn seconds(self) -> f64 {
        self.0 / 1000.0
    }

    /// To the nearest nanosecond.
    pub const fn nanos(self) -> Nanos {
        Nanos((self.0 * 1e6).round() as i64)
    }
}

/// A rate of requests times the CPU time of each is the CPU that they use.
impl Mul<Millis> for Rps {
    type Output = Cores;
    fn mul(self, cpu_time: Millis) -> Cores {
        Cores(self.0 * cpu_time.seconds())
    }
}

impl fmt::Display for Cores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.millicores() {
            whole if whole % 1000 == 0 && whole > 0 => write!(f, "{}", whole / 1000),
            millicores => write!(f, "{millicores}m"),
        }
    }
}

impl fmt::Display for Mebibytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}Mi", self.whole().0)
    }
}

impl fmt::Display for Millis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            ms if ms >= 10_000.0 => write!(f, "{} s", short(ms / 1000.0)),
            ms => write!(f, "{} ms", short(ms)),
        }
    }
}

impl fmt::Display for Rps {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} req/s", short(self.0))
    }
}

/// About three digits, without trailing zeros.
fn short(value: f64) -> f64 {
    let scale = match value.abs() {
        size if size >= 100.0 => 1.0,
        size if size >= 10.0 => 10.0,
        size if size >= 0.1 => 100.0,
        _ => 10_000.0,
    };
    (value * scale).round() / scale
}

/// An exact moment or length of time, in nanoseconds. Arithmetic saturates, since clocks in
/// traces can hold anything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Nanos(pub i64);

impl Nanos {
    /// The same time in milliseconds.
    pub fn millis(self) -> Millis {
        Millis(self.0 as f64 / 1e6)
    }
}

impl Add for Nanos {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Nanos {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn millicores_round_up_but_not_from_float_noise() {
        assert_eq!(Cores(0.07).millicores(), 70);
        assert_eq!(Cores(0.0701).millicores(), 71);
        assert_eq!(Cores(2.0).to_string(), "2");
        assert_eq!(Cores(1.5).to_string(), "1500m");
    }

    #[test]
    fn rate_times_cpu_time_is_cores() {
        assert_eq!(Rps(200.0) * Millis(5.0), Cores(1.0));
    }
}
