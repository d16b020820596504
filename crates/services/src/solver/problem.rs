//! The latency constraints, combined into one function of the allocation.

use tailfit_core::{Cores, Millis, ServiceLoad};

use super::Variable;
use crate::model::{Model, Slope};

/// How sharply the gradient follows the constraint that is furthest from being met.
const SHARPNESS: f64 = 30.0;

/// A model, and the latency that it must not predict more than.
pub struct Constraint<'a> {
    /// The model.
    pub model: &'a mut Model,
    /// The most that it may predict.
    pub latency: Millis,
}

impl<'a> Constraint<'a> {
    /// One constraint for each model.
    pub(crate) fn each(models: &'a mut [Model], most: impl Iterator<Item = Millis>) -> Vec<Self> {
        models.iter_mut().zip(most).map(|(model, latency)| Self { model, latency }).collect()
    }
}

pub(super) struct Problem<'s, 'a> {
    constraints: &'s mut [Constraint<'a>],
    loads: Vec<Option<ServiceLoad>>,
    excesses: Vec<f64>,
    own_slopes: Vec<Slope>,
    /// The slopes of the excess, by service id. [`Problem::find_slopes`] sets them.
    pub slopes: Vec<Slope>,
}

impl<'s, 'a> Problem<'s, 'a> {
    pub fn new(constraints: &'s mut [Constraint<'a>], services: usize) -> Self {
        let (loads, slopes) = (vec![None; services], vec![Slope::default(); services]);
        Self { constraints, loads, excesses: Vec::new(), own_slopes: Vec::new(), slopes }
    }

    pub fn set(&mut self, variable: &Variable<'_>, replicas: f64, cpu: Cores) {
        self.loads[variable.id] = Some(variable.service_load(replicas, cpu));
    }

    /// The logarithm of predicted over allowed latency, for the worst constraint. Zero or less means that all
    /// are met.
    pub fn excess(&mut self) -> f64 {
        self.excesses.clear();
        for Constraint { model, latency } in self.constraints.iter_mut() {
            self.excesses.push((model.predict(&self.loads) / *latency).ln());
        }
        self.worst()
    }

    fn worst(&self) -> f64 {
        self.excesses.iter().copied().fold(f64::NEG_INFINITY, f64::max)
    }

    /// The slopes at the point of the last excess.
    pub fn find_slopes(&mut self) {
        let worst = self.worst();
        let weight = |excess: &f64| (SHARPNESS * (excess - worst)).exp();
        let total: f64 = self.excesses.iter().map(weight).sum();
        self.slopes.fill(Slope::default());
        for (constraint, excess) in self.constraints.iter_mut().zip(&self.excesses) {
            let scale = weight(excess) / total / (constraint.latency.0 * excess.exp());
            constraint.model.slopes(&mut self.own_slopes);
            for (sum, own) in self.slopes.iter_mut().zip(&self.own_slopes) {
                sum.replicas += scale * own.replicas;
                sum.cpu += scale * own.cpu;
            }
        }
    }
}
