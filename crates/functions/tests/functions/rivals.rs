//! Each rival does what its documentation says.

use tailfit_core::{Cores, Millis};
use tailfit_functions::rivals::*;
use tailfit_functions::*;

use crate::support::*;

#[test]
fn knative_panics_for_a_minute_and_halves_at_most() {
    let (function, mut knative, mut count) =
        (function("a", constant(100.0)), Knative::new(Knative::USUAL_TARGET, 0), 4);
    let mut run = |concurrency: f64, periods: usize| -> Vec<u32> {
        let reading = Reading { concurrency, ..Reading::default() };
        let decide = |_| {
            count = knative.decide(&[observation(&function, count, reading)])[0].containers;
            count
        };
        (0..periods).map(decide).collect()
    };
    assert_eq!(run(2.5, 30)[29], 4);
    assert_eq!(run(13.0, 3), [9, 14, 19]);
    let after = run(0.0, 35);
    assert_eq!((&after[..27], &after[27..]), (&[19; 27][..], &[9, 4, 2, 1, 0, 0, 0, 0][..]));
}

#[test]
fn ensure_keeps_a_square_root_spare_and_never_lowers_shares_for_good_latency() {
    let function = function("a", constant(100.0));
    let mut ensure = Ensure::published(Cores(100.0));
    let mut setting = Setting::least(&function);
    let mut decide = |served_by: u32, runtime: f64| {
        let reading =
            Reading { served: 20, served_by, runtime: Some(Millis(runtime)), ..Reading::default() };
        setting =
            ensure.decide(&[Observation { setting, ..observation(&function, 1, reading) }])[0];
        (setting.containers, setting.cpu.0)
    };
    assert_eq!(
        [decide(10, 105.0), decide(4, 120.0), decide(1, 90.0)],
        [(14, 0.125), (6, 0.25), (2, 0.25)]
    );
    assert_eq!((0..9).map(|_| decide(1, 200.0)).last(), Some((2, 0.75)));
}

#[test]
fn ensure_takes_an_overshoot_from_the_others() {
    let functions = ["slow", "other"].map(|it| function(it, constant(100.0)));
    let observations = [(0, 200.0), (1, 100.0)].map(|(at, runtime)| {
        let runtime = Some(Millis(runtime));
        let reading = Reading { served: 20, served_by: 1, runtime, ..Reading::default() };
        let observation = observation(&functions[at], 2, reading);
        Observation { setting: Setting { cpu: Cores(0.5), ..observation.setting }, ..observation }
    });
    let desired = Ensure::new(Cores(2.0), 1.0, 1.1, Millis::ZERO).decide(&observations);
    assert_eq!([desired[0].cpu, desired[1].cpu], [Cores(0.625), Cores(0.375)]);
}

#[test]
fn queueing_buys_attainment_with_cpu_and_scales_to_zero() {
    let pool = pool(16.0, [function("a", exponential(200.0))]);
    let by_use = QueueingSettings { shares_by_use: true, ..QueueingSettings::default() };
    let steps = workload(&pool, 600.0, &[&[5.0], &[10.0], &[20.0], &[10.0]]);
    let [loose, tight] = [0.2, 0.002].map(|it| play(&pool, &steps, Queueing::new(it, by_use)));
    assert!(
        tight.attainment() > 0.99 && loose.attainment() < tight.attainment(),
        "{loose:?} {tight:?}"
    );
    assert!(loose.cpu() < tight.cpu() && tight.cpu().0 < 1.6 * 1.125, "{loose:?} {tight:?}");
    let ended =
        play(&pool, &workload(&pool, 6000.0, &[&[0.1], &[0.0]]), Queueing::new(0.002, by_use));
    assert!(ended.cpu().0 < 0.6 * 0.25, "{ended:?}");
}
