//! A plan as a person reads it.

use tailfit_core::Target;
use tailfit_core::prose::counted;
use tailfit_report::figures::{percent, pods, windows_met};
use tailfit_report::plan::{Infeasible, Objective, Plan, Service, Uncertainty};

use super::Setting;
use crate::assumptions;
use crate::text::Column::{Name, Number, Prose};
use crate::text::Text;

/// From this share of the latency, waiting is the main thing to know about it.
const MOSTLY: f64 = 0.8;

pub(super) fn feasible(setting: &Setting<'_>, plan: &Plan) -> Text {
    // The assumption that matters most comes before any figure that rests on it.
    let caveat = assumptions::unmeasured_cpu(&setting.loaded, |id| setting.is_controlled(id));
    let others = plan.assumptions.iter().filter(|sentence| Some(*sentence) != caveat.as_ref());
    let service = |it: &Service| {
        let now = pods(it.current_replicas, it.current_cpu);
        let planned = pods(it.planned.replicas, it.planned.cpu);
        vec![
            it.planned.name.clone(),
            now,
            planned,
            percent(it.planned.utilization),
            it.reason.clone(),
        ]
    };
    let mut text = Text::default();
    text.lines(plan.accuracy.iter().map(|it| &it.summary))
        .lines(&caveat)
        .lines(plan.caution_of_today())
        .lines([plan.headline()])
        .table(
            &[Name("SERVICE"), Number("TODAY"), Number("PLAN"), Number("BUSY"), Prose("WHY")],
            plan.services.iter().map(service),
        )
        .lines(totals(plan))
        .table(
            &[
                Name("OBJECTIVE"),
                Number("TODAY"),
                Number("PREDICTED"),
                Number("VERIFIED"),
                Number("WINDOWS MET"),
            ],
            plan.objectives.iter().map(objective),
        )
        .lines([verdict(plan)])
        .lines(waiting(plan.waiting_share))
        .list("How sure the tail is", plan.objectives.iter().map(uncertainty))
        .list("Assumptions", others);
    text
}

fn waiting(share: f64) -> Option<String> {
    (share >= MOSTLY).then(|| {
        format!("With ample CPU, {} of the slowest requests' time is waiting, which CPU cannot shorten.", percent(share))
    })
}

fn target(objective: &Objective) -> Target {
    Target { api: objective.api.clone(), percentile: objective.percentile }
}

fn change(before: f64, after: f64, amount: impl Fn(f64) -> String) -> String {
    let direction = if after > before { "more" } else { "less" };
    match (after - before).abs() {
        ..1e-9 => "no change".into(),
        size if before > 0.0 => format!("{} {direction}, {}", amount(size), percent(size / before)),
        size => format!("{} {direction}", amount(size)),
    }
}

fn totals(plan: &Plan) -> Vec<String> {
    let (cpu, cost) = (
        (plan.current_total_cpu.0, plan.total_cpu.0),
        (plan.current_monthly_cost, plan.monthly_cost),
    );
    if !plan.shows_saving() {
        let (today, planned) = cpu;
        return vec![format!(
            "CPU: {today:.2} cores today and {planned:.2} in this plan. No saving is claimed."
        )];
    }
    let mut lines = vec![
        format!(
            "CPU:  {:.2} → {:.2} cores ({})",
            cpu.0,
            cpu.1,
            change(cpu.0, cpu.1, |size| format!("{size:.2}"))
        ),
        format!(
            "Cost: ${:.2} → ${:.2} a month ({})",
            cost.0,
            cost.1,
            change(cost.0, cost.1, |size| format!("${size:.2}"))
        ),
    ];
    lines.extend(plan.current_autoscaled_cpu.map(|cpu| {
        format!("At this load, today's HPAs would take the requests to {:.2} cores.", cpu.0)
    }));
    lines
}

fn objective(it: &Objective) -> Vec<String> {
    vec![
        it.label(),
        it.today(),
        it.predicted_ms.to_string(),
        it.verified_ms.to_string(),
        windows_met(it.attainment),
    ]
}

fn verdict(plan: &Plan) -> String {
    let today = match plan.objectives.iter().map(|it| it.current_attainment).fold(1.0, f64::min) {
        _ if plan.current_meets_objectives => "meets it too".into(),
        attainment => format!("would miss it, in {} of windows", percent(1.0 - attainment)),
    };
    format!(
        "The plan met the objective in {:.0} simulated minutes that it was not chosen on. {} allocation {today}.",
        plan.verified_s / 60.0,
        plan.owner_of_today(),
    )
}

fn uncertainty(objective: &Objective) -> String {
    let Uncertainty { requests, estimate_ms, low_ms, high_ms } = objective.uncertainty;
    let range = match high_ms {
        Some(high) => format!("and with 95% confidence from {low_ms} to {high}"),
        None => "but that is too few to set any upper bound".into(),
    };
    let advice = match high_ms {
        Some(high) if objective.verified_ms + (high - estimate_ms) <= objective.target_ms => "",
        _ => " At the slow end this plan would miss; more traces narrow the range.",
    };
    format!(
        "With ample CPU, {} is {estimate_ms} in {}, {range}.{advice}",
        target(objective),
        counted(requests, "recorded request")
    )
}

pub(super) fn infeasible(result: &Infeasible) -> Text {
    let mut lines = vec![format!(
        "{} cannot be met at {}. With as much CPU as can help, that percentile is {}.",
        result.objective, result.rps, result.least_latency_ms,
    )];
    lines.push(match result.least_objective_ms.zip(result.practical_objective()) {
        Some((least, practical)) => format!(
            "It varies from minute to minute, so the lowest objective that can be kept is about {least}. One so tight takes far more CPU: try {:.0}ms.", practical.0),
        None => "That counts only the requests served: others are dropped.".into(),
    });
    let mut text = Text::default();
    text.lines(result.accuracy.iter().map(|it| &it.summary))
        .lines(lines)
        .lines(waiting(result.waiting_share))
        .list("Limited by", &result.causes)
        .list("Assumptions", &result.assumptions);
    text
}
