//! Assigns windows to folds for cross-validation. All windows of a container go to the same fold.

use std::collections::{BTreeMap, BTreeSet};

use tailfit_core::{Window, hash};

pub const FOLDS: usize = 4;
/// With this many families, whole families are left out. That measures how the model does on a new program.
const ENOUGH_FAMILIES: usize = 2 * FOLDS;

/// The part after `#` identifies one run of a container. Runs of the same container are similar, so they share a fold.
fn container(window: &Window) -> &str {
    window.container.as_deref().map_or(&window.id, |it| it.split_once('#').map_or(it, |it| it.0))
}

/// Returns each window's fold, and whether families were kept whole. Each class is spread evenly over the folds.
pub fn assign_folds(windows: &[Window], classes: &[usize], seed: u64) -> (Vec<usize>, bool) {
    let families: BTreeMap<&str, Option<&str>> =
        windows.iter().map(|it| (container(it), it.family.as_deref())).collect();
    let distinct: BTreeSet<_> = families.values().collect();
    let by_family = distinct.len() >= ENOUGH_FAMILIES && !distinct.contains(&None);
    let group = |name| families[name].filter(|_| by_family).unwrap_or(name);
    let groups: Vec<&str> = windows.iter().map(container).map(group).collect();

    let mut counts: BTreeMap<usize, usize> = BTreeMap::new();
    classes.iter().for_each(|class| *counts.entry(*class).or_default() += 1);
    let mut rarest: BTreeMap<&str, (usize, usize)> = BTreeMap::new();
    for (group, class) in groups.iter().zip(classes) {
        let own = (counts[class], *class);
        rarest.entry(group).and_modify(|it| *it = own.min(*it)).or_insert(own);
    }
    let mut order: Vec<&str> = rarest.keys().copied().collect();
    order.sort_by_cached_key(|group| (rarest[group], hash::derive(seed, group)));
    let folds: BTreeMap<&str, usize> = order.into_iter().zip((0..FOLDS).cycle()).collect();
    (groups.iter().map(|it| folds[it]).collect(), by_family)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn containers_and_families_stay_whole_and_every_fold_gets_the_rare_class() {
        for families in [1, 8] {
            let window = |at: usize| Window {
                container: Some(format!("{}#{at}", at / 3)),
                family: Some((at / 3 % families).to_string()),
                ..Window::default()
            };
            let classes: Vec<usize> = (0..120).map(|at| usize::from(at < 12)).collect();
            let (folds, by_family) =
                assign_folds(&Vec::from_iter((0..120).map(window)), &classes, 7);
            assert_eq!(by_family, families == 8);
            assert!(folds.chunks(3).all(|it| it == [it[0]; 3]));
            assert_eq!(folds[..96] == folds[24..], by_family);
            assert_eq!(BTreeSet::from_iter(&folds[..12]).len(), FOLDS);
        }
    }
}
