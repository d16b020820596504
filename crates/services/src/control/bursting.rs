//! How far the controller counts on the CPU between a pod's request and its limit.

use serde::{Deserialize, Serialize};
use tailfit_core::control::{Reason, ServiceState};
use tailfit_core::{Cores, Pods, Service};

use crate::Limits;

/// Each scrape that misses an objective in a missed minute multiplies the least request by this.
const STEP: f64 = 1.25;
const MOST: f64 = 3.0;
/// The share of the margin that is left after each scrape. It halves in about 20 minutes.
const DECAY: f64 = 0.991;
/// From this margin, it is given as the reason.
const NOTABLE: f64 = 0.2;

/// The share more than its mean use that a bursting pod requests, because objectives were missed.
///
/// Nodes may have become busier than the models know. No metric of a pod shows that, so any lasting miss
/// counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct RequestMargin(f64);

impl RequestMargin {
    pub fn is_zero(&self) -> bool {
        self.0 == 0.0
    }

    pub fn observe(&mut self, is_missed: bool) {
        self.0 = if is_missed { (self.factor() * STEP).min(MOST) - 1.0 } else { self.0 * DECAY };
    }

    pub fn factor(&self) -> f64 {
        1.0 + self.0
    }

    pub fn reason(&self) -> Option<Reason> {
        (self.0 >= NOTABLE).then(|| {
            let sentence = format!(
                "An objective was missed, and busy nodes may be the cause. So the pods request at least {:.1} times what they use.",
                self.factor()
            );
            Reason::new("less-bursting", sentence)
        })
    }
}

/// The pods that give what the models expect of `wanted`. They were `trained` on a template whose limit may
/// have been lowered since, and a webhook may give a pod a lower limit than its template has.
pub(super) fn under_real_limit(
    wanted: Pods,
    trained: &Service,
    state: &ServiceState,
    limits: &Limits,
) -> Pods {
    let Service { burstable: Some(template), burst_cores, .. } = *trained else { return wanted };
    let running =
        state.ready().map(|it| Pods { replicas: 1, request: it.request, limit: it.limit });
    let real = running.filter(|it| state.template.is_undercut_by(it)).chain([state.template]);
    let least = |request: Cores| {
        real.clone()
            .map(|it| it.ceiling(request, burst_cores))
            .fold(Cores(f64::INFINITY), Cores::min)
    };
    let expected = template.ceiling(wanted.request, burst_cores);
    if least(wanted.request) >= expected {
        return wanted;
    }
    let request = limits.size(expected);
    let replicas = f64::from(wanted.replicas) * (expected / least(request)).max(1.0);
    Pods::guaranteed(((replicas - 1e-9).ceil() as u32).min(limits.max_replicas), request)
}

#[cfg(test)]
mod tests {
    use tailfit_core::Millis;
    use tailfit_core::control::PodState;

    use super::*;

    /// The models were trained under a limit of 600m, and ask for two pods of 200m.
    fn given(template: f64, running: f64, limits: Limits) -> (u32, u64) {
        let pods = |limit| Pods { replicas: 1, request: Cores(0.2), limit: Some(Cores(limit)) };
        let (Pods { request, limit, .. }, ready_since) = (pods(running), Some(Millis::ZERO));
        let pod = PodState { request, limit, ready_since, ..PodState::default() };
        let state = ServiceState::new(pods(template), vec![pod]);
        let trained = Service { burstable: Some(pods(0.6)), ..Service::named("api") };
        let given = under_real_limit(Pods::guaranteed(2, request), &trained, &state, &limits);
        (given.replicas, given.request.millicores())
    }

    #[test]
    fn a_lower_limit_than_in_training_is_made_up_for() {
        let (free, fixed) = (Limits::DEFAULT, Limits::DEFAULT.with_size(Cores(0.2)));
        assert_eq!([given(0.6, 0.6, free), given(2.0, 2.0, free)], [(2, 200); 2]);
        assert_eq!([given(0.3, 0.3, free), given(0.6, 0.3, free)], [(2, 600); 2]);
        assert_eq!(given(0.2, 0.2, fixed), (6, 200));
    }
}
