//! All that a training produces for one objective. It is stored in a ConfigMap.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use tailfit_core::control::Tail;
use tailfit_core::{Millis, Objective, Period, Rps};
use tailfit_k8s::WorkloadName;
use tailfit_pipeline::history::MemoryAdvice;
use tailfit_services::control::Sizer;
use tailfit_services::model::Model;
use tailfit_services::plan::CalibrationPoint;
use tailfit_services::{System, SystemSummary};

use crate::ModelKey;
use crate::route_mapping::RouteMapping;

/// An application and its latency models, in their stored form.
#[derive(Clone, Serialize, Deserialize)]
pub struct ModelBundle {
    #[serde(rename = "question")]
    pub(crate) key: ModelKey,
    pub(crate) trained: Millis,
    #[serde(rename = "outline")]
    pub(crate) summary: SystemSummary,
    /// For each objective, a model file in base64.
    pub(crate) models: Vec<String>,
    #[serde(rename = "bearings")]
    pub(crate) calibration_points: Vec<(Rps, Vec<CalibrationPoint>)>,
    #[serde(rename = "gauges")]
    pub(crate) routes: RouteMapping,
    /// By service id.
    #[serde(rename = "places")]
    pub(crate) workloads: Vec<Option<BoundWorkload>>,
    /// False where histograms and traces disagree on the unit.
    pub(crate) trusts_latency: bool,
    /// Absent in a bundle from a release that did not check its twin.
    #[serde(default)]
    pub(crate) twin_check: TwinCheck,
    /// By service. Absent in a bundle from a release that did not size memory.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) memory: BTreeMap<String, MemoryAdvice>,
    pub(crate) warnings: Vec<String>,
    /// The entry service's load in the days before the first training.
    #[serde(skip)]
    pub(crate) past_load: Vec<(Millis, Rps)>,
}

/// The workload that runs a service.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct BoundWorkload {
    pub workload: WorkloadName,
    /// Whether metrics showed the CPU of the service's calls.
    pub is_measured: bool,
}

/// How the twin's latency compared with the measured latency of the pods that ran.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct TwinCheck {
    /// `None` if there was nothing to compare with.
    pub agrees: Option<bool>,
    pub summary: Option<String>,
}

impl TwinCheck {
    pub fn is_contradicted(&self) -> bool {
        self.agrees == Some(false)
    }
}

/// A bundle whose models are decoded and ready for use.
pub(crate) struct LoadedModel {
    pub bundle: ModelBundle,
    pub system: System,
    pub objectives: Vec<Objective>,
    models: Vec<Model>,
}

impl ModelBundle {
    /// A stored bundle may be damaged, so every part is checked.
    pub(crate) fn load(self) -> Result<LoadedModel> {
        let system =
            self.summary.clone().into_system().context("its call graph is inconsistent")?;
        let objectives = self.key.objectives().map_err(anyhow::Error::msg)?;
        let model = |text: &String| Ok(Model::from_bytes(&BASE64_STANDARD.decode(text)?)?);
        let models: Vec<Model> = self.models.iter().map(model).collect::<Result<_>>()?;
        let app = &system.app;
        let names = || app.services.iter().map(|it| it.name.as_str());
        let is_consistent = models.len() == objectives.len()
            && models.iter().all(|it| it.services().eq(names()))
            && !self.calibration_points.is_empty()
            && self.calibration_points.iter().all(|(_, each)| each.len() == objectives.len())
            && (self.workloads.len(), self.routes.len()) == (app.services.len(), app.apis.len());
        ensure!(is_consistent, "its parts do not fit each other");
        Ok(LoadedModel { bundle: self, system, objectives, models })
    }
}

impl LoadedModel {
    pub fn sizer(&self) -> Sizer<'_> {
        Sizer {
            system: &self.system,
            objectives: self.objectives.clone(),
            models: self.models.clone(),
            calibration_points: self.bundle.calibration_points.clone(),
        }
    }

    /// The rate at the entry service, given each API's rate.
    pub fn front_door_rate(&self, rates: &[Rps]) -> Rps {
        let apis = self.system.app.apis.iter().zip(rates);
        apis.filter(|(api, _)| !api.background).map(|(_, rate)| *rate).sum()
    }

    /// The measured tail of an objective's requests, if the metrics can be trusted to show it.
    pub fn tail(&self, objective: &Objective, period: &Period) -> Option<Tail> {
        let tail = self.bundle.routes.tail(&self.system.app, objective, period);
        tail.filter(|_| self.bundle.trusts_latency)
    }
}
