//! Progress reports from long-running work, with no terminal or clock.

/// The title of the stage that is one whole solve. A plan reports how long the longest took.
pub const SOLVING: &str = "Solving";

/// Receives the progress of one stage at a time.
pub trait Progress: Sync {
    /// A stage of `steps` steps begins. Zero steps means that their number is not known.
    fn begin(&self, title: &'static str, steps: usize);
    /// A step of the current stage is done.
    fn step(&self);
    /// The current stage has ended.
    fn end(&self);
}

/// Ignores all progress.
pub struct Silent;

impl Progress for Silent {
    fn begin(&self, _: &'static str, _: usize) {}
    fn step(&self) {}
    fn end(&self) {}
}

/// Runs `work` as one stage.
pub fn during<T>(
    progress: &dyn Progress,
    title: &'static str,
    steps: usize,
    work: impl FnOnce() -> T,
) -> T {
    progress.begin(title, steps);
    let result = work();
    progress.end();
    result
}
