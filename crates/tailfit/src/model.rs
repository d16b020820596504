//! `tailfit model train` and `tailfit model eval`.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use tailfit_core::naming::best_match;
use tailfit_core::prose::listed;
use tailfit_core::{Percentile, Samples, Target, Warning};
use tailfit_inputs::read_samples;
use tailfit_report::figures::tenths;
use tailfit_report::model::{Evaluated, Trained};
use tailfit_services::model::{Model, ModelError, Training};

use crate::gather::gather;
use crate::progress::Reporter;
use crate::text::{Table, Text};
use crate::wording::FLAGS;
use crate::{args, files, output};

pub fn train(args: &args::Train) -> Result<()> {
    let inputs = args.traces.iter().chain(args.facts.files()).chain([&args.samples]);
    files::check_writable(&args.save, inputs)?;
    let file = args.samples.display();
    let samples = read_samples(&args.samples.as_path().into())?;
    if let Some((stated, given)) = samples.percentile.zip(args.percentile) {
        ensure!(
            stated == given,
            "{file}: measures {stated}, not the {given} given with --percentile"
        );
    }
    let open = |path| files::open_model(path, Model::from_bytes);
    let start = args.from.as_deref().map(open).transpose()?;
    let calibrated = gather(&args.traces, &args.facts, &args.pairs, None)?.calibrate()?;
    let mut warnings = FLAGS.warnings(&calibrated.diagnostics);
    let percentile = args.percentile.or(samples.percentile).unwrap_or_else(|| {
        let message = format!("{file} does not say which percentile it measured, so p95 is assumed. Give it with --percentile.");
        warnings.push(Warning::new("percentile-assumed", message));
        Percentile::P95
    });
    let target = Target { api: samples.api.clone(), percentile };
    let applied = |(mut model, path): (Model, &Path)| {
        model.applied_to(calibrated.app(), &target).with_context(|| path.display().to_string())
    };
    let mut start = start.zip(args.from.as_deref()).map(applied).transpose()?;

    let steps = args.steps.map(|steps| steps as usize);
    let usual = Training::new(args.method, target, args.seed.seed);
    let training = Training { start: start.as_mut(), steps, ..usual };
    let in_samples = |error: ModelError| anyhow::Error::from(error).context(file.to_string());
    let mut model =
        training.run(calibrated.app(), &samples, &Reporter::default()).map_err(in_samples)?;
    files::save(&args.save, &model.to_bytes()?)?;

    warnings.extend(unmatched_columns(&model, &samples));
    if start.as_mut().is_some_and(|it| model.has_weights_of(it)) {
        let message = format!(
            "Fine-tuning on {file} did no better on the samples that were held out, so the saved model has the weights that it started from."
        );
        warnings.push(Warning::new("fine-tuning-discarded", message));
    }
    let trained = Trained {
        method: model.method().to_string(),
        percentile,
        samples: model.samples(),
        training_mape: model.evaluate(&samples).map_err(in_samples)?.mean_error(),
        margin: model.margin(),
    };
    output::show(args.format.get(), &trained, &warnings, |it| {
        let (samples, error) = (it.samples, tenths(it.training_mape));
        Text::default().lines([
            format!("Saved a {} model of {} in {}.", it.method, it.percentile, args.save.display()),
            format!("Its mean error on the {samples} samples that it learned from is {error}."),
            format!(
                "Its upper bound on latency is {:.2} times its estimate, judging by rows that were held out.",
                it.margin
            ),
        ])
    })
}

pub fn eval(args: &args::Eval) -> Result<()> {
    let mut model = files::open_model(&args.model, Model::from_bytes)?;
    let samples = read_samples(&args.samples.as_path().into())?;
    let evaluation =
        model.evaluate(&samples).with_context(|| args.samples.display().to_string())?;
    let mut warnings = unmatched_columns(&model, &samples);
    let measured =
        samples.percentile.map(|percentile| Target { api: samples.api.clone(), percentile });
    if let Some(measured) = measured.filter(|measured| measured != model.target()) {
        let message =
            format!("The model predicts {}, but the samples measured {measured}.", model.target());
        warnings.push(Warning::new("model-target-differs", message));
    }
    let evaluated = Evaluated {
        method: model.method().to_string(),
        samples: samples.rows.len(),
        mape: evaluation.mean_error(),
        median_ape: evaluation.median_error(),
        mean_log_error: evaluation.mean_log_error(),
        under_share: evaluation.under_share(),
        bound_coverage: evaluation.bound_coverage(),
        predictions_ms: evaluation.predicted,
    };
    output::show(args.format.get(), &evaluated, &warnings, |it| {
        let rows = [
            ("Mean error", tenths(it.mape)),
            ("Median error", tenths(it.median_ape)),
            ("Mean log error", format!("{:.3}", it.mean_log_error)),
            ("Predicted too low", tenths(it.under_share)),
            ("Within the bound", tenths(it.bound_coverage)),
        ];
        let table = Table::of(&rows).name("MEASURE", |it| it.0).number("VALUE", |it| &it.1);
        let title =
            format!("A {} model of {}, on {} samples.", it.method, model.target(), it.samples);
        Text::default().line(title).table(table)
    })
}

fn unmatched_columns(model: &Model, samples: &Samples) -> Vec<Warning> {
    let columns = || samples.services.iter().map(String::as_str);
    let found: Vec<Option<usize>> =
        model.services().map(|name| best_match(name, columns().enumerate())).collect();
    let unused = listed(
        columns().zip(0..).filter(|(_, at)| !found.contains(&Some(*at))).map(|(name, _)| name),
    );
    let missing =
        listed(model.services().zip(&found).filter(|(_, at)| at.is_none()).map(|(name, _)| name));
    let mut messages = Vec::new();
    if !unused.is_empty() {
        messages
            .push(format!("The samples' columns for {unused} match no service, and are ignored."));
    }
    if !missing.is_empty() {
        messages.push(format!(
            "The samples have no columns for {missing}, so their CPU is taken to be ample."
        ));
    }
    messages.into_iter().map(|message| Warning::new("samples-unmatched", message)).collect()
}
