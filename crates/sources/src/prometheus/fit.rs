//! Splits measured CPU into what each pod uses when idle and what each call costs.

use tailfit_core::{Cores, Millis, Rps, stats};

pub(super) const FEWEST_MOMENTS: usize = 6;
/// Unless each pod's load varies by this share of its mean, the two costs cannot be told apart.
const LEAST_VARIATION: f64 = 0.1;

/// One step of a service's history.
#[derive(Clone, Copy, Debug)]
pub(super) struct Moment {
    pub cpu: Cores,
    pub calls: Rps,
    pub pods: f64,
    /// Whether a pod was starting or going, which takes CPU that no call asked for.
    pub unsettled: bool,
}

#[derive(Debug, PartialEq)]
pub(super) struct Costs {
    pub per_call: Millis,
    /// `None` if the load varied too little to show it.
    pub idle: Option<Cores>,
}

/// `None` if no call was served.
pub(super) fn costs(all: &[Moment]) -> Option<Costs> {
    let settled: Vec<Moment> = all.iter().copied().filter(|moment| !moment.unsettled).collect();
    let is_usable = settled.len() >= FEWEST_MOMENTS.min(all.len().div_ceil(2))
        && settled.iter().any(|it| it.calls > Rps::ZERO);
    let moments = if is_usable { &settled } else { all };
    let mean = |measure: fn(&Moment) -> f64| stats::mean(moments.iter().map(measure));
    let (cpu, calls, pods) = (mean(|it| it.cpu.0), mean(|it| it.calls.0), mean(|it| it.pods));
    let idle = idle(moments);
    // Whatever is not surely idle is put down to calls, which is the safe side for a higher load.
    let for_calls = (cpu - idle.unwrap_or_default().0 * pods).max(0.0);
    (calls > 0.0).then(|| Costs { per_call: Millis::from_seconds(for_calls / calls), idle })
}

/// The intercept of one pod's CPU against its calls, less its standard error.
fn idle(moments: &[Moment]) -> Option<Cores> {
    let loads: Vec<f64> = moments.iter().map(|it| it.calls.0 / it.pods).collect();
    let uses: Vec<f64> = moments.iter().map(|it| it.cpu.0 / it.pods).collect();
    let [load, used] = [&loads, &uses].map(|values| stats::mean(values.iter().copied()));
    if moments.len() < FEWEST_MOMENTS || stats::deviation(&loads) <= LEAST_VARIATION * load {
        return None;
    }
    let centred = || loads.iter().zip(&uses).map(|(x, y)| (x - load, y - used));
    let spread: f64 = centred().map(|(x, _)| x * x).sum();
    let slope = (centred().map(|(x, y)| x * y).sum::<f64>() / spread).max(0.0);
    let count = moments.len() as f64;
    let variance = centred().map(|(x, y)| (y - slope * x).powi(2)).sum::<f64>() / (count - 2.0);
    let error = (variance * (1.0 / count + load * load / spread)).sqrt();
    Some(Cores((used - slope * load - error).max(0.0)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moment(calls: f64, pods: f64) -> Moment {
        Moment {
            cpu: Cores(0.02 * pods + 0.004 * calls),
            calls: Rps(calls),
            pods,
            unsettled: false,
        }
    }

    #[test]
    fn idle_and_calls_come_apart_and_warm_up_is_left_out() {
        let mut moments: Vec<Moment> =
            (1..20).map(|n| moment(f64::from(n) * 10.0, f64::from(1 + n / 8))).collect();
        moments.push(Moment { cpu: Cores(1.5), unsettled: true, ..moment(50.0, 2.0) });
        let Costs { per_call, idle } = costs(&moments).unwrap();
        assert!((per_call.0 - 4.0).abs() < 1e-6 && (idle.unwrap().0 - 0.02).abs() < 1e-6);
    }

    #[test]
    fn under_a_flat_load_all_is_put_down_to_calls() {
        let Costs { per_call, idle } = costs(&[moment(100.0, 5.0); 30]).unwrap();
        assert!((per_call.0 - 5.0).abs() < 1e-9 && idle.is_none());
        assert_eq!(costs(&[moment(0.0, 1.0); 30]), None);
    }
}
