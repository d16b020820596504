//! Reads rates, latency, CPU, memory and pods from Prometheus.

mod ambiguity;
mod client;
mod container_runs;
mod containers;
mod counter_timing;
mod cpu_fit;
mod fast_poller;
mod inventory;
mod kube_state;
mod lookback;
mod metrics_query;
mod namespace_scope;
mod native_histogram;
mod nodes;
mod pairing;
mod peak;
mod poller;
mod promql;
mod queries;
mod requests;
mod restarts;
mod terminations;
mod usage;
mod usage_history;
mod warm_up;

pub use containers::Containers;
pub use fast_poller::FastPoller;
pub use inventory::{
    Inventory, ObservedContainer, ObservedHpa, ObservedResources, ObservedWorkload,
};
pub use lookback::Lookback;
pub use metrics_query::{FetchedMetrics, MetricsQuery};
pub use poller::{ContainerUse, Poller};
pub use queries::{PRODUCERS, Queries};
pub use usage_history::{HistoryQuery, NamespaceSize, PodHistories, measured_namespaces};
