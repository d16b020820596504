//! A plan's part of the page.

use maud::{Markup, html};
use tailfit_core::Cores;

use super::components::{bars, card, list, saving_cards};
use crate::figures::{pods, windows_met};
use crate::plan::{Infeasible, Plan, Service};

pub(super) fn summary(plan: &Plan) -> Markup {
    let worst = windows_met(plan.objectives.iter().map(|it| it.attainment).fold(1.0, f64::min));
    let today = plan.current_attainment().map(|it| format!("{} today", windows_met(it)));
    let (cpu, cost) =
        ([plan.current_total_cpu, plan.total_cpu], [plan.current_monthly_cost, plan.monthly_cost]);
    html! {
        h1 { (plan.headline()) }
        div.cards {
            (saving_cards(cpu, cost, if plan.current_is_assumed { "assumed today" } else { "today" }, plan.shows_saving()))
            (card("Minutes that meet the objective", &worst, &today.unwrap_or_else(|| plan.verdict_on_today())))
        }
        @if let Some(caution) = plan.caution_of_estimate() { p.caution { (caution) } }
        @if let Some(caution) = plan.caution_of_today() { p.caution { (caution) } }
        @if let Some(accuracy) = &plan.accuracy { p.caution[!accuracy.agrees] { (accuracy.summary) } }
    }
}

pub(super) fn details(plan: &Plan) -> Markup {
    let totals = |it: &Service| {
        let planned = it.planned.cpu * f64::from(it.planned.replicas);
        [it.current_cpu * f64::from(it.current_replicas), planned]
    };
    let most = plan.services.iter().flat_map(totals).fold(Cores::ZERO, Cores::max);
    html! {
        section {
            h2 { (plan.headline()) }
            div.scroll { table {
                tr { th { "Service" } th.n { "Today" } th.n { "Plan" } th { span.key.c1 { "Today" } span.key.c0 { "Plan" } } th.n { "Busy" } th { "Why it has no less" } }
                @for service in &plan.services {
                    tr {
                        td { (service.planned.name) }
                        td.n { (pods(service.current_replicas, service.current_cpu)) }
                        td.n { (pods(service.planned.replicas, service.planned.cpu)) }
                        (bars(1, totals(service)[0], totals(service)[1], most))
                        td.n { (format!("{:.0}%", 100.0 * service.planned.utilization)) }
                        td { (service.reason) }
                    }
                }
            } }
            @if !plan.usage_rows().is_empty() {
                div.scroll { table {
                    tr { th { "By usage" } th.n { "CPU request" } th.n { "Memory request" } th.n { "Memory limit" } th { "Why" } }
                    @for [name, cpu, memory, limit, reason] in plan.usage_rows() {
                        tr { td { (name) } td.n { (cpu) } td.n { (memory) } td.n { (limit) } td { (reason) } }
                    }
                } }
            }
            div.scroll { table {
                tr { th { "Objective" } th.n { "Today" } th.n { "Predicted" } th.n { (if plan.is_estimate { "Simulated" } else { "Verified on the twin" }) } th.n { "Windows met" } }
                @for objective in &plan.objectives {
                    tr {
                        td { (objective.label()) }
                        td.n { (objective.today()) }
                        td.n { (objective.predicted_ms.to_string()) }
                        td.n { (objective.verified_ms.to_string()) }
                        td.n { (windows_met(objective.attainment)) }
                    }
                }
            } }
        }
    }
}

pub(super) fn infeasible(result: &Infeasible) -> Markup {
    let lowest =
        result.least_objective_ms.map_or("none: requests are dropped".into(), |it| it.to_string());
    html! {
        h1 { (result.headline()) }
        div.cards {
            (card("Lowest possible latency", &result.least_latency_ms.to_string(), "at that percentile, when more CPU no longer helps"))
            (card("The lowest objective that can be met", &lowest, "since latency varies from minute to minute"))
            @if let Some(limit) = result.practical_objective() { (card("An objective to try", &limit.to_string(), "since an objective near the lowest takes far more CPU")) }
        }
        @if let Some(accuracy) = &result.accuracy { p.caution[!accuracy.agrees] { (accuracy.summary) } }
        (list("Limited by", result.causes.iter()))
    }
}
