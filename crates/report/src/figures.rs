//! Formats numbers in the same way for every table and page.

use tailfit_core::tuning::TUNED_ATTAINMENT;
use tailfit_core::{Cores, Millis, Percentile, Target};

/// A share as a whole percentage. A share above zero is never shown as 0%.
pub fn percent(share: f64) -> String {
    match share * 100.0 {
        tiny if tiny > 0.0 && tiny < 0.05 => "<0.1%".into(),
        small if (0.05..0.95).contains(&small) => format!("{small:.1}%"),
        usual => format!("{usual:.0}%"),
    }
}

/// To a tenth of a percent, or a dash.
pub fn tenths(share: impl Into<Option<f64>>) -> String {
    share.into().map_or("–".into(), |it| format!("{:.1}%", 100.0 * it))
}

/// Such as `12% less CPU than`, where `what` is ` CPU`.
pub(crate) fn compared(ours: Cores, theirs: Cores, what: &str) -> String {
    let direction = if ours > theirs { "more" } else { "less" };
    match (ours / theirs - 1.0).abs() {
        share if share >= 0.0005 => format!("{} {direction}{what} than", percent(share)),
        _ => format!("as much{what} as"),
    }
}

/// A share of windows, which is 100% only if none was missed.
pub fn windows_met(attainment: f64) -> String {
    format!("{}%", floored(attainment, 10.0))
}

/// The same for requests, to a hundredth of a percent, since controllers differ by little there.
pub fn requests_met(attainment: f64) -> String {
    format!("{:.2}%", floored(attainment, 100.0))
}

fn floored(share: f64, parts: f64) -> f64 {
    (share * 100.0 * parts + 1e-6).floor() / parts
}

/// Such as `45 min`.
pub fn length(seconds: f64) -> String {
    let (amount, unit) = match seconds {
        ..7200.0 => (seconds / 60.0, "min"),
        ..172_800.0 => (seconds / 3600.0, "h"),
        _ => (seconds / 86_400.0, "days"),
    };
    format!("{} {unit}", (amount * 10.0).round() / 10.0)
}

/// Such as `$12.50` or `-$310`.
pub fn money(amount: f64) -> String {
    let (sign, size) = (if amount <= -0.005 { "-" } else { "" }, amount.abs());
    if size < 100.0 { format!("{sign}${size:.2}") } else { format!("{sign}${size:.0}") }
}

/// Such as `3 × 250m`.
pub fn pods(replicas: u32, cpu: Cores) -> String {
    format!("{replicas} × {cpu}")
}

/// Such as `p95 ≤ 300 ms`.
pub(crate) fn objective(api: &Option<String>, percentile: Percentile, limit: Millis) -> String {
    format!("{} ≤ {limit}", Target { api: api.clone(), percentile })
}

/// A controller's setting, with a remark if tuning found none that is good enough.
pub fn setting(setting: &str, tuning_reached: Option<bool>) -> String {
    match tuning_reached {
        Some(false) => format!("{setting}; no setting reached {}", percent(TUNED_ATTAINMENT)),
        _ => setting.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_hides_no_miss() {
        assert_eq!([0.0, 0.0001, 0.004, 0.5].map(percent), ["0%", "<0.1%", "0.4%", "50%"]);
        assert_eq!([0.99999, 1.0].map(windows_met), ["99.9%", "100%"]);
        assert_eq!([0.99999, 0.29].map(requests_met), ["99.99%", "29.00%"]);
    }

    #[test]
    fn equal_costs_read_as_equal() {
        assert_eq!(
            [0.88, 1.0, 1.004].map(|ours| compared(Cores(ours), Cores(1.0), " CPU")),
            ["12% less CPU than", "as much CPU as", "0.4% more CPU than"]
        );
    }
}
