//! A read-only client of OpenWhisk's REST API.

use std::collections::HashSet;

use serde_json::Value;
use tailfit_core::{ActionLimits, Activation, Exit, Mebibytes, Millis};
use tailfit_inputs::list;

use crate::{Endpoint, Result, TimeRange};

/// The server refuses a larger page.
const PAGE_SIZE: usize = 200;

/// One namespace of one server.
pub struct OpenWhisk<'a> {
    /// The API host.
    pub endpoint: &'a Endpoint,
    /// The namespace. `_` means the caller's default namespace.
    pub namespace: &'a str,
}

/// The newest activations in a range of time.
pub struct Fetched {
    /// Without the records of triggers, rules and sequences, which run in no container.
    pub activations: Vec<Activation>,
    /// Whether there are older activations that were not fetched.
    pub is_cut: bool,
}

impl OpenWhisk<'_> {
    fn path(&self, rest: &str) -> String {
        format!("/api/v1/namespaces/{}/{rest}", self.namespace)
    }

    /// Fetches activations, newest first, and stops once it has `most` records.
    pub fn activations(&self, range: TimeRange, most: usize) -> Result<Fetched> {
        let (mut activations, mut seen) = (Vec::new(), HashSet::new());
        let mut skip = 0;
        loop {
            let query = [
                ("docs", "true".to_owned()),
                ("since", range.start.as_millisecond().to_string()),
                ("upto", range.end.as_millisecond().to_string()),
                ("limit", PAGE_SIZE.to_string()),
                ("skip", skip.to_string()),
            ];
            let body = self.endpoint.get(&self.path("activations"), &query)?;
            let cause = "the answer is not a list of activations; give OpenWhisk's API host";
            let page: Vec<Value> =
                serde_json::from_slice(&body).map_err(|_| self.endpoint.error(cause))?;
            // A record that is stored late shifts others to the next page, so they may be listed
            // twice.
            let before = seen.len();
            let new = page.iter().filter(|it| seen.insert(it["activationId"].to_string()));
            activations.extend(new.filter_map(activation));
            skip += page.len();
            let is_last = page.len() < PAGE_SIZE;
            if is_last || seen.len() >= most || seen.len() == before {
                return Ok(Fetched { activations, is_cut: !is_last });
            }
        }
    }

    /// `None` if the action is gone.
    pub fn limits(&self, action: &str) -> Result<Option<ActionLimits>> {
        let qualified = action.strip_prefix('/').and_then(|it| it.split_once('/'));
        let (namespace, action) = qualified.unwrap_or((self.namespace, action));
        let path = OpenWhisk { namespace, ..*self }.path(&format!("actions/{action}"));
        let found = self.endpoint.probe(&path, &[("code", "false".into())])?;
        Ok(found.and_then(|it| limits(&it["limits"])))
    }
}

fn time(value: &Value) -> Option<Millis> {
    value.as_f64().filter(|it| *it >= 0.0).map(Millis)
}

fn limits(stated: &Value) -> Option<ActionLimits> {
    let memory = stated["memory"].as_f64().filter(|it| *it > 0.0).map(Mebibytes)?;
    Some(ActionLimits { memory, timeout: time(&stated["timeout"])? })
}

fn activation(record: &Value) -> Option<Activation> {
    let annotation = |key: &str| {
        let found = list(&record["annotations"]).iter().find(|it| it["key"] == key);
        found.map_or(&Value::Null, |it| &it["value"])
    };
    if annotation("kind") == "sequence" {
        return None;
    }
    let path = annotation("path").as_str().and_then(|it| it.split_once('/'));
    let in_package = path.map(|(owner, rest)| match record["namespace"].as_str() {
        Some(own) if own != owner => format!("/{owner}/{rest}"),
        _ => rest.to_owned(),
    });
    let (wait, init) =
        (time(annotation("waitTime")).unwrap_or_default(), time(annotation("initTime")));
    let response = &record["response"];
    let error = response["result"]["error"].as_str().unwrap_or_default();
    let exit = match response["status"].as_str() {
        None | Some("success") => Exit::Answered,
        _ if annotation("timeout") == true || error.contains("exceeded its time limits") => {
            Exit::TimedOut
        }
        _ if error.contains("exhausted its memory") => Exit::OutOfMemory,
        _ => Exit::Crashed,
    };
    Some(Activation {
        action: in_package.or(record["name"].as_str().map(Into::into))?,
        arrival: time(&record["start"])? - wait,
        wait,
        init,
        run: (time(&record["duration"])? - init.unwrap_or_default()).max(Millis::ZERO),
        limits: limits(annotation("limits"))?,
        exit,
    })
}
