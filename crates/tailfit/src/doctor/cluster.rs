//! The checks of Kubernetes itself.

use tailfit_core::prose::listed;
use tailfit_k8s::access::{Account, missing_permissions, resizes_in_place};
use tailfit_k8s::connection::Connection;
use tailfit_k8s::staging::PERMISSIONS;
use tailfit_operator::preflight::Preflight;
use tailfit_report::doctor::Status;

use super::checks::Doctor;
use crate::args;

impl Doctor {
    pub(super) fn cluster(&mut self, args: &args::Doctor) -> Option<()> {
        let Some(namespace) = args.pairs.namespace.as_ref().filter(|_| args.kubernetes) else {
            let remedy = "Give --kubernetes --namespace NAME.";
            self.skip("kubernetes", "Only sample --live needs it.", remedy);
            return None;
        };
        let reach = || {
            let Connection { runtime, client, context, .. } =
                Connection::new(args.context.as_deref())?;
            let in_place = runtime.block_on(resizes_in_place(&client))?;
            let denied =
                runtime.block_on(missing_permissions(&client, namespace, None, &PERMISSIONS))?;
            let server = context.map_or("The API server".into(), |it| format!("The context {it}"));
            anyhow::Ok((server, in_place, denied))
        };
        let remedy = "Check the kubeconfig, and choose a context with --context.";
        let (_, in_place, denied) =
            self.need("kubernetes", reach(), |it| format!("{} answers.", it.0), remedy)?;
        let (status, finding) = match listed(denied).as_str() {
            "" => (Status::Ok, format!("You may resize the workloads of {namespace}.")),
            denied => (Status::Failed, format!("You may not {denied}.")),
        };
        self.note("permissions", status, finding, "Bind a Role with those verbs in the namespace.");
        let yes = "Pods are resized as they run.";
        let no = "Pods must be replaced for each sample, which is slow.";
        self.either("resize", in_place, yes, no, "Use Kubernetes 1.33 or later.");
        Some(())
    }

    pub(super) fn operator(&mut self, args: &args::Doctor) -> Option<()> {
        let namespace = args.pairs.namespace.as_ref().filter(|_| args.operator)?;
        let account =
            args.service_account.as_ref().map(|(namespace, name)| Account { namespace, name });
        let check = || {
            let Connection { runtime, client, .. } = Connection::new(args.context.as_deref())?;
            anyhow::Ok(runtime.block_on(Preflight::run(&client, namespace, account))?)
        };
        let remedy = "Check the kubeconfig. To check another account, you must be allowed to create subjectaccessreviews.";
        let preflight =
            self.need("cluster", check(), |_| "The API server answers.".into(), remedy)?;

        let unknown = anyhow::anyhow!("The cluster does not know LatencyObjective.");
        let installed = preflight.has_definition.then_some(()).ok_or(unknown);
        let remedy =
            "Install the chart, or: tailfit operator --print-crd | kubectl apply --filename -";
        self.need("crd", installed, |()| "LatencyObjective is installed.".into(), remedy);
        let who = account.map_or("You".into(), |it| format!("{}/{}", it.namespace, it.name));
        let allowed = |missing: &[String], work: &str| match missing {
            [] => Ok(format!("{who} may {work} in {namespace}.")),
            _ => Err(format!("{who} may not {}.", listed(missing))),
        };
        let to_recommend =
            allowed(&preflight.missing_to_recommend, "recommend").map_err(anyhow::Error::msg);
        let remedy = "Check --service-account, and that the chart's watchNamespace is empty or this namespace.";
        self.need("to-recommend", to_recommend, String::clone, remedy);
        let remedy = "For any mode but Recommend, set the chart's rbac.act to true.";
        self.want("to-act", allowed(&preflight.missing_to_act, "act"), remedy);
        let yes = "Pods can be resized as they run.";
        let no = "Pods cannot be resized, so only replicas will change.";
        self.either("in-place", preflight.can_resize, yes, no, "Use Kubernetes 1.33 or later.");
        let yes = "metrics.k8s.io answers.";
        let no = "metrics.k8s.io does not answer, so nothing can grow while Prometheus is down.";
        self.either("pod-metrics", preflight.has_pod_metrics, yes, no, "Install metrics-server.");
        Some(())
    }
}
