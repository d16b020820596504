//! The checks of Kubernetes itself.

use tailfit_core::prose::listed;
use tailfit_operator::Checkup;
use tailfit_operator::live::Connection;
use tailfit_report::doctor::Status;
use tailfit_sources::cluster::Kubectl;

use super::Doctor;
use crate::args;

/// What `sample --live` does to a namespace.
const PERMISSIONS: [(&str, &str); 5] = [
    ("list", "deployments"),
    ("list", "horizontalpodautoscalers"),
    ("list", "pods"),
    ("patch", "deployments"),
    ("patch", "pods/resize"),
];

impl Doctor {
    pub(super) fn cluster(&mut self, args: &args::Doctor) -> Option<()> {
        let Some(namespace) = args.pairs.namespace.as_ref().filter(|_| args.kubernetes) else {
            self.note(
                "kubernetes",
                Status::Skipped,
                "Only sample --live needs it.",
                "Give --kubernetes --namespace NAME.",
            );
            return None;
        };
        let reached = Kubectl::new(args.context.as_deref(), namespace)
            .and_then(|it| Ok((it.resizes_in_place()?, it)));
        let remedy = "Install kubectl, and choose a context with --context.";
        let (in_place, kubectl) = self.need(
            "kubernetes",
            reached,
            |it| format!("The context {} answers.", it.1.context),
            remedy,
        )?;
        let denied = PERMISSIONS.iter().filter(|(verb, resource)| !kubectl.may(verb, resource));
        match listed(denied.map(|(verb, resource)| format!("{verb} {resource}"))).as_str() {
            "" => self.note(
                "permissions",
                Status::Ok,
                format!("You may resize the workloads of {namespace}."),
                "",
            ),
            denied => self.note(
                "permissions",
                Status::Failed,
                format!("You may not {denied}."),
                "Bind a Role with those verbs in the namespace.",
            ),
        }
        let resize = in_place
            .then(|| "Pods are resized as they run.".into())
            .ok_or("Pods must be replaced for each sample, which is slow.".into());
        self.want("resize", resize, "Use Kubernetes 1.33 or later.");
        Some(())
    }

    pub(super) fn operator(&mut self, args: &args::Doctor) -> Option<()> {
        let namespace = args.pairs.namespace.as_ref().filter(|_| args.operator)?;
        let account =
            args.service_account.as_ref().map(|(home, name)| (home.as_str(), name.as_str()));
        let checkup = Connection::new(args.context.as_deref())
            .and_then(|it| Ok(Checkup::of(&it, namespace, account)?));
        let remedy = "Check the kubeconfig. To check another account, you must be allowed to create subjectaccessreviews.";
        let checkup =
            self.need("cluster", checkup, |_| "The API server answers.".into(), remedy)?;

        let installed = checkup
            .has_definition
            .then_some(())
            .ok_or(anyhow::anyhow!("The cluster does not know LatencyObjective."));
        let remedy =
            "Install the chart, or: tailfit operator --print-crd | kubectl apply --filename -";
        self.need("crd", installed, |()| "LatencyObjective is installed.".into(), remedy);
        let who = account.map_or("You".into(), |(home, name)| format!("{home}/{name}"));
        let allowed = |lacking: &[String], work: &str| match lacking {
            [] => Ok(format!("{who} may {work} in {namespace}.")),
            _ => Err(format!("{who} may not {}.", listed(lacking))),
        };
        let to_recommend =
            allowed(&checkup.lacking_to_recommend, "recommend").map_err(anyhow::Error::msg);
        let remedy = "Check --service-account, and that the chart's watchNamespace is empty or this namespace.";
        self.need("to-recommend", to_recommend, String::clone, remedy);
        self.want(
            "to-act",
            allowed(&checkup.lacking_to_act, "act"),
            "For any mode but Recommend, set the chart's rbac.act to true.",
        );
        let either =
            |is_so: bool, yes: &str, no: &str| if is_so { Ok(yes.into()) } else { Err(no.into()) };
        let resize = either(
            checkup.can_resize,
            "Pods can be resized as they run.",
            "Pods cannot be resized, so only replicas will change.",
        );
        self.want("in-place", resize, "Use Kubernetes 1.33 or later.");
        let metrics = either(
            checkup.has_pod_metrics,
            "metrics.k8s.io answers.",
            "metrics.k8s.io does not answer, so nothing can grow while Prometheus is down.",
        );
        self.want("pod-metrics", metrics, "Install metrics-server.");
        Some(())
    }
}
