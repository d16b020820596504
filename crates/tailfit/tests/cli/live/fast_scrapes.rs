//! Finding and reading an ingress that is scraped every few seconds.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use tailfit_core::{Millis, Rps};
use tailfit_sources::prometheus::{MetricsQuery, Queries};
use tailfit_sources::{Credentials, Endpoint, TimeRange, Transport};

use super::prometheus::Metrics;
use super::server::Server;
use super::trace_stores::EPOCH;

/// The interval and the rate of `web`, where the metric `scraped` has this many samples in a minute.
fn polled(scraped: &'static str, samples: u32) -> Option<(Millis, Rps)> {
    let server = Server::new(move |request| {
        let query = &request.query["query"];
        let series =
            |metric, value: u32| json!({"metric": metric, "value": [EPOCH, value.to_string()]});
        let result = if query.starts_with("max(count_over_time(") {
            Vec::from_iter(query.contains(scraped).then(|| series(json!({}), samples)))
        } else if query.contains("irate(nginx") {
            let bucket = |(bound, rate)| series(json!({"service": "web", "le": bound}), rate);
            [("0.1", 20), ("+Inf", 70)].map(bucket).into()
        } else {
            return Metrics::default().answer(request);
        };
        let data = json!({"resultType": "vector", "result": result});
        (200, json!({"status": "success", "data": data}).to_string())
    });
    tailfit_sources::prepare_tls();
    let (credentials, now) =
        (Credentials::default(), Timestamp::from_second(EPOCH as i64).unwrap());
    let endpoint = Endpoint::new(
        "the mock",
        &server.url,
        &credentials,
        &Transport {
            ca_file: None,
            client_cert: None,
            timeout: Duration::from_secs(30),
            retries: 0,
        },
    )
    .unwrap();
    let (range, queries) = (TimeRange::ending(now, 600.0), &Queries::default());
    let query =
        MetricsQuery { namespace: "shop", range, step: None, queries, workloads: None, pairs: &[] };
    let poller = query.fast_poller(&endpoint).unwrap()?;
    let services = poller.services(&endpoint, now).unwrap();
    Some((poller.interval, services.iter().find(|it| it.service == "web").unwrap().rps))
}

#[test]
fn only_an_ingress_that_is_scraped_often_is_polled() {
    assert_eq!(polled("nginx", 31), Some((Millis(2000.0), Rps(70.0))));
    assert_eq!([polled("nginx", 6), polled("traces_span", 60)], [None; 2]);
}
