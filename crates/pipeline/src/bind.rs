//! Binds each service to the workload that runs it.

use tailfit_core::naming::by_name;
use tailfit_core::{Deployed, ServiceId};
use tailfit_services::bindings::{Bindings, Policy};

use crate::error::{Error, Result};
use crate::{Calibrated, Diagnostic};

impl Calibrated {
    /// Without workloads, each service is taken to be one pod of the policy's size.
    pub fn bind(&self, policy: &Policy, diagnostics: &mut Vec<Diagnostic>) -> Result<Bindings> {
        self.bind_changed(|_| {}, policy, diagnostics)
    }

    /// The same, with each workload changed first.
    pub(crate) fn bind_changed(
        &self,
        change: impl Fn(&mut Deployed),
        policy: &Policy,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Result<Bindings> {
        if self.workloads.is_none() && !self.pairs.is_empty() {
            return Err(Error::PairsWithoutManifests);
        }
        let (usage, mut workloads) = (&self.calibration.usage, self.workloads.clone());
        workloads.iter_mut().flatten().for_each(change);
        let mut bindings =
            Bindings::new(self.app(), usage, workloads.as_deref(), &self.pairs, policy)?;
        bindings.note_running(&Vec::from_iter((0..usage.len()).map(|id| self.running(id))));
        diagnostics.extend(Diagnostic::all(std::mem::take(&mut bindings.warnings)));
        Ok(bindings)
    }

    /// How many pods of a service were seen to run: by metrics, else by `kubectl top`, else in the traces.
    fn running(&self, service: ServiceId) -> u32 {
        let name = &self.app().services[service].name;
        let counted = self.traffic.as_ref().and_then(|it| by_name(&it.running, name));
        (counted.map(|it| it.replicas))
            .or(self.top.pods.get(&service).copied())
            .unwrap_or(self.recording.service_summaries[service].pods)
    }
}
