//! Tries the Services of a cluster that may be sources, and keeps those that answer.

use std::time::Duration;

use tailfit_k8s::cluster::Candidate;
use tailfit_k8s::connection::Connection;
use tailfit_sources::stores::Store;
use tailfit_sources::{Endpoint, TimeRange, Transport};

use super::inputs::Server;
use crate::error::{Error, Result};

/// A Service that is no source may never answer.
const PROBE_TIMEOUT: Duration = Duration::from_secs(30);

fn for_probes(transport: &Transport) -> Transport {
    Transport { timeout: transport.timeout.min(PROBE_TIMEOUT), retries: 0, ..transport.clone() }
}

/// The candidates that have containers' metrics. It fails if there is none.
pub fn find_servers(
    connection: &Connection,
    candidates: &[Candidate],
    tenant: &Option<String>,
    transport: &Transport,
    range: TimeRange,
) -> Result<Vec<Server>> {
    let (mut servers, mut failures) = (Vec::<Server>::new(), String::new());
    for candidate in candidates {
        let probe = candidate.endpoint(connection, tenant.clone(), &for_probes(transport))?;
        match Server::new(probe, range) {
            Ok(server) => {
                let endpoint = candidate.endpoint(connection, tenant.clone(), transport)?;
                servers.push(Server { endpoint, ..server });
            }
            Err(error) => failures += &format!(" {error}."),
        }
    }
    if servers.is_empty() { Err(Error::NoPrometheus(failures)) } else { Ok(servers) }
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
