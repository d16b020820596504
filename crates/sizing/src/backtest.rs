//! Advises from the earlier part of a history, and scores that advice on the rest.

use std::collections::BTreeMap;

use tailfit_core::{Container, PodHistory, Series, stats};

use crate::Margins;
use crate::coverage::{Coverage, cpu_of, memory_of};
use crate::cpu::CpuNeed;
use crate::memory::MemoryNeed;
use crate::rivals;

/// The share of each history that advice is fitted on.
pub const FITTED_SHARE: f64 = 0.7;

/// Whose requests are scored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Rule {
    Today,
    Tailfit,
    Krr,
    Vpa,
}

/// What is requested.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Resource {
    Cpu,
    Memory,
}

/// Sums over containers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Score {
    /// How many were scored.
    pub containers: usize,
    slack: f64,
    exceeded: f64,
}

impl Score {
    /// The mean of one less the use over the request.
    pub fn slack(&self) -> f64 {
        self.slack / self.containers as f64
    }

    /// For CPU, the mean share of the time over the request. For memory, the share of the
    /// containers that were ever over it.
    pub fn exceeded(&self) -> f64 {
        self.exceeded / self.containers as f64
    }
}

/// The scores of each rule.
#[derive(Clone, Debug, Default)]
pub struct Backtest(pub BTreeMap<(Resource, Rule), Score>);

impl Backtest {
    /// Scores one container, for each resource whose earlier history is enough to advise from.
    pub fn of(
        pods: &[PodHistory],
        today: Option<&Container>,
        rivals: &[Rule],
        margins: Margins,
    ) -> Self {
        let mut this = Self::default();
        for (resource, all) in [(Resource::Cpu, cpu_of(pods)), (Resource::Memory, memory_of(pods))]
        {
            let Some(whole) = Coverage::of(&all) else { continue };
            let cut = whole.first + whole.length() * FITTED_SHARE;
            let parts = Vec::from_iter(all.iter().map(|it| it.split(cut)));
            let [fitted, held] = [0, 1].map(|at| Vec::from_iter(parts.iter().map(|it| &it[at])));
            let Ok(coverage) = Coverage::checked(&fitted, cut, false) else { continue };
            let request = |rule| {
                Some(match (resource, rule) {
                    (Resource::Cpu, Rule::Today) => today?.request?.0,
                    (Resource::Cpu, Rule::Tailfit) => {
                        CpuNeed::of(&fitted, coverage, margins.cpu).request.0
                    }
                    (Resource::Cpu, Rule::Krr) => rivals::krr_cpu(&fitted).0,
                    (Resource::Cpu, Rule::Vpa) => rivals::vpa_cpu(&fitted, coverage).0,
                    (Resource::Memory, Rule::Today) => today?.memory?.0,
                    (Resource::Memory, Rule::Tailfit) => {
                        MemoryNeed::of(&fitted, coverage, false, margins.memory).request.0
                    }
                    (Resource::Memory, Rule::Krr) => rivals::krr_memory(&fitted).0,
                    (Resource::Memory, Rule::Vpa) => rivals::vpa_memory(&fitted, coverage).0,
                })
            };
            for rule in [Rule::Today, Rule::Tailfit].iter().chain(rivals) {
                let scored = request(*rule).and_then(|it| score(&held, it, resource));
                this.0.extend(scored.map(|it| ((resource, *rule), it)));
            }
        }
        this
    }

    /// Adds the scores of other containers.
    pub fn add(&mut self, other: &Self) {
        for (key, score) in &other.0 {
            let own = self.0.entry(*key).or_default();
            own.containers += score.containers;
            own.slack += score.slack;
            own.exceeded += score.exceeded;
        }
    }
}

fn score(held: &[&Series], request: f64, resource: Resource) -> Option<Score> {
    let values = || held.iter().flat_map(|it| it.values());
    values().next()?;
    // Values are stored with seven digits, so one that equals the request may read a little over it.
    let over = stats::mean(values().map(|it| f64::from(u8::from(it > request * (1.0 + 1e-6)))));
    Some(Score {
        containers: 1,
        // A starved container must not make up for an idle one.
        slack: (1.0 - stats::mean(values()) / request).max(0.0),
        exceeded: if resource == Resource::Cpu { over } else { over.ceil() },
    })
}
