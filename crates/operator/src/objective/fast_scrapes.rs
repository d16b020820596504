//! Turns the newest scrape of an ingress into what the controller watches for surges.

use tailfit_core::Millis;
use tailfit_core::control::{FastScrape, Measurement};
use tailfit_core::naming::best_match;
use tailfit_pipeline::control::{at_ingress, routes_without_probes};

use crate::clock::minutes;
use crate::model_bundle::LoadedModel;
use crate::route_mapping::total;
use crate::workers::{FastReading, Reading};

/// The weight of the newest reading in the scale. It is small, since span metrics lag the ingress in a surge.
const SCALE_GAIN: f64 = 0.05;
/// If the two have counted different requests for this long, the ingress is no longer watched.
const LONGEST_MISMATCH: Millis = minutes(5.0);

#[derive(Default)]
pub(super) struct FastScrapes {
    pub reading: Option<FastReading>,
    /// The model's front-door rate for each request at the ingress, and when a reading last showed that.
    scale: Option<(f64, Millis)>,
}

impl FastScrapes {
    /// Learns the scale from a usual reading.
    pub fn compare(&mut self, reading: &Reading, model: &LoadedModel) {
        let (Ok(period), entry) = (&reading.requests, &model.bundle.key.entry) else { return };
        let counted = total(&routes_without_probes(entry, period));
        if let Some(routes) = at_ingress(&[entry], period, counted) {
            let newest = model.front_door_rate(&model.bundle.routes.rates(period)) / total(&routes);
            let scale =
                self.scale(reading.taken).map_or(newest, |it| it + SCALE_GAIN * (newest - it));
            self.scale = Some((scale, reading.taken));
        }
    }

    fn scale(&self, now: Millis) -> Option<f64> {
        self.scale.filter(|(_, time)| now - *time < LONGEST_MISMATCH).map(|(scale, _)| scale)
    }

    pub fn newest(&self, model: &LoadedModel) -> Option<Measurement<FastScrape>> {
        let FastReading { taken, interval, services } = self.reading.as_ref()?;
        let names = services.iter().map(|it| it.service.as_str()).enumerate();
        let entry = &services[best_match(&model.bundle.key.entry, names)?];
        // Buckets are wide, so only the requests that are surely slow count.
        let slow_from = FastScrape::slow_from(&model.objectives);
        let within = entry.latency.0.iter().find(|(bound, _)| *bound >= slow_from);
        let slow_share = within.map_or(0.0, |(_, share)| 1.0 - share);
        let rate = entry.rps * self.scale(*taken)?;
        Some(Measurement::new(FastScrape { interval: *interval, rate, slow_share }, *taken))
    }
}
