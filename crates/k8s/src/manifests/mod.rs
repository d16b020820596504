//! Reads workloads from manifests.

pub use tailfit_inputs::{GivenAllocation, read_allocation, read_manifests};
use tailfit_sources::prometheus::{FetchedMetrics, MetricsQuery};
use tailfit_sources::{Endpoint, SourceError};

/// Fetches a namespace's metrics, with manifests that are rebuilt from them.
pub fn fetch_metrics(
    query: &MetricsQuery<'_>,
    endpoint: &Endpoint,
) -> Result<FetchedMetrics, SourceError> {
    query.run(endpoint)
}
