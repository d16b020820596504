//! Checks the twin's latency, CPU use and throttling against metrics, for the pods that really ran.

mod cpu;
pub mod front_door;
mod latency;

use tailfit_core::naming::by_name;
use tailfit_core::{
    Allocation, App, Histogram, Millis, Objective, Percentile, Period, Rps, Step, Traffic, hash,
    stats,
};
use tailfit_report::figures::{percent, tenths};
use tailfit_report::plan::Accuracy;
use tailfit_services::System;
use tailfit_services::bindings::Bindings;
use tailfit_services::prediction::Prediction;

use crate::{Calibrated, Input, RATES, Wording};
use cpu::Uses;
use latency::Comparison;

/// The largest error of latency at which a saving is still claimed.
const TOLERANCE: f64 = 0.2;
const UNREACHED: &str = "no latency histogram reaches that percentile";

/// The twin that is being checked.
struct Twin<'a> {
    calibrated: &'a Calibrated,
    system: &'a System,
    bindings: &'a Bindings,
    seed: u64,
}

/// What the measurements say of the twin, and of today's allocation.
#[derive(Clone)]
pub struct Checked {
    /// Predicted against measured, with sentences that compare them. `None` without metrics.
    pub accuracy: Option<Accuracy>,
    /// Whether a measurement disagrees with the twin, as opposed to there being none to compare.
    pub is_contradicted: bool,
    /// Whether all that disagrees is that the twin is too slow, while its CPU use was confirmed.
    pub is_only_too_slow: bool,
    /// Whether the metrics show that an objective is missed.
    pub is_measured_miss: bool,
    /// For each objective, what was measured, if that shows whether it was met.
    pub(crate) today: Vec<Option<Measured>>,
    /// Whether the metrics or the manifests say what pods ran.
    knows_pods: bool,
}

/// One objective's percentile on the pods that really ran.
#[derive(Clone, Copy)]
pub struct Measured {
    pub latency: Millis,
    pub rate: Rps,
    pub is_met: bool,
}

impl Checked {
    /// The accuracy for a report. Its summary also says what follows for `result`, such as "plan".
    pub(crate) fn report(&self, result: &str, wording: Wording) -> Option<Accuracy> {
        let mut accuracy = self.accuracy.clone()?;
        if !accuracy.agrees {
            let cause = format!("{} So this {result} claims no saving.", accuracy.summary);
            let remedy = Input::Manifests.remedy("To say what pods run, give {}.");
            accuracy.summary = wording.advise(&cause, (!self.knows_pods).then_some(remedy));
            accuracy.summary += if self.is_contradicted { " Try it on staging first." } else { "" };
        }
        Some(accuracy)
    }
}

/// `system` must be as it was measured, without a CPU margin.
pub fn check(
    calibrated: &Calibrated,
    system: &System,
    bindings: &Bindings,
    objectives: &[Objective],
    seed: u64,
) -> Checked {
    // The traces already hold what the real nodes cost the pods that ran.
    let alone =
        system.app.nodes.map(|_| System::new(calibrated.app().clone(), system.limits.clone()));
    let twin = &Twin { calibrated, system: alone.as_ref().unwrap_or(system), bindings, seed };
    let has_other_unit = !calibrated.trusts_latency();
    let of_objective = |objective: &Objective| match &calibrated.traffic {
        Some(traffic) => twin.measured(traffic, objective).filter(|_| !has_other_unit),
        None => recorded_miss(calibrated, objective),
    };
    let today: Vec<Option<Measured>> = objectives.iter().map(of_objective).collect();
    let mut percentiles = Vec::from_iter(objectives.iter().map(|it| it.target.percentile));
    percentiles.dedup();
    let of_percentile = |percentile| Some(twin.accuracy(calibrated.traffic.as_ref()?, percentile));
    let all: Vec<(Accuracy, Contradiction)> =
        percentiles.into_iter().filter_map(of_percentile).collect();
    let contradicted =
        all.iter().rev().filter(|it| it.1 > Contradiction::None).max_by_key(|it| it.1);
    Checked {
        is_contradicted: contradicted.is_some() || has_other_unit,
        is_only_too_slow: contradicted.is_some_and(|it| it.1 == Contradiction::TooSlow),
        accuracy: contradicted.or(all.first()).map(|it| it.0.clone()),
        is_measured_miss: calibrated.traffic.is_some()
            && today.iter().flatten().any(|it| !it.is_met),
        today,
        knows_pods: calibrated.traffic.as_ref().and_then(|it| twin.running(it)).is_some(),
    }
}

/// Traces are a sample that may be biased, so they can show a miss but not that the objective was met.
fn recorded_miss(calibrated: &Calibrated, objective: &Objective) -> Option<Measured> {
    let (Objective { target, limit }, recording) = (objective, &calibrated.recording);
    let (latency, rate) = (recording.latency(target.percentile), recording.rate?);
    (target.api.is_none() && latency > *limit).then_some(Measured { latency, rate, is_met: false })
}

/// The front door's latency in the time since the pods last changed.
struct Observed {
    histogram: Histogram,
    /// Whether an ingress measured it, and not the service's own spans.
    is_of_ingress: bool,
    rates: Vec<Rps>,
    rate: Rps,
    seconds: f64,
    pods: Allocation,
}

/// The worst comes last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Contradiction {
    None,
    TooSlow,
    Other,
}

/// How one twin compares with the metrics.
struct Findings {
    latency: Option<Comparison>,
    cpu_error: Option<f64>,
    /// A sentence for each thing that the twin has wrong.
    contradictions: Vec<String>,
}

impl Twin<'_> {
    /// A percentile inside a bucket is only interpolated, so this goes by the bucket's bounds.
    fn measured(&self, traffic: &Traffic, objective: &Objective) -> Option<Measured> {
        let (period, Objective { target, limit }, app) =
            (traffic.steady.as_ref().unwrap_or(&traffic.whole), objective, &self.system.app);
        let rate = Rps(stats::mean(self.calibrated.front_door_rates(period).iter().map(|it| it.0)));
        let routes = front_door::as_served(app, period, rate, &target.scope(app).ok()?);
        let requests = routes.iter().map(|it| it.rps.0).sum::<f64>() * period.seconds;
        let is_own = target.api.is_none() || routes.iter().all(|it| it.route.is_some());
        if !is_own || requests < target.percentile.requests_needed() as f64 {
            return None;
        }
        let of_ingress = self.at_ingress(period, rate).filter(|_| target.api.is_none());
        // Spans can show a miss, but not that a caller who first waits for a slot was served in time.
        let is_whole = of_ingress.is_some() || !self.has_slots_at_entry();
        let histogram = of_ingress.unwrap_or_else(|| Histogram::pooled(&routes));
        let (below, above) = histogram.bucket_of(target.percentile);
        let is_met = is_whole && above.is_some_and(|it| it <= *limit);
        let latency = histogram.percentile(target.percentile).unwrap_or(below);
        (is_met || below >= *limit).then_some(Measured { latency, rate, is_met })
    }

    fn entries(&self) -> impl Iterator<Item = &tailfit_core::Service> {
        let apis = self.system.app.apis.iter().filter(|api| !api.background);
        apis.filter_map(|api| Some(&self.system.app.services[api.requests.first()?.root.service]))
    }

    fn has_slots_at_entry(&self) -> bool {
        self.entries().any(|it| it.runtime.slots.is_some())
    }

    fn at_ingress(&self, period: &Period, rate: Rps) -> Option<Histogram> {
        let names = self.entries().flat_map(|it| it.workloads.iter().chain([&it.name]));
        let names: Vec<&str> = names.map(String::as_str).collect();
        front_door::at_ingress(&names, period, rate).map(Histogram::pooled)
    }

    /// Also says whether a measurement contradicts the twin.
    fn accuracy(&self, traffic: &Traffic, percentile: Percentile) -> (Accuracy, Contradiction) {
        let observed = self.observed(traffic, percentile);
        let compare =
            |system: &System| self.compare(system, traffic, observed.as_ref().ok(), percentile);
        let Findings { latency, cpu_error, contradictions } = compare(self.system);
        let agrees = contradictions.is_empty() && latency.is_some();
        let halved = agrees
            .then(|| System::new(with_halved_cpu(&self.system.app), self.system.limits.clone()));
        let confirms = halved.is_some_and(|it| !compare(&it).contradictions.is_empty());

        let mut sentences = vec![match (&observed, latency) {
            (Ok(observed), Some(latency)) => observed.describe(percentile, &latency),
            (observed, _) => {
                let why = observed.as_ref().err().unwrap_or(&UNREACHED);
                format!(
                    "The twin's latency could not be checked against what runs today, since {why}."
                )
            }
        }];
        let cpu_agrees = cpu_error.filter(|_| contradictions.is_empty());
        sentences.extend(cpu_agrees.map(|it| format!("CPU use is {} apart.", percent(it))));
        let is_too_slow = |it: Comparison| {
            it.error > TOLERANCE && it.bucket.1.is_some_and(|most| it.predicted > most)
        };
        let contradiction = match contradictions.len() {
            0 => Contradiction::None,
            1 if cpu_error.is_some() && latency.is_some_and(is_too_slow) => Contradiction::TooSlow,
            _ => Contradiction::Other,
        };
        sentences.extend(contradictions);
        if agrees && !confirms {
            sentences.push("The check would pass as well with half the CPU for each call, so it confirms nothing. `tailfit doctor` says how to measure more finely.".into());
        }
        let accuracy = Accuracy {
            percentile,
            predicted_ms: latency.map(|it| it.predicted).filter(|it| it.0.is_finite()),
            measured_ms: observed.ok().and_then(|it| it.histogram.percentile(percentile)),
            measured_from_ms: latency.map(|it| it.bucket.0),
            measured_to_ms: latency.and_then(|it| it.bucket.1),
            error: latency.map(|it| it.error).filter(|it| it.is_finite()),
            cpu_error,
            agrees,
            confirms,
            summary: sentences.join(" "),
        };
        (accuracy, contradiction)
    }

    fn observed(
        &self,
        traffic: &Traffic,
        percentile: Percentile,
    ) -> Result<Observed, &'static str> {
        if !self.calibrated.trusts_latency() {
            return Err("the latency metric seems to be in another unit");
        }
        let unsteady = "the metrics have no recent time in which the pods were warm and unchanged; fetch them again in a few minutes";
        let (steady, app) = (traffic.steady.as_ref().ok_or(unsteady)?, &self.system.app);
        let mut rates = self.calibrated.front_door_rates(steady);
        rates.retain(|rate| RATES.contains(&rate.0));
        let rate = Rps(stats::mean(rates.iter().map(|rate| rate.0)));
        if rate.0 * steady.seconds < percentile.requests_needed() as f64 {
            return Err(
                "too few requests were counted at the front door after the pods last changed",
            );
        }
        let of_ingress = self.at_ingress(steady, rate);
        let is_of_ingress = of_ingress.is_some();
        let of_spans =
            || Histogram::pooled(&front_door::as_served(app, steady, rate, &app.front_door()));
        let histogram = of_ingress.unwrap_or_else(of_spans);
        histogram.0.last().ok_or(UNREACHED)?;
        let pods = self.running(traffic).ok_or("nothing says what pods run")?;
        Ok(Observed { histogram, is_of_ingress, rates, rate, seconds: steady.seconds, pods })
    }

    fn compare(
        &self,
        system: &System,
        traffic: &Traffic,
        observed: Option<&Observed>,
        percentile: Percentile,
    ) -> Findings {
        let uses =
            Uses::new(&system.app, traffic, |id| self.calibrated.calibration.usage[id].is_some());
        let (mut contradictions, mut latency) = (Vec::new(), None);
        if let Some(Observed { histogram, is_of_ingress, rates, rate, seconds, pods }) = observed {
            let seed = hash::derive(self.seed, "accuracy");
            let mut twin = Prediction::new(system, pods, rates, !is_of_ingress, seed);
            latency = Comparison::new(histogram, rate.0 * seconds, percentile, &mut twin.latencies);
            // Past the last bound, the histogram can show that the twin is too fast and no more.
            latency = latency.filter(|it| it.bucket.1.is_some() || it.error > TOLERANCE);
            let wrong = latency.filter(|it| it.error > TOLERANCE);
            contradictions
                .extend(wrong.map(|_| format!("That is over {} apart.", percent(TOLERANCE))));
            let throttled = pods.iter().map(|(id, _)| (id, twin.throttled[id]));
            contradictions.extend(cpu::throttling_contradiction(&system.app, traffic, throttled));
        }
        contradictions.extend(uses.contradiction(&system.app));
        Findings { latency, cpu_error: uses.error(), contradictions }
    }

    /// The pods that ran, according to the metrics or else the manifests.
    fn running(&self, traffic: &Traffic) -> Option<Allocation> {
        let has_manifests = self.bindings.services.iter().flatten().any(|it| it.workload.is_some());
        if traffic.running.is_empty() && !has_manifests {
            return None;
        }
        let mut allocation = self.bindings.today();
        for (service, pods) in self.system.app.services.iter().zip(&mut allocation.0) {
            let measured = by_name(&traffic.running, &service.name).copied();
            *pods = pods.map(|stated| measured.unwrap_or(stated));
        }
        Some(allocation)
    }
}

impl Observed {
    fn describe(&self, percentile: Percentile, latency: &Comparison) -> String {
        let (minutes, rate) = ((self.seconds / 60.0).ceil(), self.rate);
        let place = if self.is_of_ingress { " at the ingress" } else { "" };
        let predicted = match latency.predicted.0.is_finite() {
            true => format!("at {}", latency.predicted),
            false => "to time out".into(),
        };
        let mut sentence = format!(
            "For the pods that ran in the last {minutes} min, at {rate}, {percentile} is predicted {predicted} and was measured {}{place}.",
            latency.measured(),
        );
        if let Some((bound, share, predicted)) = latency.worst_bound.filter(|it| it.2.0.is_finite())
        {
            let share = tenths(share);
            sentence += &format!(
                " {share} of requests took up to {bound}, where {predicted} is predicted."
            );
        }
        sentence
    }
}

/// The application as it would be calibrated if every call had been measured at half its CPU.
fn with_halved_cpu(app: &App) -> App {
    let mut app = app.clone();
    app.services.iter_mut().for_each(|service| service.idle = service.idle / 2.0);
    app.edit_steps(|_, step| {
        if let Step::Work(work) = step {
            let left = work.total_cpu() / 2.0;
            let awaited = work.cpu.min(left);
            work.wait += work.cpu - awaited;
            (work.cpu, work.trailing_cpu) = (awaited, left - awaited);
        }
    });
    app
}
