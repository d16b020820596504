//! What a plan rests on: the application, today's pods, and the evidence for a cut.

use std::path::Path;

use anyhow::{Context, Result, bail};
use tailfit_core::{Objective, Warning};
use tailfit_services::System;
use tailfit_services::bindings::Bindings;
use tailfit_services::model::{Method, Model};
use tailfit_services::proposal::Hold;

use super::{Request, cautions};
use crate::accuracy::{self, Checked};
use crate::args::PlanFormat;
use crate::evidence::{Evidence, Gap};
use crate::load::{Load, Loaded};
use crate::{assumptions, model};

/// On real nodes the CPU of a call drifts by about this share from one hour to the next.
const CPU_MARGIN: f64 = 0.1;

/// All that is known before the search, from which its result is explained.
pub(super) struct Setting<'a> {
    pub request: &'a Request<'a>,
    pub loaded: Loaded,
    pub load: Load,
    pub bindings: Bindings,
    /// As measured.
    pub system: System,
    /// The share more CPU that the plan is sized for.
    pub margin: f64,
    /// With that margin, if there is one.
    padded: Option<System>,
    pub checked: Checked,
    /// The evidence that a cut lacks.
    pub gaps: Vec<Gap>,
    pub holds: Vec<Hold>,
}

impl<'a> Setting<'a> {
    /// Also gives the warnings so far. It fails if a patch would rest on a wrong figure.
    pub fn new(mut loaded: Loaded, request: &'a Request<'a>) -> Result<(Self, Vec<Warning>)> {
        let load = loaded.load(request.rate)?;
        let mut bindings = loaded.bindings(request.workloads, request.pairs, &request.policy)?;
        let left_out = bindings.keep_to_patchable(loaded.app());
        if bindings.services.iter().all(Option::is_none) {
            let causes = Vec::from_iter(left_out.iter().map(|it| it.message.as_str()));
            bail!("no service is left to plan. {}", causes.join(" "));
        }
        let system = System::new(loaded.app().clone(), bindings.limits());
        let mut warnings = std::mem::take(&mut loaded.warnings);
        warnings.extend(left_out);
        warnings.extend(assumptions::throttling(&loaded));
        warnings.extend(assumptions::failures(&loaded));
        let is_real = loaded.traffic.is_some() || request.workloads.is_some();
        let margin = request.cpu_margin.unwrap_or(if is_real { CPU_MARGIN } else { 0.0 });
        let padded = (margin > 0.0).then(|| {
            let mut app = loaded.app().clone();
            app.add_cpu_margin(|_| margin);
            System::new(app, bindings.limits())
        });
        let (&Request { objectives, seed, .. }, is_patch) =
            (request, request.format == PlanFormat::Patch);
        let twin = accuracy::Setting {
            loaded: &loaded,
            system: &system,
            bindings: &bindings,
            objectives,
            seed,
            result: "plan",
        };
        let checked = accuracy::check(&twin, &warnings);
        let evidence = Evidence {
            loaded: &loaded,
            system: &system,
            bindings: &bindings,
            load: &load,
            objectives,
            checked: &checked,
            warnings: &warnings,
            is_patch,
        };
        // Without manifests nothing is known of today, so there is nothing to cut.
        let gaps = if request.workloads.is_some() { evidence.gaps()? } else { Vec::new() };
        if let Some(gap) = gaps.iter().find(|it| is_patch && it.refuses_patch) {
            bail!(
                "no patch is written for {}, since {}. {}",
                gap.names(&system),
                gap.cause,
                gap.remedy
            );
        }
        let holds = evidence.holds(&gaps);
        warnings.extend(evidence.other_peaks());
        // The table opens with this instead.
        let doubt = checked
            .accuracy
            .as_ref()
            .filter(|it| !it.agrees && request.format != PlanFormat::Table);
        warnings.extend(doubt.map(|it| Warning::new("twin-unconfirmed", &it.summary)));
        let setting =
            Self { request, loaded, load, bindings, system, margin, padded, checked, gaps, holds };
        warnings.extend(cautions::few_traces(&setting)?);
        warnings.extend(setting.guessed_cpu().map(|message| Warning::new("cpu-guessed", message)));
        Ok((setting, warnings))
    }

    /// A sentence about the services whose CPU is a guess, if there are any.
    pub fn guessed_cpu(&self) -> Option<String> {
        assumptions::unmeasured_cpu(&self.loaded, |id| self.is_controlled(id))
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

    pub fn given_models(&self, path: &Path, warnings: &mut Vec<Warning>) -> Result<Vec<Model>> {
        let mut model = model::open(path)?;
        let mut models = Vec::new();
        for Objective { target, .. } in self.request.objectives {
            if model.target() != target {
                let how = if model.method() == Method::QueueingGnn {
                    "is carried over to"
                } else {
                    "only steers the search for"
                };
                let message = format!(
                    "The model was trained on {}, and {how} {target}. The plan is still run on the twin, but may not be the cheapest.",
                    model.target()
                );
                warnings.push(Warning::new("model-target-differs", message));
            }
            models.push(
                model
                    .applied_to(&self.sized_for().app, target)
                    .with_context(|| path.display().to_string())?,
            );
        }
        Ok(models)
    }
}
