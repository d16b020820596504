//! One container that has lately been at risk: its warning, its memory and its replacement.

use k8s_openapi::api::core::v1::Pod;
use kube::{Client, Resource, ResourceExt};
use serde_json::json;
use tailfit_core::Millis;
use tailfit_core::prose::listed;
use tailfit_failures::{CrashLoop, Risk};
use tailfit_k8s::ApiError;
use tailfit_k8s::actuator::{self, Change};
use tailfit_k8s::ownership::pause::is_paused;
use tailfit_k8s::pod::PodExt;

use super::memory::{MemorySize, Raise};
use crate::clock::minutes;
use crate::events::{Event, Events};

const REPLACE: &str = "tailfit.dev/replace-failing";
/// This many scorings in a row must agree, so that one odd sample gives no warning.
const AGREEING_SCORINGS: u32 = 2;
/// While a warning lasts, the pod is checked this often.
const CHECK_INTERVAL: Millis = minutes(1.0);
/// While a raise is pending, or after a call has failed, the pod is checked this often.
pub(super) const RECHECK_INTERVAL: Millis = Millis::from_seconds(5.0);
/// A replacement stays for this long after the last warning, which covers the restart.
const REPLACED_FOR: Millis = minutes(3.0);
/// A replacement starts only once the failure may come this soon, since a slow leak is warned of for hours.
const REPLACED_AHEAD: Millis = minutes(15.0);
/// After a raise was refused, no other is tried for this long.
const PAUSE_AFTER_REFUSAL: Millis = minutes(10.0);

#[derive(Default)]
pub(super) struct AtRisk {
    /// What the last scoring warned of.
    pub risk: Option<Risk>,
    agreeing_scorings: u32,
    pub next_check: Millis,
    pub raise: Option<Raise>,
    no_raise_until: Millis,
    /// Its pod's UID, and until when that pod should have a replacement.
    pub replaced: Option<(String, Millis)>,
}

/// One check of one container.
#[derive(Clone, Copy)]
struct Check<'a> {
    client: &'a Client,
    pod: &'a Pod,
    container: &'a str,
    now: Millis,
}

impl Check<'_> {
    async fn resize(self, size: MemorySize) -> Result<(), ApiError> {
        let change = Change::ResizeMemory(self.pod, self.container, size.amounts());
        actuator::apply(self.client, &change).await
    }
}

fn not_raised(container: &str, cause: &str) -> Event {
    Event::warning("MemoryNotRaised", format!("The memory of {container} was not raised: {cause}."))
}

impl AtRisk {
    /// Takes a scoring that has a warning or a crash loop. `before` is the previous scoring, if it had one too.
    pub fn update(&mut self, before: Option<Risk>, risk: Risk) {
        let findings = |it: &Risk| {
            (
                it.warning.clone().map(|reason| (reason, it.limit)),
                it.crash_loop().map(|it| it.cause),
            )
        };
        let (before, now) = (before.as_ref().map(findings).unwrap_or_default(), findings(&risk));
        // A crash loop that is found or ends beside a warning does not interrupt the warning.
        if before.0 != now.0 || now.0.is_none() && before.1.is_none() {
            self.agreeing_scorings = 0;
        }
        if before != now {
            self.next_check = Millis::ZERO;
        }
        (self.agreeing_scorings, self.risk) =
            (self.agreeing_scorings.saturating_add(1), Some(risk));
    }

    /// The last scoring, if enough in a row have agreed with it.
    pub fn confirmed(&self) -> Option<&Risk> {
        self.risk.as_ref().filter(|_| self.agreeing_scorings >= AGREEING_SCORINGS)
    }

    pub fn is_due(&self, now: Millis) -> bool {
        now >= self.next_check && (self.confirmed().is_some() || self.raise.is_some())
    }

    /// Ends a replacement whose time is up, and returns whether anything is left to remember.
    pub fn expire(&mut self, now: Millis) -> bool {
        self.replaced.take_if(|(_, until)| *until <= now);
        self.risk.is_some()
            || self.raise.is_some()
            || self.replaced.is_some()
            || self.no_raise_until > now
    }

    /// Checks the container of this `name`. `pod` is `None` if the pod has ended.
    pub async fn check(&mut self, client: &Client, pod: Option<&Pod>, name: &str, now: Millis) {
        self.next_check = now + CHECK_INTERVAL;
        self.raise.take_if(|raise| !pod.is_some_and(|pod| raise.is_pending(pod, name, now)));
        let Some(pod) = pod else { return };
        let check = Check { client, pod, container: name, now };
        let mut reports = Vec::from_iter(self.withdraw_overdue_raise(check).await);
        reports.extend(self.confirmed().and_then(|it| crash_loop(it, pod)));
        if let Some(risk) = self.confirmed().filter(|it| it.warning.is_some()).cloned() {
            reports.push(warning(&risk, pod));
            if self.raise.is_none() && now >= self.no_raise_until && !is_paused(&pod.metadata) {
                reports.extend(self.raise_memory(check, &risk).await);
            }
            let asks =
                pod.annotations().get(REPLACE).is_some_and(|it| it.eq_ignore_ascii_case("true"));
            let is_near = risk.time_left.is_none_or(|it| it.earliest <= REPLACED_AHEAD);
            if asks && is_near && self.raise.is_none() && !is_paused(&pod.metadata) {
                self.replaced = pod.uid().map(|uid| (uid, now + REPLACED_FOR));
            }
        }
        if self.raise.is_some() {
            self.next_check = now + RECHECK_INTERVAL;
        }
        let mut events = Events::about(pod.object_ref(&()));
        events.record_all(reports.into_iter().map(|it| it.with(json!({"container": name}))));
        events.publish(client).await;
    }

    async fn raise_memory(&mut self, check: Check<'_>, risk: &Risk) -> Option<Event> {
        let Check { pod, container, now, .. } = check;
        let cause = match Raise::plan(pod, risk, now).transpose()? {
            Err(cause) => cause,
            Ok(raise) => match check.resize(raise.after).await {
                Ok(()) => {
                    let (from, to) = (raise.before.limit.0, raise.after.limit.0);
                    self.raise = Some(raise);
                    let message = format!(
                        "Raised the memory limit of {container} from {from:.0}Mi to {to:.0}Mi, in place."
                    );
                    return Some(Event::normal("MemoryRaised", message));
                }
                Err(error) if error.is_refusal() => error.message,
                Err(_) => {
                    self.next_check = now + RECHECK_INTERVAL;
                    return None;
                }
            },
        };
        self.no_raise_until = now + PAUSE_AFTER_REFUSAL;
        Some(not_raised(container, &cause).once(&format!("{} {container} {cause}", pod.uid()?)))
    }

    async fn withdraw_overdue_raise(&mut self, check: Check<'_>) -> Option<Event> {
        let before = self.raise.as_ref().filter(|it| it.is_overdue(check.now))?.before;
        let cause = match check.resize(before).await {
            Ok(()) => "its node did not grant the raise, so the raise was taken back".into(),
            Err(error) if error.is_refusal() => {
                format!("its node did not grant the raise, which cannot be taken back: {error}")
            }
            Err(_) => return None,
        };
        (self.raise, self.no_raise_until) = (None, check.now + PAUSE_AFTER_REFUSAL);
        Some(not_raised(check.container, &cause))
    }
}

/// There is one such Event for each run of a container, kind of failure and memory limit.
fn warning(risk: &Risk, pod: &Pod) -> Event {
    let (container, reason) = (&risk.container, risk.warning.as_deref().unwrap_or_default());
    let chance = risk.probabilities.iter().find(|it| it.0 == reason).map_or(0.0, |it| 100.0 * it.1);
    let channels = listed(risk.drivers.iter().map(|it| &it.channel));
    let forecast = match risk.time_left {
        Some(left) if risk.is_heap => format!("may run out of heap in {left}"),
        Some(left) => format!("may end as {reason} in {left}"),
        None => format!("may soon end as {reason} ({chance:.0}%, judging by {channels})"),
    };
    let message =
        format!("The container {container} {forecast}. {}", risk.advice().unwrap_or_default());
    let run = pod.container_status(container).map_or(0, |it| it.restart_count);
    let key =
        format!("{} {container} {run} {reason} {:?}", pod.uid().unwrap_or_default(), risk.limit);
    Event::warning("FailureLikely", message).once(&key)
}

/// There is one such Event for each container and cause.
fn crash_loop(risk: &Risk, pod: &Pod) -> Option<Event> {
    let (container, CrashLoop { cause, advice }) = (&risk.container, risk.crash_loop()?);
    let message = format!("Restarts of the container {container} will keep failing. {advice}");
    Some(
        Event::warning("CrashLoopLikely", message)
            .once(&format!("{} {container} {cause}", pod.uid()?)),
    )
}
