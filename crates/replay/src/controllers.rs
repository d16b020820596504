//! The controllers that run an application together, and how they start.

use tailfit_core::control::{Controller, Guard, SCRAPE};
use tailfit_core::{Allocation, Cores, Millis, Rps};

use crate::Load;

/// One way to run the application, ready for any stretch of any load.
pub struct Candidate<'a> {
    /// Its settings, in a few words.
    pub setting: String,
    /// For HPAs, by service: the request of a pod, and the target utilisation.
    pub hpas: Vec<Option<(Cores, f64)>>,
    pub(crate) build: Box<dyn Fn(RunStart<'a>) -> Controllers<'a> + Send + Sync + 'a>,
}

impl<'a> Candidate<'a> {
    pub(crate) fn new(
        setting: impl Into<String>,
        build: impl Fn(RunStart<'a>) -> Controllers<'a> + Send + Sync + 'a,
    ) -> Self {
        Self { setting: setting.into(), hpas: Vec::new(), build: Box::new(build) }
    }
}

/// The load of a run, and the time at which the run begins.
#[derive(Clone, Copy)]
pub(crate) struct RunStart<'a> {
    pub load: &'a Load,
    pub time: Millis,
}

impl RunStart<'_> {
    pub fn rate(&self) -> Rps {
        self.load.total_at(self.time)
    }
}

pub(crate) struct Controllers<'a> {
    /// The requests and limits at which new pods start.
    pub templates: Allocation,
    /// The replicas and requests at the start.
    pub start: Allocation,
    /// Only the decisions of a controller with a guard are logged.
    pub controllers: Vec<(Box<dyn Controller + 'a>, Option<Guard>)>,
    /// The time between scrapes of requests. Pods are scraped for every decision.
    pub scrape: Millis,
    /// The time between scrapes of the front door alone, if it is scraped more often.
    pub fast_scrape: Option<Millis>,
    /// The rate of traced requests at the peak load.
    pub traced: Rps,
    /// Whether it writes quotas on the node itself, so that they hold at once.
    pub is_on_node: bool,
}

impl<'a> Controllers<'a> {
    pub fn of(
        controller: impl Controller + 'a,
        guard: Option<Guard>,
        templates: &Allocation,
        start: Allocation,
    ) -> Self {
        Self {
            templates: templates.clone(),
            start,
            controllers: vec![(Box::new(controller), guard)],
            scrape: SCRAPE,
            fast_scrape: None,
            traced: Rps::ZERO,
            is_on_node: false,
        }
    }
}
