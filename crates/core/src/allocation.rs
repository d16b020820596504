//! How many pods of what size each service has.

use serde::{Deserialize, Serialize};

use crate::{Cores, ServiceId};

/// The pods of one service.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pods {
    /// How many there are.
    pub replicas: u32,
    /// The CPU request of each.
    pub request: Cores,
    /// The CPU limit of each.
    pub limit: Option<Cores>,
}

impl Pods {
    /// Pods that can count on their request and on nothing more.
    pub fn guaranteed(replicas: u32, cpu: Cores) -> Self {
        Self { replicas, request: cpu, limit: Some(cpu) }
    }

    /// The same pods with another request, and a limit in the same ratio to it.
    pub fn resized(&self, request: Cores) -> Self {
        let scaled = |limit: Cores| {
            let millicores = request.millicores() * limit.millicores();
            Cores::from_millicores(millicores.div_ceil(self.request.millicores().max(1)))
        };
        Self { replicas: self.replicas, request, limit: self.limit.map(scaled) }
    }

    /// The CPU that they request together.
    pub fn total(&self) -> Cores {
        self.request * f64::from(self.replicas)
    }
}

/// The pods of each service, by [`ServiceId`]. `None` is a service outside our control, such as
/// a database: it takes as long as it did in the traces, whatever its load.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Allocation(pub Vec<Option<Pods>>);

impl Allocation {
    /// The services that have pods.
    pub fn iter(&self) -> impl Iterator<Item = (ServiceId, &Pods)> {
        self.0.iter().enumerate().filter_map(|(id, pods)| Some((id, pods.as_ref()?)))
    }

    /// The CPU that all pods request.
    pub fn total(&self) -> Cores {
        self.iter().map(|(_, pods)| pods.total()).sum()
    }
}
