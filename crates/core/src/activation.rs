//! One run of a serverless action, as its platform recorded it.

use crate::{Mebibytes, Millis};

/// What an action may use.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ActionLimits {
    /// The memory limit, which also sets the action's share of CPU.
    pub memory: Mebibytes,
    /// The platform ends a run after this long.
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
    /// The action's name, as `[/NAMESPACE/][PACKAGE/]ACTION`. Only an action of another namespace
    /// has the first part.
    pub action: String,
    /// When the request came, since 1970.
    pub arrival: Millis,
    /// How long it waited for a container.
    pub wait: Millis,
    /// How long the container then took to load the code, if it was cold.
    pub init: Option<Millis>,
    /// How long the action itself ran.
    pub run: Millis,
    /// The limits that applied to this run.
    pub limits: ActionLimits,
    /// How it ended.
    pub exit: Exit,
}

impl Activation {
    /// The latency that the caller saw.
    pub fn latency(&self) -> Millis {
        self.wait + self.init.unwrap_or_default() + self.run
    }
}
