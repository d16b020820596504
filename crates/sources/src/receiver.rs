//! Receives traces that are pushed over OTLP/HTTP.

use std::io::{self, Read};
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use prost::Message;

use crate::Interrupt;
use crate::stores::reply::{self, add_line};

/// The limit on one request, after decompression.
const MAX_REQUEST_BYTES: usize = 64 << 20;
/// Once it holds this much, the receiver has more than a plan can use, and stops.
const MAX_TOTAL_BYTES: usize = 256 << 20;
const JSON: &str = "application/json";
const PROTOBUF: &str = "application/x-protobuf";

/// What was pushed, as the contents of two trace files.
#[derive(Default)]
pub struct Received {
    /// One request a line.
    pub json: Vec<u8>,
    /// Each request after its length, as the Collector's file exporter writes them.
    pub protobuf: Vec<u8>,
}

/// `google.rpc.Status`.
#[derive(Message)]
struct Status {
    #[prost(string, tag = "2")]
    message: String,
}

/// A socket that is bound, but does not serve yet.
pub struct Receiver(TcpListener);

type Shared = Arc<Mutex<Received>>;

impl Receiver {
    /// `address` is `HOST:PORT`.
    pub fn bind(address: &str) -> io::Result<Self> {
        TcpListener::bind(address).map(Self)
    }

    /// Where it listens.
    pub fn address(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }

    /// Receives traces for `time`, or until it is interrupted or full.
    pub fn receive(self, time: Duration, interrupt: &Interrupt) -> io::Result<Received> {
        let shared = Shared::default();
        let lock = || shared.lock().unwrap_or_else(PoisonError::into_inner);
        let routes = Router::new()
            .route("/v1/traces", post(export))
            .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
            .with_state(shared.clone());
        let started = Instant::now();
        let is_over = || {
            let received = lock();
            let is_full = received.json.len() + received.protobuf.len() > MAX_TOTAL_BYTES;
            is_full || started.elapsed() >= time || interrupt.is_raised()
        };
        self.0.set_nonblocking(true)?;
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let listener = tokio::net::TcpListener::from_std(self.0)?;
            tokio::spawn(axum::serve(listener, routes).into_future());
            while !is_over() {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            io::Result::Ok(())
        })?;
        Ok(std::mem::take(&mut *lock()))
    }
}

async fn export(State(shared): State<Shared>, headers: HeaderMap, body: Bytes) -> Response {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let (kind, encoding) = (header(CONTENT_TYPE).to_lowercase(), header(CONTENT_ENCODING));
    let is_json = kind.starts_with(JSON);
    let kept = match is_json || kind.starts_with(PROTOBUF) {
        true => decompress(&body, encoding).and_then(|body| store(&shared, &body, is_json)),
        false => Err((StatusCode::UNSUPPORTED_MEDIA_TYPE, format!("send {PROTOBUF} or {JSON}"))),
    };
    let (status, body) = match kept {
        Ok(()) => (StatusCode::OK, if is_json { b"{}".into() } else { Vec::new() }),
        Err((status, message)) if is_json => {
            (status, serde_json::json!({"message": message}).to_string().into())
        }
        Err((status, message)) => (status, Status { message }.encode_to_vec()),
    };
    (status, [(CONTENT_TYPE, if is_json { JSON } else { PROTOBUF })], body).into_response()
}

fn bad(cause: impl ToString) -> (StatusCode, String) {
    (StatusCode::BAD_REQUEST, cause.to_string())
}

fn decompress(body: &[u8], encoding: &str) -> Result<Vec<u8>, (StatusCode, String)> {
    let mut plain = Vec::new();
    match encoding {
        "" | "identity" => plain.extend(body),
        "gzip" => {
            let stream = flate2::read::MultiGzDecoder::new(body);
            stream.take(MAX_REQUEST_BYTES as u64 + 1).read_to_end(&mut plain).map_err(bad)?;
        }
        _ => {
            let advice = "compress with gzip, or not at all";
            return Err((StatusCode::UNSUPPORTED_MEDIA_TYPE, advice.into()));
        }
    }
    match plain.len() > MAX_REQUEST_BYTES {
        true => Err((StatusCode::PAYLOAD_TOO_LARGE, "send smaller batches".into())),
        false => Ok(plain),
    }
}

/// Parses the request before storing it, so that one bad sender cannot make the whole file
/// unreadable.
fn store(shared: &Shared, body: &[u8], is_json: bool) -> Result<(), (StatusCode, String)> {
    let mut entry = Vec::new();
    if is_json {
        serde_json::from_slice::<serde::de::IgnoredAny>(body).map_err(bad)?;
        add_line(&mut entry, body);
    } else {
        ExportTraceServiceRequest::decode(body).map_err(bad)?;
        entry.extend((body.len() as u32).to_be_bytes().iter().chain(body));
    }
    if !reply::summarize(&entry).map_err(bad)?.paths.is_empty() {
        let mut received = shared.lock().unwrap_or_else(PoisonError::into_inner);
        if is_json { &mut received.json } else { &mut received.protobuf }.extend(entry);
    }
    Ok(())
}
