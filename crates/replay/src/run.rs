//! The closed loop: one candidate's controllers, over one stretch of load.

use serde::{Deserialize, Serialize};
use tailfit_core::control::{Action, Decision, FastScrape};
use tailfit_core::progress::Progress;
use tailfit_core::{Allocation, App, Millis, Objective, Pods, Rps, Scope};
use tailfit_twin::{Settings, Twin};

use crate::controllers::{Controllers, RunStart};
use crate::coverage::WARM_UP;
use crate::decision_log::{DecisionLog, DecisionRecord};
use crate::environment::Environment;
use crate::fast_scraper::FastScraper;
use crate::observer::Observer;
use crate::recorder::{Point, Recorder, ServiceScore};
use crate::{Load, Stretch};

/// The loop counts whole milliseconds. Load, scenarios and guards are looked at every second.
const SECOND: i64 = 1000;

pub(crate) struct Run<'a> {
    pub app: &'a App,
    pub objectives: &'a [(Objective, Scope)],
    pub env: &'a Environment,
    pub load: &'a Load,
    pub stretch: Stretch,
    /// How many seconds after a scrape the stretch begins.
    pub phase: u32,
    pub seed: u64,
}

/// The result of one run, ready to be scored. Another process may have played it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunResult {
    /// For each objective, when each window begins and whether it was met.
    pub(crate) windows: Vec<Vec<(Millis, bool)>>,
    pub(crate) services: Vec<ServiceScore>,
    pub(crate) timeline: Vec<Point>,
    pub(crate) decisions: Vec<DecisionRecord>,
}

impl<'a> Run<'a> {
    fn lead(&self) -> Millis {
        WARM_UP + Millis::from_seconds(self.phase.into())
    }

    pub fn start(&self) -> RunStart<'a> {
        RunStart { load: self.load, time: self.stretch.start - self.lead() }
    }

    fn twin(&self, control: &Controllers<'_>) -> Twin<'a> {
        let first = |(template, start): (&Option<Pods>, &Option<Pods>)| {
            let (template, start) = template.zip(*start)?;
            Some(Pods { replicas: start.replicas, ..template.resized(start.request) })
        };
        let start =
            Allocation(control.templates.0.iter().zip(&control.start.0).map(first).collect());
        let usual = self.env.settings(self.seed);
        let settings = Settings {
            traced_share: (control.traced / self.load.workload.peak().max(Rps(1e-9))).min(1.0),
            resize_delay: if control.is_on_node { Some(Millis::ZERO) } else { usual.resize_delay },
            ..usual
        };
        let mut twin = Twin::new(&self.env.compiled_app, &start, settings);
        for (id, pods) in start.iter() {
            let template = control.templates.0[id].map(|it| Pods { replicas: pods.replicas, ..it });
            // The service already has this many pods, so the cluster cannot refuse.
            template.into_iter().for_each(|template| drop(twin.cluster().scale(id, template)));
        }
        twin
    }

    /// Tells `progress` of each minute.
    pub fn play(
        &self,
        mut control: Controllers<'_>,
        progress: &dyn Progress,
    ) -> (Recorder<'a>, Vec<DecisionRecord>) {
        let (zero, lead, mut twin) = (self.start().time, self.lead(), self.twin(&control));
        let mut observer = Observer::new(self.app, self.objectives, twin.cluster(), zero);
        let slow_from = FastScrape::slow_from(self.objectives.iter().map(|it| &it.0));
        let mut fast = control.fast_scrape.map(|it| FastScraper::new(self.app, it, slow_from));
        let services = self.app.services.len();
        let mut recorder =
            Recorder::new(self.objectives, services, lead.nanos(), self.stretch.length);
        let mut log = DecisionLog::new(&control.start.0, self.stretch.start);
        let mut decisions = vec![Decision::default(); control.controllers.len()];
        let fault_time = self.env.fault_time(self.load, &self.stretch);
        let grants_growth = self.env.grants_growth() || control.is_on_node;
        let tick =
            control.controllers.iter().map(|(it, _)| it.period().0 as i64).fold(SECOND, i64::min);

        for elapsed in (0..(lead + self.stretch.length).0 as i64).step_by(tick as usize) {
            let (now, is_scored) = (zero + Millis(elapsed as f64), elapsed >= lead.0 as i64);
            let is_due = |period: Millis| elapsed > 0 && elapsed % period.0 as i64 == 0;
            if elapsed % SECOND == 0 {
                self.env.apply_faults(twin.cluster(), &fault_time, now);
                let rates = self.load.api_rates(now);
                twin.set_api_loads(&self.env.arrivals(rates, &fault_time, now, self.seed));
            }
            let is_lost = self.env.hides_requests(&fault_time, now);
            if is_due(control.scrape) {
                observer.scrape(&mut twin, now, control.scrape, is_lost);
            }
            if let Some(fast) = fast.as_mut().filter(|it| is_due(it.interval)) {
                fast.scrape(now, is_lost);
            }
            if let Some(scrape) = fast.as_mut().and_then(|it| it.read(now)) {
                observer.observation.fast_scrape = scrape;
            }
            let decides = control.controllers.iter().any(|(it, _)| is_due(it.period()));
            if decides || control.controllers.iter().any(|(_, guard)| guard.is_some()) {
                observer.observe_pods(twin.cluster(), now, decides);
            }
            let (observation, mut actions) = (&observer.observation, Vec::new());
            let controllers = control.controllers.iter_mut();
            for ((controller, guard), decision) in controllers.zip(&mut decisions) {
                if controller.watch(observation) || is_due(controller.period()) {
                    let last = std::mem::replace(decision, controller.decide(observation));
                    if is_scored {
                        recorder.count_resizes(&last, decision);
                    }
                    match guard {
                        Some(_) => log.decided(decision, observation),
                        None => actions.extend(decision.unguarded(observation)),
                    }
                }
                if let Some(next) = guard.as_mut().map(|guard| guard.step(decision, observation)) {
                    next.holds.into_iter().for_each(|(service, why)| log.held(service, why, now));
                    actions.extend(next.actions);
                }
            }
            for action in actions {
                if let Action::Scale(service, _) = action {
                    recorder.services[service].changes += u32::from(is_scored);
                }
                observer.act(twin.cluster(), action, grants_growth);
            }

            if is_scored {
                recorder.charge(twin.cluster(), Millis(tick as f64));
            }
            twin.advance_to(Millis((elapsed + tick) as f64).nanos());
            let outcomes = twin.take_outcomes();
            observer.count(&outcomes);
            fast.iter_mut().for_each(|it| it.count(&outcomes));
            recorder.count(&outcomes);
            recorder.mark(twin.cluster());
            if is_due(Millis::from_seconds(60.0)) {
                progress.step();
            }
        }
        twin.drain();
        recorder.count(&twin.take_outcomes());
        recorder.close();
        (recorder, log.entries)
    }
}
