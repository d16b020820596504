//! The result of `replay`.

use serde::Serialize;
use tailfit_core::tuning::Trial;
use tailfit_core::{Cores, Millis, Percentile, Rps};

use crate::accuracy::Accuracy;
use crate::figures::{self, compared, length, windows_met};

/// The version of this format.
pub const VERSION: u32 = 1;

/// tailfit and its rivals on one workload.
#[derive(Debug, Serialize)]
pub struct Replay {
    /// [`VERSION`].
    pub version: u32,
    /// tailfit, and then the rivals in the order asked for.
    pub controllers: Vec<Controller>,
    /// The name of the cheapest rival that holds the objective, or else of the one that comes closest.
    pub best_rival: Option<String>,
    /// Says so if the best rival is cheaper than tailfit, and its pods could burst where tailfit did not count on that.
    pub bursting: Option<String>,
    /// The twin against what was measured; `None` without metrics.
    pub accuracy: Option<Accuracy>,
    /// False if there are metrics, and they do not confirm the twin.
    pub saving_claimed: bool,
    /// In the order given.
    pub objectives: Vec<Objective>,
    /// The time that the figures are for.
    pub duration_s: f64,
    /// The workload's highest rate.
    pub peak_rps: Rps,
    /// Its name, if there was one.
    pub scenario: Option<String>,
    /// The share of the load that was played.
    pub load_scale: f64,
    /// The parts of the workload that were played.
    pub windows: Vec<Window>,
    /// tailfit's notable decisions, or the most notable of them.
    pub decisions: Vec<Decision>,
    /// The number of notable decisions, including those left out.
    pub decision_count: usize,
    /// What the result rests on.
    pub assumptions: Vec<String>,
}

/// What was to be met.
#[derive(Debug, Serialize)]
pub struct Objective {
    /// As given; `None` for all traffic.
    pub api: Option<String>,
    /// Such as 95.
    pub percentile: Percentile,
    /// The limit.
    pub target_ms: Millis,
}

/// A part of the workload.
#[derive(Debug, Serialize)]
pub struct Window {
    /// When it begins.
    pub start_s: f64,
    /// How long it lasts.
    pub length_s: f64,
    /// The length of the workload that this window represents, divided by its own length.
    pub weight: f64,
}

/// How one controller did.
#[derive(Debug, Serialize)]
pub struct Controller {
    /// Ours is `tailfit`.
    pub name: String,
    /// Its settings, in a few words.
    pub setting: String,
    /// The CPU requested over time.
    pub core_hours: f64,
    /// The same as a mean.
    pub mean_cpu: Cores,
    /// The price of whole pods for a month of such load.
    pub monthly_cost: f64,
    /// The share of windows that met the objective, or the worst objective's.
    pub attainment: f64,
    /// How long latency took to settle after the largest step up in load; `None` with no step.
    pub settle_s: Option<f64>,
    /// Changes of a service's replicas, in the time that was played.
    pub changes: u32,
    /// Whether any setting reached 99% attainment; `None` if it is not tuned.
    pub tuning_reached: Option<bool>,
    /// Every setting that tuning tried.
    pub sweep: Vec<Trial>,
    /// Each service that has pods.
    pub services: Vec<Service>,
    /// The windows that were played, end to end.
    pub timeline: Timeline,
}

/// One service under one controller.
#[derive(Debug, Serialize)]
pub struct Service {
    /// Its name.
    pub name: String,
    /// The mean CPU request of all its pods together.
    pub mean_cpu: Cores,
    /// The mean number of its pods.
    pub mean_replicas: f64,
    /// How often its replicas changed.
    pub changes: u32,
    /// How its HPA was set, if it had one.
    pub hpa: Option<Hpa>,
}

/// One HPA's setting.
#[derive(Debug, Serialize)]
pub struct Hpa {
    /// The request of a pod.
    pub cpu: Cores,
    /// Its target CPU utilisation.
    pub target: f64,
}

/// Figures at equal steps.
#[derive(Debug, Serialize)]
pub struct Timeline {
    /// The time between them.
    pub step_s: f64,
    /// The requests that the first objective covers.
    pub rps: Vec<Rps>,
    /// The CPU requested.
    pub cpu: Vec<Cores>,
    /// The first objective's percentile over the last minute, at its worst in the step.
    pub latency_ms: Vec<Option<Millis>>,
}

/// One decision about one service.
#[derive(Debug, Serialize)]
pub struct Decision {
    /// When.
    pub time_s: f64,
    /// The service.
    pub service: String,
    /// Its pods at the last notable decision.
    pub from_replicas: u32,
    /// The request of one of them.
    pub from_cpu: Cores,
    /// Its pods now.
    pub replicas: u32,
    /// The request of one of them.
    pub cpu: Cores,
    /// The reason, as a stable code.
    pub reason_code: &'static str,
    /// The reason, in a sentence.
    pub reason: String,
}

impl Objective {
    /// Such as `p95 ≤ 300 ms`.
    pub fn label(&self) -> String {
        figures::objective(&self.api, self.percentile, self.target_ms)
    }
}

impl Replay {
    /// What was played.
    pub fn headline(&self) -> String {
        let objectives: Vec<String> = self.objectives.iter().map(Objective::label).collect();
        let scenario =
            self.scenario.as_ref().map_or(String::new(), |it| format!(", in the scenario {it}"));
        let (length, peak) = (length(self.duration_s), self.peak_rps);
        format!("Replay of {length} at up to {peak}, for {}{scenario}", objectives.join(", "))
    }

    /// tailfit, and the best rival with its place among the controllers.
    pub fn leading_pair(&self) -> Option<(&Controller, (usize, &Controller))> {
        let mut controllers = self.controllers.iter().enumerate();
        let best = controllers.find(|(_, it)| self.is_best_rival(it));
        self.controllers.first().zip(best)
    }

    fn is_best_rival(&self, controller: &Controller) -> bool {
        self.best_rival.as_ref() == Some(&controller.name)
    }

    /// The rival's name, which says so if it is the best of several.
    pub fn rival_label(&self, rival: &Controller) -> String {
        match self.is_best_rival(rival) && self.controllers.len() > 2 {
            true => format!("the best rival, {}", rival.name),
            false => rival.name.clone(),
        }
    }

    /// tailfit against each rival in a sentence, the best rival first.
    pub fn verdicts(&self) -> Vec<String> {
        let Some((ours, rivals)) = self.controllers.split_first().filter(|_| self.saving_claimed)
        else {
            return vec!["The metrics do not confirm the twin, so no saving is claimed.".into()];
        };
        let verdict = |rival: &Controller| {
            format!(
                "tailfit requests {} {}, and meets the objective in {} of minutes, compared with {}.",
                compared(ours.mean_cpu, rival.mean_cpu, " CPU"),
                self.rival_label(rival),
                windows_met(ours.attainment),
                windows_met(rival.attainment),
            )
        };
        let mut rivals = Vec::from_iter(rivals);
        rivals.sort_by_key(|it| !self.is_best_rival(it));
        rivals.into_iter().map(verdict).chain(self.bursting.clone()).collect()
    }

    /// Up to `most` services under the best rival and under tailfit, those that differ most first,
    /// and how many are left out.
    pub fn services(&self, most: usize) -> (Vec<(&Service, &Service)>, usize) {
        let Some((ours, (_, rival))) = self.leading_pair() else { return (Vec::new(), 0) };
        let mut pairs: Vec<_> = rival.services.iter().zip(&ours.services).collect();
        let difference =
            |(before, after): &(&Service, &Service)| (before.mean_cpu - after.mean_cpu).0.abs();
        pairs.sort_by(|a, b| difference(b).total_cmp(&difference(a)));
        let left_out = pairs.split_off(most.min(pairs.len())).len();
        (pairs, left_out)
    }
}
