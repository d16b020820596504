//! The requests that KRR and the VPA would advise, at their defaults.

use tailfit_core::{Cores, DAY, Mebibytes, Series, stats};

use crate::coverage::Coverage;
use crate::memory::daily_peaks;

/// Both add this margin, though KRR adds it only to memory.
const MARGIN: f64 = 1.15;
const VPA_QUANTILE: f64 = 0.9;
const VPA_MEMORY_DAYS: f64 = 8.0;
const VPA_BUCKET_GROWTH: f64 = 1.05;

/// The largest of the pods' 95th percentiles.
pub(crate) fn krr_cpu(all: &[&Series]) -> Cores {
    let each = all.iter().filter_map(|it| stats::quantile(&mut Vec::from_iter(it.values()), 0.95));
    Cores::from_millicores(Cores(each.fold(0.01, f64::max)).millicores())
}

pub(crate) fn krr_memory(all: &[&Series]) -> Mebibytes {
    let peak = all.iter().flat_map(|it| it.values()).fold(0.0, f64::max);
    Mebibytes((peak * MARGIN).max(100.0)).whole()
}

pub(crate) fn vpa_cpu(all: &[&Series], coverage: Coverage) -> Cores {
    let points = all.iter().flat_map(|it| it.points());
    let aged = points.map(|(time, cores)| ((time - coverage.last) / DAY, cores));
    vpa_cpu_request(Cores(vpa_quantile(aged)))
}

/// The request that the VPA makes of a quantile of CPU use.
pub fn vpa_cpu_request(quantile: Cores) -> Cores {
    Cores(vpa_request(quantile.0, 0.01).max(0.025))
}

pub(crate) fn vpa_memory(all: &[&Series], coverage: Coverage) -> Mebibytes {
    let peaks = all.iter().flat_map(|it| daily_peaks(&[it], coverage));
    let recent = peaks.filter(|(day, _)| -day < VPA_MEMORY_DAYS);
    Mebibytes(vpa_request(vpa_quantile(recent), Mebibytes::from_bytes(1e7).0).max(250.0))
}

/// `samples` pairs a day, which is 0 or less, with a value. A weight halves with each day.
fn vpa_quantile(samples: impl Iterator<Item = (f64, f64)>) -> f64 {
    let mut weighted = Vec::from_iter(samples.map(|(day, value)| (value, day.exp2())));
    stats::weighted_quantile(&mut weighted, VPA_QUANTILE).unwrap_or(0.0)
}

/// The upper edge of the value's bucket, with the margin.
fn vpa_request(value: f64, first_bucket: f64) -> f64 {
    let scale = first_bucket / (VPA_BUCKET_GROWTH - 1.0);
    let bucket = (value / scale + 1.0).log(VPA_BUCKET_GROWTH).floor();
    MARGIN * scale * (VPA_BUCKET_GROWTH.powf(bucket + 1.0) - 1.0)
}
