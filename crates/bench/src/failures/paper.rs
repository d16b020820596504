//! The paper's protocol: train on the earlier containers, and test on the later ones.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use tailfit_core::{Millis, Sequences, Window, stats};
use tailfit_failures::eegnet::Activation;
use tailfit_failures::{Method, TrainingConfig};

use super::{Split, alone, recording};
use crate::print_header;
use crate::store::Store;

/// The share of containers used for training. The paper trains on 1,282 and tests on 561.
const EARLIER: f64 = 0.7;

/// By container, when its first window starts.
pub(super) fn start_times(data: &Sequences) -> BTreeMap<&str, Millis> {
    let mut start_times: BTreeMap<&str, Millis> = BTreeMap::new();
    for (owner, start) in data.windows.iter().filter_map(|it| Some((it.owner(), it.start?))) {
        start_times.entry(owner).and_modify(|it| *it = it.min(start)).or_insert(start);
    }
    start_times
}

pub(super) fn split() -> Result<Split> {
    let all = recording()?;
    let start_times = start_times(&all);
    let cut = stats::quantile(&mut Vec::from_iter(start_times.values().map(|it| it.0)), EARLIER)
        .context("no window has a start")?;
    let is_early = |it: &Window| start_times.get(it.owner()).is_some_and(|it| it.0 <= cut);
    let (training, test) = (all.only(is_early), all.only(|it| !is_early(it)));
    Ok(Split { name: "by time".into(), training, test })
}

pub fn run(store: &Store) -> Result<()> {
    let split = split()?;
    split.print_sizes();
    print_header(&["Model", "Augmented", "Accuracy", "Macro-F1"]);
    let networks = [Method::EegnetSe, Method::Eegnet]
        .into_iter()
        .flat_map(|it| [false, true].map(|augments| TrainingConfig { augments, ..alone(it) }));
    let others = [Activation::Hardswish, Activation::Relu6, Activation::LeakyRelu]
        .map(|activation| TrainingConfig { activation, ..alone(Method::EegnetSe) });
    for config in networks.chain(others) {
        let (name, augmented) =
            (config.methods[0].name(), if config.augments { "Yes" } else { "No" });
        let cells = split.cells(&split.runs(&config, store)?);
        println!("| {name}, {:?} | {augmented} | {cells} |", config.activation);
    }
    println!("| forest | No | {} |", split.cells(&split.runs(&alone(Method::Forest), store)?));
    println!("| The majority class | | {} |", split.majority());
    Ok(())
}
