//! Tries the Services of a cluster that may be sources, and keeps those that answer.

use std::cmp::Reverse;
use std::time::Duration;

use tailfit_core::DAY;
use tailfit_k8s::cluster::Candidate;
use tailfit_k8s::connection::Connection;
use tailfit_sources::prometheus::measured_namespaces;
use tailfit_sources::stores::Store;
use tailfit_sources::{Endpoint, TimeRange, Transport};

use super::inputs::Server;
use crate::error::{Error, Result};

/// A Service that is no source may never answer.
const PROBE_TIMEOUT: Duration = Duration::from_secs(30);
/// A week is enough, so a longer history does not put a store of several clusters first.
const PROBED_AGES_DAYS: [u32; 3] = [7, 3, 1];

fn for_probes(transport: &Transport) -> Transport {
    Transport { timeout: transport.timeout.min(PROBE_TIMEOUT), retries: 0, ..transport.clone() }
}

/// The candidates that have containers' metrics, those with most of a week first. It fails if there is none.
pub fn find_servers(
    connection: &Connection,
    candidates: &[Candidate],
    tenant: &Option<String>,
    transport: &Transport,
    range: TimeRange,
) -> Result<Vec<Server>> {
    let (mut servers, mut failures) = (Vec::new(), String::new());
    for candidate in candidates {
        let probe = candidate.endpoint(connection, tenant.clone(), &for_probes(transport))?;
        match Server::new(probe, range) {
            Ok(server) => {
                let endpoint = candidate.endpoint(connection, tenant.clone(), transport)?;
                let age = (candidates.len() > 1).then(|| oldest_age(&server.endpoint, range));
                servers.push((Reverse(age), Server { endpoint, ..server }));
            }
            Err(error) => failures += &format!(" {error}."),
        }
    }
    servers.sort_by_key(|(age, _)| *age);
    let servers = Vec::from_iter(servers.into_iter().map(|(_, server)| server));
    if servers.is_empty() { Err(Error::NoPrometheus(failures)) } else { Ok(servers) }
}

/// A Prometheus often keeps only hours, and sends them on to a store that keeps weeks.
fn oldest_age(endpoint: &Endpoint, range: TimeRange) -> Option<u32> {
    PROBED_AGES_DAYS.into_iter().find(|days| {
        let then = TimeRange::ending(range.end, f64::from(*days) * DAY.seconds()).start;
        measured_namespaces(endpoint, then).is_ok_and(|it| !it.is_empty())
    })
}

/// The candidates that answer like Jaeger or Tempo.
pub fn find_stores(
    connection: &Connection,
    candidates: &[Candidate],
    tenant: &Option<String>,
    transport: &Transport,
    range: TimeRange,
) -> Result<Vec<Endpoint>> {
    let mut stores = Vec::new();
    for candidate in candidates {
        let probe = candidate.endpoint(connection, tenant.clone(), &for_probes(transport))?;
        if Store::detect(&probe, TimeRange::ending(range.end, 600.0)).is_ok() {
            stores.push(candidate.endpoint(connection, tenant.clone(), transport)?);
        }
    }
    Ok(stores)
}
