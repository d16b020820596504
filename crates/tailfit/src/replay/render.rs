//! A replay as a person reads it.

use tailfit_report::figures::{setting, windows_met};
use tailfit_report::replay::Replay;

use crate::text::{Table, Text};

/// A larger application's table has only the services that differ most.
const MOST_SERVICES: usize = 30;

/// The comparison alone.
pub fn summarise(text: Text, replay: &Replay) -> Text {
    let mut table = Table::of(&replay.controllers)
        .name("CONTROLLER", |it| &it.name)
        .number("CORES", |it| format!("{:.2}", it.mean_cpu.0))
        .number("CORE-HOURS", |it| format!("{:.2}", it.core_hours))
        .number("A MONTH", |it| format!("${:.2}", it.monthly_cost))
        .number("MINUTES MET", |it| windows_met(it.attainment))
        .number("SCALINGS", |it| it.changes);
    if replay.controllers.iter().any(|it| it.settle_s.is_some()) {
        let time = |seconds| format!("{seconds:.0} s");
        table = table.number("SETTLES IN", |it| it.settle_s.map(time).unwrap_or_default());
    }
    table = table.prose("SETTING", |it| setting(&it.setting, it.tuning_reached));
    text.line(replay.headline()).table(table).lines(replay.verdicts())
}

pub(super) fn all(replay: &Replay) -> Text {
    let (pairs, left_out) = replay.services(MOST_SERVICES);
    let services = Table::of(pairs)
        .name("SERVICE", |(_, ours)| &ours.name)
        .number("RIVAL'S CORES", |(rival, _)| format!("{:.2}", rival.mean_cpu.0))
        .number("PODS", |(rival, _)| format!("{:.1}", rival.mean_replicas))
        .number("TAILFIT'S CORES", |(_, ours)| format!("{:.2}", ours.mean_cpu.0))
        .number("PODS", |(_, ours)| format!("{:.1}", ours.mean_replicas));
    let rival = replay.best_rival.as_ref();
    let more = format!("{left_out} more services differ less. --json has them all.");
    summarise(Text::default().lines(replay.accuracy.iter().map(|it| &it.summary)), replay)
        .lines(rival.map(|it| format!("Each service's mean, under {it} and under tailfit:")))
        .table(services)
        .lines((left_out > 0).then_some(more))
        .list("Assumptions", &replay.assumptions)
}
