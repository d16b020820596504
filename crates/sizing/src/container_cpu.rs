//! Turns the CPU that a container needs into a request and a limit.

use tailfit_core::{Container, Cores, Deployed, Millis, PodHistory, Pods, stats};

use crate::advice::{ContainerAdvice, LEAST_CHANGE, Risk, percent};
use crate::coverage::{Coverage, cpu_of};
use crate::cpu::CpuNeed;

/// From this share of throttled periods, use shows the limit and not the need.
const THROTTLED: f64 = 0.1;
/// From this share, a lower limit would slow calls.
const SOMETIMES_THROTTLED: f64 = 0.01;
/// A step's mean hides the bursts that a limit throttles, so a limit keeps this many times the busiest step.
const LIMIT_OVER_PEAK: f64 = 3.0;
/// The next history shows whether the lower limit throttles. So one patch takes at most this share.
const MOST_LIMIT_CUT: f64 = 0.5;
/// Use that is over this many times the request, and over this many cores, was probably given in millicores.
const IMPLAUSIBLE_FACTOR: f64 = 20.0;
const IMPLAUSIBLE_USE: Cores = Cores(16.0);
const LEAST_RUN_STEPS: usize = 4;
/// Under a lower limit, many runtimes start too slowly for their probes.
const STARTUP_LIMIT: Cores = Cores(0.2);

/// What decides a container's CPU, beside its own history.
#[derive(Clone, Copy)]
pub(crate) struct CpuRules<'a> {
    pub workload: Option<&'a Deployed>,
    pub end: Millis,
    pub margin: Option<f64>,
}

impl CpuRules<'_> {
    /// Notes the risks. If the history is not enough, it notes that too and returns `None`.
    pub fn need(&self, advice: &mut ContainerAdvice, pods: &[PodHistory]) -> Option<CpuNeed> {
        advice.risks.extend((throttled(pods) >= THROTTLED).then_some(Risk::Throttled));
        let all = cpu_of(pods);
        let coverage = Coverage::checked(&all, self.end, self.is_periodic());
        advice.reasons.extend(coverage.err().map(|lack| format!("CPU stays, since {lack}.")));
        let need = CpuNeed::of(&all, coverage.ok()?, self.margin);
        if advice
            .advised
            .request
            .is_some_and(|it| need.level > (it * IMPLAUSIBLE_FACTOR).max(IMPLAUSIBLE_USE))
        {
            advice.reasons.push(format!(
                "CPU stays, since a use of {} cores suggests another unit.",
                need.level.0.round()
            ));
            return None;
        }
        let is_over = advice.advised.request.is_some_and(|it| need.level > it);
        advice.risks.extend(is_over.then_some(Risk::OverCpuRequest));
        advice.has_evidence = true;
        Some(need)
    }

    /// Gives it `wanted`, or the nearest that is safe.
    pub fn apply(
        &self,
        advice: &mut ContainerAdvice,
        pods: &[PodHistory],
        need: &CpuNeed,
        wanted: Cores,
    ) {
        let peaks =
            (need.peak > need.request * 2.0).then(|| format!(", with peaks of {}", need.peak));
        let (level, margin) = (need.level, percent(need.margin));
        advice.reasons.push(format!(
            "CPU: {level} when busy and {margin} more{}.",
            peaks.unwrap_or_default()
        ));
        let old_limit = advice.advised.limit;
        let today = advice.advised.request;
        let (floor, why) = self.floor(&advice.advised, pods, need);
        let floor = floor.min(today.unwrap_or_default()).max(self.least_request(&advice.advised));
        let request = Cores::from_millicores(wanted.max(floor).millicores());
        if today.is_none_or(|it| (request / it - 1.0).abs() >= LEAST_CHANGE) {
            self.set(&mut advice.advised, request);
        }
        advice
            .reasons
            .extend((floor > wanted).then(|| format!("It keeps at least {floor}, since {why}.")));
        let limit = advice.advised.limit.filter(|it| Some(*it) != old_limit);
        advice.reasons.extend(limit.map(|it| format!("Its CPU limit becomes {it}.")));
        if advice.risks.contains(&Risk::Throttled) {
            advice
                .reasons
                .push("Its limit hides what it needs, so raise or remove that limit.".into());
        }
    }

    /// A limit falls only where the QoS class needs that, since a lower one saves nothing.
    fn set(&self, container: &mut Container, request: Cores) {
        let today = container.request.unwrap_or_default();
        if request > today || self.is_guaranteed() {
            let pods = Pods { replicas: 1, request: today, limit: container.limit };
            container.limit = pods.resized(request).limit;
        }
        container.request = Some(request);
    }

    fn is_periodic(&self) -> bool {
        self.workload.is_some_and(|it| it.kind == "CronJob")
    }

    fn is_guaranteed(&self) -> bool {
        self.workload.is_some_and(Deployed::is_guaranteed)
    }

    /// The lowest that the request may fall, and why.
    fn floor(
        &self,
        container: &Container,
        pods: &[PodHistory],
        need: &CpuNeed,
    ) -> (Cores, &'static str) {
        let today = container.request.unwrap_or_default();
        let floors = match (self.is_guaranteed(), throttled(pods)) {
            (_, THROTTLED..) | (true, SOMETIMES_THROTTLED..) => {
                vec![(today, "its limit throttles it")]
            }
            _ if self.is_periodic() && !has_long_run(pods) => {
                vec![(today, "its runs are too short for their CPU to be measured")]
            }
            (true, _) => vec![
                (today * (1.0 - MOST_LIMIT_CUT), "one patch at most halves a limit without traces"),
                (
                    need.peak * LIMIT_OVER_PEAK,
                    "its request is its limit, which must allow for bursts",
                ),
                (
                    self.startup_limit(),
                    "its request is its limit, and a new pod needs CPU to start",
                ),
            ],
            (false, _) => Vec::new(),
        };
        let admitted = (self.least_request(container), "a LimitRange admits no less");
        floors.into_iter().fold(admitted, |most, it| if it.0 > most.0 { it } else { most })
    }

    /// The limit under which a start takes half of the time that the probes allow.
    fn startup_limit(&self) -> Cores {
        let for_probes = self.workload.and_then(|it| {
            Some(Cores(
                2.0 * (it.command.language?.start_cpu()
                    / it.probes.start_deadline?.max(Millis(1.0))),
            ))
        });
        for_probes.unwrap_or_default().max(STARTUP_LIMIT)
    }

    /// The least request that LimitRanges admit.
    fn least_request(&self, container: &Container) -> Cores {
        let limit = container.limit.filter(|_| !self.is_guaranteed());
        let ranges = self.workload.iter().flat_map(|it| &it.ranges);
        let floors = ranges
            .filter(|it| !it.is_for_pod)
            .flat_map(|it| [it.min, limit.zip(it.max_ratio).map(|(limit, ratio)| limit / ratio)]);
        floors.flatten().fold(Cores::ZERO, Cores::max)
    }
}

/// The mean over the pods that were throttled at all.
fn throttled(pods: &[PodHistory]) -> f64 {
    stats::mean(pods.iter().map(|it| it.throttled).filter(|it| *it > 0.0))
}

/// A step in which a run starts or ends shows only a part of its rate.
fn has_long_run(pods: &[PodHistory]) -> bool {
    pods.iter().any(|pod| {
        let times = Vec::from_iter(pod.cpu.points().map(|it| it.0));
        times
            .chunk_by(|a, b| *b - *a < pod.cpu.step() * 1.5)
            .any(|run| run.len() >= LEAST_RUN_STEPS)
    })
}
