//! The latest reading of an objective's sources, and the latency of the last minute.

use tailfit_core::control::{Observation, Tail};
use tailfit_core::{Millis, Objective};

use super::fast_scrapes::FastScrapes;
use super::target::{Target, Targets};
use crate::model_bundle::LoadedModel;
use crate::observation::{Resizes, measurement};
use crate::workers::Reading;
use crate::{ModelKey, route_mapping};

/// With each scrape, the earlier counts are multiplied by this, so the sum covers about a minute.
const DECAY: f64 = 0.75;

#[derive(Default)]
pub(super) struct Measurements {
    pub reading: Option<Reading>,
    pub fast: FastScrapes,
    /// Since when the requests or the pods' CPU have not been measured.
    pub missing_since: Option<Millis>,
    /// For each objective, the last scrape's latency, with the counts of about a minute.
    pub tails: Vec<(Objective, Option<Tail>)>,
}

impl Measurements {
    pub fn add(
        &mut self,
        reading: Reading,
        key: &ModelKey,
        model: Option<&LoadedModel>,
        now: Millis,
    ) {
        let tail = |objective: &Objective| {
            let period = reading.requests.as_ref().ok()?;
            match model.filter(|it| it.bundle.key.entry == key.entry) {
                Some(model) => model.tail(objective, period),
                // Without a model, nothing says which routes belong to one API.
                None if objective.target.api.is_some() => None,
                None => route_mapping::overall_tail(&key.entry, period, objective),
            }
        };
        let summed = |objective: Objective| {
            let before = self.tails.iter().find(|(it, _)| *it == objective);
            let before = before.and_then(|(_, tail)| *tail).unwrap_or_default();
            let sum = tail(&objective).map(|it| Tail {
                requests: it.requests + DECAY * before.requests,
                too_slow: it.too_slow + DECAY * before.too_slow,
                ..it
            });
            (objective, sum)
        };
        self.tails = key.objectives().unwrap_or_default().into_iter().map(summed).collect();
        let is_missing = reading.requests.is_err() || reading.cpu.is_empty();
        self.missing_since = is_missing.then(|| self.missing_since.unwrap_or(now));
        model.into_iter().for_each(|it| self.fast.compare(&reading, it));
        self.reading = Some(reading);
    }

    /// The objectives that the last minute missed.
    pub fn missed(&self) -> impl Iterator<Item = &Objective> {
        let is_missed = |(objective, tail): &&(Objective, Option<Tail>)| {
            let allowed = 1.0 - objective.target.percentile.fraction();
            tail.is_some_and(|it| it.too_slow > it.requests * allowed)
        };
        self.tails.iter().filter(is_missed).map(|(objective, _)| objective)
    }

    /// What the controller and the guard are told.
    pub fn observe(
        &self,
        targets: &Targets,
        model: Option<&LoadedModel>,
        resizes: &mut Resizes,
        now: Millis,
    ) -> Observation {
        resizes.update(targets.iter().map(|it| &it.workload), now);
        let reading = self.reading.as_ref();
        // If a service whose workload is off still answers, it runs elsewhere and outside our control.
        let state = |target: &Option<Target>| {
            let it = target.as_ref().filter(|it| !it.is_off())?;
            Some(resizes.service_state(it.scalable(), reading, now))
        };
        let services = targets.0.iter().map(state).collect();
        let mut observation = Observation { time: now, services, ..Observation::default() };
        if let Some((model, period)) = model.zip(reading.and_then(|it| it.requests.as_ref().ok())) {
            let routes = &model.bundle.routes;
            observation.rates = measurement(Some(routes.rates(period)), reading);
            observation.failed_share = measurement(Some(routes.failed_share(period)), reading);
            let tail = |objective| measurement(model.tail(objective, period), reading);
            observation.tails = model.objectives.iter().map(tail).collect();
            observation.arrivals =
                measurement(reading.and_then(|it| it.traces()?.arrivals), reading);
            observation.fast_scrape = self.fast.newest(model).unwrap_or_default();
        }
        observation
    }
}
