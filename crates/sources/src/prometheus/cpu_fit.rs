//! Splits measured CPU into what each pod uses when idle and what each call costs.

use tailfit_core::{Cores, CpuLevel, Millis, Rps, stats};

pub(super) const MIN_STEPS: usize = 6;
/// Unless each pod's load varies by this share of its mean, the two costs cannot be told apart.
const MIN_LOAD_VARIATION: f64 = 0.1;
/// Drift is measured in the steps that have at least this share of the mean load.
const LEAST_BUSY_SHARE: f64 = 0.75;
/// The twin's CPU is checked at this many loads.
const LEVELS: usize = 3;

/// One step of a service's history.
#[derive(Clone, Copy, Debug)]
pub(super) struct UsageStep {
    pub cpu: Cores,
    pub calls: Rps,
    pub pods: f64,
    /// Whether a pod was starting or stopping, which uses CPU that no call caused.
    pub has_pod_churn: bool,
}

#[derive(Debug, PartialEq)]
pub(super) struct Costs {
    pub per_call: Millis,
    /// `None` if the load varied too little to show it.
    pub idle: Option<Cores>,
}

/// The steps in which no pod came or went, unless those are too few.
pub(super) fn settled(all: Vec<UsageStep>) -> Vec<UsageStep> {
    let settled: Vec<UsageStep> = all.iter().copied().filter(|step| !step.has_pod_churn).collect();
    let is_usable = settled.len() >= MIN_STEPS.min(all.len().div_ceil(2))
        && settled.iter().any(|it| it.calls > Rps::ZERO);
    if is_usable { settled } else { all }
}

/// The means of the steps with the lowest, the middle and the highest loads.
pub(super) fn levels(mut steps: Vec<UsageStep>) -> Vec<CpuLevel> {
    steps.sort_by(|a, b| a.calls.0.total_cmp(&b.calls.0));
    let level = |steps: &[UsageStep]| {
        let mean = |measure: fn(&UsageStep) -> f64| stats::mean(steps.iter().map(measure));
        let (rps, cores) = (Rps(mean(|it| it.calls.0)), Cores(mean(|it| it.cpu.0)));
        CpuLevel { rps, pods: mean(|it| it.pods), cores }
    };
    steps.chunks(steps.len().div_ceil(LEVELS).max(1)).map(level).collect()
}

/// `None` if no call was served.
pub(super) fn costs(steps: &[UsageStep]) -> Option<Costs> {
    let mean = |measure: fn(&UsageStep) -> f64| stats::mean(steps.iter().map(measure));
    let (cpu, calls, pods) = (mean(|it| it.cpu.0), mean(|it| it.calls.0), mean(|it| it.pods));
    let idle = idle(steps);
    // CPU that is not surely idle is attributed to calls. That errs on the safe side for a higher
    // load.
    let for_calls = (cpu - idle.unwrap_or_default().0 * pods).max(0.0);
    (calls > 0.0).then(|| Costs { per_call: Millis::from_seconds(for_calls / calls), idle })
}

/// The standard deviation of the slow changes in a call's cost, as a share of it. Chance moves each step
/// on its own, so the covariance of neighbouring steps leaves that out. `steps` are in order of time.
pub(super) fn drift(steps: &[UsageStep], costs: &Costs) -> f64 {
    let mean_calls = stats::mean(steps.iter().map(|it| it.calls.0));
    let log_ratio = |step: &UsageStep| {
        let expected = step.calls * costs.per_call + costs.idle.unwrap_or_default() * step.pods;
        Some((step.cpu / expected).ln()).filter(|it| it.is_finite())
    };
    // Calls cost more at a light load, which no plan is for.
    let busy = steps.iter().filter(|it| it.calls.0 >= mean_calls * LEAST_BUSY_SHARE);
    let ratios: Vec<f64> = busy.filter_map(log_ratio).collect();
    let centre = stats::mean(ratios.iter().copied());
    let products = ratios.windows(2).map(|pair| (pair[0] - centre) * (pair[1] - centre));
    stats::mean(products).max(0.0).sqrt()
}

/// The intercept of one pod's CPU against its calls, less its standard error.
fn idle(steps: &[UsageStep]) -> Option<Cores> {
    let loads: Vec<f64> = steps.iter().map(|it| it.calls.0 / it.pods).collect();
    let uses: Vec<f64> = steps.iter().map(|it| it.cpu.0 / it.pods).collect();
    let [load, used] = [&loads, &uses].map(|values| stats::mean(values.iter().copied()));
    if steps.len() < MIN_STEPS || stats::deviation(&loads) <= MIN_LOAD_VARIATION * load {
        return None;
    }
    let centred = || loads.iter().zip(&uses).map(|(x, y)| (x - load, y - used));
    let spread: f64 = centred().map(|(x, _)| x * x).sum();
    let slope = (centred().map(|(x, y)| x * y).sum::<f64>() / spread).max(0.0);
    let count = steps.len() as f64;
    let variance = centred().map(|(x, y)| (y - slope * x).powi(2)).sum::<f64>() / (count - 2.0);
    let error = (variance * (1.0 / count + load * load / spread)).sqrt();
    Some(Cores((used - slope * load - error).max(0.0)))
}

#[cfg(test)]
mod tests {
    use tailfit_core::hash;

    use super::*;

    fn usage_step(calls: f64, pods: f64) -> UsageStep {
        let cpu = Cores(0.02 * pods + 0.004 * calls);
        UsageStep { cpu, calls: Rps(calls), pods, has_pod_churn: false }
    }

    #[test]
    fn idle_cpu_is_separated_from_calls_and_warm_up_is_ignored() {
        let mut steps: Vec<UsageStep> =
            (1..20).map(|n| usage_step(f64::from(n) * 10.0, f64::from(1 + n / 8))).collect();
        steps.push(UsageStep { cpu: Cores(1.5), has_pod_churn: true, ..usage_step(50.0, 2.0) });
        let Costs { per_call, idle } = costs(&settled(steps)).unwrap();
        assert!((per_call.0 - 4.0).abs() < 1e-6 && (idle.unwrap().0 - 0.02).abs() < 1e-6);
    }

    #[test]
    fn drift_is_a_lasting_change_and_not_the_noise_of_steps() {
        let found = |factor: fn(u64) -> f64| {
            let step =
                |index| UsageStep { cpu: Cores(0.5 * factor(index)), ..usage_step(100.0, 5.0) };
            let steps: Vec<UsageStep> = (0..2000).map(step).collect();
            drift(&steps, &costs(&steps).unwrap())
        };
        assert!(
            (found(|index| [-0.2_f64, 0.2][index as usize / 500 % 2].exp()) - 0.2).abs() < 0.001
        );
        assert!(found(|index| 0.8 + 0.4 * hash::unit(hash::mix(1, index))) < 0.03);
    }

    #[test]
    fn under_a_flat_load_all_cpu_is_attributed_to_calls() {
        let Costs { per_call, idle } = costs(&[usage_step(100.0, 5.0); 30]).unwrap();
        assert!((per_call.0 - 5.0).abs() < 1e-9 && idle.is_none());
        assert_eq!(costs(&[usage_step(0.0, 1.0); 30]), None);
    }
}
