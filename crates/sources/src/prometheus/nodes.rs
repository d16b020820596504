//! How large and how busy the cluster's nodes are, from the node exporter.

use tailfit_core::{DAY, Nodes, stats};

use super::client::{Client, Series};
use crate::TimeRange;

/// It has no series if there are fewer exporters than nodes. Those may then be other machines.
const CORES: &str = r#"min(count by (instance) (node_cpu_seconds_total{mode="idle"})) and (count(count by (instance) (node_cpu_seconds_total{mode="idle"})) >= count(count by (node) (kube_node_info)))"#;
/// A pod may be placed on any node, so the busiest counts.
const LOAD: &str = r#"clamp_min(max(1 - avg by (instance) (rate(node_cpu_seconds_total{mode="idle"}[$window]))), 0)"#;
const DAYS: f64 = 7.0;
const STEP_SECONDS: i64 = 300;
const QUANTILE: f64 = 0.99;

/// The smallest node, at the load of the busiest one in the week before `end`. `None` without a day of
/// such metrics, since a shorter time may have missed the busy hour.
pub(super) fn measure(client: &Client<'_>, end: jiff::Timestamp) -> Option<Nodes> {
    // A doubt about the nodes is none about the namespace, so the warnings of this client are dropped.
    let refuses_partial_response = client.refuses_partial_response.clone();
    let client =
        Client { refuses_partial_response, ..Client::new(client.endpoint, client.namespace) };
    let values = |series: Series| series.into_values().flat_map(|it| it.into_values());
    let cores = values(client.instant(CORES, TimeRange::ending(end, 1.0)).ok()?).next()?;
    let week = TimeRange::ending(end, DAYS * DAY.seconds());
    let mut loads = Vec::from_iter(values(client.range(LOAD, week, STEP_SECONDS).ok()?));
    let is_long = loads.len() as f64 * STEP_SECONDS as f64 >= DAY.seconds();
    // Whole percents let fetches of nearly the same time share a cached model.
    let load = (100.0 * stats::quantile(&mut loads, QUANTILE)?).ceil().min(100.0) / 100.0;
    is_long.then_some(Nodes {
        cores: (cores as u32).clamp(1, Nodes::MOST_CORES),
        load,
        count: None,
    })
}
