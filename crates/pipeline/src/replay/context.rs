//! What a replay is asked to play, and everything from which its result is explained.

use tailfit_core::{Millis, Rps};
use tailfit_replay::{Replay, Rival, Scenario};
use tailfit_services::System;
use tailfit_services::bindings::Bindings;

use super::Sharding;
use crate::Calibrated;
use crate::plan::Request;

/// What to play, beyond what a plan is asked.
#[derive(Default)]
pub struct Config<'a> {
    /// The controllers to compare tailfit with.
    pub rivals: Vec<Rival>,
    /// Whether each request is set to its limit.
    pub guaranteed: bool,
    /// Whether the twin differs from what tailfit is told.
    pub mismatch: bool,
    /// An event that happens during the replay.
    pub scenario: Option<Scenario>,
    /// The services that tailfit controls. If it is empty, tailfit controls all.
    pub only: &'a [String],
    /// Whether tailfit keeps enough pods to lose any one.
    pub spare_pod: bool,
    /// How often the front door's counter is scraped, if tailfit reads it between its decisions.
    pub fast_scrape: Option<Millis>,
    /// The requests to simulate for each controller.
    pub budget: Option<f64>,
    /// How many windows to play at full load, in place of a budget.
    pub windows: Option<u16>,
    /// Which runs this process plays.
    pub sharding: Sharding,
}

pub struct Context<'a> {
    pub request: &'a Request<'a>,
    pub config: &'a Config<'a>,
    pub calibrated: &'a Calibrated,
    pub bindings: &'a Bindings,
    pub system: &'a System,
    pub replay: &'a Replay<'a>,
    /// The length and the peak of the whole load profile.
    pub length: Millis,
    pub peak: Rps,
    /// The share of the load that is played.
    pub scale: f64,
}
