//! The certificates, time-out and retries of HTTP connections.

use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::{Certificate, ClientBuilder, Identity};

use crate::{Result, SourceError};

/// The settings that all sources share.
#[derive(Clone, Debug)]
pub struct Transport {
    /// PEM certificates to trust beside the system's.
    pub ca_file: Option<PathBuf>,
    /// A PEM certificate and its key, for servers that ask for one.
    pub client_cert: Option<PathBuf>,
    /// How long one request may take.
    pub timeout: Duration,
    /// How many times a request is retried after a transient error.
    pub retries: usize,
}

impl Transport {
    /// A client builder with these certificates. For plain HTTP it loads none, not even the
    /// system's.
    pub fn builder(&self, url: &reqwest::Url) -> Result<ClientBuilder> {
        prepare_tls();
        let mut builder = reqwest::Client::builder().user_agent("tailfit");
        if url.scheme() == "http" {
            return Ok(builder.tls_certs_only([]));
        }
        if let Some(path) = &self.ca_file {
            let found = Certificate::from_pem_bundle(&read(path)?).unwrap_or_default();
            if found.is_empty() {
                return Err(SourceError::new(path.display(), "holds no PEM certificate"));
            }
            builder = builder.tls_certs_merge(found);
        }
        if let Some(path) = &self.client_cert {
            let unusable =
                |_| SourceError::new(path.display(), "must hold a PEM certificate and its key");
            builder = builder.identity(Identity::from_pem(&read(path)?).map_err(unusable)?);
        }
        Ok(builder)
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|error| {
        SourceError::new(path.display(), format!("cannot be read: {}", error.kind()))
    })
}

/// Chooses the one TLS provider that is linked. Call it before building any HTTP client.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds in seconds")]
pub fn prepare_tls() {
    // The only error is that this has been done already.
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// The innermost cause of the error. The outer ones hold the URL, which may hold a secret.
pub(crate) fn root_cause(error: reqwest::Error) -> String {
    if error.is_timeout() {
        return "no answer in time".into();
    }
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
