//! Learns each service's runtime from the usage file, the manifests and the traces, in that order.

use tailfit_core::{Command, Cores, Language, Runtime, Usage};
use tailfit_traces::ServiceSummary;

/// Helper threads let a pod use this many times its cores. More shows that it has more of them.
const BESIDE_CORES: f64 = 1.15;

/// What says how many slots a pod has.
#[derive(Clone, Copy)]
pub enum SlotsOrigin {
    UsageFile,
    Command,
    Spans,
}

/// What is known of one service.
pub struct Facts<'a> {
    pub usage: Option<&'a Usage>,
    pub command: Command,
    pub spans: ServiceSummary,
    /// The pods that it had, if anything says.
    pub pods: Option<u32>,
}

impl Facts<'_> {
    pub fn runtime(&self) -> (Runtime, Option<SlotsOrigin>) {
        // The SDK knows better, since a command may only be a wrapper.
        let language = self.spans.language.or(self.command.language);
        let slots = self.slots(language);
        let cores = match (self.command.cores, language) {
            (Some(_), _) if self.has_other_defaults() => None,
            (None, Some(Language::Node)) => Some(1),
            (cores, _) => cores,
        };
        let used =
            self.usage.and_then(|it| Some(it.rps? * it.cpu_per_call / f64::from(self.pods?)));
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
        (runtime, slots.map(|it| it.1))
    }

    /// Whether the spans show more calls at once than the server's defaults allow, so that a file in
    /// the image must set others.
    fn has_other_defaults(&self) -> bool {
        let pairs = self.command.slots.zip(self.seen_in_pod());
        self.command.rests_on_defaults && pairs.is_some_and(|(stated, seen)| seen > stated)
    }

    /// The most calls that one pod was seen to hold.
    fn seen_in_pod(&self) -> Option<u32> {
        let seen = self.spans.concurrency?;
        let processes = seen.processes.zip(self.pods).map(|(all, pods)| (all / pods).max(1));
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
