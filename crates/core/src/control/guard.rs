//! The guard: turns any controller's decision into the next safe step.

use serde::{Deserialize, Serialize};

use super::{Action, Decision, Observation, PodState, Reason, SCRAPE, ServiceState, Sizing};
use crate::{Cores, Millis, ServiceId, WarmUp};

/// A resize that the kubelet has not applied within this time is withdrawn.
const RESIZE_DEADLINE: Millis = Millis::from_seconds(30.0);
/// After a withdrawal, the service's pods are not enlarged for this long.
const RESIZE_PAUSE: Millis = Millis::from_seconds(120.0);
/// In one step, replicas grow to at most this many times the ready pods.
const MAX_GROWTH_FACTOR: u32 = 4;
/// A small service may instead grow by this many pods, if that is more.
const MAX_GROWTH_PODS: u32 = 16;
/// A pod is lent CPU only this soon after it became ready, so that a refused loan is not asked for again.
const LOAN_WINDOW: Millis = Millis::from_seconds(20.0);
/// A loan makes a pod from the first to the second of these times as large. Less is not worth a resize.
const LOAN_FACTORS: [f64; 2] = [1.15, 2.0];
/// From this share of failed requests, low CPU use may only mean that the work is not being done.
pub const FAILING_SHARE: f64 = 0.02;

/// What one service may be given.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bounds {
    /// The fewest and the most pods.
    pub replicas: [u32; 2],
    /// The smallest and the largest request.
    pub request: [Cores; 2],
}

/// What the guard allows.
#[derive(Clone, Debug, PartialEq)]
pub struct Rules {
    /// By service id. A service without bounds is never changed.
    pub bounds: Vec<Option<Bounds>>,
    /// The most that those services may request together.
    pub quota: Option<Cores>,
    /// A new pod keeps its CPU for this long once it is ready, since starting takes more.
    pub warm_up: Millis,
    /// By service id, how its runtime warms up. A new pod is lent CPU for that, and keeps it until it is warm.
    pub warm_ups: Vec<Option<WarmUp>>,
    /// After the guard starts, nothing shrinks for this long.
    pub first_look: Millis,
    /// A service shrinks at most once in this time, and by half at most.
    pub shrink_every: Millis,
    /// Services that must not shrink now, for a reason that the observation does not show.
    pub kept: Vec<(ServiceId, Reason)>,
}

impl Rules {
    /// The default times, and no quota.
    pub fn within(bounds: Vec<Option<Bounds>>) -> Self {
        let [warm_up, first_look, shrink_every] = [60.0, 120.0, 10.0].map(Millis::from_seconds);
        let (warm_ups, kept) = (Vec::new(), Vec::new());
        Self { bounds, quota: None, warm_up, warm_ups, first_look, shrink_every, kept }
    }
}

/// The guard's timers. The operator stores them, so that they survive a restart.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GuardState {
    watching_since: Option<Millis>,
    services: Vec<ServiceTimes>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct ServiceTimes {
    #[serde(rename = "shrunk")]
    last_shrink: Option<Millis>,
    #[serde(rename = "withdrew")]
    last_withdrawal: Option<Millis>,
}

/// What to do now.
#[derive(Debug, Default, PartialEq)]
pub struct GuardStep {
    /// The changes.
    pub actions: Vec<Action>,
    /// The services that do not get what was decided, and why. Short waits are not listed.
    pub holds: Vec<(ServiceId, Reason)>,
}

/// Limits how fast and how far services change. Run it whenever pods change, not only after a
/// decision: a new pod starts at its template's size, and must be resized before it is ready.
pub struct Guard {
    /// What it allows.
    pub rules: Rules,
    /// Its timers.
    pub state: GuardState,
}

impl Default for Guard {
    /// A guard that allows no change.
    fn default() -> Self {
        Self::new(Rules::within(Vec::new()))
    }
}

/// A service's current state, and the replicas and request that it should reach.
#[derive(Clone, Copy)]
struct Goal<'a> {
    id: ServiceId,
    state: &'a ServiceState,
    replicas: u32,
    request: Cores,
    /// Whether `request` was decided, rather than taken from the pods.
    is_sized: bool,
    max_replicas: u32,
    max_request: Cores,
    now: Millis,
}

fn is_within(time: Millis, since: Option<Millis>, now: Millis) -> bool {
    since.is_some_and(|since| now - since < time)
}

impl Guard {
    /// A guard with no history.
    pub fn new(rules: Rules) -> Self {
        Self { rules, state: GuardState::default() }
    }

    /// The next step towards `decision`.
    pub fn step(&mut self, decision: &Decision, observation: &Observation) -> GuardStep {
        let now = observation.time;
        self.state.watching_since.get_or_insert(now);
        self.state.services.resize(self.rules.bounds.len(), ServiceTimes::default());
        let guarded = self.rules.bounds.iter().zip(&observation.services).enumerate();
        let goals: Vec<Goal<'_>> = guarded
            .filter_map(|(id, (bounds, state))| {
                let sizing = decision.0.get(id).and_then(Option::as_ref);
                Some(Goal::new(id, state.as_ref()?, sizing, bounds.as_ref()?, now))
            })
            .collect();
        let reserved = goals.iter().flat_map(|goal| &goal.state.pods);
        let reserved: Cores = reserved.map(|pod| pod.request.max(pod.desired_request())).sum();
        let mut free = self.rules.quota.unwrap_or(Cores(f64::INFINITY)) - reserved + Cores(1e-9);

        let mut next = GuardStep::default();
        for goal in &goals {
            let fits = self.grow(goal, &mut free, &mut next.actions);
            if !fits {
                let sentence = "Cannot grow further: that would exceed the CPU quota.";
                next.holds.push((goal.id, Reason::new("quota", sentence)));
            }
            let cuts = self.shrink_actions(&if fits { *goal } else { goal.without_growth() });
            if cuts.is_empty() {
                continue;
            }
            match self.shrink_hold(goal, observation) {
                Some(reason) => next.holds.push((goal.id, reason)),
                None => {
                    self.state.services[goal.id].last_shrink = Some(now);
                    next.actions.extend(cuts);
                }
            }
        }
        // Loans take at most half of the quota that services do not need now.
        let lent: Cores = goals.iter().map(|goal| self.lent(goal)).sum();
        let mut lendable = (free + lent) / 2.0 - lent;
        for goal in &goals {
            self.lend(goal, &mut lendable, &mut next.actions);
        }
        next
    }

    fn warm_up(&self, service: ServiceId) -> Option<WarmUp> {
        self.rules.warm_ups.get(service).copied().flatten()
    }

    /// What the service's warming pods hold beyond its goal.
    fn lent(&self, goal: &Goal<'_>) -> Cores {
        let length = self.warm_up(goal.id).map_or(Millis::ZERO, |it| it.length());
        let warming = goal.state.ready().filter(|pod| !pod.is_ready_for(length, goal.now));
        warming.map(|pod| (pod.desired_request() - goal.request).max(Cores::ZERO)).sum()
    }

    /// Enlarges the new pods whose limit leaves no room to warm up. It comes after all other growth.
    fn lend(&self, goal: &Goal<'_>, free: &mut Cores, actions: &mut Vec<Action>) {
        let Some(warm_up) = self.warm_up(goal.id).filter(|_| goal.is_sized) else { return };
        let [least, most] = LOAN_FACTORS;
        let wanted = goal.request * warm_up.cost_at(Millis::ZERO).min(most);
        let wanted = Cores::from_millicores(wanted.min(goal.max_request).millicores());
        for pod in goal.state.ready().filter(|pod| !pod.is_ready_for(LOAN_WINDOW, goal.now)) {
            let has_its_size = pod.resize.is_none() && pod.request >= goal.request;
            let is_short = pod.limit.is_some_and(|limit| limit * least <= wanted);
            if has_its_size && is_short && wanted - pod.request <= *free {
                *free = *free - (wanted - pod.request);
                actions.push(Action::Resize(goal.id, pod.id, wanted));
            }
        }
    }

    /// Adds the actions that grow the service. Returns false if the quota prevented some of them.
    fn grow(&mut self, goal: &Goal<'_>, free: &mut Cores, actions: &mut Vec<Action>) -> bool {
        let Goal { id, state, request, now, .. } = *goal;
        let warm_up = self.warm_up(id);
        let times = &mut self.state.services[id];
        let mut fits = true;
        let mut reserve = |more: Cores| {
            let is_free = more <= *free;
            *free = if is_free { *free - more } else { *free };
            fits &= is_free;
            is_free
        };
        for pod in &state.pods {
            // A container that restarts keeps its size, and may never start under a lowered limit.
            let has_lowered_limit =
                pod.limit.zip(state.template.limit).is_some_and(|(own, usual)| own < usual);
            let is_starting = has_lowered_limit && pod.ready_since.is_none();
            let request = if is_starting { request.max(state.template.request) } else { request };
            let growth = pod.resize.filter(|resize| resize.request > pod.request);
            let is_overdue = growth.is_some_and(|resize| now - resize.since >= RESIZE_DEADLINE);
            let is_loan = pod.awaits_loan(request, warm_up, now);
            if is_loan && pod.request < request {
                // A node that has no room for the loan may have room for what is needed.
                actions.push(Action::Resize(id, pod.id, request));
                continue;
            }
            if is_overdue && !is_loan {
                times.last_withdrawal = Some(now);
            }
            // If not withdrawn, a deferred resize could be granted later, when nobody wants it.
            if is_overdue || growth.is_some() && request <= pod.request && !is_loan {
                actions.push(Action::Resize(id, pod.id, pod.request));
            } else if pod.desired_request() < request
                && !is_within(RESIZE_PAUSE, times.last_withdrawal, now)
                && reserve((request - pod.request.max(pod.desired_request())).max(Cores::ZERO))
            {
                actions.push(Action::Resize(id, pod.id, request));
            }
        }
        let (current, ready) = (state.template.replicas, state.ready().count() as u32);
        let most = goal.replicas.min((ready * MAX_GROWTH_FACTOR).max(ready + MAX_GROWTH_PODS));
        let added = (current..most).take_while(|_| reserve(state.template.request)).count() as u32;
        actions.extend((added > 0).then_some(Action::Scale(id, current + added)));
        fits
    }

    /// The actions that shrink the service. There are none until all pods that stay are ready and
    /// large enough.
    fn shrink_actions(&self, goal: &Goal<'_>) -> Vec<Action> {
        let Goal { id, state, replicas, request, is_sized, now, .. } = *goal;
        let is_grown = state.ready().count() >= replicas as usize
            && state.pods.iter().all(|pod| pod.request >= request);
        let last_shrink = self.state.services[id].last_shrink;
        if !is_grown || is_within(self.rules.shrink_every, last_shrink, now) {
            return Vec::new();
        }
        let current = state.template.replicas;
        let fewer = replicas.max(current.div_ceil(2));
        // Callers may stay connected to the old pods, so wait until a scrape could show that.
        let scraped = self.rules.warm_up.min(SCRAPE * 2.0);
        let may_resize = is_sized && state.ready().all(|pod| pod.is_ready_for(scraped, now));
        let warm_up =
            self.warm_up(id).map_or(Millis::ZERO, |it| it.length()).max(self.rules.warm_up);
        let is_too_large = |pod: &&PodState| {
            may_resize
                && pod.resize.is_none()
                && pod.request > request
                && pod.is_ready_for(warm_up, now)
        };
        let smaller = |pod: &PodState| {
            let half = Cores::from_millicores(pod.request.millicores().div_ceil(2));
            Action::Resize(id, pod.id, request.max(half))
        };
        let resizes = state.pods.iter().filter(is_too_large).map(smaller);
        resizes.chain((fewer < current).then_some(Action::Scale(id, fewer))).collect()
    }

    /// Why the service must not shrink now, if it must not.
    fn shrink_hold(&self, goal: &Goal<'_>, observation: &Observation) -> Option<Reason> {
        let is_new = is_within(self.rules.first_look, self.state.watching_since, goal.now);
        let sentence = "Not shrinking yet: tailfit has only just started to watch the load.";
        let kept = self.rules.kept.iter().find(|(id, _)| *id == goal.id);
        (observation.shrink_hold(goal.state))
            .or(is_new.then(|| Reason::new("first-look", sentence)))
            .or(kept.map(|(_, reason)| reason.clone()))
    }
}

impl Observation {
    /// Why the measurements are no evidence for shrinking this service, if they are not.
    pub fn shrink_hold(&self, service: &ServiceState) -> Option<Reason> {
        let now = self.time;
        let is_measured = service.pods.iter().any(|pod| pod.used.fresh(now).is_some());
        let (code, sentence) = if self.rates.fresh(now).is_none() || !is_measured {
            ("stale-data", "Not shrinking: there are no recent metrics of load or of CPU use.")
        } else if self.failed_share.fresh(now).is_some_and(|share| *share >= FAILING_SHARE) {
            ("failing", "Not shrinking: 2% or more of the requests are failing.")
        } else if service.rolling_out {
            ("rollout", "Not shrinking until the workload's rollout has finished.")
        } else {
            return None;
        };
        Some(Reason::new(code, sentence))
    }
}

impl<'a> Goal<'a> {
    /// Without a recommendation, only clamp the replicas to their bounds.
    fn new(
        id: ServiceId,
        state: &'a ServiceState,
        sizing: Option<&Sizing>,
        bounds: &Bounds,
        now: Millis,
    ) -> Self {
        let ([fewest, most], [smallest, largest]) = (bounds.replicas, bounds.request);
        let replicas = sizing.map_or(state.template.replicas, |it| it.replicas);
        let request = sizing.map(|it| it.request).filter(|request| request.0.is_finite());
        let is_sized = request.is_some();
        let request = request.map_or(state.least_request(), |it| it.min(largest).max(smallest));
        let replicas = replicas.min(most).max(fewest);
        Self {
            id,
            state,
            replicas,
            request,
            is_sized,
            max_replicas: most.max(fewest),
            max_request: largest,
            now,
        }
    }

    /// A goal with as much total CPU that is reached by shrinking alone. When the quota forbids
    /// growing first, this frees the CPU that growing needs.
    fn without_growth(&self) -> Self {
        let (current, total) =
            (self.state.template.replicas.max(1), self.request * f64::from(self.replicas));
        let even = Cores::from_millicores((total / f64::from(current)).millicores() + 1);
        let request = if self.replicas > current { even } else { self.request };
        let request = request.min(self.state.least_request());
        let needed = (total / request - 1e-9).ceil() as u32;
        Self { replicas: needed.min(current).min(self.max_replicas), request, ..*self }
    }
}
