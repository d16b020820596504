//! Turns the scores of a replay into its result, and renders that as text.

use tailfit_core::scoring::TIME_OUT;
use tailfit_core::tuning::reached;
use tailfit_core::{Cores, Millis, Rps};
use tailfit_functions::comparison::{Comparison, Outcome};
use tailfit_functions::{Function, FunctionScore, timeline_step};
use tailfit_report::figures::{requests_met, setting};
use tailfit_report::functions as report;

use crate::text::{Table, Text};

/// A larger pool's table has only the functions that miss most.
const MOST_FUNCTIONS: usize = 30;

fn rounded(number: f64) -> f64 {
    (number * 1e3).round() / 1e3
}

pub fn of(comparison: &Comparison<'_>, played: Vec<(String, Outcome)>) -> report::Replay {
    let Comparison { pool, workload, .. } = *comparison;
    let function = |(function, score): (&Function, &FunctionScore)| report::Function {
        name: function.name.clone(),
        objective_ms: function.objective,
        requests: score.requests,
        p99_ms: score.p99.map_or(Millis::ZERO, |it| {
            if it.0.is_finite() { Millis(rounded(it.0)) } else { TIME_OUT }
        }),
        p99_failed: score.p99.is_some_and(|it| !it.0.is_finite()),
        attainment: score.attainment.unwrap_or(1.0),
        mean_cpu: score.cpu,
    };
    let controller = |(name, Outcome { setting, score, sweep })| report::Controller {
        name,
        setting,
        core_hours: comparison.core_hours(score.cpu()),
        mean_cpu: score.cpu(),
        memory_mib: score.functions.iter().map(|it| it.memory).sum(),
        attainment: score.attainment(),
        tuning_reached: reached(&sweep),
        sweep,
        functions: pool.functions.iter().zip(&score.functions).map(function).collect(),
        cpu: score.timeline.iter().map(|it| Cores(rounded(it.0))).collect(),
    };
    let step = timeline_step(workload);
    let rate = |at: u32| Rps(rounded(workload.mean(step * at.into(), step * (at + 1).into()).0));
    let assumptions = [
        "Every figure is simulated. Requests come at random at the workload's rates. A container holds one at a time, unless its function states a concurrency.",
        if pool.functions.iter().any(|it| it.behind_gateway) {
            "A gateway holds each request until a container is free, and can start one for it."
        } else {
            "Each request goes to a random ready container and waits there, as behind a Kubernetes Service."
        },
        "Cost is container time, idle and starting included, times the larger of request and use. Only the CPU requests must fit in the pool, so the cost can exceed the pool's size.",
        "A tuned controller has its cheapest setting that serves 99% of requests in time, found on other arrivals.",
    ];
    report::Replay {
        controllers: played.into_iter().map(controller).collect(),
        duration_s: workload.end.seconds(),
        pool_cpu: pool.cpu(),
        step_s: step.seconds(),
        rps: (0..(workload.end / step) as u32).map(rate).collect(),
        assumptions: assumptions.map(Into::into).into(),
    }
}

pub fn render(replay: &report::Replay) -> Text {
    let controllers = Table::of(&replay.controllers)
        .name("CONTROLLER", |it| &it.name)
        .number("CORES", |it| format!("{:.2}", it.mean_cpu.0))
        .number("CORE-HOURS", |it| format!("{:.2}", it.core_hours))
        .number("MIB", |it| format!("{:.0}", it.memory_mib.0))
        .number("IN TIME", |it| requests_met(it.attainment))
        .prose("SETTING", |it| setting(&it.setting, it.tuning_reached));
    let mut text =
        Text::default().line(replay.headline()).table(controllers).lines(replay.verdicts());
    if let Some(ours) = replay.controllers.first() {
        let mut functions: Vec<&report::Function> = ours.functions.iter().collect();
        functions.sort_by(|a, b| a.attainment.total_cmp(&b.attainment));
        let left_out = functions.split_off(MOST_FUNCTIONS.min(functions.len())).len();
        let if_called =
            |it: &report::Function, cell| if it.requests > 0 { cell } else { String::new() };
        let functions = Table::of(functions)
            .name("FUNCTION", |it| &it.name)
            .number("REQUESTS", |it| it.requests)
            .number("CORES", |it| format!("{:.2}", it.mean_cpu.0))
            .number("OBJECTIVE", |it| it.objective_ms)
            .number("P99", |it| if_called(it, it.p99()))
            .number("IN TIME", |it| if_called(it, requests_met(it.attainment)));
        let more = format!("{left_out} more functions miss less. --json has them all.");
        text = text
            .line(format!("Each function under {}:", ours.name))
            .table(functions)
            .lines((left_out > 0).then_some(more));
    }
    text.list("Assumptions", &replay.assumptions)
}
