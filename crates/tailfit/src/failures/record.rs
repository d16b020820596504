//! `tailfit failures record`.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use tailfit_core::{Millis, RUNNING, Warning};
use tailfit_failures::windows::{horizon, labelled, whole};
use tailfit_inputs::write_sequences;
use tailfit_report::failures::{Count, Recorded};

use crate::args::failures::Record;
use crate::progress::stage;
use crate::text::{Table, Text};
use crate::{connect, files, output};

const USUAL_LEAD: usize = 10;

pub fn run(args: &Record) -> Result<()> {
    files::check_writable(&args.save, [])?;
    let endpoint = args.scope.access.prometheus(&args.prometheus)?;
    let range = connect::range(args.since, args.scope.until)?;
    let slot = Millis::from_seconds(args.slot.as_secs_f64());
    let lead = args.lead.map_or(USUAL_LEAD, |it| it.div_duration_f64(args.slot).ceil() as usize);
    let history = stage("Fetching the history", 0, |_| {
        args.scope.containers(&endpoint).history(range, slot)
    })?;
    let (data, lead_s) = match args.whole_runs {
        true => (whole(&history), 0.0),
        false => (labelled(&history, args.steps.into(), lead), slot.seconds() * lead as f64),
    };
    ensure!(
        !data.windows.is_empty(),
        "{endpoint}: no container was seen long enough {range} for a lead of {lead_s} s; lengthen --since, or shorten --lead and --slot"
    );
    files::save(&args.save, &write_sequences(&data)?)?;

    let labels: BTreeSet<&String> =
        data.windows.iter().filter_map(|it| it.label.as_ref()).chain(history.ends.keys()).collect();
    let count = |label: &String| {
        let own = data.only(|it| it.label.as_ref() == Some(label));
        let (windows, containers) = (own.windows.len(), own.containers());
        let without_window =
            history.ends.get(label).map_or(0, |all| all.saturating_sub(containers));
        Count { label: label.clone(), windows, containers, without_window }
    };
    let result = Recorded {
        channels: data.channels.clone(),
        slot_s: slot.seconds(),
        lead_s,
        classes: labels.into_iter().map(count).collect(),
    };
    let mut warnings = Vec::new();
    if !args.whole_runs && result.classes.iter().all(|it| it.label == RUNNING || it.windows == 0) {
        let message = "No window comes before a container's end, so there is nothing to train on. Lengthen --since, and check that Prometheus scrapes kube-state-metrics.";
        warnings.push(Warning::new("no-ends", message));
    }
    warnings.extend(super::load::unlimited(history.runs.iter()));
    output::show(args.format.get(), &result, &warnings, |it| {
        let table = Table::of(&it.classes)
            .name("LABEL", |it| &it.label)
            .number("WINDOWS", |it| it.windows)
            .number("CONTAINERS", |it| it.containers)
            .number("ENDED TOO SOON", |it| it.without_window);
        let labelling = format!(
            "A window is labelled with how its container ended, if the end came {lead_s} to {} s after the window.",
            slot.seconds() * horizon(lead) as f64
        );
        let saved = format!("The windows are in {}.", args.save.display());
        Text::default().table(table).lines((!args.whole_runs).then_some(labelling)).line(saved)
    })
}
