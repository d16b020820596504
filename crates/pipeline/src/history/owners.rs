//! Finds the workload of a pod by the pod's name, which works for pods that are long gone.

use std::collections::BTreeMap;

use tailfit_core::Deployed;
use tailfit_core::matching::pod_owners;
use tailfit_core::naming::owner_of;
use tailfit_k8s::manifests::RunningPod;

/// Some workloads by name. Results are positions among them.
pub(crate) struct Owners<'a>(BTreeMap<&'a str, Vec<(usize, &'a Deployed)>>);

impl<'a> Owners<'a> {
    pub fn new(workloads: impl IntoIterator<Item = (usize, &'a Deployed)>) -> Self {
        let mut by_name: BTreeMap<&str, Vec<_>> = BTreeMap::new();
        for (at, workload) in workloads {
            pod_owners(workload)
                .for_each(|name| by_name.entry(name).or_default().push((at, workload)));
        }
        Self(by_name)
    }

    /// The workloads of this name. What is unknown on either side matches anything.
    pub fn named(&self, name: &str, namespace: Option<&str>, kind: Option<&str>) -> Vec<usize> {
        let fits = |it: &Deployed| {
            kind.is_none_or(|kind| kind.eq_ignore_ascii_case(&it.kind))
                && namespace.zip(it.namespace.as_deref()).is_none_or(|(a, b)| a == b)
        };
        let all = self.0.get(name).into_iter().flatten();
        let mut found = Vec::from_iter(all.filter(|(_, it)| fits(it)).map(|(at, _)| *at));
        found.dedup();
        found
    }

    /// A StatefulSet adds a number to its own name, and a DaemonSet five characters. The other kinds
    /// add a hash or a time before those.
    pub fn of_pod(&self, pod: &str, namespace: Option<&str>) -> Option<usize> {
        let (stem, last) = pod.rsplit_once('-')?;
        let (usual, is_ordinal) = (owner_of(pod), last.len() < 5 && last.parse::<u32>().is_ok());
        let of_kind = |name, kind| self.named(name, namespace, Some(kind)).first().copied();
        let has_middle = usual.len() < stem.len();
        let is_timed =
            stem.rsplit('-').next().is_some_and(|it| it.len() == 8 && it.parse::<u32>().is_ok());
        let kinds: &[&str] = if is_timed {
            &["CronJob", "Deployment", "Rollout"]
        } else {
            &["Deployment", "Rollout"]
        };
        of_kind(stem, if is_ordinal { "StatefulSet" } else { "DaemonSet" })
            .or_else(|| kinds.iter().filter(|_| has_middle).find_map(|kind| of_kind(usual, kind)))
    }

    /// A long name is cut short in its pods' names, so this goes by the pod's controller.
    pub fn of_running(&self, pod: &RunningPod) -> Option<usize> {
        let (kind, name) = pod.controller.as_ref()?;
        self.of_controller(kind, name, pod.namespace.as_deref())
    }

    /// The workload behind a pod's controller. A ReplicaSet or a Job is named after it.
    pub fn of_controller(&self, kind: &str, name: &str, namespace: Option<&str>) -> Option<usize> {
        let stem = name.rsplit_once('-').map_or(name, |it| it.0);
        let candidates = match kind {
            "ReplicaSet" => vec![(stem, "Deployment"), (stem, "Rollout")],
            "Job" => vec![(stem, "CronJob")],
            _ => vec![(name, kind)],
        };
        candidates
            .into_iter()
            .find_map(|(name, kind)| self.named(name, namespace, Some(kind)).first().copied())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_belongs_to_no_workload_whose_name_only_begins_its_own() {
        let all = [
            ("Deployment", "web"),
            ("DaemonSet", "web-agent"),
            ("StatefulSet", "web"),
            ("CronJob", "web"),
        ];
        let all = all.map(|(kind, name)| Deployed {
            kind: kind.into(),
            name: name.into(),
            ..Deployed::default()
        });
        let owners = Owners::new(all.iter().enumerate());
        for (pod, owner) in [
            ("web-6d4cf56db6-x7k2p", Some(0)),
            ("web-agent-x7k2p", Some(1)),
            ("web-12", Some(2)),
            ("web-29114520-bzzxk", Some(3)),
            ("web-old-6d4cf56db6-x7k2p", None),
            ("web-debug-x7k2p", None),
            ("web", None),
        ] {
            assert_eq!(owners.of_pod(pod, None), owner, "{pod}");
        }
    }
}
