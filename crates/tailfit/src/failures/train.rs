//! `tailfit failures train`.

use anyhow::{Context, Result};
use tailfit_core::Warning;
use tailfit_core::prose::listed;
use tailfit_failures::score::Predictions;
use tailfit_report::failures::{Candidate, Trained};
use tailfit_report::figures::tenths;

use super::{eval, load};
use crate::args::failures::{Augment, Method, Train};
use crate::progress::stage;
use crate::text::{Table, Text};
use crate::{files, output};

/// A class with fewer containers is too rare for cross-validation.
const RARE: usize = 5;

pub fn run(args: &Train) -> Result<()> {
    files::check_writable(&args.save, [&args.data])?;
    let (data, config) =
        (load::windows(&args.data, &args.hold_out, false)?, args.training_config());
    tailfit_failures::labels(&data).with_context(|| args.data.display().to_string())?;
    let trained =
        stage("Training", config.most_trainings(), |progress| config.train(&data, progress))?;
    let model = &trained.model;
    files::save(&args.save, &model.to_bytes()?)?;

    let mut warnings = Vec::new();
    if matches!(args.method, Method::Forest | Method::Minirocket)
        && (args.activation.is_some() || args.augment == Some(Augment::DgwSd))
    {
        let message = "--augment and --activation are only for networks.";
        warnings.push(Warning::new("flags-ignored", message));
    }
    let containers = |label| data.only(|it| it.label.as_ref() == Some(label)).containers();
    let rare = listed(model.labels.iter().filter(|label| containers(*label) < RARE));
    let message =
        format!("Fewer than {RARE} containers show {rare}, which is little to learn from.");
    warnings.extend((!rare.is_empty()).then(|| Warning::new("class-rare", message)));
    if tailfit_failures::score::failures(&model.labels).is_empty() {
        let message = "The model classifies, and never warns. For warnings, one label must be a failure, and another Running, Completed, normal, healthy or ok.";
        warnings.push(Warning::new("never-warns", message));
    }
    if trained.left_out.is_none() {
        let message = "All windows are of one container, so nothing could be left out. The model is not calibrated, and never warns.";
        warnings.push(Warning::new("not-validated", message));
    }
    let predictions = |probabilities| Predictions {
        windows: &data.windows,
        labels: &model.labels,
        probabilities,
    };
    let candidates = trained.candidates.iter().map(|(method, probabilities)| {
        let confusion = predictions(probabilities).confusion();
        let (accuracy, macro_f1) = (confusion.accuracy(), confusion.macro_f1());
        Candidate { method: method.name(), accuracy, macro_f1 }
    });
    let result = Trained {
        methods: model.methods().map(|it| it.name()).collect(),
        candidates: candidates.collect(),
        left_out: if trained.by_family { "families" } else { "containers" },
        validation: trained.left_out.as_ref().map(|it| eval::evaluate(model, &data, it)),
    };
    output::show(args.format.get(), &result, &warnings, |it| {
        let (mut text, methods) = (Text::default(), listed(&it.methods));
        if let Some(validation) = &it.validation {
            let table = Table::of(&it.candidates)
                .name("METHOD", |it| it.method)
                .number("ACCURACY", |it| tenths(it.accuracy))
                .number("MACRO-F1", |it| format!("{:.3}", it.macro_f1));
            let best = format!("The probabilities fit best, by cross-entropy, with {methods}:");
            let verdicts = validation.alarms.iter().map(|it| it.verdict());
            text = text
                .line(format!("In cross-validation, with whole {} left out:", it.left_out))
                .table(table)
                .lines((it.candidates.len() > 1).then_some(best))
                .lines([validation.headline()].into_iter().chain(verdicts));
        }
        text.line(format!("The model uses {methods}, and is in {}.", args.save.display()))
    })
}
