//! The rules of advice, on invented histories.
#![allow(clippy::unwrap_used, reason = "test helpers may fail loudly too")]

use tailfit_core::{
    Autoscaler, AutoscalerKind, Container, Cores, DAY, Deployed, HOUR, Heap, Mebibytes,
    MemoryRange, Millis, PodHistory, Series,
};
use tailfit_sizing::{Advice, Basis, CpuSource, Margins, Risk, advise};

const END: Millis = Millis::from_seconds(14.0 * 86_400.0);

type ByDay<T> = fn(f64) -> T;

/// The functions take the day, from 0 to 14. NaN is a gap.
fn pod(cpu: impl Fn(f64) -> f64, memory: impl Fn(f64) -> f64) -> PodHistory {
    let series = |value: &dyn Fn(f64) -> f64| {
        let mut series = Series::new(HOUR / 2.0);
        (0..14 * 48)
            .map(|step| f64::from(step) / 48.0)
            .for_each(|day| series.raise(DAY * day, value(day)));
        series
    };
    PodHistory { cpu: series(&cpu), memory: series(&memory), ..PodHistory::default() }
}

fn workload(cpu: f64, cpu_limit: Option<f64>, memory: f64, memory_limit: Option<f64>) -> Deployed {
    let main = Container {
        name: "app".into(),
        request: Some(Cores(cpu)),
        limit: cpu_limit.map(Cores),
        memory: Some(Mebibytes(memory)),
        memory_limit: memory_limit.map(Mebibytes),
        ..Container::default()
    };
    Deployed {
        api_version: "apps/v1".into(),
        kind: "Deployment".into(),
        replicas: 2,
        main,
        ..Deployed::default()
    }
}

fn burstable() -> Deployed {
    workload(1.0, None, 1024.0, Some(2048.0))
}

fn guaranteed() -> Deployed {
    workload(2.0, Some(2.0), 1024.0, Some(1024.0))
}

fn advice(workload: &Deployed, pods: Vec<PodHistory>) -> Advice {
    advise(workload, &[("app".into(), pods)].into(), &CpuSource::Usage, END, Margins::default())
}

/// The request and the limit under a patch.
fn memory(workload: &Deployed, used: impl Fn(f64) -> f64) -> (f64, Option<f64>) {
    let main = advice(workload, vec![pod(|_| 0.1, used)]).patched().unwrap().main;
    (main.memory.unwrap().0, main.memory_limit.map(|it| it.0))
}

fn cpu(workload: &Deployed, pods: Vec<PodHistory>) -> (u64, Option<u64>) {
    let main = advice(workload, pods).patched().unwrap().main;
    (main.request.unwrap().millicores(), main.limit.map(Cores::millicores))
}

#[test]
fn memory_follows_the_peak_with_more_margin_for_a_series_that_varies() {
    assert_eq!(memory(&burstable(), |_| 500.0), (520.0, Some(2048.0)));
    let rare_peak = |day: f64| if day == 3.0 { 1100.0 } else { 450.0 };
    assert_eq!(memory(&burstable(), rare_peak), (1265.0, Some(2048.0)));
    assert_eq!(memory(&workload(1.0, None, 512.0, None), rare_peak), (1265.0, None));
    assert_eq!(
        memory(&workload(1.0, None, 512.0, Some(1200.0)), rare_peak),
        (1265.0, Some(1582.0))
    );
}

#[test]
fn a_limit_that_is_the_request_has_more_room_and_falls_by_at_most_half() {
    assert_eq!(memory(&guaranteed(), |_| 500.0), (650.0, Some(650.0)));
    assert_eq!(memory(&guaranteed(), |_| 100.0), (512.0, Some(512.0)));
    assert_eq!(memory(&guaranteed(), |_| 900.0), (1024.0, Some(1024.0)));
    assert_eq!(
        memory(&guaranteed(), |day| if day < 11.0 { f64::NAN } else { 100.0 }),
        (1024.0, Some(1024.0))
    );
}

#[test]
fn a_heap_keeps_its_limit() {
    for (heap, least) in [
        (Heap::FollowsLimit, 1024.0),
        (Heap::Hidden, 1024.0),
        (Heap::Fixed(Mebibytes(640.0)), 800.0),
    ] {
        let mut workload = guaranteed();
        workload.main.heap = heap;
        assert_eq!(memory(&workload, |_| 200.0), (least, Some(least)));
        workload.main.limit = None;
        assert_eq!(memory(&workload, |_| 200.0), (208.0, Some(least)));
    }
}

#[test]
fn a_killed_container_gets_more_than_it_was_killed_at_once_and_not_twice() {
    let killed =
        || vec![PodHistory { killed_at: Some(Mebibytes(1024.0)), ..pod(|_| 0.1, |_| 300.0) }];
    let first = advice(&guaranteed(), killed());
    let patched = first.patched().unwrap();
    assert_eq!((patched.main.memory, patched.is_guaranteed()), (Some(Mebibytes(1600.0)), true));
    assert_eq!(first.containers[0].risks, [Risk::OomKilled]);
    assert_eq!(advice(&patched, killed()).patched().unwrap().main.memory, patched.main.memory);
}

#[test]
fn growth_is_provided_for_and_a_leak_is_named_and_not_fed() {
    let (request, _) = memory(&burstable(), |day| 500.0 + 5.0 * day);
    assert!((625.0..630.0).contains(&request), "{request}");
    let shapes: [(ByDay<f64>, bool); 6] = [
        (|day| 200.0 + 400.0 * (day % 2.0), true),
        (|day| 100.0 + 60.0 * day, true),
        (|day| (100.0 + 300.0 * day).min(900.0), false),
        (|day| if day < 7.0 { 300.0 } else { 900.0 }, false),
        (|day| 600.0 + 300.0 * (day * std::f64::consts::TAU).sin(), false),
        (|day| 300.0 + 600.0 * (day * 24.0 % 1.0), false),
    ];
    for (at, (shape, is_leak)) in shapes.into_iter().enumerate() {
        let pods = vec![PodHistory { killed_at: Some(Mebibytes(1024.0)), ..pod(|_| 0.1, shape) }];
        let found = &advice(&guaranteed(), pods).containers[0];
        assert_eq!(found.risks.contains(&Risk::Leak), is_leak, "{at}");
        assert_eq!(found.advised.memory_limit == Some(Mebibytes(1024.0)), is_leak, "{at}");
    }
}

#[test]
fn nothing_changes_on_a_history_that_is_short_stale_or_full_of_gaps() {
    let cases: [(ByDay<bool>, &str); 4] = [
        (|_| false, "no history"),
        (|day| day > 13.5, "needs a day"),
        (|day| day < 12.0, "lacks the last 48 h"),
        (|day| !(3.0..9.0).contains(&day), "gaps take 43%"),
    ];
    for (has_value, said) in cases {
        let value = |amount: f64| move |day| if has_value(day) { amount } else { f64::NAN };
        let found = advice(&burstable(), vec![pod(value(0.01), value(20.0))]);
        assert_eq!((found.basis, found.changes_pods()), (Basis::None, false));
        assert!(found.containers[0].reasons[0].contains(said), "{:?}", found.containers[0].reasons);
    }
}

#[test]
fn cpu_covers_a_weekly_peak_and_the_busiest_pod() {
    assert_eq!(cpu(&burstable(), vec![pod(|_| 0.25, |_| 100.0)]), (287, None));
    let mondays = pod(|day| if day % 7.0 < 1.0 { 0.5 } else { 0.125 }, |_| 100.0);
    assert_eq!(cpu(&burstable(), vec![mondays]), (568, None));
    let quiet_weekend = pod(|day| if day % 7.0 < 5.0 { 0.5 } else { 0.125 }, |_| 100.0);
    assert_eq!(cpu(&burstable(), vec![quiet_weekend]), (573, None));
    assert_eq!(
        cpu(&burstable(), vec![pod(|day| if day > 13.9 { 0.5 } else { 0.125 }, |_| 100.0)]).0,
        535
    );
    let leader_and_followers =
        (0..40).map(|at| pod(|_| if at == 0 { 0.5 } else { 0.125 }, |_| 100.0));
    assert_eq!(cpu(&burstable(), leader_and_followers.collect()), (573, None));
}

#[test]
fn a_cpu_limit_falls_only_with_the_qos_class_and_never_while_it_throttles() {
    let idle = |throttled| vec![PodHistory { throttled, ..pod(|_| 0.125, |_| 100.0) }];
    assert_eq!(cpu(&workload(2.0, Some(2.0), 100.0, None), idle(0.0)), (144, Some(2000)));
    assert_eq!(cpu(&guaranteed(), idle(0.0)), (1000, Some(1000)));
    assert_eq!(cpu(&guaranteed(), idle(0.03)), (2000, Some(2000)));
    assert_eq!(cpu(&workload(0.5, Some(0.5), 200.0, Some(200.0)), idle(0.0)), (375, Some(375)));
}

#[test]
fn an_hpa_adds_pods_at_no_more_use_and_reaches_as_many_cores() {
    let hpa = Autoscaler {
        name: "web".into(),
        api_version: "autoscaling/v2".into(),
        kind: AutoscalerKind::HpaV2,
        min_replicas: 2,
        max_replicas: 10,
        replica_ceiling: 20,
        cpu_target: Some(0.5),
        stated_cpu_target: Some(0.5),
        behavior: None,
        cpu_metrics: Vec::new(),
        other_metrics: Vec::new(),
        counts_sidecars: true,
        scales_on_sidecars: Vec::new(),
        scales_on_memory: true,
    };
    let workload = Deployed { autoscaler: Some(hpa), ..burstable() };
    for (used, expected) in [(0.5, (589, 84, 17)), (0.0625, (500, 85, 20)), (1.25, (1432, 50, 10))]
    {
        let found = advice(&workload, vec![pod(|_| used, |_| 100.0)]);
        let (main, target) = (found.patched().unwrap().main, found.hpa.unwrap());
        assert_eq!(
            (main.request.unwrap().millicores(), target.percent, target.max_replicas),
            expected
        );
        assert_eq!(main.memory, workload.main.memory);
    }
}

#[test]
fn a_limit_range_bounds_a_cut_and_withholds_growth_past_its_maximum() {
    let range = MemoryRange {
        max: Some(Mebibytes(2048.0)),
        max_ratio: Some(4.0),
        ..MemoryRange::default()
    };
    let workload = Deployed { memory_ranges: vec![range], ..burstable() };
    assert_eq!(memory(&workload, |_| 100.0), (512.0, Some(2048.0)));
    assert_eq!(memory(&workload, |_| 2040.0), (1024.0, Some(2048.0)));
}

#[test]
fn two_values_a_week_apart_are_no_week_of_history() {
    let mut memory = Series::new(DAY * 7.0);
    [7.0, 14.0].into_iter().for_each(|day| memory.raise(DAY * day, 100.0));
    assert!(
        !advice(&guaranteed(), vec![PodHistory { memory, ..PodHistory::default() }]).changes_pods()
    );
}

#[test]
fn a_cron_job_keeps_its_cpu_unless_its_runs_last_several_steps() {
    let job = Deployed { kind: "CronJob".into(), ..burstable() };
    let runs = |hours: f64| {
        vec![pod(move |day| if day % 1.0 < hours / 24.0 { 0.125 } else { f64::NAN }, |_| 100.0)]
    };
    assert_eq!([0.4, 3.0].map(|hours| cpu(&job, runs(hours)).0), [1000, 144]);
}
