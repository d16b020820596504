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
            self.skip(
                "kubernetes",
                "Only sample --live needs it.",
                "Give --kubernetes --namespace NAME.",
            );
            return None;
        };
        let reach = || {
            let Connection { runtime, client, context, .. } =
                Connection::new(args.context.as_deref())?;
            let in_place = runtime.block_on(resizes_in_place(&client))?;
            let denied =
                runtime.block_on(missing_permissions(&client, namespace, None, &PERMISSIONS))?;
            anyhow::Ok((
                context.map_or("The API server".into(), |it| format!("The context {it}")),
                in_place,
                denied,
            ))
        };
        let remedy = "Check the kubeconfig, and choose a context with --context.";
        let (_, in_place, denied) =
            self.need("kubernetes", reach(), |it| format!("{} answers.", it.0), remedy)?;
        match listed(denied).as_str() {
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
            args.service_account.as_ref().map(|(namespace, name)| Account { namespace, name });
        let check = || {
            let Connection { runtime, client, .. } = Connection::new(args.context.as_deref())?;
            anyhow::Ok(runtime.block_on(Preflight::run(&client, namespace, account))?)
        };
        let remedy = "Check the kubeconfig. To check another account, you must be allowed to create subjectaccessreviews.";
        let preflight =
            self.need("cluster", check(), |_| "The API server answers.".into(), remedy)?;

        let installed = preflight
            .has_definition
            .then_some(())
            .ok_or(anyhow::anyhow!("The cluster does not know LatencyObjective."));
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
        self.want(
            "to-act",
            allowed(&preflight.missing_to_act, "act"),
            "For any mode but Recommend, set the chart's rbac.act to true.",
        );
        let either =
            |is_so: bool, yes: &str, no: &str| if is_so { Ok(yes.into()) } else { Err(no.into()) };
        let resize = either(
            preflight.can_resize,
            "Pods can be resized as they run.",
            "Pods cannot be resized, so only replicas will change.",
        );
        self.want("in-place", resize, "Use Kubernetes 1.33 or later.");
        let metrics = either(
            preflight.has_pod_metrics,
            "metrics.k8s.io answers.",
            "metrics.k8s.io does not answer, so nothing can grow while Prometheus is down.",
        );
        self.want("pod-metrics", metrics, "Install metrics-server.");
        Some(())
    }
}
