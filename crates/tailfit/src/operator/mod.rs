//! `tailfit operator`, and the commands that go with it.

pub mod explain;
pub mod release;

use anyhow::Result;
use serde_json::Value;
use tailfit_core::Millis;
use tailfit_operator::live::{self, Connection, Start};
use tailfit_operator::{Connector, OwnSource, Settings, Store, pools, resource};

use crate::{args, output};

pub fn run(args: &args::Operator) -> Result<()> {
    match args.print_crd {
        Some(args::Definition::LatencyObjectives) => return output::print(&resource::definition()?),
        Some(args::Definition::FunctionPools) => {
            return output::print(&pools::resource::definition()?);
        }
        None => {}
    }
    // A mistake in the flags should show now, and not in each objective's status.
    args.prometheus.iter().try_for_each(|url| args.access.prometheus(url).map(drop))?;
    args.traces.iter().try_for_each(|url| args.access.store(url).map(drop))?;
    let own = |address: &Option<String>, read: fn(&args::Access) -> Result<_>| {
        let access = args.access.clone();
        OwnSource { address: address.clone(), credentials: Box::new(move || read(&access)) }
    };
    let connector = Connector::new(
        own(&args.prometheus, args::Access::prometheus_credentials),
        own(&args.traces, args::Access::store_credentials),
        args.access.transport(),
    );
    let failures = args.failures.as_deref().map(crate::failures::live_model).transpose()?;
    let connection = Connection::new(args.context.as_deref())?;
    let home = args.home.clone().unwrap_or_else(|| connection.namespace.clone());
    let settings = Settings {
        namespace: args.namespace.clone(),
        selector: args.selector.clone().unwrap_or_default(),
        store: Store { namespace: home, operator: args.name.clone() },
        retrain_every: Millis::from_seconds(args.retrain_every.as_secs_f64()),
    };
    let start = Start {
        settings,
        connector,
        failures,
        listen: args.listen.clone(),
        overrun: args.kernel.overrun(),
    };
    // A log that cannot be written is no reason to stop scaling.
    live::run(connection, start, &|line: Value| drop(output::print(&format!("{line}\n"))))
}

impl args::Place {
    /// The cluster and the namespace.
    fn connect(&self) -> Result<(Connection, String)> {
        let connection = Connection::new(self.context.as_deref())?;
        let namespace = self.namespace.clone().unwrap_or_else(|| connection.namespace.clone());
        Ok((connection, namespace))
    }
}
