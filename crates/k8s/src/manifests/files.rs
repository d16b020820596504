//! Reads manifests from files: plain YAML, `helm template` output and `kubectl get -o json`.

use std::collections::BTreeMap;

use k8s_openapi::api::autoscaling::v2::CrossVersionObjectReference;
use kube::core::{NotUsed, Object, ObjectMeta, TypeMeta};
use serde::Deserialize;
use serde_json::{Value, json};
use tailfit_core::{Deployed, Node, Warning};
use tailfit_inputs::{Fault, InputError, Source, document_files, read_documents};

use super::autoscaler::Scaler;
use super::decode::{self, decode};
use super::disruption::Budget;
use super::fields::Reference;
use super::namespace::Policies;
use super::related::RelatedObjects;
use super::running_pod::{self, RunningPod};
use super::workload::{self, kind_of};
use super::{delivery, placement, quota};
use crate::workload_object::WorkloadObject;

/// All that a scan reads of a cluster, from files or from the API.
#[derive(Default)]
pub struct ClusterObjects {
    /// The Deployments, StatefulSets, Rollouts, DaemonSets and CronJobs.
    pub workloads: Vec<Deployed>,
    /// The nodes.
    pub nodes: Vec<Node>,
    /// The pods.
    pub pods: Vec<RunningPod>,
    /// By namespace, the kinds that a safe change needs and that may not be listed.
    pub unreadable: BTreeMap<String, String>,
    /// What could not be read.
    pub warnings: Vec<Warning>,
}

/// Reads the workloads that have replicas in some files or folders, each with the autoscaler that owns it.
pub fn read_manifests(sources: &[Source]) -> Result<Vec<Deployed>, InputError> {
    read_files(sources)?.finish(&names(sources))
}

/// Reads workloads of every kind, with any nodes and pods.
pub fn read_cluster_objects(sources: &[Source]) -> Result<ClusterObjects, InputError> {
    let objects = read_files(sources)?.finish_all()?;
    let none = Fault::new("holds no Deployment, StatefulSet, DaemonSet, CronJob or Rollout");
    if objects.workloads.is_empty() { Err(none.in_file(names(sources))) } else { Ok(objects) }
}

fn names(sources: &[Source]) -> String {
    Vec::from_iter(sources.iter().map(Source::to_string)).join(", ")
}

fn read_files(sources: &[Source]) -> Result<ManifestReader, InputError> {
    let mut reader = ManifestReader::default();
    for source in sources {
        for file in document_files(source)?.unwrap_or_else(|| vec![source.clone()]) {
            reader.add(&file.to_string(), &read_documents(&file)?)?;
        }
    }
    Ok(reader)
}

/// Collects objects. Workloads are parsed at the end, because a later object may change their pods.
#[derive(Default)]
pub(crate) struct ManifestReader {
    /// Each with the name of its file.
    workloads: Vec<(String, WorkloadObject)>,
    /// DaemonSets, CronJobs and Jobs, which no plan resizes. A later one replaces an earlier one.
    unscaled: BTreeMap<(String, Option<String>, Option<String>), WorkloadObject>,
    /// The targets of Flagger's Canaries.
    canary_targets: Vec<Reference>,
    related: RelatedObjects,
    objects: ClusterObjects,
    /// Whether a workload that cannot be parsed is only a warning, since the user may not own it.
    is_of_cluster: bool,
}

/// The `spec` of Flagger's Canary, or of a VerticalPodAutoscaler.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TargetSpec {
    target_ref: CrossVersionObjectReference,
    update_policy: Value,
}

impl ManifestReader {
    pub fn of_cluster() -> Self {
        Self { is_of_cluster: true, ..Self::default() }
    }

    /// Adds the documents of one file. A document may be a list of objects.
    pub fn add(&mut self, file: &str, documents: &[Value]) -> Result<(), InputError> {
        for document in documents {
            if let Some(items) = document["items"].as_array().or(document.as_array()) {
                self.add(file, items)?;
            } else if let Some(kind) = document["kind"].as_str() {
                let name = document["metadata"]["name"].as_str();
                let added = self.add_object(file, kind, document);
                added.map_err(|cause| object_error(file, kind, name, cause))?;
            }
        }
        Ok(())
    }

    fn add_object(&mut self, file: &str, kind: &str, document: &Value) -> Result<(), String> {
        let api_version = document["apiVersion"].as_str();
        let RelatedObjects { scalers, budgets, quotas, policies, vpa_targets } = &mut self.related;
        let workload = |document: &Value| {
            let usual = if kind.ends_with("Job") { "batch/v1" } else { "apps/v1" };
            let api_version = api_version.unwrap_or(usual).into();
            let types = Some(TypeMeta { api_version, kind: kind.into() });
            decode(document, &decode::WORKLOAD).map(|object| WorkloadObject { types, ..object })
        };
        match kind {
            // OpenKruise's Rollout runs no pods. It only controls the release of a Deployment.
            "Rollout" if api_version.is_some_and(|it| it.contains("kruise")) => {}
            "Deployment" | "StatefulSet" | "Rollout" if has_pod_template(document) => {
                self.add_workload(file, workload(document)?)?;
            }
            "DaemonSet" | "Job" | "CronJob" => {
                let job = document.pointer("/spec/jobTemplate/spec").filter(|_| kind == "CronJob");
                let of_job =
                    job.map(|spec| json!({"metadata": document["metadata"], "spec": spec}));
                match workload(of_job.as_ref().unwrap_or(document)) {
                    Ok(object) if object.spec.template.is_none() => {}
                    Ok(object) => {
                        let ObjectMeta { namespace, name, .. } = object.metadata.clone();
                        self.unscaled.insert((kind.into(), namespace, name), object);
                    }
                    Err(cause) => {
                        let error =
                            object_error(file, kind, document["metadata"]["name"].as_str(), cause);
                        self.objects.warnings.push(unreadable(&error));
                    }
                }
            }
            "Pod" => self.objects.pods.extend(running_pod::parse(document)),
            "Node" => self.objects.nodes.extend(placement::node(decode(document, &decode::NODE)?)),
            "HorizontalPodAutoscaler" => scalers.push(Scaler::from_hpa_document(document)?),
            "ScaledObject" => scalers.push(Scaler::from_scaled_object(document)?),
            "PodDisruptionBudget" => budgets.push(Budget::new(&decode(document, &decode::PDB)?)?),
            "LimitRange" => policies.add_limit_range(decode(document, &decode::LIMIT_RANGE)?)?,
            "ResourceQuota" => quotas.push(quota::checked(decode(document, &decode::QUOTA)?)?),
            "Namespace" => policies.namespaces.push(decode(document, &decode::NAMESPACE)?),
            "RuntimeClass" => {
                policies.runtime_classes.push(decode(document, &decode::RUNTIME_CLASS)?)
            }
            "Canary" | "VerticalPodAutoscaler" => {
                let Object::<TargetSpec, NotUsed> { metadata, spec, .. } =
                    decode(document, &decode::CANARY_OR_VPA)?;
                let target = Reference::new(&metadata, &spec.target_ref);
                match spec.update_policy["updateMode"].as_str() {
                    _ if kind == "Canary" => self.canary_targets.extend(target),
                    // YAML reads a bare Off as false.
                    Some("Off" | "false") => {}
                    _ => vpa_targets.extend(target),
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// A later object replaces an earlier one of the same name, as it would in a cluster.
    fn add_workload(&mut self, file: &str, new: WorkloadObject) -> Result<(), String> {
        let is_same = |(_, old): &mut (String, WorkloadObject)| {
            (kind_of(old), &old.metadata.name, &old.metadata.namespace)
                == (kind_of(&new), &new.metadata.name, &new.metadata.namespace)
        };
        let is_patch = |object: &WorkloadObject| object.spec.selector.is_none();
        let parse = |object| {
            workload::parse(object, &Policies::default()).map(|it| it.map(|it| it.deployed))
        };
        let replaced = self.workloads.extract_if(.., is_same).next();
        if let Some((_, old)) = &replaced
            && is_patch(old) != is_patch(&new)
            && parse(old)? != parse(&new)?
        {
            let cause = "is stated twice, once as a patch; give the output of `kustomize build`, or leave the patch out";
            return Err(cause.into());
        }
        self.workloads.push((file.into(), new));
        Ok(())
    }

    /// The workloads that have replicas. `sources` names all the input, for the error that it has none.
    pub fn finish(self, sources: &str) -> Result<Vec<Deployed>, InputError> {
        let mut workloads = self.finish_all()?.workloads;
        workloads.retain(Deployed::has_replicas);
        let none = Fault::new("holds no Deployment, StatefulSet or Rollout");
        if workloads.is_empty() { Err(none.in_file(sources)) } else { Ok(workloads) }
    }

    pub fn finish_all(mut self) -> Result<ClusterObjects, InputError> {
        let parse = |file: &str, object: &WorkloadObject| {
            let name = object.metadata.name.as_deref();
            let parsed = workload::parse(object, &self.related.policies);
            parsed.map_err(|cause| object_error(file, kind_of(object), name, cause))
        };
        let (files, mut objects): (Vec<_>, Vec<_>) = self.workloads.into_iter().unzip();
        let template_sources = delivery::resolve_workload_refs(&mut objects);
        let mut all = Vec::new();
        for ((file, object), template_in) in files.iter().zip(objects).zip(template_sources) {
            match parse(file, &object) {
                Ok(Some(mut parsed)) => {
                    parsed.deployed.template_in = template_in;
                    all.push(parsed);
                }
                Ok(None) => {}
                Err(error) if self.is_of_cluster => self.objects.warnings.push(unreadable(&error)),
                Err(error) => return Err(error),
            }
        }
        let mut unsized_ones = delivery::take_template_sources(&mut all);
        delivery::merge_flagger_primaries(&mut all, &self.canary_targets);
        let mut cron_jobs = Vec::new();
        for object in self.unscaled.values() {
            match (parse("the manifests", object), kind_of(object)) {
                (Ok(parsed), "Job") => unsized_ones.extend(parsed),
                (Ok(parsed), "CronJob") => cron_jobs.extend(parsed),
                (Ok(parsed), _) => all.extend(parsed),
                (Err(error), _) => self.objects.warnings.push(unreadable(&error)),
            }
        }
        // A CronJob takes nothing of a quota between its runs.
        cron_jobs.iter_mut().for_each(|it| it.deployed.replicas = 0);
        all.extend(cron_jobs);
        Ok(ClusterObjects { workloads: self.related.apply(all, &unsized_ones), ..self.objects })
    }
}

fn unreadable(error: &InputError) -> Warning {
    Warning::new("object-unreadable", format!("{error}. It is left out."))
}

/// A Kustomize patch with no containers has none. Its other fields may then hold anything.
fn has_pod_template(document: &Value) -> bool {
    document.pointer("/spec/template/spec/containers/0").is_some()
        || document["spec"]["workloadRef"].is_object()
}

fn object_error(file: &str, kind: &str, name: Option<&str>, cause: String) -> InputError {
    Fault::at(format!("{kind} {}", name.unwrap_or("(no name)")), cause).in_file(file)
}

#[cfg(test)]
mod tests {
    use tailfit_core::{AutoscalerKind, Cores, PodCount};

    use super::*;

    const LOOSE: &str = r#"
kind: Deployment
metadata: {name: web, creationTimestamp: yesterday, labels: null}
spec:
  replicas: "3"
  strategy: {rollingUpdate: {maxSurge: 2}}
  template:
    metadata: {labels: {tier: 1}, annotations: {sidecar.istio.io/inject: true}}
    spec:
      hostNetwork: perhaps
      containers:
      - name: web
        ports: [{containerPort: "80"}]
        env: [{name: DEBUG, value: true}]
        readinessProbe: {httpGet: {path: /ready, port: 1.5}}
        resources: {requests: {cpu: 0.5, memory: null}, limits: {cpu: 1}}
---
{kind: Deployment, metadata: {name: web}, spec: {replicas: $(REPLICAS)}}
---
{apiVersion: policy/v1beta1, kind: PodDisruptionBudget, spec: {minAvailable: 2, selector: {matchLabels: {tier: 1}}}}
---
{kind: VerticalPodAutoscaler, spec: {targetRef: {name: web}, updatePolicy: {updateMode: Off}}}
---
apiVersion: autoscaling/v2beta2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec: {scaleTargetRef: {name: web}, maxReplicas: "9", metrics: [{type: Pods, pods: {new: 1}}]}
"#;

    fn read(text: &str) -> Result<Vec<Deployed>, String> {
        read_manifests(&[Source::memory("m.yaml", text)]).map_err(|error| error.to_string())
    }

    #[test]
    fn loose_types_and_unused_fields_do_not_reject_a_file() {
        let web = read(LOOSE).unwrap().remove(0);
        assert_eq!((web.replicas, web.surge, web.drainable_from), (3, PodCount::Exactly(2), 3));
        assert_eq!((web.main.request, web.main.limit), (Some(Cores(0.5)), Some(Cores(1.0))));
        assert_eq!((web.pod.sidecars.len(), web.has_vpa), (1, false));
        assert_eq!(web.probe_paths, ["/ready"]);
        let hpa = web.autoscaler.unwrap();
        assert_eq!((hpa.kind, hpa.max_replicas), (AutoscalerKind::HpaV2, 9));
        assert_eq!(hpa.api_version, "autoscaling/v2beta2");
        assert_eq!(hpa.other_metrics, [r#"{"type":"Pods","pods":{"new":1}}"#]);
    }

    #[test]
    fn a_bad_value_in_a_used_field_is_named() {
        for (good, bad, cause) in [
            ("replicas: \"3\"", "replicas: -1", "replicas is \"-1\""),
            ("maxSurge: 2", "maxSurge: 2.5%", "maxSurge is \"2.5%\""),
            ("cpu: 0.5", "cpu: [1]", "requests.cpu of container web is \"[1]\""),
        ] {
            let error = read(&LOOSE.replace(good, bad)).unwrap_err();
            assert!(error.starts_with(&format!("m.yaml, Deployment web: {cause}")), "{error}");
        }
    }
}
