//! The recording of services in Python, Node and the JVM.

use std::path::Path;

use anyhow::Result;
use tailfit_core::{OUT_OF_MEMORY, RUNNING};
use tailfit_failures::exhaustion::{Sample, samples_of};
use tailfit_inputs::read_sequences;

/// The test programs. They were chosen before the recording was made.
const HELD_OUT: [&str; 3] = ["sessions", "index", "queue"];
/// Healthy services were stopped before this many slots. One that still ran later leaked, and its end is unknown.
const HEALTHY_SLOTS: usize = 130;

#[derive(Clone)]
pub struct Run {
    pub runtime: String,
    pub program: String,
    pub samples: Vec<Sample>,
    /// These programs fail only for lack of memory, whether Kubernetes says `OOMKilled` or `Error`.
    pub has_failed: bool,
    pub is_killed: bool,
}

/// The runs for training, and those for the test.
pub fn read() -> Result<[Vec<Run>; 2]> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/services.csv.zst");
    let all = read_sequences(&path.as_path().into())?;
    let runs = all.windows.iter().filter_map(|window| {
        let ((runtime, program), label) =
            (window.family.as_ref()?.split_once('-')?, window.label.as_deref()?);
        let (has_failed, is_killed) = (label != RUNNING, label == OUT_OF_MEMORY);
        let samples = samples_of(&all.channels, window)
            .filter(|it| has_failed || it.len() < HEALTHY_SLOTS)?;
        Some(Run {
            runtime: runtime.into(),
            program: program.into(),
            samples,
            has_failed,
            is_killed,
        })
    });
    let (test, training) = runs.partition(|it| HELD_OUT.contains(&it.program.as_str()));
    Ok([training, test])
}
