//! The slow work, which must not hold up the control loop.

use tailfit_failures::Risk;

use crate::knowledge::Knowledge;
use crate::resource::Question;
use crate::senses::Reading;
use crate::study::Assignment;

/// They read sources and train. No call waits. An objective is named by its UID.
pub trait Assistants {
    /// A reading that has come since the last call. Readings go on until the objective is
    /// dismissed, with the own times of the `traced` services.
    fn reading(
        &mut self,
        objective: &str,
        question: &Question,
        traced: Vec<String>,
    ) -> Option<Reading>;

    /// Starts a training.
    fn assign(&mut self, objective: &str, assignment: Assignment);

    /// What a training gave, once it has ended.
    fn result(&mut self, objective: &str) -> Option<Result<Knowledge, String>>;

    /// What has been said of the running containers since the last call, if failures are watched for.
    fn risks(&mut self) -> Option<Result<Vec<Risk>, String>>;

    /// Ends that watch, until it is asked again.
    fn end_watch(&mut self);

    /// Ends all work for the objective.
    fn dismiss(&mut self, objective: &str);
}
