//! Turns the scores into the result of `replay`.

use tailfit_core::control::SCRAPE;
use tailfit_core::scoring::TIME_OUT;
use tailfit_core::{Cores, Millis, Rps, stats};
use tailfit_replay::{DecisionRecord, Point, Score, ServiceScore, Stretch, Tuned};
use tailfit_report::plan::Accuracy;
use tailfit_report::replay as report;

use super::context::Context;
use super::{best_rival, explain};

const MOST_POINTS: usize = 480;
const MOST_DECISIONS: usize = 200;

pub fn of(
    context: &Context<'_>,
    controllers: &[(String, Tuned<'_>)],
    scores: &[Score],
    accuracy: Option<Accuracy>,
) -> report::Replay {
    let Context { request, config, replay, .. } = context;
    let stretches = replay.stretches();
    let entries = scores.first().map_or(&[][..], |score| &score.decisions);
    let window = |it: &Stretch| report::Window {
        start_s: it.start.seconds(),
        length_s: it.length.seconds(),
        weight: it.weight,
    };
    let objective = |it: &tailfit_core::Objective| report::Objective {
        api: it.target.api.clone(),
        percentile: it.target.percentile,
        target_ms: it.limit,
    };
    let controllers =
        Vec::from_iter(controllers.iter().zip(scores).map(|it| controller(context, it)));
    let result = report::Replay {
        version: report::VERSION,
        saving_claimed: accuracy.as_ref().is_none_or(|it| it.agrees),
        accuracy,
        objectives: request.objectives.iter().map(objective).collect(),
        duration_s: stretches.iter().map(|it| it.length.seconds() * it.weight).sum::<f64>().round(),
        peak_rps: context.peak,
        scenario: config.scenario.map(|it| it.to_string()),
        load_scale: context.scale,
        windows: stretches.iter().map(window).collect(),
        decisions: decisions(context, entries),
        decision_count: entries.len(),
        assumptions: explain::assumptions(context),
        best_rival: best_rival::name(&config.rivals, &controllers),
        bursting: None,
        controllers,
    };
    report::Replay { bursting: explain::bursting(context, &result), ..result }
}

fn controller(
    context: &Context<'_>,
    ((name, tuned), score): (&(String, Tuned<'_>), &Score),
) -> report::Controller {
    let Context { system, request, .. } = context;
    let services = score.services.iter().zip(&system.limits).enumerate();
    let controlled =
        || services.clone().filter_map(|(id, (it, limits))| Some((id, it, (*limits)?)));
    let price: Cores =
        controlled().map(|(_, it, limits)| it.cpu + limits.overhead * it.replicas).sum();
    let hpa = |id: usize| tuned.candidate.hpas.get(id).copied().flatten();
    let service = |id: usize, it: &ServiceScore| report::Service {
        name: system.app.services[id].name.clone(),
        mean_cpu: it.cpu,
        mean_replicas: it.replicas,
        changes: it.changes,
        hpa: hpa(id).map(|(cpu, target)| report::Hpa { cpu, target }),
    };
    report::Controller {
        name: name.clone(),
        setting: tuned.candidate.setting.clone(),
        core_hours: score.core_hours,
        mean_cpu: score.cpu(),
        monthly_cost: request.policy.monthly(price),
        attainment: score.attainment,
        settle_s: score.settle.map(Millis::seconds),
        changes: score.changes(),
        tuning_reached: tuned.reached(),
        sweep: tuned.sweep.clone(),
        services: controlled().map(|(id, it, _)| service(id, it)).collect(),
        timeline: timeline(score),
    }
}

fn timeline(score: &Score) -> report::Timeline {
    let merged = score.timeline.len().div_ceil(MOST_POINTS).max(1);
    let parts = || score.timeline.chunks(merged);
    let mean = |points: &[Point], of: fn(&Point) -> f64| {
        (stats::mean(points.iter().map(of)) * 1e3).round() / 1e3
    };
    let worst = |points: &[Point]| {
        let worst = points.iter().filter_map(|it| it.latency).reduce(Millis::max);
        worst.map(|it| Millis((it.min(TIME_OUT).0 * 10.0).round() / 10.0))
    };
    report::Timeline {
        step_s: SCRAPE.seconds() * merged as f64,
        rps: parts().map(|points| Rps(mean(points, |it| it.rate.0))).collect(),
        cpu: parts().map(|points| Cores(mean(points, |it| it.cpu.0))).collect(),
        latency_ms: parts().map(worst).collect(),
    }
}

/// If there are too many decisions, this keeps the largest ones for each reason.
fn decisions(context: &Context<'_>, entries: &[DecisionRecord]) -> Vec<report::Decision> {
    let size = |it: &DecisionRecord| {
        (it.to.1 * f64::from(it.to.0) - it.from.1 * f64::from(it.from.0)).0.abs()
    };
    let mut order: Vec<&DecisionRecord> = entries.iter().collect();
    order.sort_by(|a, b| size(b).total_cmp(&size(a)));
    let mut seen = std::collections::BTreeMap::new();
    let mut ranked: Vec<(usize, &DecisionRecord)> = order
        .into_iter()
        .map(|it| (*seen.entry(it.reason.code).and_modify(|count| *count += 1).or_insert(0), it))
        .collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.truncate(MOST_DECISIONS);
    ranked.sort_by(|a, b| a.1.time.0.total_cmp(&b.1.time.0).then(a.1.service.cmp(&b.1.service)));
    let decision = |(_, it): (usize, &DecisionRecord)| report::Decision {
        time_s: it.time.seconds(),
        service: context.system.app.services[it.service].name.clone(),
        from_replicas: it.from.0,
        from_cpu: it.from.1,
        replicas: it.to.0,
        cpu: it.to.1,
        reason_code: it.reason.code,
        reason: it.reason.sentence.to_string(),
    };
    ranked.into_iter().map(decision).collect()
}
