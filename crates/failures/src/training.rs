//! Trains a model: fits its classifiers, chooses among them, calibrates them, and sets the warning thresholds.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;
use tailfit_core::progress::Progress;
use tailfit_core::{Sequences, Window, hash};

use crate::calibration::{fit_scale, loss, pooled};
use crate::classifier::{Classifier, Method};
use crate::eegnet::Activation;
use crate::fingerprint::Fingerprint;
use crate::folds::{FOLDS, assign_folds};
use crate::preprocessing::{Case, Dataset, Layout, Preprocessor};
use crate::score::{self, Predictions};
use crate::softmax::softmax;
use crate::{DataError, Model};

pub(crate) const MOST_CLASSES: usize = 200;

/// How to train.
#[derive(Clone, Debug)]
pub struct TrainingConfig {
    /// Cross-validation picks one of these, or several to average.
    pub methods: Vec<Method>,
    /// The activation of the networks.
    pub activation: Activation,
    /// Whether networks also learn from a warped copy of each window.
    pub augments: bool,
    /// Whether to cross-validate. If not, the first method is used and is not calibrated.
    pub validates: bool,
    /// The same seed gives the same model.
    pub seed: u64,
}

/// A model, and what cross-validation showed.
pub struct Trained {
    /// The final model, trained on all windows.
    pub model: Model,
    /// For each method, its out-of-fold probabilities for each window.
    pub candidates: Vec<(Method, Vec<Vec<f64>>)>,
    /// The out-of-fold probabilities of the chosen ensemble. `None` without cross-validation.
    pub left_out: Option<Vec<Vec<f64>>>,
    /// Whether whole families were left out, or only whole containers.
    pub by_family: bool,
}

struct TrainingRun<'a> {
    config: &'a TrainingConfig,
    layout: Layout,
    cases: Vec<Case>,
    classes: Vec<usize>,
    progress: &'a dyn Progress,
}

/// The classes of `data` in order, if a model can be trained on it.
pub fn labels(data: &Sequences) -> Result<Vec<String>, DataError> {
    let truth = score::truth(&data.windows)?;
    let labels = Vec::from_iter(BTreeSet::from_iter(truth).into_iter().map(String::from));
    match labels.len() {
        0 | 1 => Err(DataError::OneClass(labels.concat())),
        2..=MOST_CLASSES => Ok(labels),
        count => Err(DataError::Classes(count, MOST_CLASSES)),
    }
}

impl TrainingConfig {
    /// The default, which picks among the three kinds of classifier.
    pub fn auto(seed: u64) -> Self {
        let methods = vec![Method::Forest, Method::Minirocket, Method::EegnetSe];
        Self { methods, activation: Activation::Elu, augments: true, validates: true, seed }
    }

    /// The most classifiers that it trains.
    pub fn most_trainings(&self) -> usize {
        self.methods.len() * (FOLDS + 1)
    }

    /// `progress` advances by one step for each classifier.
    pub fn train(&self, data: &Sequences, progress: &dyn Progress) -> Result<Trained, DataError> {
        let (labels, truth) = (labels(data)?, score::truth(&data.windows)?);
        let preprocessor = Preprocessor::fit(&data.windows, data.channels.len());
        let case = |it: &Window| preprocessor.case(it.series.iter().map(Vec::as_slice));
        let class = |own: &&str| labels.partition_point(|it| it.as_str() < *own);
        let cases = data.windows.iter().map(case).collect();
        let classes = truth.iter().map(class).collect();
        let mut model = Model {
            channels: data.channels.clone(),
            labels,
            slot: data.slot,
            thresholds: BTreeMap::new(),
            preprocessor,
            classifiers: Vec::new(),
            logit_scale: 1.0,
            trained_on: Fingerprint::of(&data.windows),
            is_forecast: false,
        };
        let trainer =
            TrainingRun { config: self, layout: model.layout(), cases, classes, progress };
        let (folds, by_family) = assign_folds(&data.windows, &trainer.classes, self.seed);
        if !self.validates || folds.iter().all(|it| *it == 0) {
            let first = self.methods.first();
            model.classifiers.extend(first.map(|it| trainer.classifier(*it, &folds, FOLDS)));
            return Ok(Trained { model, candidates: Vec::new(), left_out: None, by_family });
        }

        let scores: Vec<Vec<Vec<f64>>> =
            self.methods.par_iter().map(|it| trainer.left_out(*it, &folds)).collect();
        let calibrated: Vec<_> =
            scores.iter().map(|it| (it.as_slice(), fit_scale(it, &trainer.classes))).collect();
        let chosen = trainer.best_mixture(&calibrated);
        let mixed = pooled(&Vec::from_iter(chosen.iter().map(|it| calibrated[*it])));
        let classifier = |at: &usize| Classifier {
            logit_scale: calibrated[*at].1,
            ..trainer.classifier(self.methods[*at], &folds, FOLDS)
        };
        model.classifiers = chosen.par_iter().map(classifier).collect();
        model.logit_scale = fit_scale(&mixed, &trainer.classes);
        let probabilities = |(scores, logit_scale): (&[Vec<f64>], f64)| {
            Vec::from_iter(scores.iter().map(|it| softmax(it, logit_scale)))
        };
        let left_out = probabilities((&mixed, model.logit_scale));
        model.thresholds =
            Predictions { windows: &data.windows, labels: &model.labels, probabilities: &left_out }
                .thresholds();
        let candidates =
            self.methods.iter().copied().zip(calibrated.into_iter().map(probabilities)).collect();
        Ok(Trained { model, candidates, left_out: Some(left_out), by_family })
    }
}

impl TrainingRun<'_> {
    /// Trains on the cases outside the fold `held_out`. No case is in the fold `FOLDS`, so that trains on all.
    fn classifier(&self, method: Method, folds: &[usize], held_out: usize) -> Classifier {
        let rows = (0..self.cases.len()).filter(|it| folds[*it] != held_out);
        let examples = rows.map(|it| (&self.cases[it], self.classes[it])).collect();
        let dataset = Dataset { layout: self.layout, examples };
        let seed = hash::mix(hash::derive(self.config.seed, method.name()), held_out as u64);
        let classifier =
            Classifier::train(method, self.config.activation, self.config.augments, &dataset, seed);
        self.progress.step();
        classifier
    }

    /// Each case's scores from a classifier that has not seen its fold.
    fn left_out(&self, method: Method, folds: &[usize]) -> Vec<Vec<f64>> {
        let fold = |fold: usize| {
            let own: Vec<&Case> =
                self.cases.iter().zip(folds).filter(|it| *it.1 == fold).map(|it| it.0).collect();
            self.classifier(method, folds, fold).scores(self.layout, &own).into_iter()
        };
        let mut by_fold: Vec<_> =
            (0..=folds.iter().copied().max().unwrap_or(0)).into_par_iter().map(fold).collect();
        folds.iter().filter_map(|it| by_fold[*it].next()).collect()
    }

    /// The candidates whose mean has the least loss.
    fn best_mixture(&self, candidates: &[(&[Vec<f64>], f64)]) -> Vec<usize> {
        let subset =
            |bits: usize| Vec::from_iter((0..candidates.len()).filter(|it| bits >> it & 1 == 1));
        let judged = (1..1 << candidates.len()).map(subset).map(|chosen| {
            let mixed = pooled(&Vec::from_iter(chosen.iter().map(|it| candidates[*it])));
            let factor = fit_scale(&mixed, &self.classes);
            (loss(mixed.iter().map(|it| softmax(it, factor)), &self.classes), chosen)
        });
        judged.min_by(|a, b| a.0.total_cmp(&b.0)).map_or_else(Vec::new, |it| it.1)
    }
}
