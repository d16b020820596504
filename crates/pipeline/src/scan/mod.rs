//! CPU and memory for every workload: by latency where there are traces, and else by use.

mod bill;
mod discovery;
mod failing;
mod inputs;
mod latency;
mod namespaces;
mod result;
mod scanner;

use tailfit_core::progress::Progress;

use crate::error::Result;
pub use discovery::{find_servers, find_stores};
pub use inputs::{History, Inputs, Request, Server, Traces};
pub use result::Scanned;
use scanner::Scanner;

/// Advises on each workload, scores the advice on the past, and counts the nodes.
pub fn run(inputs: Inputs, request: &Request<'_>, progress: &dyn Progress) -> Result<Scanned> {
    let Inputs { objects, history, traces } = inputs;
    let has_manifests = objects.is_some();
    let mut objects = objects.unwrap_or_default();
    let all = std::mem::take(&mut objects.workloads).into_iter();
    let (mut workloads, others): (Vec<_>, Vec<_>) =
        all.partition(|it| request.covers(it.namespace.as_deref()));
    let pods = bill::OwnedPods::new(&mut workloads, &others, &objects);
    let mut scanner = Scanner::new(request, &objects, &traces, progress);
    match history {
        History::File(source) => namespaces::of_file(&mut scanner, &source, workloads)?,
        History::Servers(servers, range) => {
            namespaces::of_servers(
                &mut scanner,
                &servers,
                range,
                has_manifests.then_some(workloads),
            )?;
        }
    }
    let mut found = scanner.finish()?;
    let nodes =
        bill::count_nodes(&mut found.rows, &pods, &objects.nodes, request, &mut found.diagnostics);
    Ok(result::assemble(found, nodes, request))
}
