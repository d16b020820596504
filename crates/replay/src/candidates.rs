//! tailfit and each rival, set up for one replay.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use tailfit_core::control::{Guard, Rules};
use tailfit_core::progress::Progress;
use tailfit_core::{MINUTE, Millis, Rps};
use tailfit_services::control::{Options, SEASON_HISTORY, Tailfit};

use crate::controllers::Controllers;
use crate::replay::minutes;
use crate::rivals::{Firm, Foresight, Graf, GrafModels, GrafTuning, VARIANTS};
use crate::tuning::Family;
use crate::{Candidate, Replay, ReplayError, Tuned};
use tailfit_core::tuning::MOST_TRIALS;

/// The requests a second that are traced for tailfit.
const TRACED: Rps = Rps(15.0);
/// FIRM needs more traces, since it takes percentiles of them.
const TRACED_FOR_FIRM: Rps = Rps(60.0);

/// Another way to size the services.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rival {
    /// The user's own HPAs, or 50% CPU.
    Hpa,
    /// One threshold for all services, tuned.
    HpaTuned,
    /// Tuned thresholds and pod sizes, and a short window.
    HpaBest,
    /// HPAs as a plan's patch would set them.
    HpaPlanned,
    /// The peak use of a window over a target, in place. Both are tuned.
    UsageTarget,
    /// The VerticalPodAutoscaler at its defaults.
    Vpa,
    /// KRR's requests under one tuned threshold.
    KrrHpa,
    /// More CPU where the tail is long.
    Firm,
    /// Quotas set by throttling.
    Autothrottle,
    /// The paper's method.
    Graf,
    /// tailfit's solver with perfect knowledge of the future load.
    Foresight,
}

impl Rival {
    /// Every rival, with its name on the command line.
    pub const ALL: [(Self, &str); 11] = [
        (Self::Hpa, "hpa"),
        (Self::HpaTuned, "hpa-tuned"),
        (Self::HpaBest, "hpa-best"),
        (Self::HpaPlanned, "hpa-planned"),
        (Self::UsageTarget, "usage-target"),
        (Self::Vpa, "vpa"),
        (Self::KrrHpa, "krr-hpa"),
        (Self::Firm, "firm"),
        (Self::Autothrottle, "autothrottle"),
        (Self::Graf, "graf"),
        (Self::Foresight, "foresight"),
    ];

    /// Whether a user could run it instead of tailfit. The other two are made of tailfit's solver.
    pub fn is_alternative(self) -> bool {
        !matches!(self, Self::HpaPlanned | Self::Foresight)
    }
}

impl fmt::Display for Rival {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::ALL.iter().find(|it| it.0 == *self).map_or("", |it| it.1))
    }
}

impl FromStr for Rival {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let found = Self::ALL.iter().find(|it| it.1 == text.trim()).map(|it| it.0);
        found.ok_or(format!("the rivals are {}", Self::ALL.map(|it| it.1).join(", ")))
    }
}

impl Replay<'_> {
    /// tailfit's controller behind its guard. Today's HPAs scale the services in `options.others`.
    pub fn tailfit(&self, options: Options) -> Candidate<'_> {
        let setting = if options.spare_pod { "with a spare pod" } else { "" };
        Candidate::new(setting, move |origin| {
            let mut controller = Tailfit::new(self.sizer.clone(), options.clone());
            let first = (origin.time - SEASON_HISTORY - MINUTE * 5.0).max(Millis::ZERO);
            for minute in 0..((origin.time - first) / MINUTE) as i64 {
                let time = first + MINUTE * minute as f64;
                let rate = origin.load.workload.mean(time, time + MINUTE);
                controller.add_history(time + MINUTE / 2.0, rate);
            }
            let (start, guard) = (controller.steady(origin.rate()), Guard::new(controller.rules()));
            let mut control = Controllers::of(controller, Some(guard), &self.templates, start);
            (control.traced, control.fast_scrape) = (TRACED, self.fast_scrape);
            if !options.others.is_empty() {
                let theirs = |(id, target): (usize, &Option<f64>)| {
                    target.filter(|_| options.others.contains(&id))
                };
                let targets = self.targets.iter().enumerate().map(theirs).collect();
                let hpas = self.own_hpa_config(targets);
                let settled = self.settled(&hpas, origin.rate());
                options.others.iter().for_each(|id| control.start.0[*id] = settled.0[*id]);
                control.controllers.push((Box::new(hpas.controller()), None));
            }
            control
        })
    }

    /// At most how many steps of progress [`Replay::rival`] reports.
    pub fn steps_to_tune(&self, rival: Rival) -> usize {
        let sweep = MOST_TRIALS * minutes(&self.tuning.stretches);
        match rival {
            Rival::Hpa | Rival::HpaPlanned | Rival::Vpa => 0,
            Rival::UsageTarget => sweep * VARIANTS.len(),
            Rival::HpaBest => sweep * self.expert_families().len(),
            Rival::Autothrottle => (self.autothrottle_warm_up() / MINUTE) as usize,
            Rival::Graf => 2 * sweep,
            Rival::HpaTuned | Rival::KrrHpa | Rival::Firm | Rival::Foresight => sweep,
        }
    }

    /// Trains and tunes the rival, if it needs that.
    pub fn rival(&self, rival: Rival, progress: &dyn Progress) -> Result<Tuned<'_>, ReplayError> {
        let families = match rival {
            Rival::Hpa => return Ok(self.own_hpas().into()),
            Rival::HpaPlanned => return Ok(self.planned_hpas()?.into()),
            Rival::Autothrottle => return Ok(self.autothrottle(progress).into()),
            Rival::HpaTuned => vec![self.one_threshold()],
            Rival::HpaBest => self.expert_families(),
            Rival::UsageTarget => self.usage_target_families(),
            Rival::Vpa => return Ok(self.vpa().into()),
            Rival::KrrHpa => vec![self.krr_with_one_threshold()],
            Rival::Firm => vec![self.firm()],
            Rival::Graf => self.graf()?,
            Rival::Foresight => vec![self.foresight()],
        };
        Ok(self.tune(&families, progress))
    }

    fn firm(&self) -> Family<'_> {
        Box::new(move |knob| {
            let threshold = 40.0 * 0.03_f64.powf(knob);
            Candidate::new(format!("p95 over {threshold:.2} times the median"), move |origin| {
                let (limits, templates) = (&self.system.limits, &self.templates);
                let half_full = self.hpa_config(templates, vec![Some(0.5); limits.len()]);
                let start = self.settled(&half_full, origin.rate());
                let bounds = self.replica_bounds(limits, templates, Firm::LEAST_UTILIZATION);
                let firm = Firm::new(threshold, &start, bounds);
                let control = Controllers::of(firm, None, templates, start);
                Controllers { traced: TRACED_FOR_FIRM, ..control }
            })
        })
    }

    /// GRAF with a tuned latency target, and GRAF with a tuned margin on its quotas. The second is needed
    /// because its network can be wrong in ways that no target corrects.
    fn graf(&self) -> Result<Vec<Family<'_>>, ReplayError> {
        let models = Arc::new(GrafModels::train(self)?);
        let family = |tuning_at: fn(f64) -> GrafTuning| -> Family<'_> {
            let models = Arc::clone(&models);
            Box::new(move |knob| {
                let (tuning, models) = (tuning_at(knob), Arc::clone(&models));
                let (target, quota) = (100.0 * tuning.target, 100.0 * tuning.quota);
                let setting = format!(
                    "aiming at {target:.0}% of the objective, with {quota:.0}% of its quotas"
                );
                Candidate::new(setting, move |origin| {
                    let mut graf = Graf::new(self.system, (*models).clone(), tuning);
                    let start = graf.solve(&origin.load.api_rates(origin.time));
                    Controllers::of(graf, None, &self.templates, start)
                })
            })
        };
        Ok(vec![
            family(|knob| GrafTuning { target: (1.5 - 3.0 * knob).exp2(), quota: 1.0 }),
            family(|knob| GrafTuning { target: 1.0, quota: 3_f64.powf(knob) }),
        ])
    }

    fn foresight(&self) -> Family<'_> {
        Box::new(move |knob| {
            let tightness = 4.0 * knob - 1.5;
            let setting = format!("{:.0}% of our headroom", 100.0 / tightness.exp());
            Candidate::new(setting, move |origin| {
                let mut foresight =
                    Foresight { sizer: self.sizer.clone(), load: origin.load, tightness };
                let start = foresight.solve(origin.time);
                let bounds = Tailfit::new(self.sizer.clone(), Options::default()).rules().bounds;
                let [warm_up, first_look, shrink_every] = [Millis::ZERO; 3];
                let rules = Rules { warm_up, first_look, shrink_every, ..Rules::within(bounds) };
                Controllers::of(foresight, Some(Guard::new(rules)), &self.templates, start)
            })
        })
    }
}
