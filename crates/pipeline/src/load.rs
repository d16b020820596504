//! The front door's request rate: what the metrics show, and which rate to work at.

use std::ops::RangeInclusive;

use tailfit_core::naming::by_name;
use tailfit_core::{Peak, Period, Rps, ServiceId};

use crate::error::{Error, Result};
use crate::{Calibrated, Diagnostic, Input};

/// The rates that the twin can simulate in reasonable time and memory.
pub const RATES: RangeInclusive<f64> = 0.001..=200_000.0;

/// The load to work at, and where the figure came from.
#[derive(Clone, Copy)]
pub struct Load {
    /// Requests at the front door.
    pub rate: Rps,
    pub(crate) origin: RateOrigin,
}

#[derive(Clone, Copy, PartialEq)]
pub enum RateOrigin {
    Given,
    Peak,
    Usage,
    SampledTraces,
    TracesOfUnknownSampling,
}

impl Calibrated {
    /// A service's calls at each step, if metrics count them.
    pub(crate) fn calls<'a>(&self, service: ServiceId, period: &'a Period) -> Option<&'a Vec<Rps>> {
        by_name(&period.rates, &self.app().services[service].name)
    }

    /// The front door's rate at each step, judging by the first service that metrics count.
    pub(crate) fn front_door_rates(&self, period: &Period) -> Vec<Rps> {
        let rates =
            |id, visits| Some(self.calls(id, period)?.iter().map(|it| *it / visits).collect());
        self.at_front_door(rates).unwrap_or_default()
    }

    /// The front door's peak, judged in the same way. A traffic file may have none.
    pub(crate) fn front_door_peak(&self) -> Option<Peak> {
        let peaks = &self.traffic.as_ref()?.peaks;
        self.at_front_door(|id, visits| {
            let peak = by_name(peaks, &self.app().services[id].name)?;
            Some(Peak { rps: peak.rps / visits, ..*peak })
        })
    }

    /// The first result of `measure` along the call tree. It is given a service, and the calls
    /// that the service gets for each front-door request.
    fn at_front_door<T>(&self, measure: impl Fn(ServiceId, f64) -> Option<T>) -> Option<T> {
        let (app, visits) = (self.app(), self.app().served_calls());
        let mut services = Vec::new();
        app.trees().next()?.1.walk(&mut |visit| services.push(visit.service));
        services.into_iter().find_map(|id| measure(id, visits[id]))
    }

    /// The front door's highest rate in the metrics.
    pub(crate) fn measured_peak(&self) -> Option<Rps> {
        let steps = self.traffic.iter().flat_map(|it| self.front_door_rates(&it.whole));
        self.front_door_peak().map(|it| it.rps).or(steps.reduce(Rps::max))
    }

    /// The given rate, else the peak in the metrics, else the larger of the traces' and the usage's.
    pub fn load(&self, given: Option<Rps>, diagnostics: &mut Vec<Diagnostic>) -> Result<Load> {
        let traced = self.recording.rate;
        let peak = self.measured_peak().map(|peak| (peak, RateOrigin::Peak));
        let chosen = given.map(|rate| (rate, RateOrigin::Given)).or(peak);
        let (rate, origin) = match (chosen, self.calibration.rate, traced) {
            (Some(chosen), ..) => chosen,
            (None, Some(rate), _) if Some(rate) >= traced => (rate, RateOrigin::Usage),
            (None, _, Some(rate)) if self.recording.sampling_stated => {
                (rate, RateOrigin::SampledTraces)
            }
            (None, _, Some(rate)) => (rate, RateOrigin::TracesOfUnknownSampling),
            (None, _, None) => return Err(Error::NoRate),
        };
        if !RATES.contains(&rate.0) {
            return Err(Error::RateOutOfRange(rate));
        }
        if origin == RateOrigin::TracesOfUnknownSampling {
            let cause = format!(
                "The traces do not say how they were sampled, so the real load may be far above the {rate} that they show."
            );
            let remedy = Input::Rate.remedy("Give it with {}.");
            diagnostics.push(Diagnostic::new("sampling-unknown", cause).with(remedy));
        }
        Ok(Load { rate, origin })
    }
}
