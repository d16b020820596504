//! Every method on the public sets, with their own splits.

use anyhow::Result;
use tailfit_failures::{Method, TrainingConfig};
use tailfit_inputs::read_sequences;

use super::{Split, alone};
use crate::apps::Data;
use crate::print_header;
use crate::store::Store;

const METHODS: [Method; 4] = [Method::Forest, Method::Minirocket, Method::Eegnet, Method::EegnetSe];

pub fn run(data: &Data, store: &Store) -> Result<()> {
    let uea = ["BasicMotions", "Epilepsy", "JapaneseVowels", "Libras"]
        .map(|it| (it, ["TRAIN", "TEST"].map(|part| format!("uea/{it}_{part}.ts"))));
    print_header(&[&["Accuracy", "auto"], &METHODS.map(Method::name)[..]].concat());
    let faults = ("pod-faults", ["train", "test"].map(|it| format!("pod-faults-{it}.csv")));
    for (name, files) in [faults].into_iter().chain(uea) {
        let [training, test] =
            files.map(|it| read_sequences(&data.0.join("sequences").join(it).as_path().into()));
        let split = Split { name: name.into(), training: training?, test: test? };
        let configs = [TrainingConfig::auto(0)].into_iter().chain(METHODS.map(alone));
        let cells = configs.map(|it| Ok(split.accuracy(&split.runs(&it, store)?)));
        println!("| {name} | {} |", cells.collect::<Result<Vec<_>>>()?.join(" | "));
    }
    Ok(())
}
