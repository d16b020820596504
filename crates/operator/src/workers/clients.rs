//! Makes the HTTP clients for an objective's sources. Objectives with the same source share a client.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tailfit_sources::{Credentials, Endpoint, Transport};

use crate::crd::Sources;

/// Tokens and certificates are read again after this long, since they rotate.
const RENEWAL: Duration = Duration::from_secs(300);
const SHORT_TIMEOUT: Duration = Duration::from_secs(5);

/// A source that the operator was started with.
pub struct DefaultSource {
    /// Its URL.
    pub address: Option<String>,
    /// Reads the credentials for that URL, which are sent to no other.
    pub credentials: Box<dyn Fn() -> Result<Credentials> + Send + Sync>,
}

/// A reading must be quick, while a training can wait and retry.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timeout {
    Short,
    Long,
}

type ByAddress = BTreeMap<(&'static str, String, Timeout), (Arc<Endpoint>, Instant)>;

/// Makes clients for Prometheus and for the store of traces.
pub struct SourceClients {
    prometheus: DefaultSource,
    traces: DefaultSource,
    transport: Transport,
    clients: Mutex<ByAddress>,
}

impl SourceClients {
    /// These sources are used for an objective that names none of its own.
    pub fn new(prometheus: DefaultSource, traces: DefaultSource, transport: Transport) -> Self {
        Self { prometheus, traces, transport, clients: Mutex::default() }
    }

    pub(crate) fn prometheus(&self, sources: &Sources, timeout: Timeout) -> Result<Arc<Endpoint>> {
        self.client("spec.sources.prometheus", &sources.prometheus, &self.prometheus, timeout)
    }

    pub(crate) fn traces(&self, sources: &Sources, timeout: Timeout) -> Result<Arc<Endpoint>> {
        self.client("spec.sources.traces", &sources.traces, &self.traces, timeout)
    }

    fn client(
        &self,
        field: &'static str,
        named: &Option<String>,
        own: &DefaultSource,
        timeout: Timeout,
    ) -> Result<Arc<Endpoint>> {
        let address = named.as_ref().or(own.address.as_ref());
        let address = address
            .with_context(|| format!("{field} is not set, and the operator has no default"))?;
        let mut clients = self.clients.lock().unwrap_or_else(PoisonError::into_inner);
        clients.retain(|_, (_, made)| made.elapsed() < RENEWAL);
        let key = (field, address.clone(), timeout);
        if let Some((client, _)) = clients.get(&key) {
            return Ok(client.clone());
        }
        // Whoever may write an objective must not be able to have the operator's secrets sent to them.
        let is_own = own.address.as_ref() == Some(address);
        let credentials = if is_own { (own.credentials)()? } else { Credentials::default() };
        let mut transport = self.transport.clone();
        transport.client_cert.take_if(|_| !is_own);
        if timeout == Timeout::Short {
            (transport.timeout, transport.retries) = (transport.timeout.min(SHORT_TIMEOUT), 0);
        }
        let client = Arc::new(Endpoint::new(field, address, &credentials, &transport)?);
        clients.insert(key, (client.clone(), Instant::now()));
        Ok(client)
    }
}
