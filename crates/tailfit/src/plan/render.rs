//! A plan as a person reads it.

use tailfit_core::prose::counted;
use tailfit_core::{Target, Warning};
use tailfit_pipeline::plan::Document;
use tailfit_report::figures::{percent, pods, windows_met};
use tailfit_report::plan::{Infeasible, Objective, Plan, Uncertainty};

use crate::text::{Table, Text};

/// From this share of the latency, waiting is the main thing to know about it.
const MOSTLY: f64 = 0.8;

pub(super) fn patch(plan: &Plan, documents: &[Document], warnings: &[Warning]) -> String {
    let summary = std::iter::once(plan.headline())
        .chain(plan.caution_of_estimate().map(Into::into))
        .chain(plan.accuracy.iter().filter(|it| it.agrees).map(|it| it.summary.clone()));
    crate::patch::text(summary, warnings, documents)
}

/// `caveat` is the assumption that matters most. It is shown before any figure that rests on it.
pub(super) fn feasible(text: Text, plan: &Plan, caveat: Option<String>) -> Text {
    let others = plan.assumptions.iter().filter(|sentence| Some(*sentence) != caveat.as_ref());
    let services = Table::of(&plan.services)
        .name("SERVICE", |it| &it.planned.name)
        .number("TODAY", |it| pods(it.current_replicas, it.current_cpu))
        .number("PLAN", |it| pods(it.planned.replicas, it.planned.cpu))
        .number("BUSY", |it| percent(it.planned.utilization))
        .prose("WHY", |it| &it.reason);
    let objectives = Table::of(&plan.objectives)
        .name("OBJECTIVE", Objective::label)
        .number("TODAY", Objective::today)
        .number("PREDICTED", |it| it.predicted_ms)
        .number(if plan.is_estimate { "SIMULATED" } else { "VERIFIED" }, |it| it.verified_ms)
        .number("WINDOWS MET", |it| windows_met(it.attainment));
    let by_usage = plan.usage_rows();
    let by_usage = Table::of(&by_usage)
        .name("BY USAGE", |it| &it[0])
        .number("CPU", |it| &it[1])
        .number("MEMORY", |it| &it[2])
        .number("ITS LIMIT", |it| &it[3])
        .prose("WHY", |it| &it[4]);
    text.lines(plan.accuracy.iter().map(|it| &it.summary))
        .lines(&caveat)
        .lines(plan.caution_of_estimate())
        .lines(plan.caution_of_today())
        .line(plan.headline())
        .table(services)
        .table(by_usage)
        .lines(totals(plan))
        .table(objectives)
        .line(verdict(plan))
        .lines(why_larger(plan))
        .lines(waiting(plan.waiting_share))
        .list("How sure the tail is", plan.objectives.iter().map(uncertainty))
        .list("Assumptions", others)
}

fn waiting(share: f64) -> Option<String> {
    (share >= MOSTLY).then(|| {
        format!("With ample CPU, {} of the slowest requests' time is waiting, which CPU cannot shorten.", percent(share))
    })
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
    let (today, planned) = (plan.current_total_cpu.0, plan.total_cpu.0);
    if !plan.shows_saving() {
        return vec![format!(
            "CPU: {today:.2} cores today and {planned:.2} in this plan. No saving is claimed."
        )];
    }
    let (old_cost, new_cost) = (plan.current_monthly_cost, plan.monthly_cost);
    let cpu_change = change(today, planned, |size| format!("{size:.2}"));
    let cost_change = change(old_cost, new_cost, |size| format!("${size:.2}"));
    let mut lines = vec![
        format!("CPU:  {today:.2} → {planned:.2} cores ({cpu_change})"),
        format!("Cost: ${old_cost:.2} → ${new_cost:.2} a month ({cost_change})"),
    ];
    let (before, after) = (plan.current_reserved_cpu.0, plan.reserved_cpu.0);
    lines.extend(((before, after) != (today, planned)).then(|| {
        format!("Whole pods, as the scheduler counts them: {before:.2} → {after:.2} cores.")
    }));
    let [others_today, others] = plan.untraced_cpu().map(|it| it.0);
    lines.extend((others_today + others > 0.0).then(|| {
        format!(
            "With the untraced workloads: {:.2} → {:.2} cores.",
            today + others_today,
            planned + others
        )
    }));
    lines.extend(plan.current_autoscaled_cpu.map(|cpu| {
        format!("At this load, today's HPAs would take the requests to {:.2} cores.", cpu.0)
    }));
    lines
}

fn verdict(plan: &Plan) -> String {
    format!(
        "The {} met the objective in {:.0} simulated minutes that it was not chosen on. {}",
        if plan.is_estimate { "estimate" } else { "plan" },
        plan.verified_s / 60.0,
        plan.verdict_on_today(),
    )
}

fn why_larger(plan: &Plan) -> Option<&'static str> {
    let is_larger = plan.total_cpu > plan.current_autoscaled_cpu.unwrap_or(plan.current_total_cpu);
    (is_larger && plan.current_meets_objectives && !plan.current_is_assumed).then_some(
        "The plan is larger all the same. It assumes that pods never use more than they request, and it leaves room for the CPU margin, the tolerance of HPAs and evictions.",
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
    let target = Target { api: objective.api.clone(), percentile: objective.percentile };
    let requests = counted(requests, "recorded request");
    format!("With ample CPU, {target} is {estimate_ms} in {requests}, {range}.{advice}")
}

pub(super) fn infeasible(result: &Infeasible) -> Text {
    let (headline, least) = (result.headline(), result.least_latency_ms);
    let mut lines =
        vec![format!("{headline}. With as much CPU as can help, that percentile is {least}.")];
    let advice = match result.least_objective_ms.zip(result.practical_objective()) {
        Some((least, practical)) => format!(
            "It varies from minute to minute, so the lowest objective that can be kept is about {least}. Such a tight objective takes far more CPU: try {:.0}ms.",
            practical.0
        ),
        None => "That counts only the requests served: others are dropped.".into(),
    };
    lines.extend(result.quota.is_none().then_some(advice));
    Text::default()
        .lines(result.accuracy.iter().map(|it| &it.summary))
        .lines(lines)
        .lines(waiting(result.waiting_share))
        .list("Limited by", &result.causes)
        .list("Assumptions", &result.assumptions)
}
