//! From an objective's sources to clients, which objectives share.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tailfit_sources::{Credentials, Endpoint, Transport};

use crate::resource::Sources;

/// Tokens and certificates are read again after this long, since they rotate.
const RENEWAL: Duration = Duration::from_secs(300);
const QUICK: Duration = Duration::from_secs(5);

/// A source that the operator was started with.
pub struct OwnSource {
    /// Its URL.
    pub address: Option<String>,
    /// Reads the credentials for that URL, which go to no other.
    pub credentials: Box<dyn Fn() -> Result<Credentials> + Send + Sync>,
}

/// How long an answer is worth waiting for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Pace {
    Quick,
    Patient,
}

type Clients = BTreeMap<(&'static str, String, Pace), (Arc<Endpoint>, Instant)>;

/// Makes clients for Prometheus and for the store of traces.
pub struct Connector {
    prometheus: OwnSource,
    traces: OwnSource,
    transport: Transport,
    clients: Mutex<Clients>,
}

impl Connector {
    /// The sources are those of objectives that name none.
    pub fn new(prometheus: OwnSource, traces: OwnSource, transport: Transport) -> Self {
        Self { prometheus, traces, transport, clients: Mutex::default() }
    }

    pub(crate) fn prometheus(&self, sources: &Sources, pace: Pace) -> Result<Arc<Endpoint>> {
        self.client("spec.sources.prometheus", &sources.prometheus, &self.prometheus, pace)
    }

    pub(crate) fn traces(&self, sources: &Sources, pace: Pace) -> Result<Arc<Endpoint>> {
        self.client("spec.sources.traces", &sources.traces, &self.traces, pace)
    }

    fn client(
        &self,
        field: &'static str,
        named: &Option<String>,
        own: &OwnSource,
        pace: Pace,
    ) -> Result<Arc<Endpoint>> {
        let address = named.as_ref().or(own.address.as_ref());
        let address = address
            .with_context(|| format!("{field} is not set, and the operator has no default"))?;
        let mut clients = self.clients.lock().unwrap_or_else(PoisonError::into_inner);
        clients.retain(|_, (_, made)| made.elapsed() < RENEWAL);
        let key = (field, address.clone(), pace);
        if let Some((client, _)) = clients.get(&key) {
            return Ok(client.clone());
        }
        // Whoever may write an objective must not be able to have the operator's secrets sent to them.
        let is_own = own.address.as_ref() == Some(address);
        let credentials = if is_own { (own.credentials)()? } else { Credentials::default() };
        let mut transport = self.transport.clone();
        transport.client_cert.take_if(|_| !is_own);
        if pace == Pace::Quick {
            (transport.timeout, transport.retries) = (transport.timeout.min(QUICK), 0);
        }
        let client = Arc::new(Endpoint::new(field, address, &credentials, &transport)?);
        clients.insert(key, (client.clone(), Instant::now()));
        Ok(client)
    }
}
