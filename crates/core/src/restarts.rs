//! A container that has restarted lately.

use crate::{Mebibytes, Millis};

/// What Kubernetes says of a container that has restarted within [`Restarts::WINDOW`]. Times are since 1970.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Restarts {
    /// The pod's namespace.
    pub namespace: String,
    /// The pod's name.
    pub pod: String,
    /// The container's name. It may be an init container or a native sidecar.
    pub container: String,
    /// The moment that this describes.
    pub now: Millis,
    /// When its pod was first seen, if that was within the window.
    pub first_start: Option<Millis>,
    /// When each restart was first seen.
    pub times: Vec<Millis>,
    /// Whether it has ended again since the last of them.
    pub is_down: bool,
    /// Why its last run ended.
    pub reason: String,
    /// That run's exit code, if it is known.
    pub exit_code: Option<i32>,
    /// Its memory limit.
    pub limit: Option<Mebibytes>,
}

impl Restarts {
    /// How far back restarts are looked for.
    pub const WINDOW: Millis = Millis::from_seconds(3600.0);

    /// Its namespace, pod and container.
    pub fn key(&self) -> [&str; 3] {
        [&self.namespace, &self.pod, &self.container]
    }
}
