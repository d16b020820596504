//! Rates, peaks and CPU per call on real servers, however often the counters move.

use std::f64::consts::TAU;

use tailfit_core::{Histogram, Percentile, hash, stats};

use super::backfill::{Backend, History, endpoint, scrapes};
use super::query::*;
use super::trace_stores::{HOUR, ordinary};
use crate::spans::otlp_lines;
use crate::support::*;

const CPU_SECONDS_PER_CALL: f64 = 0.004;
const IDLE_CORES: f64 = 0.05;
const DAY: u32 = 86_400;

/// How a collector's counters reach the server, in seconds.
#[derive(Clone, Copy, Debug)]
struct Collector {
    flush: u32,
    scrape: u32,
    /// The phase of the scrapes. At zero each flush races a scrape, and either may win.
    phase: f64,
}

const FINE: Collector = Collector { flush: 5, scrape: 5, phase: 2.0 };
const PUSHED: Collector = Collector { flush: 60, scrape: 60, phase: 1.0 };
const ONCE_A_MINUTE: [Collector; 8] = [
    PUSHED,
    Collector { flush: 60, scrape: 10, phase: 3.0 },
    Collector { flush: 60, scrape: 30, phase: 17.0 },
    Collector { flush: 60, scrape: 30, phase: 2.0 },
    Collector { flush: 60, scrape: 30, phase: 28.0 },
    Collector { flush: 60, scrape: 30, phase: 0.0 },
    Collector { flush: 60, scrape: 25, phase: 4.0 },
    Collector { flush: 60, scrape: 45, phase: 8.0 },
];

/// The calls up to each second, from before the first scrape.
struct Calls(Vec<f64>);

impl Calls {
    const LEAD: f64 = 1200.0;

    fn new(end: u32, in_second: impl Fn(f64) -> f64) -> Self {
        let add = |total: &mut f64, second: u32| {
            *total += in_second(f64::from(second) - Self::LEAD);
            Some(*total)
        };
        Self((0..end + 2 * Self::LEAD as u32).scan(1e6, add).collect())
    }

    fn until(&self, time: f64) -> f64 {
        self.0[(time + Self::LEAD) as usize - 1]
    }
}

impl Collector {
    /// Whether each flush is seen equally late.
    fn is_regular(self) -> bool {
        self.flush.is_multiple_of(self.scrape) && self.phase > 0.0
    }

    fn namespace(self, load: &str) -> String {
        format!("{load}-{}-{}-{}", self.flush, self.scrape, self.phase)
    }

    /// Adds `web`, of whose calls one in a hundred fails, and the CPU of its two pods.
    fn record(self, history: &mut History, namespace: &str, calls: &Calls, end: u32) {
        let flushed = |time: f64| {
            let (flush, late) = (f64::from(self.flush), hash::unit(hash::mix(0, time.to_bits())));
            calls.until(((time + late - 0.5) / flush).floor() * flush)
        };
        let times = scrapes(self.scrape, self.phase, end);
        let labels = format!(
            r#"k8s_namespace_name="{namespace}",service_name="web",span_name="GET /",span_kind="SPAN_KIND_SERVER""#
        );
        let mut add = |name: &str, label: String, share: f64| {
            let series = format!("traces_span_metrics_{name}{{{labels},{label}}}");
            history.add(series, &times, |time| (flushed(time) * share).round());
        };
        for (status, share) in [("UNSET", 0.99), ("ERROR", 0.01)] {
            add("calls_total", format!(r#"status_code="STATUS_CODE_{status}""#), share);
        }
        for (bound, share) in [("20", 0.5), ("40", 0.95), ("80", 1.0), ("+Inf", 1.0)] {
            add("duration_milliseconds_bucket", format!(r#"le="{bound}""#), share);
        }
        for (pod, phase) in [("aaaaa", 2.0), ("bbbbb", 9.0)] {
            let series = format!(
                r#"container_cpu_usage_seconds_total{{namespace="{namespace}",pod="web-5d8f7c9b6-{pod}",container="app"}}"#
            );
            let used = |time| calls.until(time) * CPU_SECONDS_PER_CALL / 2.0 + IDLE_CORES * time;
            history.add(series, &scrapes(15, phase, end), used);
        }
    }
}

/// The mean rate, the peak, the rate of the steady period, and the CPU of a call.
fn figures(url: &str, namespace: &str, seconds: [u32; 2]) -> [(&'static str, f64); 5] {
    let fetched = metrics_of(url, namespace, seconds).unwrap();
    let (traffic, steady) = (&fetched.traffic, fetched.traffic.steady.as_ref().unwrap());
    [
        ("mean", calls_to(&traffic.whole.routes, "web")[0]),
        ("peak", traffic.peaks["web"].rps.0),
        ("steady", calls_to(&steady.routes, "web")[0]),
        ("steady steps", stats::mean(steady.rates["web"].iter().map(|it| it.0))),
        ("cpu", usage_of(&fetched, "web").cpu_per_call.0),
    ]
}

#[test]
#[ignore = "needs prometheus, promtool and victoria-metrics"]
fn counters_that_move_once_a_minute_give_what_those_that_move_every_5_s_do() {
    let flat = Calls::new(3600, |_| 100.0);
    // The last flush lacks the newest calls, so a load that still moves at the end is seen late.
    let moving = |rate: fn(f64) -> f64| Calls::new(3600, |time| rate(time.min(2800.0)));
    let wave = moving(|time| 100.0 - 50.0 * (TAU * time / 1700.0).cos());
    let steps = moving(|time| if (time / 450.0) as u32 % 3 == 1 { 150.0 } else { 60.0 });
    let loads = [("flat", flat), ("wave", wave), ("steps", steps)];
    let mut history = History::default();
    for (load, calls) in &loads {
        for collector in ONCE_A_MINUTE.into_iter().chain([FINE]) {
            collector.record(&mut history, &collector.namespace(load), calls, 3600);
        }
    }
    for backend in Backend::ALL {
        let server = backend.serve(&history);
        for (load, seconds, [peak, cpu]) in [
            ("flat", [0, 3600], [100.0, 5.0]),
            ("flat", [3283, 3583], [100.0, 5.0]),
            ("wave", [0, 3600], [150.0, 4.0]),
            ("steps", [0, 3577], [150.0, 4.0]),
        ] {
            let expected = figures(&server.url, &FINE.namespace(load), seconds);
            assert_within(0.02, expected[1].1, peak, &format!("{backend:?} {load} peak"));
            assert_within(0.05, expected[4].1, cpu, &format!("{backend:?} {load} cpu"));
            for collector in ONCE_A_MINUTE {
                let namespace = collector.namespace(load);
                // A sharp change of load falls into different steps for calls and for CPU, unless
                // the steps match. VictoriaMetrics adds the sample before each.
                let do_steps_match =
                    collector.is_regular() && matches!(backend, Backend::Prometheus);
                let found = figures(&server.url, &namespace, seconds);
                for ((name, found), (_, expected)) in found.into_iter().zip(expected) {
                    let what = format!("{backend:?} {namespace} {seconds:?} {name}");
                    let is_blurred = (load, name) == ("steps", "cpu") && !do_steps_match;
                    assert_within(if is_blurred { 0.1 } else { 0.05 }, found, expected, &what);
                }
            }
        }
    }
}

#[test]
#[ignore = "needs prometheus, promtool and victoria-metrics"]
fn the_operator_and_doctor_read_a_steady_load_as_steady() {
    let (calls, mut history, folder) =
        (Calls::new(3600, |_| 100.0), History::default(), Folder::new());
    for collector in ONCE_A_MINUTE {
        collector.record(&mut history, &collector.namespace("flat"), &calls, 3600);
    }
    for backend in Backend::ALL {
        let server = backend.serve(&history);
        let endpoint = endpoint(&server.url);
        for namespace in ONCE_A_MINUTE.map(|it| it.namespace("flat")) {
            let poller = poller(&server.url, &namespace, 3000);
            assert!(poller.window().seconds() <= 135.0);
            for second in (3000..3600).step_by(13) {
                let routes = poller.routes(&endpoint, moment(second)).unwrap();
                let what = format!("{backend:?} {namespace} look at {second}");
                let [all, failed] = calls_to(&routes, "web");
                let median = Histogram::pooled(&routes).percentile(Percentile::P50).unwrap();
                assert_within(0.02, all, 100.0, &what);
                assert_within(0.02, failed, 1.0, &what);
                assert_within(0.02, median.0, 20.0, &what);
            }
            let line = format!("doctor --prometheus {} -n {namespace} {HOUR}", server.url);
            let diagnosis = folder.json(&line);
            let finding = named(&diagnosis["checks"], "resolution")["finding"].as_str().unwrap();
            assert!(finding.contains("every 60 s") && finding.contains("100 req/s"), "{finding}");
        }
    }
}

#[test]
#[ignore = "needs prometheus, promtool and victoria-metrics"]
fn a_burst_of_45_s_is_the_peak_of_an_hour_a_day_and_a_week() {
    // It lies across two steps, whether those are of one minute or of five.
    let (end, start) = (7 * DAY, f64::from(7 * DAY) - 1222.0);
    let calls =
        Calls::new(end, |time| if (start..start + 45.0).contains(&time) { 45.0 } else { 20.0 });
    let mut history = History::default();
    Collector { flush: 1, scrape: 15, phase: 4.0 }.record(&mut history, "shop", &calls, end);
    let folder = Folder::new();
    folder.write("traces", otlp_lines(&ordinary().concat()));
    for backend in Backend::ALL {
        let server = backend.serve(&history);
        for since in ["1h", "24h", "7d"] {
            let plan = folder.json(&format!(
                "plan traces --prometheus {} -n shop --since {since} --until {} --slo p95=200ms --model KEPT/queueing-gnn-v1.safetensors",
                server.url,
                moment(end)
            ));
            assert_within(0.03, number(&plan["rps"]), 45.0, &format!("{backend:?} {since}"));
            let said =
                "the peak that the metrics show over 30 s (they resolve nothing shorter than 15 s)";
            assert!(plan["assumptions"].to_string().contains(said), "{}", plan["assumptions"]);
        }
    }
}

#[test]
#[ignore = "needs prometheus, promtool and victoria-metrics"]
fn rare_random_calls_make_no_false_peak() {
    let is_call = |time: f64, tick: u64| hash::unit(hash::mix(time.to_bits(), tick)) < 0.02;
    let calls = Calls::new(DAY, |time| (0..100).filter(|tick| is_call(time, *tick)).count() as f64);
    let (collectors, mut history) = ([FINE, PUSHED, ONCE_A_MINUTE[2]], History::default());
    for collector in collectors {
        collector.record(&mut history, &collector.namespace("rare"), &calls, DAY);
    }
    for backend in Backend::ALL {
        let server = backend.serve(&history);
        for namespace in collectors.map(|it| it.namespace("rare")) {
            let [(_, mean), (_, peak), ..] = figures(&server.url, &namespace, [0, DAY]);
            assert_within(0.02, mean, 2.0, &format!("{backend:?} {namespace} mean"));
            assert_within(0.12, peak, 2.0, &format!("{backend:?} {namespace} peak"));
        }
    }
}

#[test]
#[ignore = "needs prometheus, promtool and victoria-metrics"]
fn the_smallest_and_the_busiest_node_count_if_every_node_is_measured() {
    let end = 2 * DAY;
    let mut history = History::default();
    PUSHED.record(&mut history, "shop", &Calls::new(end, |_| 20.0), end);
    // The larger node is 30% busy, but 80% from the second to the fourth hour.
    let larger: fn(f64) -> f64 = |time| 0.7 * time - 0.495 * (time - 7200.0).clamp(0.0, 7200.0);
    for (node, cores, idle) in
        [("small", 4, (|time| 0.9 * time) as fn(f64) -> f64), ("large", 6, larger)]
    {
        history.add(format!(r#"kube_node_info{{node="{node}"}}"#), &scrapes(60, 5.0, end), |_| 1.0);
        for cpu in 0..cores {
            let series =
                format!(r#"node_cpu_seconds_total{{instance="{node}",cpu="{cpu}",mode="idle"}}"#);
            history.add(series, &scrapes(60, 5.0, end), idle);
        }
    }
    // This node has no exporter, and leaves again.
    history.add(r#"kube_node_info{node="virtual"}"#.into(), &scrapes(60, 5.0, end - 7200), |_| 1.0);
    for backend in Backend::ALL {
        let server = backend.serve(&history);
        let nodes =
            |end: u32| metrics_of(&server.url, "shop", [end - 3600, end]).unwrap().traffic.nodes;
        assert_eq!(nodes(end).map(|it| (it.cores, it.load)), Some((4, 0.8)), "{backend:?}");
        assert_eq!(nodes(end - 10_800), None, "{backend:?}");
    }
}
