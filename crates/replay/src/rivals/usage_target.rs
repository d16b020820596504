//! The plain rule of a vertical scaler: the peak use of the last window, over a target.

use std::collections::VecDeque;

use tailfit_core::control::{Controller, Decision, Observation, ServiceState};
use tailfit_core::{Cores, Millis, Pods};
use tailfit_services::Limits;

use super::sizing;
use crate::controllers::Controllers;
use crate::tuning::Family;
use crate::{Candidate, Replay};

/// Each of these windows is tuned, with targets from 100% down to the least. The flag says whether replicas
/// follow the load too, which keeps pods large at a light load.
pub(crate) const VARIANTS: [(f64, bool); 4] =
    [(15.0, false), (60.0, false), (300.0, false), (60.0, true)];
const LEAST_TARGET: f64 = 0.1;

/// The service's use at each recent decision.
type RecentUse = VecDeque<(Millis, Cores)>;

struct UsageTarget {
    target: f64,
    window: Millis,
    changes_replicas: bool,
    /// For each service.
    services: Vec<(Option<Limits>, RecentUse)>,
}

impl Controller for UsageTarget {
    fn decide(&mut self, observation: &Observation) -> Decision {
        let now = observation.time;
        let services = self.services.iter_mut().zip(&observation.services);
        let sized = services.map(|((limits, recent), state)| {
            let (limits, state): (_, &ServiceState) = limits.zip(state.as_ref())?;
            let used = Vec::from_iter(state.ready().filter_map(|pod| pod.used.fresh(now)).copied());
            if !used.is_empty() {
                recent.push_back((now, used.iter().copied().sum()));
            }
            recent.retain(|(time, _)| now - *time < self.window);
            let peak = recent.iter().map(|it| it.1).reduce(Cores::max)?;
            let limits = match self.changes_replicas {
                true => limits,
                false => limits.with_replicas(state.template.replicas),
            };
            let wanted = limits.round_up(peak / self.target);
            // The pods that are ready carry the load until the new ones are.
            let ready = (state.ready().count() as u32).clamp(1, wanted.replicas);
            let request = limits.size(peak / self.target / f64::from(ready));
            Some(sizing(Pods { request, ..wanted }))
        });
        Decision(sized.collect())
    }
}

impl Replay<'_> {
    /// It resizes in place, on the fewest replicas that cover the peak or the present load at its target.
    pub(crate) fn usage_target_families(&self) -> Vec<Family<'_>> {
        let family = |(seconds, changes_replicas): (f64, bool)| -> Family<'_> {
            Box::new(move |knob| {
                let target = (100.0 * LEAST_TARGET.powf(knob)).round() / 100.0;
                let pods = if changes_replicas { ", in the fewest pods" } else { "" };
                let setting = format!("the peak of {seconds} s over {:.0}%{pods}", 100.0 * target);
                Candidate::new(setting, move |origin| {
                    let start = self.system.allocate(|id, limits| {
                        let present = limits.round_up(self.pod_use(id, origin.rate(), 1) / target);
                        let replicas = match changes_replicas {
                            true => present.replicas,
                            false => self.replicas_for_peak(id, limits, target),
                        };
                        let used = self.pod_use(id, origin.rate(), replicas);
                        Pods::guaranteed(replicas, limits.size(used / target))
                    });
                    let services =
                        self.system.limits.iter().map(|it| (*it, VecDeque::new())).collect();
                    let window = Millis::from_seconds(seconds);
                    let scaler = UsageTarget { target, window, changes_replicas, services };
                    Controllers::of(scaler, None, &self.templates, start)
                })
            })
        };
        VARIANTS.map(family).into()
    }
}

#[cfg(test)]
mod tests {
    use super::super::fixtures::using;
    use super::*;

    #[test]
    fn it_rises_at_once_and_falls_when_the_peak_leaves_the_window() {
        let services = vec![(Some(Limits::DEFAULT), VecDeque::new())];
        let mut scaler = UsageTarget {
            target: 0.5,
            window: Millis::from_seconds(30.0),
            changes_replicas: false,
            services,
        };
        let requests =
            [(0.0, 0.1), (15.0, 0.4), (30.0, 0.1), (45.0, 0.1)].map(|(seconds, used)| {
                scaler.decide(&using(seconds, &[used, used])).0[0]
                    .as_ref()
                    .unwrap()
                    .request
                    .millicores()
            });
        assert_eq!(requests, [200, 800, 800, 200]);
    }
}
