//! The requests that live sampling sends for each API.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use tailfit_core::prose::listed;
use tailfit_core::{Api, App, Percentile, Target};
use tailfit_inputs::Source;
use tailfit_sources::load::{Call, Method, Url};

/// APIs that together have less than this share of the requests may go unsent.
const NEGLIGIBLE: f64 = 0.02;

/// One call for each `--request`, and one for each other API that is a plain GET.
pub fn calls(app: &App, target: &Url, requests: &[String]) -> Result<Vec<Call>> {
    let mut given: Vec<Vec<Call>> = vec![Vec::new(); app.apis.len()];
    for request in requests {
        let form = "--request must look like API=METHOD PATH, with @FILE after it for a body";
        let (name, line) = request.split_once('=').context(form)?;
        let scope =
            Target { api: Some(name.trim().into()), percentile: Percentile::P95 }.scope(app)?;
        let (line, body) =
            line.split_once(" @").map_or((line, None), |(line, file)| (line, Some(file.trim())));
        let body = body.map(|file| Source::from(Path::new(file)).whole_text()).transpose()?;
        let call = Call { body, ..parse(target, line).context(form)? };
        for (own, _) in given.iter_mut().zip(scope.0).filter(|(_, covered)| *covered) {
            own.push(call.clone());
        }
    }
    let (mut calls, mut missing) = (Vec::new(), Vec::new());
    for (index, (api, mut own)) in
        app.apis.iter().zip(given).enumerate().filter(|(_, (api, _))| !api.background)
    {
        own.extend(plain_get(target, api).filter(|_| own.is_empty()));
        missing.extend(own.is_empty().then_some(api));
        let share = api.share / own.len() as f64;
        calls.extend(own.into_iter().map(|call| Call { api: index, share, ..call }));
    }
    if let [first, ..] = missing[..]
        && missing.iter().map(|api| api.share).sum::<f64>() > NEGLIGIBLE
    {
        let names = listed(missing.iter().map(|api| &api.name));
        bail!(
            "tailfit does not guess ids or bodies, so say what to send for {names}, as in --request '{}=METHOD /path'",
            first.name
        );
    }
    ensure!(!calls.is_empty(), "the traces show no API to send requests to");
    Ok(calls)
}

/// Only a GET is safe to send unasked.
fn plain_get(target: &Url, api: &Api) -> Option<Call> {
    let (_, path) = api.name.split_once("GET /")?;
    (!path.contains(['{', '#', '*'])).then(|| parse(target, &format!("GET /{path}")))?
}

/// Only the path and query change, so no name in a trace can send the load to another host.
fn parse(target: &Url, line: &str) -> Option<Call> {
    let (method, path) = line.trim().split_once(' ')?;
    let method = Method::from_bytes(method.to_uppercase().as_bytes()).ok()?;
    let path = path.trim().strip_prefix('/')?;
    let (path, query) =
        path.split_once('?').map_or((path, None), |(path, query)| (path, Some(query)));
    let mut url = target.clone();
    url.set_path(&format!("{}/{path}", target.path().trim_end_matches('/')));
    url.set_query(query.or(target.query()));
    Some(Call { api: 0, share: 1.0, method, url, body: None })
}
