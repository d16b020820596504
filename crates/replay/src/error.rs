//! The errors of a replay.

use tailfit_core::ObjectiveError;
use tailfit_services::check::CheckError;
use tailfit_services::model::ModelError;

/// Why there can be no replay.
#[derive(Debug, thiserror::Error)]
pub enum ReplayError {
    /// No service has a workload.
    #[error("no service in the traces matches a workload, so there is nothing to scale")]
    NothingToScale,
    /// The mix cannot change.
    #[error("the scenario api-mix needs two APIs, and the traces show one")]
    OneApi,
    /// There is no plan to set `hpa-planned` from.
    #[error("hpa-planned cannot be set up, because HPAs cannot meet the objective at the peak")]
    NoPlan,
    /// An objective names no API.
    #[error(transparent)]
    Objective(#[from] ObjectiveError),
    /// An objective cannot be measured.
    #[error(transparent)]
    Check(#[from] CheckError),
    /// A rival's model could not be trained.
    #[error(transparent)]
    Model(#[from] ModelError),
}
