//! `tailfit sample`: training samples from the twin.

use anyhow::Result;
use tailfit_core::{Cores, Service};
use tailfit_inputs::write_samples;
use tailfit_report::model::{Bounds, Sampled};
use tailfit_services::System;
use tailfit_services::check::Check;
use tailfit_services::collector::{Precision, Space};

use crate::load::Loaded;
use crate::progress::Reporter;
use crate::text::Column::{Name, Number};
use crate::text::Text;
use crate::{args, output};

pub fn run(args: &args::Sample) -> Result<()> {
    output::check_writable(
        &args.save,
        args.input.traces.iter().chain(&args.input.usage).chain(&args.cluster.manifests),
    )?;
    let workloads = args.cluster.workloads()?;
    let mut loaded = Loaded::from_input(&args.input)?;
    let rate = loaded.load(args.rate.rps)?.rate;
    let fleet = loaded.fleet(workloads.as_deref(), &args.cluster.pairs, &args.cluster.policy())?;
    let system = System::new(loaded.app().clone(), fleet.limits());
    // An objective that is too rare to check is too rare to sample.
    Check::new(&system, rate, std::slice::from_ref(&args.slo))?;

    let progress = Reporter::default();
    let space = Space::around(&system, &args.slo, rate, &progress)?;
    let samples = space.collect(args.count as usize, Precision::FINE, args.seed.seed, &progress);
    output::save(&args.save, &write_samples(&samples)?)?;

    let bounds = |(service, bounds): (&Service, &Option<[[Cores; 2]; 2]>)| {
        let [light, heavy] = (*bounds)?;
        Some(Bounds {
            name: service.name.clone(),
            lower_cpu: light[0].min(heavy[0]),
            upper_cpu: light[1].max(heavy[1]),
        })
    };
    let bounds = system.app.services.iter().zip(&space.bounds).filter_map(bounds).collect();
    let sampled = Sampled { samples: samples.rows.len(), rps: space.rates, bounds };
    output::show(args.format.get(), &sampled, &loaded.warnings, |sampled| {
        let [light, heavy] = sampled.rps;
        let (count, target, file) = (sampled.samples, &args.slo.target, args.save.display());
        let row = |it: &Bounds| {
            vec![
                it.name.clone(),
                format!("{:.2}", it.lower_cpu.0),
                format!("{:.2}", it.upper_cpu.0),
            ]
        };
        let mut text = Text::default();
        text.lines([format!(
            "Saved {count} simulated samples of {target}, from {light} to {heavy}, in {file}."
        )])
        .table(
            &[Name("SERVICE"), Number("LEAST CORES"), Number("MOST CORES")],
            sampled.bounds.iter().map(row),
        );
        text
    })
}
