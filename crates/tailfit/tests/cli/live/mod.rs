//! Live sources, on mocks that follow each system's documented API.

mod access;
mod containers;
mod doctor;
mod metrics;
mod openwhisk;
mod prometheus;
mod pushed;
mod server;
mod staging;
mod stores;
mod world;
