//! Live sources, on mocks that follow each system's documented API, and on real metrics servers.

mod access;
mod backfill;
mod containers;
mod counters;
mod doctor;
mod fast_scrapes;
mod leaks;
mod metrics;
mod openwhisk;
mod partial;
mod producers;
mod prometheus;
mod pushed;
mod query;
mod scan;
mod self_check;
mod server;
mod staging;
mod stores;
mod trace_stores;
