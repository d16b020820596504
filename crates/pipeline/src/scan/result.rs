//! The result of a scan, and its patch.

use serde_json::Value;
use tailfit_core::{Cores, Deployed, Resources};
use tailfit_k8s::patch::{resources_of, values_yaml};
use tailfit_report::scan::{self, Nodes, Scan, Score, Totals};
use tailfit_sizing::Advice;
use tailfit_sizing::backtest::{Backtest, Resource, Rule};

use super::inputs::Request;
use super::scanner::{Found, Row, worst_risk};
use crate::Diagnostic;
use crate::error::{Error, Result};
use crate::history::{monthly_cost, row};
use crate::plan::{Document, SizedWorkload, documents};

/// What a scan found.
pub struct Scanned {
    /// The result.
    pub scan: Scan,
    /// What was missing or doubtful.
    pub diagnostics: Vec<Diagnostic>,
    /// The workloads that a patch may name, in the order of their names.
    patchable: Vec<Advice>,
}

pub(super) fn assemble(found: Found, nodes: Nodes, request: &Request<'_>) -> Scanned {
    let Found { rows, backtest, applications, diagnostics } = found;
    let policy = &request.plan.policy;
    let sum = |of: &dyn Fn(&Advice) -> Option<Deployed>| -> Resources {
        rows.iter()
            .filter_map(|it| of(&it.advice))
            .map(|it| it.pod_resources() * it.replicas.into())
            .sum()
    };
    let (today, new) = (sum(&|it| it.current.clone()), sum(&Advice::patched));
    let totals = Totals {
        cpu: Cores::from_millicores(new.cpu.millicores()),
        current_cpu: Cores::from_millicores(today.cpu.millicores()),
        memory_mib: new.memory.whole(),
        current_memory_mib: today.memory.whole(),
        monthly_cost: monthly_cost(new, policy),
        current_monthly_cost: monthly_cost(today, policy),
    };
    let (mut ranked, mut patchable) = (Vec::new(), Vec::new());
    for Row { id, advice, outlines, is_foreign } in rows {
        ranked.push((worst_risk(&advice), row(&advice, &id, outlines, policy)));
        patchable.extend((advice.current.is_some() && !is_foreign).then_some(advice));
    }
    ranked.sort_by(|(a_risk, a), (b_risk, b)| {
        let [a_saving, b_saving] = [a, b].map(|it| it.monthly_saving.unwrap_or(0.0).abs());
        a_risk
            .cmp(b_risk)
            .then(b_saving.total_cmp(&a_saving))
            .then_with(|| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)))
    });
    patchable.sort_by_cached_key(|it| {
        it.current.as_ref().map(|it| (it.namespace.clone(), it.name.clone()))
    });
    let workloads = ranked.into_iter().map(|it| it.1).collect();
    let scan = Scan {
        version: scan::VERSION,
        workloads,
        totals,
        backtest: scores(&backtest),
        nodes,
        applications,
    };
    Scanned { scan, diagnostics, patchable }
}

fn scores(backtest: &Backtest) -> Vec<Score> {
    let each = backtest.0.iter().map(|((resource, rule), score)| Score {
        name: match rule {
            Rule::Today => "today",
            Rule::Tailfit => "tailfit",
            Rule::Krr => "krr",
            Rule::Vpa => "vpa",
        },
        resource: if *resource == Resource::Cpu { "cpu" } else { "memory" },
        slack: score.slack(),
        exceeded: score.exceeded(),
        containers: score.containers,
    });
    each.collect()
}

impl Scanned {
    fn workloads(&self) -> Result<impl Iterator<Item = (&Advice, &Deployed)> + Clone> {
        let all = self.patchable.iter().filter_map(|it| Some((it, it.current.as_ref()?)));
        let has_manifests = self.scan.workloads.iter().any(|it| it.replicas.is_some());
        match has_manifests && !all.clone().any(|(_, it)| it.is_rebuilt) {
            true => Ok(all),
            false => Err(Error::PatchWithoutManifests),
        }
    }

    /// The patch's documents.
    pub fn patch(&self) -> Result<Vec<Document>> {
        documents(&Vec::from_iter(
            self.workloads()?.filter_map(|(it, _)| SizedWorkload::of_advice(it)),
        ))
    }

    /// Values for a Helm chart. Each of `paths` pairs `[NAMESPACE/]WORKLOAD[:CONTAINER]` with the
    /// keys that lead to its `resources`. It also returns what the values cannot set.
    pub fn helm_values(&self, paths: &[(String, Vec<String>)]) -> Result<(String, Vec<String>)> {
        let (mut values, mut notes) = (Value::Null, Vec::new());
        for (target, keys) in paths {
            let (path, name) =
                target.split_once(':').map_or((target.as_str(), None), |it| (it.0, Some(it.1)));
            let is_named = |it: &Deployed| match path.split_once('/') {
                Some((namespace, own)) => {
                    it.namespace.as_deref() == Some(namespace) && it.name == own
                }
                None => it.name == path,
            };
            let found = Vec::from_iter(self.workloads()?.filter(|(_, it)| is_named(it)));
            let wrong = |count| Error::HelmTarget { target: target.clone(), count };
            let [(advice, old)] = found[..] else { return Err(wrong(found.len())) };
            let mut new = advice.patched().unwrap_or_else(|| old.clone());
            if advice.hpa.is_some_and(|it| !it.keeps_metrics) {
                (new.main.request, new.main.limit) = (old.main.request, old.main.limit);
                notes.push(format!("{target} keeps its CPU here, since its HPA's target must move with it. Use -o patch."));
            }
            notes.extend(
                advice.withheld.iter().map(|why| format!("{target} keeps its size, since {why}.")),
            );
            let container = new.containers().find(|it| name.is_none_or(|name| it.name == name));
            let container = container.ok_or_else(|| wrong(0))?;
            let overlaps = |(_, other): &&(String, Vec<String>)| other.starts_with(keys);
            if paths.iter().filter(overlaps).count() > 1 {
                return Err(Error::HelmPathTwice(keys.join(".")));
            }
            *keys.iter().fold(&mut values, |value, key| &mut value[key]) = resources_of(container);
        }
        Ok((values_yaml(&values)?, notes))
    }
}
