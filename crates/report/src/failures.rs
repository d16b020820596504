//! The results of the `failures` commands.

use std::collections::BTreeMap;

use serde::Serialize;
use tailfit_core::prose::counted;

use crate::figures::tenths;

/// The result of `failures record`.
#[derive(Debug, Serialize)]
pub struct Recorded {
    /// The series of each window.
    pub channels: Vec<String>,
    /// The time between two steps.
    pub slot_s: f64,
    /// The least time from a window's end to its container's.
    pub lead_s: f64,
    /// Each label.
    pub classes: Vec<Count>,
}

/// How much of one label was recorded.
#[derive(Debug, Serialize)]
pub struct Count {
    /// Kubernetes' reason, or `Running`.
    pub label: String,
    /// Its windows.
    pub windows: usize,
    /// The containers that those windows come from.
    pub containers: usize,
    /// The containers that ended with this reason, but too soon to have a window.
    pub without_window: usize,
}

/// The result of `failures train`.
#[derive(Debug, Serialize)]
pub struct Trained {
    /// The classifiers whose probabilities the model averages.
    pub methods: Vec<&'static str>,
    /// Each method that was tried.
    pub candidates: Vec<Candidate>,
    /// `families` or `containers`: what cross-validation kept whole.
    pub left_out: &'static str,
    /// The model's results in cross-validation; `None` if there was too little data for that.
    pub validation: Option<Evaluation>,
}

/// One method in cross-validation.
#[derive(Debug, Serialize)]
pub struct Candidate {
    /// As `--method` names it.
    pub method: &'static str,
    /// The share of windows whose label was predicted correctly.
    pub accuracy: f64,
    /// The mean F1 of the labels.
    pub macro_f1: f64,
}

/// The result of `failures eval`.
#[derive(Debug, Serialize)]
pub struct Evaluation {
    /// The windows judged.
    pub windows: usize,
    /// The containers that those windows come from.
    pub containers: usize,
    /// The share of windows whose label was predicted correctly.
    pub accuracy: f64,
    /// The mean F1 of the labels.
    pub macro_f1: f64,
    /// The accuracy of always naming the commonest label.
    pub majority_accuracy: f64,
    /// The mean gap between the model's confidence and its accuracy.
    pub calibration_error: f64,
    /// The confusion matrix.
    pub confusion: Confusion,
    /// In the order of the confusion matrix's labels.
    pub classes: Vec<Class>,
    /// For each failure.
    pub alarms: Vec<Alarm>,
}

/// Windows by their true and their predicted label.
#[derive(Debug, Serialize)]
pub struct Confusion {
    /// The labels of the rows, which are also those of the columns.
    pub labels: Vec<String>,
    /// A row for each true label.
    pub counts: Vec<Vec<usize>>,
}

/// One label, by windows.
#[derive(Debug, Serialize)]
pub struct Class {
    /// Its name.
    pub label: String,
    /// `None` if no window has it.
    pub recall: Option<f64>,
    /// `None` if it was never predicted.
    pub precision: Option<f64>,
}

/// The warnings of one failure, by containers.
#[derive(Debug, Serialize)]
pub struct Alarm {
    /// The failure.
    pub label: String,
    /// The probability from which the model warns; `None` if it never does.
    pub threshold: Option<f64>,
    /// The containers that had this failure.
    pub failed: usize,
    /// The failed containers that got a warning.
    pub caught: usize,
    /// The other containers that got a warning.
    pub false_alarms: usize,
    /// Caught over failed.
    pub recall: Option<f64>,
    /// Caught over all that were warned of.
    pub precision: Option<f64>,
    /// The median time from the first warning to the failure.
    pub lead_s: Option<f64>,
}

/// The result of `failures predict`.
#[derive(Debug, Serialize)]
pub struct Predictions {
    /// In the data's order.
    pub predictions: Vec<Prediction>,
}

/// What the model says of one window.
#[derive(Debug, Default, Serialize)]
pub struct Prediction {
    /// The window's id, or a running container's name.
    pub id: String,
    /// The likeliest label. For a container that has failed and does not run, it is `Waiting`.
    pub label: String,
    /// The probability of each label.
    pub probabilities: BTreeMap<String, f64>,
    /// The failure that is likely enough to warn of.
    pub warning: Option<String>,
    /// The channels that contribute most to the warning, or to the label if there is no warning.
    pub drivers: Vec<Driver>,
    /// What to do about the warning or the crash loop, for a container in Prometheus.
    pub advice: Option<String>,
    /// When it runs out of memory, if the forecaster warns of that.
    pub slots_left: Option<TimeLeft>,
    /// The same in seconds, if the slot is known.
    pub seconds_left: Option<TimeLeft>,
    /// For a container that has restarted lately: `keeps-failing`, `recovered` or `undecided`.
    pub restarts: Option<&'static str>,
    /// Why its restarts keep failing.
    pub cause: Option<&'static str>,
}

/// An estimate, and the range that should hold four outcomes in five.
#[derive(Clone, Copy, Debug, Serialize)]
#[allow(missing_docs)]
pub struct TimeLeft {
    pub earliest: f64,
    pub expected: f64,
    pub latest: f64,
}

/// A channel that contributes to a prediction.
#[derive(Debug, Serialize)]
pub struct Driver {
    /// Its name.
    pub channel: String,
    /// Its part of the effect of all channels.
    pub share: f64,
}

/// A lead time, which is often under a minute.
pub(crate) fn length(seconds: f64) -> String {
    if seconds < 120.0 { format!("{seconds:.0} s") } else { crate::figures::length(seconds) }
}

impl Evaluation {
    /// The main figures, in a sentence.
    pub fn headline(&self) -> String {
        format!(
            "Of {} from {}, {} were classified correctly. Always guessing the most common label gets {}. Macro-F1 is {:.3}.",
            counted(self.windows, "window"),
            counted(self.containers, "container"),
            tenths(self.accuracy),
            tenths(self.majority_accuracy),
            self.macro_f1
        )
    }
}

impl Alarm {
    /// The result in a sentence.
    pub fn verdict(&self) -> String {
        let (label, failed) = (&self.label, counted(self.failed, "container"));
        if self.threshold.is_none() {
            return format!(
                "{label} ({failed}): the model never warns of this, because its warnings were not reliable in training."
            );
        }
        let ahead =
            self.lead_s.map(|it| format!(", usually {} ahead", length(it))).unwrap_or_default();
        let (caught, alarms) = (self.caught, counted(self.false_alarms, "false alarm"));
        format!("{label}: the model warned of {caught} of {failed}{ahead}, with {alarms}.")
    }
}
