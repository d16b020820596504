//! The rule that SREs use: `predict_linear(memory[range], ahead) > share * limit`.

use tailfit_core::{OUT_OF_MEMORY, Sequences, Window, stats};
use tailfit_failures::score::ContainerScores;

const RANGES: [usize; 8] = [3, 5, 8, 10, 15, 20, 30, 60];
const AHEAD: [usize; 9] = [0, 3, 5, 10, 15, 20, 30, 45, 60];

/// Times are in slots. The share is the threshold, which is swept.
#[derive(Clone, Copy, Debug)]
pub struct Rule {
    pub channel: &'static str,
    pub range: usize,
    pub ahead: usize,
}

impl Rule {
    /// Every rule to try, on the working set and on memory that cannot be reclaimed.
    pub fn all() -> impl Iterator<Item = Self> {
        let of = |channel| {
            RANGES
                .into_iter()
                .flat_map(move |range| AHEAD.map(|ahead| Self { channel, range, ahead }))
        };
        ["memory", "memory_rss"].into_iter().flat_map(of)
    }

    fn predict(self, series: &[f32]) -> f64 {
        let known = series.iter().rev().take(self.range).enumerate().filter(|(_, it)| !it.is_nan());
        let points: Vec<[f64; 2]> =
            known.map(|(ago, it)| [-(ago as f64), f64::from(*it)]).collect();
        let [time, level] = [0, 1].map(|at| stats::mean(points.iter().map(|it| it[at])));
        let moment = |at: usize, centre: f64| {
            points.iter().map(|it| (it[0] - time) * (it[at] - centre)).sum::<f64>()
        };
        (level + moment(1, level) / moment(0, time).max(0.5) * (self.ahead as f64 - time)).max(0.0)
    }

    pub fn scores(self, data: &Sequences) -> ContainerScores {
        let channel = data.channels.iter().position(|it| it == self.channel);
        let strength = |it: &Window| channel.map_or(0.0, |at| self.predict(&it.series[at]));
        ContainerScores::new(&data.windows, OUT_OF_MEMORY, data.windows.iter().map(strength))
    }
}
