//! Judges predictions: window by window, and as warnings about containers.

use std::collections::{BTreeMap, BTreeSet};

use tailfit_core::{COMPLETED, Millis, RUNNING, Window, stats};

use crate::DataError;
pub use crate::softmax::likeliest;

/// Labels that are not failures, in any letter case. Kubernetes' `Running` and `Completed` also count, spelled exactly
/// so.
const HARMLESS: [&str; 3] = ["normal", "healthy", "ok"];
/// A model warns only if, in cross-validation, true warnings outnumbered false ones by at least this many, and by more
/// than chance.
const LEAST_MARGIN: usize = 3;
const BINS: usize = 10;

/// Each window's label.
pub fn truth(windows: &[Window]) -> Result<Vec<&str>, DataError> {
    let unlabelled = |it: &Window| DataError::Unlabelled(it.id.clone());
    windows.iter().map(|it| it.label.as_deref().ok_or_else(|| unlabelled(it))).collect()
}

/// The labels that are failures. If no label is harmless, the data is not about failures, and the result is empty.
pub fn failures(labels: &[String]) -> Vec<&str> {
    let is_harmless = |label: &&str| {
        [RUNNING, COMPLETED].contains(label) || HARMLESS.contains(&label.to_lowercase().as_str())
    };
    let (harmless, failures): (Vec<&str>, _) =
        labels.iter().map(String::as_str).partition(is_harmless);
    if harmless.is_empty() { harmless } else { failures }
}

/// The counts behind precision and recall.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    /// The actual positives.
    pub actual: usize,
    /// The true positives.
    pub caught: usize,
    /// The false positives.
    pub false_alarms: usize,
}

impl Tally {
    /// `None` if there are no actual positives.
    pub fn recall(self) -> Option<f64> {
        (self.actual > 0).then(|| self.caught as f64 / self.actual as f64)
    }

    /// `None` if nothing was predicted positive.
    pub fn precision(self) -> Option<f64> {
        let predicted = self.caught + self.false_alarms;
        (predicted > 0).then(|| self.caught as f64 / predicted as f64)
    }

    /// `None` if there are no actual or predicted positives.
    pub fn f1(self) -> Option<f64> {
        let both = self.actual + self.caught + self.false_alarms;
        (both > 0).then(|| 2.0 * self.caught as f64 / both as f64)
    }
}

/// Windows by their true label, and then by the predicted one.
#[derive(Clone, Debug, PartialEq)]
pub struct Confusion {
    /// The labels of the model and of the data, in sorted order.
    pub labels: Vec<String>,
    /// A row for each true label.
    pub counts: Vec<Vec<usize>>,
}

impl Confusion {
    /// The tally of each label.
    pub fn tallies(&self) -> impl Iterator<Item = Tally> {
        self.counts.iter().enumerate().map(|(at, row)| Tally {
            actual: row.iter().sum(),
            caught: row[at],
            false_alarms: self.counts.iter().map(|it| it[at]).sum::<usize>() - row[at],
        })
    }

    fn share(&self, count: usize) -> f64 {
        count as f64 / self.counts.iter().flatten().sum::<usize>().max(1) as f64
    }

    /// The share of windows whose label was predicted correctly.
    pub fn accuracy(&self) -> f64 {
        self.share(self.tallies().map(|it| it.caught).sum())
    }

    /// The accuracy of always naming the commonest label.
    pub fn majority(&self) -> f64 {
        self.share(self.tallies().map(|it| it.actual).max().unwrap_or(0))
    }

    /// Over the labels that occur or are predicted.
    pub fn macro_f1(&self) -> f64 {
        stats::mean(self.tallies().filter_map(Tally::f1))
    }
}

/// Each container's risk scores for one kind of failure.
pub struct ContainerScores(Vec<ContainerScore>);

#[derive(Default)]
struct ContainerScore {
    failed: bool,
    max_score: f64,
    /// The score of each window before the container's end, with its lead time.
    leads: Vec<(f64, Millis)>,
}

impl ContainerScores {
    /// `scores` has a number of zero or more for each window, which rises with the risk of `label`.
    pub fn new(windows: &[Window], label: &str, scores: impl Iterator<Item = f64>) -> Self {
        let mut containers: BTreeMap<&str, ContainerScore> = BTreeMap::new();
        for (window, score) in windows.iter().zip(scores) {
            let container = containers.entry(window.owner()).or_default();
            container.failed |= window.label.as_deref() == Some(label);
            container.max_score = container.max_score.max(score);
            container.leads.extend(window.lead.map(|lead| (score, lead)));
        }
        Self(containers.into_values().collect())
    }

    /// Counts containers. A container gets a warning once any of its windows reaches `threshold`.
    pub fn tally(&self, threshold: f64) -> Tally {
        let warned = self.0.iter().filter(|it| it.max_score >= threshold);
        let caught = warned.clone().filter(|it| it.failed).count();
        let actual = self.0.iter().filter(|it| it.failed).count();
        Tally { actual, caught, false_alarms: warned.count() - caught }
    }

    /// The median time from the first warning to the failure.
    pub fn lead(&self, threshold: f64) -> Option<Millis> {
        let first = |it: &ContainerScore| {
            it.leads.iter().filter(|it| it.0 >= threshold).map(|it| it.1.0).reduce(f64::max)
        };
        let mut leads = Vec::from_iter(self.0.iter().filter(|it| it.failed).filter_map(first));
        stats::quantile(&mut leads, 0.5).map(Millis)
    }

    /// Each threshold that makes a difference, from the highest, with its tally.
    pub fn sweep(&self) -> Vec<(f64, Tally)> {
        let mut order: Vec<&ContainerScore> = self.0.iter().collect();
        order.sort_by(|a, b| b.max_score.total_cmp(&a.max_score));
        let mut tally = self.tally(f64::INFINITY);
        let add = |alike: &[&ContainerScore]| {
            let failed = alike.iter().filter(|it| it.failed).count();
            tally.caught += failed;
            tally.false_alarms += alike.len() - failed;
            (alike[0].max_score, tally)
        };
        order.chunk_by(|a, b| a.max_score == b.max_score).map(add).collect()
    }

    /// The threshold with the best F1 among the reliable ones. It is placed halfway to the next lower score.
    fn threshold(&self) -> Option<f64> {
        let sweep = self.sweep();
        let is_reliable =
            |it: &Tally| it.caught >= it.false_alarms + LEAST_MARGIN.max(it.false_alarms.isqrt());
        let reliable = sweep.windows(2).filter(|pair| is_reliable(&pair[0].1));
        let best = reliable
            .max_by(|a, b| a[0].1.f1().unwrap_or(0.0).total_cmp(&b[0].1.f1().unwrap_or(0.0)))?;
        Some(best[0].0.midpoint(best[1].0))
    }
}

/// A model's predictions for labelled windows.
#[derive(Clone, Copy)]
pub struct Predictions<'a> {
    /// The labelled windows.
    pub windows: &'a [Window],
    /// The model's labels.
    pub labels: &'a [String],
    /// For each window, the probability of each label.
    pub probabilities: &'a [Vec<f64>],
}

impl Predictions<'_> {
    /// For each window: the true label, the predicted label, and the predicted label's probability.
    fn pairs(&self) -> impl Iterator<Item = (&String, &String, f64)> {
        let each = self.windows.iter().zip(self.probabilities);
        each.filter_map(|(window, all)| {
            Some((window.label.as_ref()?, &self.labels[likeliest(all)], all[likeliest(all)]))
        })
    }

    /// The confusion matrix of the likeliest labels.
    pub fn confusion(&self) -> Confusion {
        let labels: BTreeSet<&String> = self.pairs().map(|it| it.0).chain(self.labels).collect();
        let labels: Vec<String> = labels.into_iter().cloned().collect();
        let mut counts = vec![vec![0; labels.len()]; labels.len()];
        let place = |own| labels.partition_point(|it| it < own);
        self.pairs().for_each(|(truth, predicted, _)| counts[place(truth)][place(predicted)] += 1);
        Confusion { labels, counts }
    }

    /// The expected calibration error: the mean gap between confidence and accuracy, over ten bins.
    pub fn calibration_error(&self) -> f64 {
        let mut gaps = [0.0; BINS];
        for (truth, predicted, confidence) in self.pairs() {
            gaps[((confidence * BINS as f64) as usize).min(BINS - 1)] +=
                confidence - f64::from(truth == predicted);
        }
        gaps.iter().map(|it| it.abs()).sum::<f64>() / self.windows.len().max(1) as f64
    }

    /// Each container's scores for the failure `label`.
    pub fn container_scores(&self, label: &str) -> ContainerScores {
        let place = self.labels.iter().position(|it| it == label);
        let scores = self.probabilities.iter().map(|all| place.map_or(0.0, |it| all[it]));
        ContainerScores::new(self.windows, label, scores)
    }

    pub(crate) fn thresholds(&self) -> BTreeMap<String, f64> {
        let entry = |it: &str| Some((it.into(), self.container_scores(it).threshold()?));
        failures(self.labels).into_iter().filter_map(entry).collect()
    }
}
