//! Traces that the twin makes, where the truth is known.

use tailfit_core::{
    Allocation, Cores, Millis, Nanos, Percentile, Pods, Rps, Span, SpanId, SpanSink, TraceId,
};
use tailfit_traces::{Collector, Recording, Tail, stalled};
use tailfit_twin::{CompiledApp, Settings, Twin};

use crate::apps::*;

fn record(pods: [(u32, f64); 3], seed: u64) -> Recording {
    let compiled_app = CompiledApp::new(&chain(&COSTS));
    let allocation =
        Allocation(pods.map(|(replicas, cpu)| Some(Pods::guaranteed(replicas, Cores(cpu)))).into());
    let mut twin = Twin::new(
        &compiled_app,
        &allocation,
        Settings { traced_share: 0.5, ..Settings::seeded(seed) },
    );
    twin.set_load(Rps(40.0));
    twin.advance_to(Millis::from_seconds(60.0).nanos());
    twin.drain();
    let mut collector = Collector::default();
    twin.take_spans(&mut collector);
    collector.finish().unwrap()
}

fn throttled(recording: &Recording) -> Vec<usize> {
    stalled(&recording.app)
        .iter()
        .enumerate()
        .filter(|(_, it)| it.stalls > 0)
        .map(|(id, _)| id)
        .collect()
}

const AMPLE: (u32, f64) = (1, 1.0);

#[test]
fn the_service_under_a_tight_quota_is_named_and_no_other() {
    for seed in 0..5 {
        assert_eq!(throttled(&record([AMPLE; 3], seed)), [0; 0]);
        assert_eq!(throttled(&record([(1, 0.12), AMPLE, AMPLE], seed)), [0]);
        assert_eq!(throttled(&record([AMPLE, (1, 0.45), AMPLE], seed)), [1]);
        assert_eq!(throttled(&record([AMPLE, (3, 0.18), AMPLE], seed)), [1]);
        assert_eq!(throttled(&record([AMPLE, AMPLE, (1, 0.15)], seed)), [2]);
        assert_eq!(throttled(&record([AMPLE, (1, 0.5), (1, 0.16)], seed)), [1, 2]);
    }
}

#[test]
fn taking_the_stalls_out_recovers_the_latency_with_ample_cpu() {
    let truth = record([AMPLE; 3], 0).latency(Percentile::P95);
    for pods in [[AMPLE, (1, 0.45), AMPLE], [AMPLE, AMPLE, (1, 0.15)]] {
        let recording = record(pods, 0);
        assert!(recording.latency(Percentile::P95) > truth * 2.0);
        let freed = Tail::of(&recording.app, &recording.app.front_door(), Percentile::P95).estimate;

        assert!((freed / truth - 1.0).abs() < 0.25, "{freed} against {truth}");
        // Without usage, own time is all that stands for CPU, so real work must not go with the stalls.
        for (left, cost) in recording.app.cpu_per_request().into_iter().zip(COSTS) {
            assert!(left > Millis(cost), "{left} against {cost}");
        }
    }
}

#[test]
fn load_on_a_timer_is_not_throttling() {
    let mut collector = Collector::default();
    let (service, operation) = (collector.service("a"), collector.operation("op"));
    for tick in 1..=2000 {
        let length = Millis(if tick % 3 == 0 { 45.0 } else { 2.0 }).nanos();
        let start = Nanos(tick * 100_000_000);
        let trace = TraceId(0, tick as u64);
        collector.push(Span {
            trace,
            id: SpanId(1),
            service,
            operation,
            start,
            duration: Some(length),
            ..Span::default()
        });
    }
    assert_eq!(throttled(&collector.finish().unwrap()), [0; 0]);
}
