//! Reads manifests from files: plain YAML, `helm template` output and `kubectl get -o json`.

use k8s_openapi::api::autoscaling::v2::CrossVersionObjectReference;
use kube::core::{NotUsed, Object, TypeMeta};
use serde::Deserialize;
use serde_json::Value;
use tailfit_core::Deployed;
use tailfit_inputs::{Fault, InputError, Source, document_files, read_documents};

use super::autoscaler::Scaler;
use super::decode::{self, decode};
use super::disruption::Budget;
use super::fields::Reference;
use super::namespace::Policies;
use super::related::RelatedObjects;
use super::workload::{self, kind_of};
use super::{delivery, quota};
use crate::workload_object::WorkloadObject;

/// Reads the workloads in some files or folders, each with the autoscaler that owns it.
pub fn read_manifests(sources: &[Source]) -> Result<Vec<Deployed>, InputError> {
    let mut reader = ManifestReader::default();
    for source in sources {
        for file in document_files(source)?.unwrap_or_else(|| vec![source.clone()]) {
            reader.add(&file.to_string(), &read_documents(&file)?)?;
        }
    }
    reader.finish(&Vec::from_iter(sources.iter().map(Source::to_string)).join(", "))
}

/// Collects objects. Workloads are parsed at the end, because a later object may change their pods.
#[derive(Default)]
pub(super) struct ManifestReader {
    /// Each with the name of its file.
    workloads: Vec<(String, WorkloadObject)>,
    /// DaemonSets and Jobs, which are never resized but count towards quotas.
    unscaled: Vec<WorkloadObject>,
    /// The targets of Flagger's Canaries.
    canary_targets: Vec<Reference>,
    related: RelatedObjects,
}

/// The `spec` of Flagger's Canary, or of a VerticalPodAutoscaler.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TargetSpec {
    target_ref: CrossVersionObjectReference,
    update_policy: Value,
}

impl ManifestReader {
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
        let workload = || {
            let api_version = api_version.unwrap_or("apps/v1").into();
            let types = Some(TypeMeta { api_version, kind: kind.into() });
            decode(document, &decode::WORKLOAD).map(|object| WorkloadObject { types, ..object })
        };
        match kind {
            // OpenKruise's Rollout runs no pods. It only controls the release of a Deployment.
            "Rollout" if api_version.is_some_and(|it| it.contains("kruise")) => {}
            "Deployment" | "StatefulSet" | "Rollout" if has_pod_template(document) => {
                self.add_workload(file, workload()?)?;
            }
            "DaemonSet" | "Job" => self.unscaled.extend(workload().ok()),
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

    /// `sources` names all the input, for the error that it has no workload.
    pub fn finish(self, sources: &str) -> Result<Vec<Deployed>, InputError> {
        let parse = |object: &WorkloadObject| workload::parse(object, &self.related.policies);
        let (files, mut objects): (Vec<_>, Vec<_>) = self.workloads.into_iter().unzip();
        let template_sources = delivery::resolve_workload_refs(&mut objects);
        let mut all = Vec::new();
        for ((file, object), template_in) in files.iter().zip(&objects).zip(template_sources) {
            let error =
                |cause| object_error(file, kind_of(object), object.metadata.name.as_deref(), cause);
            if let Some(mut parsed) = parse(object).map_err(error)? {
                parsed.deployed.template_in = template_in;
                all.push(parsed);
            }
        }
        if all.is_empty() {
            return Err(Fault::new("holds no Deployment, StatefulSet or Rollout").in_file(sources));
        }
        let mut unscaled = delivery::take_template_sources(&mut all);
        unscaled.extend(self.unscaled.iter().filter_map(|object| parse(object).ok()?));
        delivery::merge_flagger_primaries(&mut all, &self.canary_targets);
        Ok(self.related.apply(all, &unscaled))
    }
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
