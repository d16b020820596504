//! What a plan rests on: the application, today's pods, and the evidence for a cut.

use tailfit_core::Objective;
use tailfit_services::System;
use tailfit_services::bindings::Bindings;
use tailfit_services::model::{Method, Model};
use tailfit_services::proposal::Hold;

use super::Request;
use crate::error::{Error, Result};
use crate::evidence::{Evidence, Gap};
use crate::margin::{default_margins, with_cpu_margins};
use crate::{Calibrated, Checked, Diagnostic, Load, accuracy, assumptions};

/// Everything that is known before the search. The result is explained from it.
pub struct Context<'a> {
    pub request: &'a Request<'a>,
    pub calibrated: &'a Calibrated,
    pub load: Load,
    pub bindings: Bindings,
    /// The twin, as it was measured.
    pub system: System,
    /// For each service, the share more CPU that the plan is sized for.
    pub margins: Vec<f64>,
    /// The twin with those margins, if there are any.
    padded: Option<System>,
    pub checked: Checked,
    /// The evidence that a cut lacks.
    pub gaps: Vec<Gap>,
    pub holds: Vec<Hold>,
}

impl<'a> Context<'a> {
    /// Fails if a patch would rest on a wrong figure.
    pub fn new(
        calibrated: &'a Calibrated,
        request: &'a Request<'a>,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Result<Self> {
        let &Request { objectives, seed, for_patch, .. } = request;
        let load = calibrated.load(request.rate, diagnostics)?;
        let mut bindings = calibrated.bind(&request.policy, diagnostics)?;
        let left_out = bindings.keep_to_patchable(calibrated.app());
        if bindings.services.iter().all(Option::is_none) {
            let causes = Vec::from_iter(left_out.iter().map(|it| it.message.as_str()));
            return Err(Error::NothingToPlan(causes.join(" ")));
        }
        diagnostics.extend(Diagnostic::all(left_out));
        diagnostics.extend(calibrated.throttling_warnings());
        diagnostics.extend(calibrated.failure_warning());

        let system = calibrated.system(&bindings);
        let given = request.cpu_margin.map(|it| vec![it; system.limits.len()]);
        let margins = given.unwrap_or_else(|| default_margins(calibrated));
        let has_margin = margins.iter().any(|it| *it > 0.0);
        let padded = has_margin.then(|| with_cpu_margins(&system.app, &bindings, &margins));
        let checked = accuracy::check(calibrated, &system, &bindings, objectives, seed);
        let evidence = Evidence {
            calibrated,
            system: &system,
            bindings: &bindings,
            load,
            objectives,
            checked: &checked,
            for_patch,
        };
        let gaps = evidence.gaps()?;
        if let Some(gap) = gaps.iter().find(|it| for_patch && it.refuses_patch) {
            let services = calibrated.names(|id| gap.covers(id)).unwrap_or_default();
            let (cause, remedy) = (gap.cause.clone(), gap.remedy.clone());
            return Err(Error::PatchLacksEvidence { services, cause, remedy });
        }
        let holds = evidence.holds(&gaps);
        diagnostics.extend(evidence.other_peaks());
        Ok(Self {
            request,
            calibrated,
            load,
            bindings,
            system,
            margins,
            padded,
            checked,
            gaps,
            holds,
        })
    }

    /// A warning about the services whose CPU is a guess, if there are any.
    pub fn guessed_cpu(&self) -> Option<Diagnostic> {
        assumptions::guessed_cpu(self.calibrated, |id| self.is_controlled(id))
    }

    /// The least and the most margin of the services that are planned.
    pub fn margin_range(&self) -> [f64; 2] {
        let planned = self.margins.iter().enumerate().filter(|(id, _)| self.is_controlled(*id));
        [f64::min, f64::max].map(|pick| planned.clone().map(|it| *it.1).reduce(pick).unwrap_or(0.0))
    }

    pub fn sized_for(&self) -> &System {
        self.padded.as_ref().unwrap_or(&self.system)
    }

    pub fn is_controlled(&self, service: usize) -> bool {
        self.bindings.services[service].is_some()
    }

    pub fn is_sized(&self, service: usize) -> bool {
        self.bindings.services[service].as_ref().is_some_and(|binding| !binding.unmeasured)
    }

    /// The user's model, applied to each objective.
    pub fn given_models(&self, diagnostics: &mut Vec<Diagnostic>) -> Result<Option<Vec<Model>>> {
        let Some(file) = &self.request.model else { return Ok(None) };
        let mut model = Model::from_bytes(&file.bytes()?).map_err(Error::in_file(file))?;
        let mut models = Vec::new();
        for Objective { target, .. } in self.request.objectives {
            if model.target() != target {
                let how = match model.method() {
                    Method::QueueingGnn => "is carried over to",
                    _ => "only steers the search for",
                };
                let message = format!(
                    "The model was trained on {}, and {how} {target}. The plan is still run on the twin, but may not be the cheapest.",
                    model.target()
                );
                diagnostics.push(Diagnostic::new("model-target-differs", message));
            }
            let applied = model.applied_to(&self.sized_for().app, target);
            models.push(applied.map_err(Error::in_file(file))?);
        }
        Ok(Some(models))
    }
}
