//! What training leaves: all that the controller needs, without the traces.

use anyhow::{Context, Result, anyhow, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use tailfit_core::{Millis, Objective, Rps};
use tailfit_services::control::Sizer;
use tailfit_services::model::Model;
use tailfit_services::plan::CalibrationPoint;
use tailfit_services::{System, SystemSummary};

use crate::gauges::Gauges;
use crate::resource::{Question, WorkloadName};

/// An application and its latency models.
#[derive(Clone, Serialize, Deserialize)]
pub struct Knowledge {
    pub(crate) question: Question,
    pub(crate) trained: Millis,
    pub(crate) outline: SystemSummary,
    /// For each objective, a model file in base64.
    pub(crate) models: Vec<String>,
    pub(crate) bearings: Vec<(Rps, Vec<CalibrationPoint>)>,
    pub(crate) gauges: Gauges,
    /// By service.
    pub(crate) places: Vec<Option<Place>>,
    /// False where histograms and traces disagree on the unit.
    pub(crate) trusts_latency: bool,
    pub(crate) warnings: Vec<String>,
    /// The front door's load before there was a controller.
    #[serde(skip)]
    pub(crate) past_load: Vec<(Millis, Rps)>,
}

/// Where a service runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Place {
    pub workload: WorkloadName,
    /// Whether metrics showed the CPU of its calls.
    pub is_measured: bool,
}

/// Knowledge that is ready for use.
pub(crate) struct Opened {
    pub knowledge: Knowledge,
    pub system: System,
    pub objectives: Vec<Objective>,
    models: Vec<Model>,
}

impl Knowledge {
    /// What was stored may be damaged, so nothing in it is taken on trust.
    pub(crate) fn open(self) -> Result<Opened> {
        let system =
            self.outline.clone().into_system().context("its outline contradicts itself")?;
        let objectives = self.question.objectives().map_err(|cause| anyhow!(cause))?;
        let model = |text: &String| Ok(Model::from_bytes(&BASE64_STANDARD.decode(text)?)?);
        let models: Vec<Model> = self.models.iter().map(model).collect::<Result<_>>()?;
        let app = &system.app;
        let is_whole = models.len() == objectives.len()
            && models
                .iter()
                .all(|it| it.services().eq(app.services.iter().map(|it| it.name.as_str())))
            && !self.bearings.is_empty()
            && self.bearings.iter().all(|(_, each)| each.len() == objectives.len())
            && (self.places.len(), self.gauges.len()) == (app.services.len(), app.apis.len());
        ensure!(is_whole, "its parts do not fit each other");
        Ok(Opened { knowledge: self, system, objectives, models })
    }
}

impl Opened {
    pub fn sizer(&self) -> Sizer<'_> {
        Sizer {
            system: &self.system,
            objectives: self.objectives.clone(),
            models: self.models.clone(),
            bearings: self.knowledge.bearings.clone(),
        }
    }

    /// The front door's rate, given each API's.
    pub fn front_door(&self, rates: &[Rps]) -> Rps {
        self.system
            .app
            .apis
            .iter()
            .zip(rates)
            .filter(|(api, _)| !api.background)
            .map(|(_, rate)| *rate)
            .sum()
    }
}
