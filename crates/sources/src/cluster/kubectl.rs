//! Runs kubectl, which knows the user's contexts and every way in which they log in.

use std::io;
use std::process::{Command, Stdio};

use serde_json::Value;

use super::ClusterError;

/// One namespace of one context. The context is pinned, so switching it elsewhere changes nothing.
#[derive(Clone, Debug)]
pub struct Kubectl {
    /// The context.
    pub context: String,
    /// The namespace.
    pub namespace: String,
}

impl Kubectl {
    /// Without `context`, the current one.
    pub fn new(context: Option<&str>, namespace: &str) -> Result<Self, ClusterError> {
        let context = match context {
            Some(context) => context.to_owned(),
            None => run(&[], &["config", "current-context"])?.trim().to_owned(),
        };
        Ok(Self { context, namespace: namespace.to_owned() })
    }

    pub(super) fn run(&self, args: &[&str]) -> Result<String, ClusterError> {
        let (context, namespace) = (&self.context, &self.namespace);
        let place = [format!("--context={context}"), format!("--namespace={namespace}")];
        run(&[&place[0], &place[1], "--request-timeout=30s"], args)
    }

    pub(super) fn json(&self, args: &[&str]) -> Result<Value, ClusterError> {
        let text = self.run(&[args, &["--output=json"]].concat())?;
        serde_json::from_str(&text).map_err(|error| ClusterError::Kubectl {
            action: args.join(" "),
            cause: format!("its answer is not JSON: {error}"),
        })
    }

    /// The objects of these kinds, such as `deployments,pods`.
    pub fn list(&self, kinds: &str) -> Result<Vec<Value>, ClusterError> {
        match self.json(&["get", kinds])?.get_mut("items").map(Value::take) {
            Some(Value::Array(items)) => Ok(items),
            _ => Ok(Vec::new()),
        }
    }

    /// Whether the user may do `verb` to `resource`, such as `pods/resize`.
    pub fn may(&self, verb: &str, resource: &str) -> bool {
        let (resource, part) = resource.split_once('/').unwrap_or((resource, ""));
        self.run(&["auth", "can-i", verb, resource, &format!("--subresource={part}")]).is_ok()
    }

    /// Whether the server resizes pods in place.
    pub fn resizes_in_place(&self) -> Result<bool, ClusterError> {
        Ok(self.run(&["get", "--raw=/api/v1"])?.contains("\"pods/resize\""))
    }
}

fn run(flags: &[&str], args: &[&str]) -> Result<String, ClusterError> {
    let failed = |cause: String| {
        let action = args.iter().take_while(|arg| !arg.starts_with('-')).copied();
        ClusterError::Kubectl { action: action.collect::<Vec<_>>().join(" "), cause }
    };
    let mut command = Command::new("kubectl");
    command.args(flags).args(args).stdin(Stdio::null());
    // In a group of its own it does not get the terminal's Ctrl-C, which could cut a restore short.
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    let output = command.output().map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => failed("kubectl is not on the PATH".into()),
        _ => failed(error.to_string()),
    })?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let errors = String::from_utf8_lossy(&output.stderr);
    Err(failed(errors.lines().rfind(|line| !line.is_empty()).unwrap_or("it failed").to_owned()))
}
