//! Gives each container's history to its workload.

use std::collections::{BTreeMap, BTreeSet};

use tailfit_core::prose::listed;
use tailfit_core::{ContainerId, Deployed, UsageHistory};
use tailfit_sizing::Histories;

use super::owners::Owners;
use crate::Diagnostic;

pub(crate) struct Assigned {
    /// For each workload.
    pub known: Vec<Histories>,
    /// The workloads that only the history names. Their ids have no container.
    pub others: BTreeMap<ContainerId, Histories>,
}

/// A history that names no container is that of the main one.
pub(crate) fn assign(
    history: UsageHistory,
    workloads: &[Deployed],
    diagnostics: &mut Vec<Diagnostic>,
) -> Assigned {
    let owners = Owners::new(workloads.iter().enumerate());
    let mut assigned =
        Assigned { known: vec![Histories::new(); workloads.len()], others: BTreeMap::new() };
    let mut ambiguous = BTreeSet::new();
    for (mut id, pods) in history.containers {
        let container = id.container.take();
        let (histories, main) =
            match owners.named(&id.workload, id.namespace.as_deref(), id.kind.as_deref())[..] {
                [at] => (&mut assigned.known[at], workloads[at].main.name.clone()),
                ref several => {
                    ambiguous.extend((!several.is_empty()).then(|| id.workload.clone()));
                    let name = id.workload.clone();
                    (assigned.others.entry(id).or_default(), name)
                }
            };
        histories.entry(container.unwrap_or(main)).or_default().extend(pods);
    }
    if !ambiguous.is_empty() {
        let cause = format!(
            "Several workloads are named {}, so none of them gets that history. Give it the column namespace or kind.",
            listed(ambiguous)
        );
        diagnostics.push(Diagnostic::new("history-ambiguous", cause));
    }
    assigned
}
