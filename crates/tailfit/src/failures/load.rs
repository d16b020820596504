//! Reads models and windows, and warns where they do not match.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use tailfit_core::prose::{counted, listed};
use tailfit_core::{ContainerRun, Millis, Sequences, Warning, Window};
use tailfit_failures::Model;
use tailfit_inputs::read_sequences;
use tailfit_sources::Endpoint;
use tailfit_sources::prometheus::Containers;

use crate::args::failures::Scope;
use crate::files;

pub fn model(path: &Path) -> Result<Model> {
    if path == Path::new(files::SHIPPED) {
        return Ok(Model::shipped()?);
    }
    files::open_model(path, Model::from_bytes)
}

/// A model that uses only the channels that Prometheus gives.
pub fn live_model(path: &Path) -> Result<Model> {
    checked_for_live(model(path)?, path)
}

pub fn checked_for_live(model: Model, path: &Path) -> Result<Model> {
    ensure!(
        model.channels.iter().all(|it| ContainerRun::CHANNELS.contains(&it.as_str())),
        "{}: was trained on the channels {}, but Prometheus gives {}; train on what `failures record` writes",
        path.display(),
        listed(&model.channels),
        listed(ContainerRun::CHANNELS)
    );
    Ok(model)
}

/// The windows of `families`, or of all other families if `wanted` is false. An empty list gives all.
pub fn windows(path: &Path, families: &[String], wanted: bool) -> Result<Sequences> {
    let (all, file) = (read_sequences(&path.into())?, path.display());
    let known: BTreeSet<&String> = all.windows.iter().filter_map(|it| it.family.as_ref()).collect();
    match families.iter().find(|it| !known.contains(it)) {
        None if families.is_empty() => return Ok(all),
        None => {}
        Some(_) if known.is_empty() => bail!("{file}: has no column named family"),
        Some(unknown) => bail!("{file}: has no family {unknown:?}; it has {}", listed(known)),
    }
    let some = all
        .only(|it: &Window| it.family.as_ref().is_some_and(|it| families.contains(it)) == wanted);
    ensure!(!some.windows.is_empty(), "{file}: has no rows but those that are held out");
    Ok(some)
}

/// Warns where the data differs from what the model was trained on.
pub fn data_warnings(model: &Model, data: &Sequences) -> impl Iterator<Item = Warning> + use<> {
    // The forecaster needs only memory to be in its unit.
    let matters = |channel: &&str| !model.is_forecast || channel.starts_with("memory");
    let strange = listed(model.out_of_range_channels(data).into_iter().filter(matters));
    let message = format!(
        "The values of {strange} are far from those that the model learned from. Check their unit."
    );
    let values = (!strange.is_empty()).then(|| Warning::new("values-strange", message));
    [slot_warning(model, data.slot.filter(|_| !model.is_forecast)), empty_warning(data), values]
        .into_iter()
        .flatten()
}

fn empty_warning(data: &Sequences) -> Option<Warning> {
    let lacks = |window: &Window, at: usize| window.series[at].iter().all(|it| it.is_nan());
    // Only a JVM has a heap that is measured.
    let channels = (0..data.channels.len()).filter(|at| data.channels[*at] != "heap");
    let incomplete =
        Vec::from_iter(data.windows.iter().filter(|it| channels.clone().any(|at| lacks(it, at))));
    let empty = channels.filter(|at| incomplete.iter().any(|it| lacks(it, *at)));
    let message = format!(
        "Values of {} are wholly missing from {}, such as {}. A failure that shows only there goes unseen.",
        listed(empty.map(|at| &data.channels[at])),
        counted(incomplete.len(), "window"),
        incomplete.first()?.id
    );
    Some(Warning::new("channels-empty", message))
}

fn slot_warning(model: &Model, slot: Option<Millis>) -> Option<Warning> {
    let (own, slot) = model.slot.zip(slot).filter(|(own, slot)| own != slot)?;
    let message = format!(
        "The model learned from slots of {} s, and these are of {} s. It still predicts the same number of slots ahead, and may be less accurate.",
        own.seconds(),
        slot.seconds()
    );
    Some(Warning::new("slot-differs", message))
}

impl Scope {
    pub fn containers<'a>(&'a self, endpoint: &'a Endpoint) -> Containers<'a> {
        let (namespace, name) = (self.namespace.as_deref(), self.container.as_deref());
        Containers { endpoint, namespace, name }
    }
}

pub fn unlimited<'a>(runs: impl Iterator<Item = &'a ContainerRun>) -> Option<Warning> {
    let names: BTreeSet<String> =
        runs.filter(|it| it.limit_at(it.steps()).is_none()).map(ContainerRun::name).collect();
    let message =
        format!("No memory limit is known for {}, so memory is not judged there.", listed(&names));
    (!names.is_empty()).then(|| Warning::new("memory-unlimited", message))
}
