//! Where in Kubernetes a span was recorded, from its attributes.

use tailfit_core::naming::owner_of;
use tailfit_core::{Name, SpanSink};

const LOGICAL_NAMESPACE: &str = "service.namespace";
/// In both lists the most reliable key comes first.
const NAMESPACE_KEYS: [&str; 4] =
    ["k8s.namespace.name", "istio.namespace", "node_id", LOGICAL_NAMESPACE];
const WORKLOAD_KEYS: [&str; 8] = [
    "k8s.deployment.name",
    "k8s.rollout.name",
    "k8s.statefulset.name",
    "k8s.daemonset.name",
    "k8s.cronjob.name",
    "k8s.job.name",
    "k8s.pod.name",
    "node_id",
];

/// The namespace and the workload each carry the position of the key that they came from.
#[derive(Default)]
pub(super) struct Location {
    namespace: Option<(usize, String)>,
    workload: Option<(usize, String)>,
    container: Option<String>,
    host: Option<String>,
}

impl Location {
    pub fn note(&mut self, key: &str, text: &str) {
        let (namespace, workload) = match key {
            "k8s.pod.name" => (text, owner_of(text)),
            "k8s.container.name" => return self.container = Some(text.to_owned()),
            "host.name" | "hostname" => return self.host = Some(text.to_owned()),
            // Istio writes TYPE~IP~POD.NAMESPACE~DOMAIN.
            "node_id" => match text.split('~').nth(2).and_then(|it| it.rsplit_once('.')) {
                Some((pod, namespace)) => (namespace, owner_of(pod)),
                None => return,
            },
            _ => (text, text),
        };
        let offer = |best: &mut Option<(usize, String)>, keys: &[&str], text: &str| {
            if let Some(rank) = keys.iter().position(|it| *it == key)
                && !text.is_empty()
                && best.as_ref().is_none_or(|(other, _)| rank < *other)
            {
                *best = Some((rank, text.to_owned()));
            }
        };
        offer(&mut self.namespace, &NAMESPACE_KEYS, namespace);
        offer(&mut self.workload, &WORKLOAD_KEYS, workload);
    }

    /// The name that OpenTelemetry's operator would give the service.
    pub fn app(&self) -> Option<&str> {
        // A pod's host name is its own name. A machine's has no generated part of five characters.
        let is_pod = |host: &&str| {
            host.rsplit('-').next().is_some_and(|it| it.len() == 5) && owner_of(host) != *host
        };
        let of_host = self.host.as_deref().filter(is_pod).map(owner_of);
        let workload = self.workload.as_ref().map(|(_, name)| name.as_str());
        workload.or(of_host).or(self.container.as_deref())
    }

    pub fn is_logical(&self) -> bool {
        self.namespace.as_ref().is_some_and(|(rank, _)| NAMESPACE_KEYS[*rank] == LOGICAL_NAMESPACE)
    }

    /// The namespace and the workload.
    pub fn intern(&self, sink: &mut dyn SpanSink) -> (Name, Name) {
        let mut intern = |text: &Option<(usize, String)>| {
            text.as_ref().map_or(Name::default(), |(_, text)| sink.service(text))
        };
        (intern(&self.namespace), intern(&self.workload))
    }
}

/// Whether an SDK or an exporter chose this name because the service has none.
pub(super) fn is_default_name(name: &str) -> bool {
    ["unknown_service", "unknown-service", "unnamed-", "OTLPResourceNoServiceName"]
        .iter()
        .any(|prefix| name.starts_with(prefix))
        || ["unknown", "missing-service-name"].contains(&name)
}
