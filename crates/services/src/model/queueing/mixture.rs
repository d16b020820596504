//! From each service's delay to an end-to-end percentile.
//!
//! Each stratum of requests is a shift plus a gamma variable of shape 2. Mean delays add to the
//! shift, and tails add to the scale as variances do. The percentile is that of the mixture, so a
//! service that few requests touch matters only as much as those requests do.

use tailfit_core::{Percentile, Scope};

use crate::model::profile::{Profile, Stratum};

/// Keeps a stratum of equal requests from being a step, which has no slope.
const LEAST_SPREAD: f64 = 0.01;

/// One service's delay for each turn on its CPU, in milliseconds; or the slope in each.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Delay {
    pub mean: f64,
    pub tail: f64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Shape {
    base_shift: f64,
    base_scale: f64,
    shift: f64,
    scale: f64,
}

#[derive(Clone, Debug)]
pub(super) struct Mixture {
    strata: Vec<Stratum>,
    /// Each stratum's API, and its weight as recorded.
    recorded: Vec<(usize, f64)>,
    shapes: Vec<Shape>,
    /// The share of requests beyond the percentile.
    beyond: f64,
}

impl Mixture {
    pub fn new(profile: &Profile, scope: &Scope, percentile: Percentile) -> Self {
        let apis = profile.apis.iter().enumerate().filter(|(api, _)| scope.0[*api]);
        let strata = apis.flat_map(|(api, it)| it.strata.iter().map(move |stratum| (api, stratum)));
        let (recorded, strata): (Vec<_>, Vec<Stratum>) =
            strata.map(|(api, stratum)| ((api, stratum.weight), stratum.clone())).unzip();
        let shapes = vec![Shape::default(); strata.len()];
        let mut mixture = Self { strata, recorded, shapes, beyond: 1.0 - percentile.fraction() };
        mixture.set_mix(&vec![1.0; profile.apis.len()]);
        mixture
    }

    /// Weighs each API by a factor. If that leaves no request in scope, the weights stay.
    pub fn set_mix(&mut self, factors: &[f64]) {
        let weights = self.recorded.iter().map(|(api, weight)| weight * factors[*api]);
        let total: f64 = weights.clone().sum();
        if total > 0.0 {
            self.strata.iter_mut().zip(weights).for_each(|(it, weight)| it.weight = weight / total);
        }
    }

    /// The percentile in milliseconds, with the latencies at ample CPU scaled by `base`.
    pub fn percentile(&mut self, delays: &[Delay], base: f64) -> f64 {
        let (mut low, mut high, mut guess) = (0.0_f64, 0.0_f64, 0.0);
        for (stratum, shape) in self.strata.iter().zip(&mut self.shapes) {
            let latency = stratum.latency.0.max(1e-3) * base;
            let spread = (stratum.deviation.0 * base / 2f64.sqrt()).max(latency * LEAST_SPREAD);
            let base_scale = spread.min(latency / 2.0);
            let base_shift = latency - 2.0 * base_scale;
            let (mut shift, mut square) = (base_shift, base_scale * base_scale);
            for exposure in &stratum.exposures {
                let delay = delays[exposure.service];
                shift += exposure.serial * delay.mean;
                square += exposure.any * delay.tail * delay.tail;
            }
            *shape = Shape { base_shift, base_scale, shift, scale: square.sqrt() };
            high = high.max(shift + 20.0 * shape.scale);
            guess += stratum.weight * (shift + 4.0 * shape.scale);
        }
        // Newton's method on the logarithm of the share beyond, kept inside a shrinking bracket.
        for _ in 0..100 {
            let (beyond, density) = self.beyond_and_density(guess);
            *(if beyond > self.beyond { &mut low } else { &mut high }) = guess;
            let step = (beyond / self.beyond).ln() * beyond / density;
            if step.abs() < 1e-7 * guess {
                return guess + step;
            }
            let next = guess + step;
            guess = if (low..high).contains(&next) { next } else { (low + high) / 2.0 };
        }
        guess
    }

    fn beyond_and_density(&self, latency: f64) -> (f64, f64) {
        let (mut beyond, mut density) = (0.0, 0.0);
        for (stratum, shape) in self.strata.iter().zip(&self.shapes) {
            let (distance, decay) = shape.reach(latency);
            beyond += stratum.weight * (1.0 + distance) * decay;
            density += stratum.weight * distance * decay / shape.scale;
        }
        (beyond, density)
    }

    /// The slopes of the last percentile, `latency`, by the implicit function theorem. It writes the slope in
    /// each delay to `slopes`, and returns the slope in the logarithm of `base`.
    pub fn slopes(&self, latency: f64, delays: &[Delay], slopes: &mut [Delay]) -> f64 {
        let density = self.beyond_and_density(latency).1.max(f64::MIN_POSITIVE);
        slopes.fill(Delay::default());
        let mut in_base = 0.0;
        for (stratum, shape) in self.strata.iter().zip(&self.shapes) {
            let (distance, decay) = shape.reach(latency);
            let in_shift = stratum.weight * distance * decay / shape.scale / density;
            let in_square = in_shift * distance / shape.scale;
            in_base += in_shift * shape.base_shift + in_square * shape.base_scale.powi(2);
            for exposure in &stratum.exposures {
                let slope = &mut slopes[exposure.service];
                slope.mean += in_shift * exposure.serial;
                slope.tail += in_square * exposure.any * delays[exposure.service].tail;
            }
        }
        in_base
    }
}

impl Shape {
    /// How many scales `latency` lies past the shift, and `exp` of minus that distance.
    fn reach(&self, latency: f64) -> (f64, f64) {
        match (latency - self.shift) / self.scale {
            ..=0.0 => (0.0, 1.0),
            40.0.. => (0.0, 0.0),
            distance => (distance, (-distance).exp()),
        }
    }
}
