//! The forest's summary features of each channel: its level, its spread and its trends.

use crate::preprocessing::Case;

/// The last steps over which a trend is taken.
const TRENDS: [usize; 3] = [5, 12, 30];
/// How many steps ahead each trend is followed.
const AHEAD: [f32; 2] = [15.0, 30.0];

pub fn features(case: &Case, steps: usize) -> Vec<f32> {
    let mut features = Vec::new();
    for series in case.values.chunks_exact(steps).map(|it| &it[steps - case.length..]) {
        let mut sorted = series.to_vec();
        sorted.sort_by(f32::total_cmp);
        let (level, last, most) =
            (mean(series), series[series.len() - 1], sorted[sorted.len() - 1]);
        let variance =
            series.iter().map(|it| (it - level).powi(2)).sum::<f32>() / series.len() as f32;
        let median = sorted[sorted.len() / 2];
        features.extend([level, variance, sorted[0], median, most, slope(series), last]);
        let recent = TRENDS.map(|count| &series[series.len().saturating_sub(count)..]);
        features.extend([mean(recent[0]), slope(recent[0]) - slope(recent[2])]);
        for trend in recent.map(slope) {
            features.push(trend);
            features.extend(AHEAD.map(|steps| last + trend * steps));
        }
    }
    features
}

fn mean(series: &[f32]) -> f32 {
    series.iter().sum::<f32>() / series.len() as f32
}

/// The slope of the least-squares line, per step.
fn slope(series: &[f32]) -> f32 {
    let (count, middle) = (series.len() as f32, (series.len() - 1) as f32 / 2.0);
    let moment: f32 =
        series.iter().enumerate().map(|(at, it)| (at as f32 - middle) * (it - series[0])).sum();
    moment / (count * (count * count - 1.0) / 12.0).max(0.5)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_slope_of_a_line_is_its_own() {
        let slopes = [&[1.0, 3.0, 5.0, 7.0][..], &[2.0, 1.0], &[4.0]].map(super::slope);
        assert_eq!(slopes, [2.0, -1.0, 0.0]);
    }
}
