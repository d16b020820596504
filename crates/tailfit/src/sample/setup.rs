//! What simulated and live sampling share: the application to sample, and the summary at the end.

use anyhow::Result;
use tailfit_core::{Cores, Deployed, Rps, Service, Warning};
use tailfit_report::model::{Bounds, Sampled};
use tailfit_services::System;
use tailfit_services::bindings::Bindings;
use tailfit_services::check::Check;
use tailfit_services::collector::Space;

use crate::text::{Table, Text};
use crate::wording::FLAGS;
use crate::{args, output};

/// What is sampled.
pub struct Setup {
    pub system: System,
    pub bindings: Bindings,
    pub rate: Rps,
    pub warnings: Vec<Warning>,
}

impl Setup {
    pub fn new(args: &args::Sample, workloads: Option<Vec<Deployed>>) -> Result<Self> {
        let calibrated = args.input.calibrate(&args.cluster.pairs, workloads)?;
        let mut diagnostics = calibrated.diagnostics.clone();
        let rate = calibrated.load(args.rate.rps, &mut diagnostics)?.rate;
        let bindings = calibrated.bind(&args.cluster.policy(), &mut diagnostics)?;
        let system = System::new(calibrated.app().clone(), bindings.limits());
        // This fails if the objective covers too few requests to be measured.
        Check::new(&system, rate, std::slice::from_ref(&args.slo))?;
        Ok(Self { system, bindings, rate, warnings: FLAGS.warnings(&diagnostics) })
    }
}

pub fn show(args: &args::Sample, setup: &Setup, space: &Space<'_>, samples: usize) -> Result<()> {
    let bounds = |(service, bounds): (&Service, &Option<[[Cores; 2]; 2]>)| {
        let [light, heavy] = (*bounds)?;
        let (lower_cpu, upper_cpu) = (light[0].min(heavy[0]), light[1].max(heavy[1]));
        Some(Bounds { name: service.name.clone(), lower_cpu, upper_cpu })
    };
    let bounds = setup.system.app.services.iter().zip(&space.bounds).filter_map(bounds).collect();
    let sampled = Sampled { samples, live: args.staging.live, rps: space.rates, bounds };
    output::show(args.format.get(), &sampled, &setup.warnings, |sampled| {
        let [light, heavy] = sampled.rps;
        let (target, file) = (&args.slo.target, args.save.display());
        let kind = if sampled.live { "real" } else { "simulated" };
        let most = if sampled.live { "most of them " } else { "" };
        let table = Table::of(&sampled.bounds)
            .name("SERVICE", |it| &it.name)
            .number("LEAST CORES", |it| format!("{:.2}", it.lower_cpu.0))
            .number("MOST CORES", |it| format!("{:.2}", it.upper_cpu.0));
        let summary = format!(
            "Saved {samples} {kind} samples of {target} in {file}. They were drawn from {light} to {heavy}, {most}within these bounds:"
        );
        Text::default().line(summary).table(table)
    })
}
