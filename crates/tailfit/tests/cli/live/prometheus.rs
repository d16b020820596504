//! A Prometheus that answers by the metric named in a query, for the world's two services.

use serde_json::{Value, json};

use super::server::{Reply, Request, Server};
use super::trace_stores::EPOCH;

/// How a producer names things.
#[derive(Clone, Copy)]
pub struct Producer {
    pub calls: &'static str,
    pub buckets: &'static str,
    pub service: &'static str,
    pub route: Option<&'static str>,
    pub millis_in_unit: f64,
}

pub const SPAN_METRICS: Producer = Producer {
    calls: "(traces_span_metrics_calls_total{",
    buckets: "traces_span_metrics_duration_milliseconds_bucket",
    service: "service_name",
    route: Some("span_name"),
    millis_in_unit: 1.0,
};

/// A service, the CPU milliseconds of a call, and the idle cores of each of its two pods.
pub const COSTS: [(&str, f64, f64); 2] = [("web", 1.0, 0.0), ("api", 3.0, 0.02)];

#[derive(Clone)]
pub struct Metrics {
    pub producer: Producer,
    /// Each route of `web`, its mean rate, and the share of its calls within each bound.
    pub routes: Vec<(&'static str, f64, Buckets)>,
    pub kube_state: bool,
    pub autoscaled: bool,
    pub throttled_share: f64,
    /// What replaces the rate at a time, if anything. An empty text is no point at all.
    pub damage: fn(f64) -> Option<&'static str>,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            producer: SPAN_METRICS,
            routes: vec![(
                "GET /",
                40.0,
                vec![(20.0, 0.0), (30.0, 0.5), (40.0, 0.99), (80.0, 1.0)],
            )],
            kube_state: true,
            autoscaled: false,
            throttled_share: 0.0,
            damage: |_| None,
        }
    }
}

type Buckets = Vec<(f64, f64)>;
type Curve = Box<dyn Fn(f64) -> f64>;

fn level(value: f64) -> Curve {
    Box::new(move |_| value)
}

impl Metrics {
    pub fn serve(self) -> Server {
        Server::new(move |request| self.answer(request))
    }

    pub fn answer(&self, request: &Request) -> Reply {
        let times: Vec<f64> = match request.path.as_str() {
            "/api/v1/query" => vec![request.number("time")],
            "/api/v1/query_range" => {
                let [start, end, step] = ["start", "end", "step"].map(|key| request.number(key));
                if (end - start) / step > 11_000.0 {
                    let error = json!({"status": "error", "error": "exceeded maximum resolution"});
                    return (400, error.to_string());
                }
                (0..=((end - start) / step) as u32)
                    .map(|index| start + f64::from(index) * step)
                    .collect()
            }
            _ => return (404, "404 page not found".into()),
        };
        let query = &request.query["query"];
        let is_fine = request.query.contains_key("step") && request.number("step") < 600.0;
        let item = |(metric, curve): (Value, Curve)| {
            let damage = |time| {
                (self.damage)(time - EPOCH)
                    .filter(|_| is_fine && query.contains(self.producer.calls))
            };
            let point = |&time: &f64| match damage(time) {
                Some("") => None,
                text => Some(json!([time, text.map_or(curve(time).to_string(), Into::into)])),
            };
            match request.query.contains_key("time") {
                true => json!({"metric": metric, "value": point(&times[0])}),
                false => {
                    json!({"metric": metric, "values": times.iter().filter_map(point).collect::<Value>()})
                }
            }
        };
        let result: Value = self.series(query, is_fine).into_iter().map(item).collect();
        (
            200,
            json!({"status": "success", "data": {"resultType": "matrix", "result": result}})
                .to_string(),
        )
    }

    fn series(&self, query: &str, is_fine: bool) -> Vec<(Value, Curve)> {
        // Half the mean for six minutes, and then half as much again.
        let wave = move |time: f64| {
            if is_fine { 0.5 + ((time - EPOCH - 1.0) / 360.0).floor().rem_euclid(2.0) } else { 1.0 }
        };
        let total: f64 = self.routes.iter().map(|route| route.1).sum();
        let Producer { calls, buckets, service, route, millis_in_unit } = self.producer;
        let labels = |name: &str, span: &str| match route {
            Some(route) => json!({service: name, route: span}),
            None => json!({service: name}),
        };
        let mut series: Vec<(Value, Curve)> = Vec::new();
        // Nothing has failed, so the counters of errors have no series.
        if query.contains(calls)
            && !["STATUS_CODE_ERROR", "5..", "failure"].iter().any(|it| query.contains(it))
        {
            series.push((labels("api", "op"), Box::new(move |time| total * wave(time))));
            for &(name, rate, _) in &self.routes {
                series.push((labels("web", name), Box::new(move |time| rate * wave(time))));
            }
        }
        for (name, rate, shares) in self.routes.iter().filter(|_| query.contains(buckets)) {
            let bounds = shares
                .iter()
                .map(|(bound, share)| (format!("{:?}", bound / millis_in_unit), *share));
            for (bound, share) in bounds.chain([("+Inf".into(), 1.0)]) {
                let mut labels = labels("web", name);
                labels["le"] = bound.into();
                series.push((labels, level(rate * share)));
            }
        }
        for (name, cost, idle) in COSTS {
            for pod in ["aaaaa", "bbbbb"].map(|suffix| format!("{name}-5d8f7c9b6-{suffix}")) {
                let of = |container: &str| json!({"pod": pod, "container": container, "resource": "cpu"});
                let used = move |time| idle + total / 2.0 * wave(time) * cost / 1000.0;
                if query.contains("rate(container_cpu_usage_seconds_total") {
                    series.push((of("app"), Box::new(used)));
                    series.push((of("istio-proxy"), level(0.1)));
                    series.push((of(""), Box::new(move |time| used(time) + 0.1)));
                } else if query.contains("container_cpu_cfs_periods_total") {
                    series.push((of("app"), level(10.0)));
                } else if query.contains("cfs_throttled_periods_total") && name == "api" {
                    series.push((of("app"), level(10.0 * self.throttled_share)));
                } else if query.contains("kube_pod_container_resource") && self.kube_state {
                    series
                        .push((of("app"), level(if query.contains("limits") { 1.0 } else { 0.5 })));
                }
            }
        }
        if query.contains("kube_horizontalpodautoscaler") && self.autoscaled {
            let hpa = json!({"horizontalpodautoscaler": "web", "scaletargetref_kind": "Deployment", "scaletargetref_name": "web"});
            series.push((hpa, level(if query.contains("min_replicas") { 3.0 } else { 9.0 })));
        }
        series
    }
}
