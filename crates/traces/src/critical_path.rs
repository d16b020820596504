//! Where the time of the slowest requests goes.

use tailfit_core::{App, Millis, Percentile, Scope, ServiceId, Step, stats};

/// Whether recorded throttling counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stalls {
    /// As recorded.
    Included,
    /// As with ample CPU.
    Removed,
}

/// One service's part of the critical path, as a mean over the slowest requests.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PathShare {
    /// Computing.
    pub cpu: Millis,
    /// Waiting, with the network on the way to it and back.
    pub wait: Millis,
    /// Throttled.
    pub stall: Millis,
}

impl PathShare {
    /// All of its time.
    pub fn total(&self) -> Millis {
        self.cpu + self.wait + self.stall
    }
}

type Path = Vec<(ServiceId, PathShare)>;

/// Each service's part, over the requests in `scope` that are at or beyond `percentile`.
pub fn critical_path(
    app: &App,
    scope: &Scope,
    percentile: Percentile,
    stalls: Stalls,
) -> Vec<PathShare> {
    let requests = app.trees_in(scope);
    let paths: Vec<(f64, Path)> =
        requests.map(|(weight, root)| (weight, path(root.service, &root.steps, stalls))).collect();
    let mut lengths: Vec<_> = paths.iter().map(|(weight, path)| (length(path), *weight)).collect();
    let slow = stats::weighted_quantile(&mut lengths, percentile.fraction()).unwrap_or(0.0);

    let slowest = || paths.iter().filter(|(_, path)| length(path) >= slow);
    let total_weight: f64 = slowest().map(|(weight, _)| weight).sum();
    let mut shares = vec![PathShare::default(); app.services.len()];
    for (weight, path) in slowest() {
        for (service, part) in path {
            let (share, weight) = (&mut shares[*service], weight / total_weight);
            share.cpu += part.cpu * weight;
            share.wait += part.wait * weight;
            share.stall += part.stall * weight;
        }
    }
    shares
}

fn length(path: &Path) -> f64 {
    path.iter().map(|(_, part)| part.total().0).sum()
}

fn path(owner: ServiceId, steps: &[Step], stalls: Stalls) -> Path {
    let counted = |stall| if stalls == Stalls::Included { stall } else { Millis::ZERO };
    let part = |cpu, wait, stall| PathShare { cpu, wait, stall: counted(stall) };
    let mut parts = Vec::new();
    for step in steps {
        match step {
            Step::Work(work) => {
                parts.push((owner, part(work.cpu, work.wait, Millis::ZERO)));
                let throttled = work.stalled_by.unwrap_or(owner);
                parts.push((throttled, part(Millis::ZERO, Millis::ZERO, work.stall)));
            }
            Step::Call(call) => {
                parts.push((call.visit.service, part(Millis::ZERO, call.network, call.stall)));
                parts.extend(path(call.visit.service, &call.visit.steps, stalls));
            }
            Step::Parallel(lanes) => {
                let lanes = lanes.iter().map(|lane| path(owner, lane, stalls));
                let longest = lanes.max_by(|a, b| length(a).total_cmp(&length(b)));
                parts.extend(longest.unwrap_or_default());
            }
            Step::Detached(_) => {}
        }
    }
    parts
}
