//! Runs replays as `tailfit replay` does, and caches their results.

use std::fs;

use anyhow::Result;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use tailfit_core::progress::Silent;
use tailfit_core::{Deployed, LoadProfile, Millis, Nodes, Rps, stats};
use tailfit_inputs::read_workload;
use tailfit_replay::{Candidate, Coverage, Load, Replay, Rival, Scenario, Score, Setup, Window};
use tailfit_report::figures::tenths;
use tailfit_services::bindings::{Bindings, Policy};
use tailfit_services::control::{Options, Sizer};
use tailfit_services::model::Model;

use crate::apps::{self, BenchApp, Data};
use crate::store::Store;

pub const APPS: [&str; 2] = ["Boutique", "Hotel"];
pub const NEWS: &str = "News";
pub const WORKLOADS: [&str; 6] =
    ["constant", "diurnal", "noisy", "bursty", "worldcup98", "azure-functions"];
const BUSY_NODES: Nodes = Nodes { cores: Nodes::USUAL_CORES, load: 0.7, count: None };
const SEEDS: [u64; 3] = [0, 1, 2];
const HOUR: Millis = Millis::from_seconds(3600.0);
const LEARNING_TIME: Millis = Millis::from_seconds(600.0);

/// How the pods' requests and limits are set.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PodMode {
    Guaranteed,
    /// The same, with `--keep-pod-size`.
    Kept,
    /// Their real requests, and no limits.
    Unlimited,
    /// Their real requests and limits, on [`BUSY_NODES`]. Without manifests, they have no limits.
    Bursting,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Case {
    pub app: &'static str,
    pub workload: &'static str,
    pub pods: PodMode,
    pub mismatch: bool,
    pub scenario: Option<Scenario>,
}

/// Means over the seeds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub setting: String,
    /// False if it is tuned, and no setting reached 99%.
    pub reached: bool,
    pub cores: f64,
    pub attainment: f64,
    /// After the first ten minutes.
    pub late_attainment: f64,
    pub settle_s: f64,
    /// The most changes of one service's replicas, under any seed.
    pub most_changes: u32,
    /// The same for the size of its pods.
    pub most_resizes: u32,
}

pub struct ReplayRunner<'a> {
    pub data: &'a Data,
    pub store: &'a Store,
}

impl Case {
    pub fn plain(app: &'static str, workload: &'static str) -> Self {
        Self { app, workload, pods: PodMode::Guaranteed, mismatch: false, scenario: None }
    }
}

impl ReplayRunner<'_> {
    pub fn tailfit(&self, case: Case) -> Result<Summary> {
        let play = |it: &Replay<'_>| Ok(summarize(it, &it.tailfit(Options::default()), true));
        self.store.value(&format!("replay {case:?} tailfit"), || self.with(case, play))
    }

    /// The same where the front door is scraped at this `interval`.
    pub fn tailfit_with_fast_scrape(&self, case: Case, interval: Millis) -> Result<Summary> {
        let play = |replay: Replay<'_>| {
            let replay = replay.with_fast_scrape(Some(interval));
            Ok(summarize(&replay, &replay.tailfit(Options::default()), true))
        };
        self.store
            .value(&format!("replay {case:?} tailfit {interval}"), || self.with_own(case, play))
    }

    pub fn rival(&self, case: Case, rival: Rival) -> Result<Summary> {
        self.store.value(&format!("replay {case:?} {rival}"), || {
            // `hpa-tuned` is tuned without the scenario, so one tuning serves all scenarios.
            let is_tuned_once = case.scenario.is_some() && rival == Rival::HpaTuned;
            let threshold = is_tuned_once.then(|| self.threshold(case)).transpose()?;
            self.with(case, |replay| {
                let tuned = match threshold {
                    Some(threshold) => replay.hpas_at(threshold).into(),
                    None => replay.rival(rival, &Silent)?,
                };
                Ok(summarize(replay, &tuned.candidate, tuned.reached() != Some(false)))
            })
        })
    }

    /// What `hpa-tuned` is tuned to.
    pub fn threshold(&self, case: Case) -> Result<f64> {
        let setting = self.rival(Case { scenario: None, ..case }, Rival::HpaTuned)?.setting;
        Ok(setting.trim_end_matches("% CPU").parse::<f64>()? / 100.0)
    }

    pub fn with<T>(&self, case: Case, play: impl FnOnce(&Replay<'_>) -> Result<T>) -> Result<T> {
        self.with_own(case, |replay| play(&replay))
    }

    fn with_own<T>(&self, case: Case, play: impl FnOnce(Replay<'_>) -> Result<T>) -> Result<T> {
        let (bench, bindings) = self.load_app(case)?;
        let source = self.data.source(&format!("workloads/{}.csv", case.workload));
        let mut workload = most_varied_hour(read_workload(&source, &mut Vec::new())?);
        workload.scale(bench.rate / workload.peak());
        let mut load = Load::new(workload, &bench.system.app, &mut Vec::new())?;
        let coverage = Coverage::choose(&mut load.workload, Coverage::usual_budget(&bench.system));

        let (rates, objectives) = (load.range(), vec![bench.objective.clone()]);
        let file = bench.model_file(self.store, &bench.objective, Sizer::training_rate(rates))?;
        let models = vec![Model::from_bytes(&fs::read(file)?)?];
        let key = format!("calibration {} {rates:?}", bench.name);
        let calibration_points = self.store.value(&key, || {
            Ok(Sizer::new(&bench.system, &objectives, models.clone(), rates, 0, &Silent)?
                .calibration_points)
        })?;
        let sizer = Sizer { system: &bench.system, objectives, models, calibration_points };
        // Each workload gets a different mismatch.
        let seed = WORKLOADS.iter().position(|it| *it == case.workload).unwrap_or(0) as u64;
        let Case { scenario, mismatch, .. } = case;
        let setup = Setup { bindings: &bindings, load, coverage, scenario, mismatch, seed };
        play(Replay::new(setup, sizer)?)
    }

    /// The rate of the returned application is the peak load.
    fn load_app(&self, case: Case) -> Result<(BenchApp, Bindings)> {
        let policy = Policy { keep_pod_size: case.pods == PodMode::Kept, ..Policy::default() };
        let (mut app, usage, mut workloads, objective, rate) = if case.app == APPS[0] {
            let (recording, usage) = self.data.boutique_recording()?;
            (recording.app, usage, Some(self.data.boutique_workloads()?), "p95=300ms", Rps(400.0))
        } else if case.app == NEWS {
            let (news, workloads) = apps::news()?;
            (news.recording.app, news.calibration.usage, Some(workloads), "p95=200ms", Rps(100.0))
        } else {
            (self.data.hotel_recording()?.app, Vec::new(), None, "p99=200ms", Rps(200.0))
        };
        if matches!(case.pods, PodMode::Guaranteed | PodMode::Kept) {
            workloads.iter_mut().flatten().for_each(Deployed::guarantee);
        }
        let mut bindings = Bindings::new(&app, &usage, workloads.as_deref(), &[], &policy)?;
        let is_bursting = case.pods == PodMode::Bursting;
        if case.pods == PodMode::Unlimited || is_bursting && workloads.is_none() {
            bindings.services.iter_mut().flatten().for_each(|it| it.today.limit = None);
        }
        if is_bursting {
            app.nodes = Some(BUSY_NODES);
            bindings.count_on_bursts(&mut app);
        }
        let name = match case.pods {
            PodMode::Kept => format!("{} in today's pods", case.app),
            PodMode::Bursting => format!("{} on busy nodes", case.app),
            PodMode::Guaranteed | PodMode::Unlimited => case.app.into(),
        };
        Ok((BenchApp::new(&name, app, bindings.limits(), objective, rate)?, bindings))
    }
}

/// The hour with the highest coefficient of variation.
fn most_varied_hour(workload: LoadProfile) -> LoadProfile {
    let starts =
        workload.rows.iter().map(|(time, _)| *time).filter(|time| *time + HOUR <= workload.end);
    let variation = |hour: &LoadProfile| {
        let rates: Vec<f64> = hour.totals().map(|rate| rate.0).collect();
        stats::deviation(&rates) / stats::mean(rates.iter().copied())
    };
    let hours = starts.map(|start| workload.part(start, start + HOUR));
    hours.max_by(|a, b| variation(a).total_cmp(&variation(b))).unwrap_or(workload)
}

fn summarize<'a>(replay: &'a Replay<'_>, candidate: &Candidate<'a>, reached: bool) -> Summary {
    let scores: Vec<Score> =
        SEEDS.par_iter().map(|seed| replay.score(candidate, *seed, &Silent)).collect();
    let mean = |of: fn(&Score) -> f64| stats::mean(scores.iter().map(of));
    let services = || scores.iter().flat_map(|it| &it.services);
    Summary {
        setting: candidate.setting.clone(),
        reached,
        cores: mean(|it| it.cpu().0),
        attainment: mean(|it| it.attainment),
        late_attainment: mean(|it| {
            Window::attainment(it.windows.iter().filter(|it| it.start >= LEARNING_TIME))
        }),
        settle_s: mean(|it| it.settle.unwrap_or_default().seconds()),
        most_changes: services().map(|it| it.changes).max().unwrap_or(0),
        most_resizes: services().map(|it| it.resizes).max().unwrap_or(0),
    }
}

impl Summary {
    /// Its cores and attainment, with a mark if it never reached 99%.
    pub fn cell(&self) -> String {
        let mark = if self.reached { "" } else { " †" };
        format!("{:.2} ({}){mark}", self.cores, tenths(self.attainment))
    }

    /// How much more CPU it takes than `rival`, as a share.
    pub fn over(&self, rival: &Summary) -> f64 {
        self.cores / rival.cores - 1.0
    }
}
