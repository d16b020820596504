//! A container's memory over its life, as the forecaster reads it.

use tailfit_core::Window;

/// One measurement, with NaN for what is unknown.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    /// When it was taken, in slots from any start. Older samples may be many slots apart.
    pub slot: f32,
    /// The memory that cannot be reclaimed, as a share of the limit.
    pub resident: f32,
    /// The working set, which includes some file cache, as a share of the limit.
    pub working_set: f32,
    /// The used share of the runtime's largest heap.
    pub heap: f32,
    /// In cores.
    pub cpu: f32,
}

impl Sample {
    /// Of which only one share of the limit is known.
    pub fn of_memory(slot: f32, share: f32) -> Self {
        Self { slot, resident: share, working_set: share, heap: f32::NAN, cpu: f32::NAN }
    }
}

/// The samples of a window whose channels are named as `failures record` names them. `None` for any other channels,
/// whose memory may be in any unit.
pub fn samples_of(channels: &[String], window: &Window) -> Option<Vec<Sample>> {
    let series = |name: &str| {
        window.series.get(channels.iter().position(|it| it.eq_ignore_ascii_case(name))?)
    };
    let (resident, working_set) = (series("memory_rss")?, series("memory")?);
    let (heap, cpu) = (series("heap"), series("cpu"));
    let sample = |at: usize| Sample {
        slot: at as f32,
        resident: resident[at],
        working_set: working_set[at],
        heap: heap.map_or(f32::NAN, |it| it[at]),
        cpu: cpu.map_or(f32::NAN, |it| it[at]),
    };
    Some((0..window.steps()).map(sample).collect())
}
