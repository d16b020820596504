//! `tailfit operator`, and the commands that go with it.

pub mod explain;
pub mod release;

use anyhow::Result;
use tailfit_core::Millis;
use tailfit_k8s::connection::Connection;
use tailfit_operator::process::{self, Options};
use tailfit_operator::workers::{DefaultSource, SourceClients};
use tailfit_operator::{Settings, Store, crd, log};

use crate::{args, output};

pub fn run(args: &args::Operator) -> Result<()> {
    if let Some(definition) = args.print_crd {
        return output::print(&match definition {
            args::Definition::LatencyObjectives => crd::objective_definition()?,
            args::Definition::FunctionPools => crd::pool_definition()?,
        });
    }
    // A mistake in the flags should show now, and not in each objective's status.
    args.prometheus.iter().try_for_each(|url| args.access.prometheus(url).map(drop))?;
    args.traces.iter().try_for_each(|url| args.access.store(url).map(drop))?;
    let own = |address: &Option<String>, read: fn(&args::Access) -> Result<_>| {
        let access = args.access.clone();
        DefaultSource { address: address.clone(), credentials: Box::new(move || read(&access)) }
    };
    let sources = SourceClients::new(
        own(&args.prometheus, args::Access::prometheus_credentials),
        own(&args.traces, args::Access::store_credentials),
        args.access.wire.transport(),
    );
    let failures = args.failures.as_deref().map(crate::failures::live_model).transpose()?;
    let connection = Connection::new(args.context.as_deref())?;
    let home = args.home.clone().unwrap_or_else(|| connection.client.default_namespace().into());
    let settings = Settings {
        namespace: args.namespace.clone(),
        selector: args.selector.clone().unwrap_or_default(),
        store: Store { namespace: home, operator: args.name.clone() },
        retrain_every: Millis::from_seconds(args.retrain_every.as_secs_f64()),
    };
    let (listen, overrun) = (args.listen.clone(), args.kernel.overrun());
    // A log that cannot be written is no reason to stop scaling.
    log::init(|line| drop(output::print(&format!("{line}\n"))));
    let nodes = args.nodes.options();
    process::run(connection, Options { settings, sources, failures, listen, overrun, nodes })
}
