//! Reads rates, latency, CPU, memory and pods from Prometheus.

mod ambiguity;
mod cadence;
mod client;
mod containers;
mod ends;
mod fit;
mod inventory;
mod kube_state;
mod lives;
mod metrics_query;
mod namespaces;
mod pairing;
mod peak;
mod poller;
mod promql;
mod queries;
mod requests;

pub use containers::Containers;
pub use inventory::{
    Inventory, ObservedContainer, ObservedHpa, ObservedResources, ObservedWorkload,
};
pub use metrics_query::{FetchedMetrics, MetricsQuery};
pub use poller::{ContainerUse, Poller};
pub use queries::{PRODUCERS, Queries};
