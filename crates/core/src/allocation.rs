//! How many pods of what size each service has.

use serde::{Deserialize, Serialize};

use crate::Cores;

/// A service's position among its application's services.
pub type ServiceId = usize;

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
    /// Pods whose CPU limit equals their request.
    pub fn guaranteed(replicas: u32, cpu: Cores) -> Self {
        Self { replicas, request: cpu, limit: Some(cpu) }
    }

    /// The same pods with another request. They stay in their QoS class.
    ///
    /// A limit that equals the request moves with it. A higher one was chosen for bursts, so it
    /// stays until the request reaches it. It then keeps its distance from the request, but at most
    /// a quarter of the request, so that a large ratio is never multiplied.
    pub fn resized(&self, request: Cores) -> Self {
        let (old, new) = (self.request.millicores(), request.millicores());
        let moved = |limit: Cores| match limit.millicores() {
            same if same <= old => Cores::from_millicores(new),
            above if new < above => limit,
            above => Cores::from_millicores(new.saturating_add((above - old).min(new / 4).max(1))),
        };
        Self { replicas: self.replicas, request, limit: self.limit.map(moved) }
    }

    /// Whether they may use more than they request.
    pub fn can_burst(&self) -> bool {
        self.limit.is_none_or(|limit| limit > self.request)
    }

    /// The CPU that one of them can count on with another request, while its node has a free core. Many
    /// runtimes serve on one thread, so a burst is counted up to one core unless `burst_cores` says more.
    pub fn ceiling(&self, request: Cores, burst_cores: Option<Cores>) -> Cores {
        let threads = request.max(burst_cores.unwrap_or(Cores(1.0)));
        self.resized(request).limit.map_or(threads, |limit| limit.min(threads))
    }

    /// Whether a `running` pod of this template has a lower limit than its request should bring.
    pub fn is_undercut_by(&self, running: &Self) -> bool {
        let expected = self.resized(running.request).limit;
        running.limit.is_some_and(|real| expected.is_none_or(|it| real < it))
    }

    /// Both sets of pods as one, at the smaller size.
    pub fn pooled(self, other: Self) -> Self {
        let smaller = if other.request < self.request { other } else { self };
        Self { replicas: self.replicas + other.replicas, ..smaller }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_above_its_request_stays_until_the_request_reaches_it() {
        let cases = [
            ("no limit", 100, None, 800, None),
            ("equal, up", 500, Some(500), 800, Some(800)),
            ("equal, down", 500, Some(500), 70, Some(70)),
            ("above, down", 1000, Some(2000), 50, Some(2000)),
            ("above, up", 50, Some(2000), 600, Some(2000)),
            ("just under it", 100, Some(200), 199, Some(200)),
            ("reached", 100, Some(200), 200, Some(250)),
            ("passed, a quarter more", 10, Some(500), 802, Some(1002)),
            ("passed, the old distance", 100, Some(120), 800, Some(820)),
            ("never equal", 1, Some(2), 3, Some(4)),
        ];
        for (case, request, limit, new, expected) in cases {
            let [request, new] = [request, new].map(Cores::from_millicores);
            let pods = Pods { replicas: 3, request, limit: limit.map(Cores::from_millicores) };
            let limit = expected.map(Cores::from_millicores);
            assert_eq!(pods.resized(new), Pods { replicas: 3, request: new, limit }, "{case}");
        }
    }
}
