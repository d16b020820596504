//! The forecaster's network, its file, and what it says of one container.

use std::fmt::{Display, Formatter};

use tailfit_core::{DAY, HOUR, MINUTE, Millis};
use tailfit_learn::file::{self, FileError, Format, Opened};
use tailfit_learn::{Activation, Matrix, Mlp, Parameters, random};

use super::features::{INPUTS, Stretch, stretches};
use super::usage::Sample;
use crate::softmax::softmax;

const FORMAT: Format = Format { kind: "memory forecaster", version: 1 };
/// `docs/failure-benchmarks.md` has the command that makes it.
const SHIPPED: &[u8] = include_bytes!("shipped.safetensors");
/// For each stretch: the log-odds of running out, and the mean and the log deviation of the logarithm of the time
/// left, in lengths of the stretch.
pub(super) const OUTPUTS: usize = 3;
/// Four in five values of a normal distribution lie within this many deviations.
const DECILE: f64 = 1.2816;

/// An estimate, and the range that should hold four outcomes in five.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Range<T> {
    /// The start of the range.
    pub earliest: T,
    /// The median.
    pub expected: T,
    /// The end of the range.
    pub latest: T,
}

impl<T> Range<T> {
    /// In another unit.
    pub fn map<U>(self, each: impl Fn(T) -> U) -> Range<U> {
        Range {
            earliest: each(self.earliest),
            expected: each(self.expected),
            latest: each(self.latest),
        }
    }
}

impl Display for Range<Millis> {
    /// Such as `about 3 h (2 h to 5 h)`.
    fn fmt(&self, out: &mut Formatter<'_>) -> std::fmt::Result {
        let Range { earliest, expected, latest } = self.map(|time| match time.seconds() {
            seconds @ ..120.0 => format!("{seconds:.0} s"),
            ..7200.0 => format!("{:.0} min", time / MINUTE),
            ..172_800.0 => format!("{:.1} h", time / HOUR),
            _ => format!("{:.1} days", time / DAY),
        });
        write!(out, "about {expected} ({earliest} to {latest})")
    }
}

/// What the forecaster says of one container.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Forecast {
    /// The score of running out of memory, from 0 to 1.
    pub probability: f64,
    /// The time from the last sample until then, if it does.
    pub slots_left: Range<f64>,
    /// Whether the runtime's heap runs out, and not the container's memory.
    pub is_heap: bool,
}

impl Forecast {
    /// The probability from which tailfit warns.
    pub const THRESHOLD: f64 = 0.5;

    /// Whether it is likely enough to warn of.
    pub fn warns(&self) -> bool {
        self.probability >= Self::THRESHOLD
    }
}

/// The outputs of all of a container's stretches, as one.
pub(super) struct Pooled {
    pub probability: f64,
    /// Each stretch's part of the odds.
    pub weights: Vec<f64>,
    /// Of the logarithm of the slots left.
    pub mean: f64,
    pub deviation: f64,
}

impl Pooled {
    /// The odds of the stretches add up. Their outputs are the rows from `first` on.
    pub fn of(stretches: &[Stretch], outputs: &Matrix, first: usize) -> Self {
        let output = |at: usize, column: usize| f64::from(outputs.row(first + at)[column]);
        let logits = Vec::from_iter((0..stretches.len()).map(|at| output(at, 0).min(50.0)));
        let (odds, weights) =
            (logits.iter().map(|it| it.exp()).sum::<f64>(), softmax(&logits, 1.0));
        let weighted = |of: &dyn Fn(usize) -> f64| {
            weights.iter().enumerate().map(|(at, it)| it * of(at)).sum::<f64>()
        };
        let mean = weighted(&|at| output(at, 1) + f64::from(stretches[at].length).ln());
        let deviation = weighted(&|at| output(at, 2)).clamp(-3.0, 1.0).exp();
        Self { probability: odds / (1.0 + odds), weights, mean, deviation }
    }
}

/// Forecasts when a container runs out of memory.
#[derive(Clone, Debug)]
pub struct Forecaster {
    pub(super) parameters: Parameters,
    pub(super) layers: Mlp,
}

impl Forecaster {
    pub(super) fn untrained(seed: u64) -> Self {
        let mut parameters = Parameters::default();
        let hidden = |width| (width, Activation::Relu { dropout: 0.0 });
        let shape = [hidden(64), hidden(32), (OUTPUTS, Activation::Identity)];
        let layers = Mlp::new(&mut parameters, "stretch", INPUTS, &shape, &mut random(seed));
        Self { parameters, layers }
    }

    /// The one that comes with tailfit.
    pub fn shipped() -> Result<Self, FileError> {
        Self::from_bytes(SHIPPED)
    }

    /// The content of its file.
    pub fn to_bytes(&self) -> Result<Vec<u8>, FileError> {
        file::write(FORMAT, &(), &self.parameters)
    }

    /// Reads its file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, FileError> {
        let mut forecaster = Self::untrained(0);
        Opened::new(bytes, FORMAT)?.load_into(&mut forecaster.parameters)?;
        Ok(forecaster)
    }

    /// From `samples` in the order of time. `None` if too few of them have memory as a share of a limit.
    pub fn forecast(&mut self, samples: &[Sample]) -> Option<Forecast> {
        let stretches = Some(stretches(samples)).filter(|it| !it.is_empty())?;
        self.layers.input.set_rows(stretches.iter().map(|it| &it.inputs));
        let outputs = self.layers.forward(&self.parameters.values, None);
        let Pooled { probability, weights, mean, deviation } = Pooled::of(&stretches, outputs, 0);
        let of_heap: f64 =
            stretches.iter().zip(weights).filter(|it| it.0.is_heap).map(|it| it.1).sum();
        let spread = Range { earliest: -DECILE, expected: 0.0, latest: DECILE };
        let slots_left = spread.map(|it| (mean + it * deviation).exp());
        Some(Forecast { probability, slots_left, is_heap: of_heap > 0.5 })
    }
}
