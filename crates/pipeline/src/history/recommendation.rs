//! The memory that the operator recommends for a service.

use serde::{Deserialize, Serialize};
use tailfit_core::control::MemorySize;
use tailfit_core::{Container, Deployed, UsageHistory};
use tailfit_sizing::{CpuSource, Margins, advise};

use super::assign::assign;

/// For a workload's main container.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MemoryAdvice {
    /// What its template had.
    pub template: Option<MemorySize>,
    /// What it should have.
    pub advised: MemorySize,
}

/// For each workload, if its history is enough.
pub(crate) fn memory_advice(
    history: UsageHistory,
    workloads: &[Deployed],
) -> Vec<Option<MemoryAdvice>> {
    let (end, histories) = (history.end, assign(history, workloads, &mut Vec::new()).known);
    let size = |it: &Container| Some(MemorySize { request: it.memory?, limit: it.memory_limit });
    let one = |(workload, histories)| {
        let advice = advise(
            workload,
            histories,
            &CpuSource::Planned { may_cut_memory: true },
            end,
            Margins::default(),
        );
        let main = advice.containers.first().filter(|it| it.has_evidence)?;
        Some(MemoryAdvice {
            template: main.current.as_ref().and_then(size),
            advised: size(&main.advised)?,
        })
    };
    workloads.iter().zip(&histories).map(one).collect()
}
