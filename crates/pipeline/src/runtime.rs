//! Learns each service's runtime from the usage file, the manifests and the traces, in that order.

use tailfit_core::{Command, Cores, CpuLevel, Language, Millis, Runtime, Usage};
use tailfit_traces::ServiceSummary;

/// Helper threads let a pod use this many times its cores. More shows that it has more of them.
const BESIDE_CORES: f64 = 1.15;

/// What says how many slots a pod has.
#[derive(Clone, Copy, PartialEq)]
pub enum SlotsOrigin {
    UsageFile,
    Command,
    Spans,
    /// A saved plan that is being simulated.
    Plan,
    /// It has none, since it held more calls than its command's defaults allow.
    DefaultExceeded,
}

/// What is known of one service.
pub struct Facts<'a> {
    pub usage: Option<&'a Usage>,
    pub command: Command,
    pub spans: ServiceSummary,
    /// The pods that it had, if anything says.
    pub pods: Option<u32>,
    /// Its measured CPU at a few loads.
    pub cpu_levels: &'a [CpuLevel],
    /// How long one of its calls takes, with the calls that it waits for.
    pub call_time: Millis,
}

impl Facts<'_> {
    pub fn runtime(&self) -> (Runtime, Option<SlotsOrigin>) {
        let language = self.spans.language.or(self.command.language);
        // The SDK knows better, since a command may be a wrapper, and a variable may be meant for others.
        if self.command.language.is_some_and(|it| Some(it) != language) {
            return Self { command: Command::default(), ..*self }.runtime();
        }
        let slots = self.slots(language);
        let cores = match (self.command.cores, language) {
            (Some(_), _) if self.has_other_defaults() => None,
            (None, Some(Language::Node)) => Some(1),
            (cores, _) => cores,
        };
        let mean =
            self.usage.and_then(|it| Some(it.rps? * it.cpu_per_call / f64::from(self.pods?)));
        let levels =
            self.cpu_levels.iter().filter(|it| it.pods >= 1.0).map(|it| it.cores / it.pods);
        let used = levels.chain(mean).reduce(Cores::max);
        let is_possible = |cores: &u32| used <= Some(Cores(f64::from(*cores) * BESIDE_CORES));
        let background_share = self.usage.and_then(|it| it.background_share);
        let runtime = Runtime {
            language,
            background_share: background_share
                .or(language.map(Language::background_share))
                .unwrap_or(0.0),
            slots: slots.map(|it| it.0),
            cores: cores.filter(is_possible),
            start_cpu: self.usage.and_then(|it| it.start_cpu).or(language.map(Language::start_cpu)),
            warm_up: self.usage.and_then(|it| it.warm_up).or(language.map(Language::warm_up)),
        };
        let exceeded = self.has_other_defaults().then_some(SlotsOrigin::DefaultExceeded);
        (runtime, slots.map(|it| it.1).or(exceeded))
    }

    /// Whether calls may have waited for one of a pod's `slots` while the traces were recorded.
    pub fn has_filled(&self, slots: u32) -> bool {
        self.spans.concurrency.is_some_and(|it| it.is_limit || it.most >= slots)
    }

    /// Whether a pod held more calls at once than the server's defaults allow, so that a file in the
    /// image must set others. Little's law shows that even where few traces are sampled.
    fn has_other_defaults(&self) -> bool {
        let mean = self
            .usage
            .and_then(|it| Some(it.rps?.0 * self.call_time.seconds() / f64::from(self.pods?)));
        let held = mean.into_iter().chain(self.seen_in_pod().map(f64::from)).fold(0.0, f64::max);
        self.command.rests_on_defaults && self.command.slots.is_some_and(|it| held > f64::from(it))
    }

    /// The most calls that one pod was seen to hold.
    fn seen_in_pod(&self) -> Option<u32> {
        let seen = self.spans.concurrency?;
        let processes = seen.processes.zip(self.pods).map(|(all, pods)| (all / pods).max(1));
        // An instance that held several calls may be a whole pod, of which there once were more.
        let processes = processes.filter(|_| seen.most == 1);
        Some(seen.most.saturating_mul(processes.unwrap_or(1)))
    }

    fn slots(&self, language: Option<Language>) -> Option<(u32, SlotsOrigin)> {
        let given = self.usage.and_then(|it| it.slots).map(|it| (it, SlotsOrigin::UsageFile));
        let stated = self.command.slots.filter(|_| !self.has_other_defaults());
        // Elsewhere such a limit more likely comes from a load test with that many users.
        let is_limit = language.is_some_and(Language::has_worker_pools)
            && self.spans.concurrency.is_some_and(|it| it.is_limit);
        let seen = self.seen_in_pod().filter(|_| is_limit).map(|it| (it, SlotsOrigin::Spans));
        given.or(stated.map(|it| (it, SlotsOrigin::Command))).or(seen)
    }
}
