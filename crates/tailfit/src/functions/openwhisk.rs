//! `tailfit functions openwhisk`.

use anyhow::{Context, Result, ensure};
use tailfit_core::naming::best_match;
use tailfit_core::prose::listed;
use tailfit_core::{ActionLimits, FunctionConfig, Millis, PoolConfig, Warning};
use tailfit_functions::actions::{self, Action, Size};
use tailfit_functions::{Function, Pool, USUAL_HEADROOM, replay, rivals};
use tailfit_inputs::write_workload;
use tailfit_report::figures::requests_met;
use tailfit_report::functions as report;
use tailfit_sources::openwhisk::{Fetched, OpenWhisk};

use super::init;
use crate::args::functions as args;
use crate::progress::stage;
use crate::text::{Table, Text};
use crate::{connect, files, output};

const SAVED: [&str; 2] = ["pool.yaml", "workload.csv"];
/// The saved workload goes back at most this far.
const LONGEST: Millis = Millis::from_seconds(100.0 * 86_400.0);

/// The present and the recommended limits of one action.
struct Recommendation<'a> {
    action: &'a Action<'a>,
    present: ActionLimits,
    recommended: ActionLimits,
    reason: String,
    /// At the recommended limits.
    config: FunctionConfig,
}

pub fn run(args: &args::OpenWhisk) -> Result<()> {
    let (endpoint, range) =
        (args.wire.openwhisk(&args.url)?, connect::range(args.since, args.until)?);
    let server = OpenWhisk { endpoint: &endpoint, namespace: &args.namespace };
    if let Some(folder) = &args.save {
        files::make_folder(folder)?;
        SAVED.iter().try_for_each(|name| files::check_writable(&folder.join(name), []))?;
    }
    let Fetched { activations, is_cut } = stage("Fetching activations", 0, |_| {
        server.activations(range, args.max_activations as usize)
    })?;
    let all = Action::all(&activations);
    ensure!(!all.is_empty(), "{endpoint}: no action ran {range}; try an earlier --since");
    let mut warnings = Vec::new();
    let [from, to] = [range.start, range.end].map(|it| Millis(it.as_millisecond() as f64));
    let from =
        activations.iter().map(|it| it.arrival).fold(to, Millis::min).max(from).max(to - LONGEST);
    if is_cut {
        let message = format!(
            "Only the newest {} activations were fetched. Raise --max-activations for more.",
            activations.len()
        );
        warnings.push(Warning::new("activations-cut", message));
    }

    let recommendations = recommend_all(&all, &server, &args.objective, &mut warnings)?;
    let ran = Vec::from_iter(recommendations.iter().map(|it| it.action));
    ensure!(!ran.is_empty(), "{endpoint}: no action that still exists answered {range}");
    let workload = actions::workload(&ran, from, to);
    let functions = recommendations.iter().map(|it| it.config.clone()).collect();
    let config = PoolConfig::without_nodes(functions, true);
    let pool = Pool::new(&config)?.sized_for(&workload, USUAL_HEADROOM);
    if let Some(folder) = &args.save {
        let [pool_file, workload_file] = SAVED.map(|name| folder.join(name));
        init::save(&pool_file, config, &pool)?;
        files::save(&workload_file, &write_workload(&workload)?)?;
    }
    let workload =
        super::load::busiest(workload, pool.functions.len(), f64::INFINITY, &mut warnings);
    let score = replay(&pool, &workload, &mut rivals::OpenWhisk, &[], args.seed.seed)?;
    let each = recommendations.into_iter().zip(&pool.functions).zip(&score.functions);
    let actions =
        each.map(|((it, function), score)| result(it, function.objective, score.attainment));
    let result = report::Actions { actions: actions.collect() };
    output::show(args.format.get(), &result, &warnings, render)
}

fn recommend_all<'a>(
    all: &'a [Action<'a>],
    server: &OpenWhisk<'_>,
    objectives: &[(String, Millis)],
    warnings: &mut Vec<Warning>,
) -> Result<Vec<Recommendation<'a>>> {
    let (mut stated, names) = (vec![None; all.len()], || all.iter().map(|it| it.name));
    for (name, objective) in objectives {
        let at = best_match(name, names().enumerate()).with_context(|| {
            format!("--objective names {name:?}, but the actions that ran are {}", listed(names()))
        })?;
        stated[at] = Some(*objective);
    }
    let (mut recommendations, mut left_out) = (Vec::new(), Vec::new());
    for (action, objective) in all.iter().zip(stated) {
        let present = server.limits(action.name)?;
        let Some((present, now)) = present.and_then(|it| Some((it, action.config(it.memory)?)))
        else {
            left_out.push(action.name);
            continue;
        };
        let objective =
            Function::new(&FunctionConfig { objective, ..now.clone() }, true)?.objective;
        let (recommended, reason) = action.recommend(present, objective);
        let config = FunctionConfig {
            objective: Some(objective),
            ..action.config(recommended.memory).unwrap_or(now)
        };
        recommendations.push(Recommendation { action, present, recommended, reason, config });
    }
    let message = format!(
        "These actions are left out, since they were deleted or never answered: {}.",
        listed(&left_out)
    );
    warnings.extend((!left_out.is_empty()).then(|| Warning::new("actions-left-out", message)));
    Ok(recommendations)
}

fn result(
    recommendation: Recommendation<'_>,
    objective: Millis,
    attainment: Option<f64>,
) -> report::Action {
    let Recommendation { action, present, recommended, reason, .. } = recommendation;
    let size = |it: &Size| report::Size {
        memory_mb: it.memory,
        warm_runs: it.warm.len(),
        warm_ms: it.warm_quantile(0.5),
        cold_runs: it.cold.len(),
        cold_start_ms: it.cold_start(),
    };
    report::Action {
        name: action.name.into(),
        activations: action.count(),
        objective_ms: objective,
        measured_attainment: action.attainment(objective),
        attainment,
        memory_mb: present.memory,
        timeout_ms: present.timeout,
        recommended_memory_mb: recommended.memory,
        recommended_timeout_ms: recommended.timeout,
        reason,
        sizes: action.sizes.iter().map(size).collect(),
    }
}

fn render(result: &report::Actions) -> Text {
    let change = |now: f64, then: f64| {
        if now == then { format!("{now}") } else { format!("{now} → {then}") }
    };
    let actions = Table::of(&result.actions)
        .name("ACTION", |it| &it.name)
        .number("OBJECTIVE", |it| it.objective_ms)
        .number("IN TIME", |it| requests_met(it.measured_attainment))
        .number("REPLAYED", |it| it.attainment.map(requests_met).unwrap_or_default())
        .number("MEMORY MB", |it| change(it.memory_mb.0, it.recommended_memory_mb.0))
        .number("TIME-OUT MS", |it| change(it.timeout_ms.0, it.recommended_timeout_ms.0))
        .prose("WHY", |it| &it.reason);
    let time = |it: Option<Millis>| it.map(|it| it.to_string()).unwrap_or_default();
    let sizes = result.actions.iter().flat_map(|it| it.sizes.iter().map(|size| (&it.name, size)));
    let sizes = Table::of(sizes)
        .name("ACTION", |(name, _)| name)
        .number("MEMORY MB", |(_, it)| it.memory_mb.0)
        .number("WARM RUNS", |(_, it)| it.warm_runs)
        .number("MEDIAN", |(_, it)| time(it.warm_ms))
        .number("COLD RUNS", |(_, it)| it.cold_runs)
        .number("COLD ADDS", |(_, it)| time(it.cold_start_ms));
    Text::default().table(actions).table(sizes).lines([
        "IN TIME was measured. REPLAYED is simulated, at the recommended limits.",
        "Nothing was changed. A change of limits makes an action's containers cold, so make it in a quiet hour.",
    ])
}
