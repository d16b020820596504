//! A trained model, and what it says of windows.

use std::collections::BTreeMap;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use tailfit_core::prose::listed;
use tailfit_core::{Millis, OUT_OF_MEMORY, RUNNING, Sequences, Window};

use crate::calibration::pooled;
use crate::classifier::{Classifier, Method};
use crate::exhaustion::{Forecast, Forecaster, samples_of};
use crate::fingerprint::Fingerprint;
use crate::preprocessing::{Case, Layout, Preprocessor};
use crate::softmax::softmax;

/// After preprocessing, this value is about 20 standard deviations from the mean.
const OUTLIER_LEVEL: f32 = 6.0;
const MOST_DRIVERS: usize = 3;
/// A channel with a smaller share of the effect is not named.
const LEAST_SHARE: f64 = 0.1;

/// Why some data cannot be used.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum DataError {
    /// All windows have the same label.
    #[error("has only the class {0:?}, and training needs two or more")]
    OneClass(String),
    /// There are so many labels that they are probably ids or measurements.
    #[error("has {0} different labels, and a model may have {1} classes")]
    Classes(usize, usize),
    /// The window with this id has no label.
    #[error("has no label for {0:?}")]
    Unlabelled(String),
    /// The data's channels differ from the model's.
    #[error("has the channels {}, but the model was trained on {}", listed(found), listed(wanted))]
    Channels {
        /// The data's channels.
        found: Vec<String>,
        /// The model's channels.
        wanted: Vec<String>,
    },
}

/// One or more classifiers, whose probabilities are averaged.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Model {
    /// The channels that it reads.
    pub channels: Vec<String>,
    /// Its classes, in sorted order.
    pub labels: Vec<String>,
    /// The time between two steps of the training data.
    #[serde(rename = "slot_ms")]
    pub slot: Option<Millis>,
    /// For each failure, the probability at which the model warns. It never warns of a failure that is not listed.
    pub thresholds: BTreeMap<String, f64>,
    #[serde(rename = "frame")]
    pub(crate) preprocessor: Preprocessor,
    #[serde(rename = "members")]
    pub(crate) classifiers: Vec<Classifier>,
    #[serde(rename = "sharpness")]
    pub(crate) logit_scale: f64,
    #[serde(default)]
    pub(crate) trained_on: Fingerprint,
    /// Whether the forecaster gives the probability of running out of memory, in place of the classifiers.
    #[serde(skip)]
    pub is_forecast: bool,
}

/// What the shipped forecaster says of each window.
pub fn forecasts(data: &Sequences) -> Vec<Option<Forecast>> {
    let one = |forecaster: &mut Option<Forecaster>, window| {
        forecaster.as_mut()?.forecast(&samples_of(&data.channels, window)?)
    };
    data.windows.par_iter().map_with(Forecaster::shipped().ok(), one).collect()
}

/// A channel that contributes to a prediction.
#[derive(Clone, Debug, PartialEq)]
pub struct Driver {
    /// Its name.
    pub channel: String,
    /// Its share of the total drop in log-odds when each channel in turn is set to its training mean.
    pub share: f64,
}

impl Model {
    /// The methods of its classifiers.
    pub fn methods(&self) -> impl Iterator<Item = Method> {
        self.classifiers.iter().map(|it| it.method)
    }

    /// How many of a window's last steps it reads.
    pub fn steps(&self) -> usize {
        self.preprocessor.steps
    }

    pub(crate) fn layout(&self) -> Layout {
        Layout { channels: self.channels.len(), steps: self.steps(), classes: self.labels.len() }
    }

    /// Channels are matched by name, in any order and letter case.
    fn cases(&self, data: &Sequences) -> Result<Vec<Case>, DataError> {
        let place = |own: &String| {
            data.channels.iter().position(|it| it.to_lowercase() == own.to_lowercase())
        };
        let order = Vec::from_iter(self.channels.iter().map(place));
        // The forecaster needs only memory. It also reads the heap, even if the classifiers do not.
        let is_needed = |channel: &String| !self.is_forecast || channel.starts_with("memory");
        let is_heap = |it: &String| it.eq_ignore_ascii_case("heap");
        let spare = data.channels.iter().any(is_heap) && !self.channels.iter().any(is_heap);
        let lacks =
            self.channels.iter().zip(&order).any(|(own, at)| at.is_none() && is_needed(own));
        if lacks || order.iter().flatten().count() + usize::from(spare) != data.channels.len() {
            let (found, wanted) = (data.channels.clone(), self.channels.clone());
            return Err(DataError::Channels { found, wanted });
        }
        let case = |window: &Window| {
            self.preprocessor
                .case(order.iter().map(|it| it.map_or(&[][..], |at| &window.series[at])))
        };
        Ok(data.windows.iter().map(case).collect())
    }

    fn probabilities(&self, cases: &[Case]) -> Vec<Vec<f64>> {
        let cases: Vec<&Case> = cases.iter().collect();
        let scores: Vec<_> =
            self.classifiers.iter().map(|it| it.scores(self.layout(), &cases)).collect();
        let scales = self.classifiers.iter().map(|it| it.logit_scale);
        let mixed = pooled(&Vec::from_iter(scores.iter().map(Vec::as_slice).zip(scales)));
        mixed.iter().map(|it| softmax(it, self.logit_scale)).collect()
    }

    /// For each window, the probability of each label.
    pub fn predict(&self, data: &Sequences) -> Result<Vec<Vec<f64>>, DataError> {
        self.predict_with(data, &if self.is_forecast { forecasts(data) } else { Vec::new() })
    }

    /// The same with these forecasts, which may have seen more than the windows.
    pub(crate) fn predict_with(
        &self,
        data: &Sequences,
        forecasts: &[Option<Forecast>],
    ) -> Result<Vec<Vec<f64>>, DataError> {
        let mut all = self.probabilities(&self.cases(data)?);
        let place = self.labels.iter().position(|it| self.is_forecast && it == OUT_OF_MEMORY);
        let Some(place) = place else { return Ok(all) };
        for ((row, forecast), window) in all.iter_mut().zip(forecasts).zip(&data.windows) {
            // The classifier knows only short jobs, and would take any service for one that is about to complete.
            if data.slot != self.slot || window.steps() > self.steps() {
                *row = self.labels.iter().map(|it| f64::from(it == RUNNING)).collect();
            }
            let own = forecast.map_or(0.0, |it| it.probability);
            let scale = (1.0 - own) / (1.0 - row[place]);
            row.iter_mut().for_each(|it| *it *= scale);
            row[place] = own;
        }
        Ok(all)
    }

    /// About what share of these windows it was trained on. It is zero for a file that does not tell.
    pub fn trained_share(&self, data: &Sequences) -> f64 {
        self.trained_on.share_of(&data.windows)
    }

    /// The channels that are far outside the training range in most windows. That suggests a different unit.
    pub fn out_of_range_channels(&self, data: &Sequences) -> Vec<&str> {
        let (cases, steps) = (self.cases(data).unwrap_or_default(), self.preprocessor.steps);
        let is_out_of_range = |at: &usize| {
            let last_values = cases.iter().map(|it| it.values[(at + 1) * steps - 1]);
            2 * last_values.filter(|it| it.abs() > OUTLIER_LEVEL).count() > cases.len()
        };
        (0..self.channels.len())
            .filter(is_out_of_range)
            .map(|at| self.channels[at].as_str())
            .collect()
    }

    /// The index of the label to warn of, if any failure has reached its threshold.
    pub fn warning(&self, probabilities: &[f64]) -> Option<usize> {
        let is_due = |at: &usize| {
            self.thresholds.get(&self.labels[*at]).is_some_and(|it| probabilities[*at] >= *it)
        };
        let due = (0..self.labels.len()).filter(is_due);
        due.max_by(|a, b| probabilities[*a].total_cmp(&probabilities[*b]))
    }

    /// For each window, the channels that contribute most to the label whose index `classes` gives.
    pub fn drivers(
        &self,
        data: &Sequences,
        classes: &[usize],
    ) -> Result<Vec<Vec<Driver>>, DataError> {
        let (cases, steps) = (self.cases(data)?, self.preprocessor.steps);
        let log_odds = |cases: &[Case]| -> Vec<f64> {
            let odds = |(all, class): (&Vec<f64>, &usize)| {
                ((all[*class] + 1e-9) / (1.0 - all[*class] + 1e-9)).ln()
            };
            self.probabilities(cases).iter().zip(classes).map(odds).collect()
        };
        let without = |channel: usize| {
            let mut cases = cases.clone();
            cases.iter_mut().for_each(|it| it.values[channel * steps..][..steps].fill(0.0));
            log_odds(&cases)
        };
        let without: Vec<Vec<f64>> = (0..self.channels.len()).map(without).collect();
        let drivers = |(at, whole): (usize, f64)| {
            let losses = without.iter().map(|it| (whole - it[at]).max(0.0));
            let sum: f64 = losses.clone().sum();
            let shares = losses.map(|loss| loss / sum.max(1e-9)).zip(self.channels.clone());
            let each = shares.map(|(share, channel)| Driver { channel, share });
            let mut drivers: Vec<Driver> = each.filter(|it| it.share > 0.0).collect();
            drivers.sort_by(|a, b| b.share.total_cmp(&a.share));
            let large = drivers.partition_point(|it| it.share >= LEAST_SHARE);
            drivers.truncate(large.clamp(1, MOST_DRIVERS));
            drivers
        };
        Ok(log_odds(&cases).into_iter().enumerate().map(drivers).collect())
    }
}
