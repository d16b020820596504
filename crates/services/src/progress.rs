//! How long work reports on itself, without knowing of a terminal or a clock.

/// A part of the work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Narrowing the search space.
    Bounds,
    /// Simulating samples.
    Sampling,
    /// Fitting a latency model.
    Training,
    /// One whole solve: descent and integer search.
    Solving,
    /// Checking an allocation on the twin.
    Checking,
    /// Searching for a rival's best setting.
    Tuning,
    /// Playing a workload in closed loop.
    Replaying,
}

/// Is told what is going on.
pub trait Progress: Sync {
    /// A stage of `steps` steps begins.
    fn begin(&self, stage: Stage, steps: usize);
    /// A step of the current stage is done.
    fn step(&self);
    /// The current stage has ended.
    fn end(&self);
}

/// Ignores what it is told.
pub struct Silent;

impl Progress for Silent {
    fn begin(&self, _: Stage, _: usize) {}
    fn step(&self) {}
    fn end(&self) {}
}

/// Runs `work` as a stage.
pub fn during<T>(
    progress: &dyn Progress,
    stage: Stage,
    steps: usize,
    work: impl FnOnce() -> T,
) -> T {
    progress.begin(stage, steps);
    let result = work();
    progress.end();
    result
}
