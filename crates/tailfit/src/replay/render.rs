//! A replay as a person reads it.

use tailfit_report::figures::{setting, windows_met};
use tailfit_report::replay::{Controller, Replay, Service};

use crate::text::Column::{Name, Number, Prose};
use crate::text::Text;

/// A larger application's table has only the services that differ most.
const MOST_SERVICES: usize = 30;

/// The comparison alone.
pub fn summarise(replay: &Replay, text: &mut Text) {
    let has_step = replay.controllers.iter().any(|it| it.settle_s.is_some());
    let row = |it: &Controller| {
        let figures = [
            it.name.clone(),
            format!("{:.2}", it.mean_cpu.0),
            format!("{:.2}", it.core_hours),
            format!("${:.2}", it.monthly_cost),
            windows_met(it.attainment),
            it.changes.to_string(),
        ];
        let settling = it.settle_s.map(|seconds| format!("{seconds:.0} s"));
        figures
            .into_iter()
            .chain(settling)
            .chain([setting(&it.setting, it.tuning_reached)])
            .collect()
    };
    let mut columns = vec![Name("CONTROLLER")];
    columns.extend(["CORES", "CORE-HOURS", "A MONTH", "MINUTES MET", "SCALINGS"].map(Number));
    columns.extend(has_step.then_some(Number("SETTLES IN")));
    columns.push(Prose("SETTING"));
    text.lines([replay.headline()])
        .table(&columns, replay.controllers.iter().map(row))
        .lines(replay.verdicts());
}

pub(super) fn all(replay: &Replay) -> Text {
    let mut text = Text::default();
    text.lines(replay.accuracy.iter().map(|it| &it.summary));
    summarise(replay, &mut text);
    let (pairs, left_out) = replay.services(MOST_SERVICES);
    let row = |(before, after): &(&Service, &Service)| {
        let cells = [before, after]
            .into_iter()
            .flat_map(|it| [format!("{:.2}", it.mean_cpu.0), format!("{:.1}", it.mean_replicas)]);
        [after.name.clone()].into_iter().chain(cells).collect()
    };
    let columns = [
        Name("SERVICE"),
        Number("RIVAL'S CORES"),
        Number("PODS"),
        Number("TAILFIT'S CORES"),
        Number("PODS"),
    ];
    let rival = replay
        .controllers
        .get(1)
        .map(|it| format!("Each service's mean, under {} and under tailfit:", it.name));
    text.lines(rival)
        .table(&columns, pairs.iter().map(row))
        .lines(
            (left_out > 0)
                .then(|| format!("{left_out} more services differ less. --json has them all.")),
        )
        .list("Assumptions", &replay.assumptions);
    text
}
