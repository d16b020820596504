//! Finds the Services that may be Prometheus, Jaeger or Tempo, by the names and ports of their charts.

use serde_json::Value;
use tailfit_inputs::list;
use tailfit_sources::{Credentials, Endpoint, SourceError, Transport};

use super::listing::{Kind, Lister};
use super::proxy::ServiceProxy;
use crate::Result;
use crate::connection::Connection;

const SERVICES: Kind = Kind::new("v1", "Service", "services");
/// A part of the name, the ports in order of preference, and the path of the API. Stores that may
/// hold several clusters come last.
type Pattern = (&'static str, &'static [u64], &'static str);
const METRICS: [Pattern; 7] = [
    ("prometheus", &[9090, 80], ""),
    ("vmsingle", &[8429, 8428], ""),
    ("victoria", &[8428], ""),
    ("vmselect", &[8481], "/select/0/prometheus"),
    ("thanos-quer", &[9090, 10902], ""),
    ("mimir-query-frontend", &[8080], "/prometheus"),
    ("mimir-gateway", &[80], "/prometheus"),
];
const TRACES: [Pattern; 3] =
    [("jaeger", &[16686], ""), ("jaeger-query", &[80], ""), ("tempo", &[3200, 3100], "")];
/// Parts of the names of other components of the same charts.
const OTHER_COMPONENTS: [&str; 13] = [
    "exporter",
    "operator",
    "alertmanager",
    "pushgateway",
    "adapter",
    "kube-state",
    "grafana",
    "distributor",
    "ingester",
    "compactor",
    "querier-",
    "generator",
    "gossip",
];
/// Where to look if Services cannot be listed in all namespaces.
const USUAL_NAMESPACES: [&str; 4] = ["monitoring", "observability", "prometheus", "istio-system"];

/// A Service that may be a source.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// Its namespace.
    pub namespace: String,
    name: String,
    port: u64,
    path: &'static str,
    rank: usize,
}

/// The likeliest come first.
#[derive(Default)]
pub struct Candidates {
    /// Of Prometheus and the stores that speak its API.
    pub metrics: Vec<Candidate>,
    /// Of Jaeger and Tempo.
    pub traces: Vec<Candidate>,
}

/// Looks in all namespaces, or else in `chosen` and the usual ones.
pub fn discover(connection: &Connection, chosen: &[String]) -> Result<Candidates> {
    let mut found = Candidates::default();
    let mut read = |namespace: Option<&str>| {
        let listed = Lister(connection).pages(SERVICES, namespace, |service| {
            found.metrics.extend(candidate(service, &METRICS));
            found.traces.extend(candidate(service, &TRACES));
        });
        listed
            .map(|()| true)
            .or_else(|error| if error.is_refusal() { Ok(false) } else { Err(error) })
    };
    if !read(None)? {
        let mut all = Vec::from_iter(chosen.iter().map(String::as_str).chain(USUAL_NAMESPACES));
        all.push(connection.client.default_namespace());
        all.sort_unstable();
        all.dedup();
        all.into_iter().try_for_each(|it| read(Some(it)).map(drop))?;
    }
    found.metrics.sort_by_key(|it| it.rank);
    found.traces.sort_by_key(|it| it.rank);
    Ok(found)
}

fn candidate(service: &Value, patterns: &[Pattern]) -> Option<Candidate> {
    let metadata = &service["metadata"];
    let (name, namespace) = (metadata["name"].as_str()?, metadata["namespace"].as_str()?);
    let label = metadata["labels"]["app.kubernetes.io/name"].as_str().unwrap_or_default();
    let ports =
        Vec::from_iter(list(&service["spec"]["ports"]).iter().filter_map(|it| it["port"].as_u64()));
    let is_other = OTHER_COMPONENTS.iter().any(|it| name.contains(it));
    patterns.iter().enumerate().filter(|_| !is_other).find_map(|(rank, (word, wanted, path))| {
        let port = *wanted.iter().find(|it| ports.contains(it))?;
        let (namespace, is_named) = (namespace.into(), name.contains(word) || label.contains(word));
        is_named.then(|| Candidate { namespace, name: name.into(), port, path, rank })
    })
}

impl Candidate {
    /// A client that reaches it through the API server.
    pub fn endpoint(
        &self,
        connection: &Connection,
        tenant: Option<String>,
        transport: &Transport,
    ) -> Result<Endpoint, SourceError> {
        let Self { namespace, name, port, path, .. } = self;
        let proxy = ServiceProxy {
            runtime: connection.runtime.handle().clone(),
            client: connection.untimed.clone(),
            prefix: format!("/api/v1/namespaces/{namespace}/services/{name}:{port}/proxy"),
        };
        // The user's tokens are for the address that they give, and never for one that was found.
        let credentials = Credentials { tenant, ..Credentials::default() };
        let address = format!("http://{name}.{namespace}.svc:{port}{path}");
        Ok(Endpoint::new(name, &address, &credentials, transport)?.through(proxy))
    }
}
