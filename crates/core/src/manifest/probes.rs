//! What a container's probes allow a new pod.

use crate::Millis;

/// The limits that the kubelet's probes set.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Probes {
    /// The container is restarted if it has not answered by this time after it began.
    pub start_deadline: Option<Millis>,
    /// The shortest timeout of the probes that wait in the same queue as calls.
    pub timeout: Option<Millis>,
}
