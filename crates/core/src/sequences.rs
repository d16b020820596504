//! Windows of several series, each with the class that it belongs to.

use crate::Millis;

/// The label of a window whose container did not end soon after it.
pub const RUNNING: &str = "Running";
/// The label of a window whose container exited successfully.
pub const COMPLETED: &str = "Completed";
/// The label of a window whose container ran out of memory.
pub const OUT_OF_MEMORY: &str = "OOMKilled";

/// A set of windows with the same channels.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sequences {
    /// The name of each series.
    pub channels: Vec<String>,
    /// The time between two steps, if that is known.
    pub slot: Option<Millis>,
    /// The windows.
    pub windows: Vec<Window>,
}

/// One stretch of a container's run, or any other case to classify.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Window {
    /// Unique among the windows.
    pub id: String,
    /// Its class, if that is known.
    pub label: Option<String>,
    /// The container that it comes from. Windows of one container are not independent.
    pub container: Option<String>,
    /// The program that the container ran. Windows of one program resemble each other too.
    pub family: Option<String>,
    /// When its first step was, since 1970.
    pub start: Option<Millis>,
    /// The time from its last step to the end of its container.
    pub lead: Option<Millis>,
    /// One series for each channel, all equally long, with NaN for a gap.
    pub series: Vec<Vec<f32>>,
}

impl Window {
    /// How many steps it has.
    pub fn steps(&self) -> usize {
        self.series.first().map_or(0, Vec::len)
    }

    /// The name of its container, or else its own id.
    pub fn owner(&self) -> &str {
        self.container.as_ref().unwrap_or(&self.id)
    }
}

impl Sequences {
    /// A copy with only these channels. `None` if one of them is missing.
    pub fn with_channels(&self, channels: &[String]) -> Option<Self> {
        let column = |own| self.channels.iter().position(|it| it == own);
        let columns: Vec<usize> = channels.iter().map(column).collect::<Option<_>>()?;
        let window = |it: &Window| Window {
            series: columns.iter().map(|at| it.series[*at].clone()).collect(),
            ..it.clone()
        };
        let windows = self.windows.iter().map(window).collect();
        Some(Self { channels: channels.into(), slot: self.slot, windows })
    }

    /// How many containers the windows come from.
    pub fn containers(&self) -> usize {
        std::collections::BTreeSet::from_iter(self.windows.iter().map(Window::owner)).len()
    }

    /// A copy with only the wanted windows.
    pub fn only(&self, is_wanted: impl Fn(&Window) -> bool) -> Self {
        let windows = self.windows.iter().filter(|it| is_wanted(it)).cloned().collect();
        Self { channels: self.channels.clone(), slot: self.slot, windows }
    }
}
