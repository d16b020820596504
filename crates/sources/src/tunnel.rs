//! A way to a server other than its own address, such as through the API server of Kubernetes.

use std::io::Read;
use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::{CONTENT_ENCODING, HeaderMap};

/// A server's whole answer.
pub struct Reply {
    /// Its status.
    pub status: StatusCode,
    /// Its headers.
    pub headers: HeaderMap,
    /// Its body.
    pub body: Vec<u8>,
}

/// Carries GET requests to one server.
pub trait Tunnel: Send + Sync {
    /// Gets `target`, which is a path with its query. The error says why no answer came.
    fn get(&self, target: &str, headers: HeaderMap, timeout: Duration) -> Result<Reply, String>;
}

impl Reply {
    /// Undoes any gzip. It stops soon after `most` bytes.
    pub(crate) fn decompressed(self, most: usize) -> std::io::Result<Self> {
        if self.headers.get(CONTENT_ENCODING).is_none_or(|it| it != "gzip") {
            return Ok(self);
        }
        let mut body = Vec::new();
        flate2::read::MultiGzDecoder::new(&self.body[..])
            .take(most as u64 + 1)
            .read_to_end(&mut body)?;
        Ok(Self { body, ..self })
    }
}
