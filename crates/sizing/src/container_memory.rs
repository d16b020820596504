//! Turns the memory that a container needs into a request and a limit.

use tailfit_core::{Container, Deployed, Heap, Mebibytes, Millis, PodHistory};

use crate::advice::{ContainerAdvice, LEAST_CHANGE, Risk, percent};
use crate::coverage::{Coverage, memory_of};
use crate::memory::{MemoryNeed, limit_for};

/// A killed container needed more than it had, by an unknown amount. It gets the larger of these.
const KILLED_FACTOR: f64 = 1.25;
const KILLED_ROOM: Mebibytes = Mebibytes(100.0);
/// Scrapes miss short peaks, such as a start's. So one patch takes at most this share of a limit.
const MOST_LIMIT_CUT: f64 = 0.5;
/// A runtime needs this much beside its heap, for stacks, code and buffers.
const BESIDE_HEAP: Mebibytes = Mebibytes(128.0);
const NEAR_LIMIT: f64 = 0.95;

/// What decides a container's memory, beside its own history.
#[derive(Clone, Copy)]
pub(crate) struct MemoryRules<'a> {
    pub workload: Option<&'a Deployed>,
    pub end: Millis,
    pub margin: Option<f64>,
    pub may_cut: bool,
}

impl MemoryRules<'_> {
    pub fn apply(&self, advice: &mut ContainerAdvice, pods: &[PodHistory]) {
        let (all, is_periodic) = (memory_of(pods), self.is_periodic());
        let coverage = Coverage::checked(&all, self.end, is_periodic);
        let need = Coverage::of(&all).map(|it| MemoryNeed::of(&all, it, is_periodic, self.margin));
        advice.memory_peak = need.as_ref().map(|it| it.peak);
        let killed = killed_at(advice, pods);
        advice.risks.extend(killed.map(|_| Risk::OomKilled));
        advice.risks.extend(risks_of_peak(advice));
        let leak = need.as_ref().and_then(|it| it.leak);
        advice.risks.extend(leak.map(|_| Risk::Leak));
        let reason = match (leak, killed, coverage.map(|it| need.zip(Some(it)))) {
            (Some(daily), _, known) => {
                let unsized_need = known.ok().flatten().filter(|_| advice.current.is_none());
                if let Some((need, _)) = unsized_need {
                    advice.has_evidence = true;
                    self.grow(advice, need.request);
                }
                format!("Memory leaks about {daily} a day, and more would only delay a kill.")
            }
            (None, Some(floor), known) => {
                let needed = (floor * KILLED_FACTOR).max(floor + KILLED_ROOM).whole();
                let seen = known.ok().flatten().map_or(needed, |(it, _)| it.request);
                advice.has_evidence = true;
                self.grow(advice, needed.max(seen));
                format!(
                    "Memory: it was OOM-killed at about {floor}, so it needs {needed}, and a limit above that."
                )
            }
            (None, None, Ok(Some((need, coverage)))) => {
                advice.has_evidence = true;
                self.fit(advice, &need, coverage)
            }
            (None, None, Err(lack)) => format!("Memory stays, since {lack}."),
            (None, None, Ok(None)) => return,
        };
        advice.reasons.push(reason);
    }

    fn is_periodic(&self) -> bool {
        self.workload.is_some_and(|it| it.kind == "CronJob")
    }

    /// Raises the request to `request`, with its limit. Neither falls.
    fn grow(&self, advice: &mut ContainerAdvice, request: Mebibytes) {
        let Container { memory, memory_limit, .. } = &mut advice.advised;
        let was_equal = memory.is_some() && memory == memory_limit;
        *memory_limit = match *memory_limit {
            Some(limit) if limit <= request => Some(limit_for(request)),
            // A first limit could only cause a kill, so it is advised only where nothing is known.
            None if advice.current.is_none() => Some(limit_for(request)),
            same => same,
        };
        *memory =
            if was_equal { *memory_limit } else { Some(request.max(memory.unwrap_or(request))) };
    }

    /// Sizes it for `need`, and returns the reason.
    fn fit(&self, advice: &mut ContainerAdvice, need: &MemoryNeed, coverage: Coverage) -> String {
        let growth = match need.growth >= Mebibytes(1.0) {
            true => format!(", {} of growth", need.growth),
            false => String::new(),
        };
        let basis =
            format!("Memory: a peak of {}{growth} and {} more.", need.peak, percent(need.margin));
        let Container { memory, memory_limit, heap, .. } = advice.advised;
        let Some(today) = memory.filter(|it| *it >= need.request) else {
            let is_near = |it: Mebibytes| it >= need.peak && need.request / it < 1.0 + LEAST_CHANGE;
            // A request that equals its limit has no room above it, so a small shortfall counts.
            if memory == memory_limit || !memory.is_some_and(is_near) {
                self.grow(advice, need.request);
            }
            return basis;
        };
        if !self.may_cut {
            return format!("{basis} It is not cut, since each pod will serve more calls.");
        }
        let is_worth = |new: &Mebibytes| *new / today < 1.0 - LEAST_CHANGE;
        if memory_limit != Some(today) {
            let request = need.request.max(self.least_request(memory_limit));
            advice.advised.memory = Some(request).filter(is_worth).or(memory);
            return basis;
        }
        let wanted = limit_for(need.request).max(self.least_request(None));
        let (lowest, why) = self.lowest_limit(today, heap, coverage);
        let limit = Some(wanted.max(lowest).whole()).filter(is_worth).unwrap_or(today);
        let request = match self.workload.is_some_and(Deployed::is_guaranteed) || lowest <= wanted {
            true => limit,
            false => Some(need.request.max(self.least_request(Some(limit))))
                .filter(is_worth)
                .unwrap_or(today),
        };
        (advice.advised.memory, advice.advised.memory_limit) =
            (Some(request.min(limit)), Some(limit));
        match lowest > wanted && is_worth(&wanted) {
            true => format!("{basis} Its limit is no lower than {limit}, since {why}."),
            false => format!("{basis} Its request is its limit, so it has more room still."),
        }
    }

    /// The lowest that a limit may fall, and why.
    fn lowest_limit(
        &self,
        today: Mebibytes,
        heap: Heap,
        coverage: Coverage,
    ) -> (Mebibytes, &'static str) {
        let halved = today * (1.0 - MOST_LIMIT_CUT);
        match heap {
            Heap::FollowsLimit => (today, "its runtime sizes its heap from the limit"),
            Heap::Hidden => (today, "a variable from envFrom may size a heap"),
            _ if self.is_periodic() => (today, "a short run's peak may fall between scrapes"),
            _ if !coverage.has_week() => (today, "the history is under a week"),
            Heap::Fixed(size) if limit_for(size).max(size + BESIDE_HEAP) > halved => (
                limit_for(size).max(size + BESIDE_HEAP),
                "its heap may grow to the size that is set",
            ),
            _ => (halved, "one patch at most halves a limit"),
        }
    }

    /// The least request that LimitRanges admit under this limit.
    fn least_request(&self, limit: Option<Mebibytes>) -> Mebibytes {
        let ranges = self.workload.iter().flat_map(|it| &it.memory_ranges);
        let floors = ranges
            .filter(|it| !it.is_for_pod)
            .flat_map(|it| [it.min, limit.zip(it.max_ratio).map(|(limit, ratio)| limit / ratio)]);
        floors.flatten().fold(Mebibytes::ZERO, Mebibytes::max).whole()
    }
}

/// What it had when it was killed. Today's limit may have been raised since, so an unknown one is
/// taken to have been at most twice the peak.
fn killed_at(advice: &ContainerAdvice, pods: &[PodHistory]) -> Option<Mebibytes> {
    let (today, peak) = (&advice.advised, advice.memory_peak);
    let limit = today.memory_limit.map(|limit| peak.map_or(limit, |it| limit.min(it * 2.0)));
    let had = |pod: &PodHistory| {
        let known = Some(pod.killed_at?).filter(|it| *it > Mebibytes::ZERO);
        Some(known.or(limit).or(peak).or(today.memory).unwrap_or_default())
    };
    pods.iter().filter_map(had).reduce(Mebibytes::max)
}

fn risks_of_peak(advice: &ContainerAdvice) -> Option<Risk> {
    let (today, peak) = advice.current.as_ref().zip(advice.memory_peak)?;
    match (today.memory, today.memory_limit) {
        (_, Some(limit)) if peak >= limit * NEAR_LIMIT => Some(Risk::NearMemoryLimit),
        (Some(request), _) if peak > request => Some(Risk::OverMemoryRequest),
        _ => None,
    }
}
