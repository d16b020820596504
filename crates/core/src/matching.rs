//! Pairs services, pods and workloads. Every input is paired here, so that all of them agree.

use crate::naming::{best_match, is_match, owner_of};
use crate::prose::listed;
use crate::{Deployed, Service};

/// The last part of the name of one version of a service, other than `v1`, `v2` and so on.
const VERSION_WORDS: [&str; 8] =
    ["canary", "stable", "blue", "green", "primary", "preview", "baseline", "experimental"];

/// Why services and workloads cannot be paired.
#[derive(Debug, thiserror::Error)]
pub enum MatchError {
    /// The service is not in the traces.
    #[error("--map names the service {0:?}, which is not in the traces")]
    Service(String),
    /// The workload is not in the manifests, or is there in several namespaces.
    #[error(
        "--map names {0:?}, which matches no workload in the manifests, or more than one; write NAMESPACE/NAME if several share the name"
    )]
    Workload(String),
    /// Two services were given one workload.
    #[error(
        "the services {0} match one workload, {1}, but each service needs a workload of its own; if they run in different namespaces, choose with --namespace"
    )]
    Shared(String, String),
    /// A service's name is in several namespaces.
    #[error(
        "one service matches workloads in several namespaces, {0}; choose with --namespace, or --map SERVICE=NAMESPACE/NAME"
    )]
    Ambiguous(String),
    /// Nothing matches.
    #[error(
        "no workload in the manifests ({workloads}) matches a service in the traces ({services}); pair them with --map SERVICE=WORKLOAD"
    )]
    NoMatch {
        /// The workloads.
        workloads: String,
        /// The services.
        services: String,
    },
}

/// The workloads to choose among, and the user's own pairs of a service and `[NAMESPACE/]WORKLOAD`.
#[derive(Clone, Copy, Default)]
pub struct Matcher<'a> {
    /// The workloads. Results are positions among them.
    pub workloads: &'a [Deployed],
    /// The pairs.
    pub pairs: &'a [(String, String)],
}

impl Matcher<'_> {
    /// The workloads of each service: none, one, or one for each version of it. It is an error if
    /// a pair names something that is not there, or if nothing matches.
    pub fn checked(&self, services: &[Service]) -> Result<Vec<Vec<usize>>, MatchError> {
        for (service, workload) in self.pairs {
            if services.iter().all(|it| it.name != *service) {
                return Err(MatchError::Service(service.clone()));
            }
            self.at_path(workload).ok_or_else(|| MatchError::Workload(workload.clone()))?;
        }
        let chosen = self.services(services)?;
        if chosen.iter().all(Vec::is_empty) {
            return Err(MatchError::NoMatch {
                workloads: listed(self.workloads.iter().map(|it| &it.name)),
                services: listed(services.iter().map(|it| &it.name)),
            });
        }
        Ok(chosen)
    }

    /// Like [`Matcher::checked`], but pairs and services may refer to workloads that are not here.
    pub fn services(&self, services: &[Service]) -> Result<Vec<Vec<usize>>, MatchError> {
        let candidates = self.candidates(services);
        let mut chosen: Vec<Vec<usize>> = Vec::new();
        for (service, candidates) in services.iter().zip(&candidates) {
            // Two containers of one pod may be two services, so the pod does not tell which is meant.
            let is_own = |name: &String| {
                let has_it = |it: &&Service| {
                    it.namespace == service.namespace && it.workloads.contains(name)
                };
                service.workloads.contains(name) && services.iter().filter(has_it).count() == 1
            };
            let traced = |at: &usize| pod_owners(&self.workloads[*at]).any(is_own);
            let mut found = Vec::from_iter(self.paired(service));
            if found.is_empty() {
                found.extend(candidates.iter().copied().filter(traced));
            }
            if found.is_empty() {
                found = self.named(service, candidates);
            }
            chosen.push(self.in_one_namespace(found)?);
        }
        for (id, service) in services.iter().enumerate() {
            if self.paired(service).is_some() {
                continue;
            }
            let is_free = |at: &usize| !chosen.iter().flatten().any(|taken| taken == at);
            let free: Vec<usize> = candidates[id].iter().copied().filter(is_free).collect();
            let versions = self.versions(service, &chosen[id], &free);
            chosen[id].extend(self.in_one_namespace(versions)?);
        }
        for at in chosen.iter().flatten() {
            let sharing = || services.iter().zip(&chosen).filter(|(_, own)| own.contains(at));
            if sharing().count() > 1 {
                let names = listed(sharing().map(|(service, _)| &service.name));
                return Err(MatchError::Shared(names, self.workloads[*at].name.clone()));
            }
        }
        Ok(chosen)
    }

    /// The workload that a pod belongs to, judging by its name.
    pub fn pod(&self, pod: &str, namespace: Option<&str>) -> Option<usize> {
        let owner = owner_of(pod);
        self.workloads.iter().position(|it| {
            may_be_in(it, namespace) && pod_owners(it).any(|name| name == owner || name == pod)
        })
    }

    /// For each service, the workloads in its namespace. If the traces come only from namespaces
    /// that have none of the workloads, such as staging, all workloads are candidates.
    fn candidates(&self, services: &[Service]) -> Vec<Vec<usize>> {
        let is_used = |namespace: &String| {
            self.workloads.iter().any(|it| it.namespace.as_ref() == Some(namespace))
        };
        let uses_namespaces = services.iter().flat_map(|it| &it.namespace).any(is_used);
        let of_service = |service: &Service| {
            let namespace = service.namespace.as_deref().filter(|_| uses_namespaces);
            let is_in_namespace = |at: &usize| may_be_in(&self.workloads[*at], namespace);
            (0..self.workloads.len()).filter(is_in_namespace).collect()
        };
        services.iter().map(of_service).collect()
    }

    fn path(&self, at: usize) -> String {
        let Deployed { namespace, name, .. } = &self.workloads[at];
        format!("{}/{name}", namespace.as_deref().unwrap_or("default"))
    }

    fn at_path(&self, path: &str) -> Option<usize> {
        let (namespace, name) = path.split_once('/').map_or((None, path), |it| (Some(it.0), it.1));
        let here = self.workloads.iter().enumerate().filter(|(_, it)| may_be_in(it, namespace));
        best_match(name, here.flat_map(|(at, it)| names(it).map(move |name| (at, name.as_str()))))
    }

    fn paired(&self, service: &Service) -> Option<usize> {
        self.at_path(&self.pairs.iter().rfind(|(name, _)| *name == service.name)?.1)
    }

    /// Matches by `NAME.NAMESPACE`, as meshes name services, or else by name.
    fn named(&self, service: &Service, candidates: &[usize]) -> Vec<usize> {
        let is_host = |at: &usize| {
            let Deployed { namespace, name, .. } = &self.workloads[*at];
            service.name == format!("{name}.{}", namespace.as_deref().unwrap_or("default"))
        };
        if let Some(at) = candidates.iter().copied().find(is_host) {
            return vec![at];
        }
        let all =
            || candidates.iter().flat_map(|at| names(&self.workloads[*at]).map(|it| (*at, it)));
        let best = best_match(&service.name, all().map(|(at, name)| (at, name.as_str())));
        let same_name = || all().filter(|(_, name)| **name == service.name).map(|(at, _)| at);
        best.map_or_else(|| same_name().collect(), |at| vec![at])
    }

    /// The workloads among `free` that run the same service as those in `known`. A shared label
    /// alone is not enough, since a web server and its worker often have the same one.
    fn versions(&self, service: &Service, known: &[usize], free: &[usize]) -> Vec<usize> {
        let workload = |at: &usize| &self.workloads[*at];
        let namespace = known.first().and_then(|at| workload(at).namespace.as_deref());
        let free = || free.iter().copied().filter(|at| may_be_in(workload(at), namespace));
        let has_alias =
            |at: &usize| workload(at).aliases.iter().any(|it| is_match(&service.name, it));
        let aliased: Vec<usize> = free().filter(has_alias).collect();
        let is_version = |at: &usize| {
            let own = workload(at);
            let is_same_service = |other: &usize| {
                let versions = own.version.as_ref().zip(workload(other).version.as_ref());
                other != at
                    && (stem(&workload(other).name) == stem(&own.name)
                        || has_alias(at) && versions.is_some_and(|(a, b)| a != b))
            };
            is_match(&service.name, stem(&own.name))
                && (known.is_empty() || stem(&own.name) != own.name)
                || known.iter().any(is_same_service)
                || has_alias(at) && aliased.iter().any(is_same_service)
        };
        let versions: Vec<usize> = free().filter(is_version).collect();
        let is_alone = versions.is_empty() && known.is_empty() && aliased.len() == 1;
        if is_alone { aliased } else { versions }
    }

    fn in_one_namespace(&self, found: Vec<usize>) -> Result<Vec<usize>, MatchError> {
        let mut stated = found.iter().flat_map(|at| &self.workloads[*at].namespace);
        match stated.next() {
            Some(first) if stated.any(|it| it != first) => {
                Err(MatchError::Ambiguous(listed(found.iter().map(|at| self.path(*at)))))
            }
            _ => Ok(found),
        }
    }
}

fn may_be_in(workload: &Deployed, namespace: Option<&str>) -> bool {
    workload.namespace.as_deref().zip(namespace).is_none_or(|(own, wanted)| own == wanted)
}

fn names(workload: &Deployed) -> impl Iterator<Item = &String> + Clone {
    std::iter::once(&workload.name).chain(&workload.template_in)
}

/// The names of the objects after which a workload's pods may be named.
pub fn pod_owners(workload: &Deployed) -> impl Iterator<Item = &String> {
    names(workload).chain(&workload.primary)
}

/// A workload's name without the part that names a version.
fn stem(name: &str) -> &str {
    let is_version = |part: &str| {
        let number = part.strip_prefix('v').is_some_and(|it| it.parse::<u32>().is_ok());
        number || VERSION_WORDS.contains(&part)
    };
    name.rsplit_once('-').filter(|(_, last)| is_version(last)).map_or(name, |(stem, _)| stem)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn workload(name: &str, app: &str) -> Deployed {
        Deployed { name: name.into(), aliases: vec![app.into()], ..Deployed::default() }
    }

    fn matched(service: Service, workloads: &[Deployed]) -> Vec<usize> {
        Matcher { workloads, pairs: &[] }.services(&[service]).unwrap().remove(0)
    }

    #[test]
    fn versions_belong_together_and_a_worker_does_not() {
        let web = || Service::named("web");
        let all = ["web", "web-canary", "web-worker"].map(|name| workload(name, "web"));
        assert_eq!(matched(web(), &all), [0, 1]);
        let prefixed = ["prod-web-v1", "prod-web-v2", "prod-cron"].map(|it| workload(it, "web"));
        assert_eq!(matched(web(), &prefixed), [0, 1]);
        assert_eq!(matched(web(), &prefixed[1..]), [0; 0]);
        assert_eq!(matched(web(), &prefixed[2..]), [0]);
    }

    #[test]
    fn the_workload_in_the_spans_wins_over_a_name() {
        let service = Service { workloads: vec!["site".into()], ..Service::named("web") };
        assert_eq!(matched(service, &[workload("web", "old"), workload("site", "site")]), [1]);
    }
}
