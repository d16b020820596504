//! One run of a serverless action, as its platform recorded it.

use crate::{Mebibytes, Millis};

/// What an action may use.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ActionLimits {
    /// It also sets the action's share of CPU.
    pub memory: Mebibytes,
    /// A run is ended after this long.
    pub timeout: Millis,
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    /// With a result.
    Answered,
    /// At its time limit.
    TimedOut,
    /// At its memory limit.
    OutOfMemory,
    /// In any other way, or with an error that the action returned.
    Crashed,
}

/// One run.
#[derive(Clone, Debug, PartialEq)]
pub struct Activation {
    /// The action, after its package if it has one. One of another namespace begins `/NAMESPACE/`.
    pub action: String,
    /// When the request came, since 1970.
    pub arrival: Millis,
    /// How long it waited for a container.
    pub wait: Millis,
    /// How long the container then took to load the code, if it was cold.
    pub init: Option<Millis>,
    /// The rest.
    pub run: Millis,
    /// Those in force.
    pub limits: ActionLimits,
    /// How it ended.
    pub exit: Exit,
}

impl Activation {
    /// As the caller saw it.
    pub fn latency(&self) -> Millis {
        self.wait + self.init.unwrap_or_default() + self.run
    }
}
