//! An HTTP client for one server, with credentials and retries. Its errors never show a secret.

use std::fmt;
use std::time::Duration;

use backon::{BlockingRetryable, ExponentialBuilder};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::header::{
    ACCEPT, ACCEPT_ENCODING, AUTHORIZATION, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER,
};
use reqwest::{Client, Request, Url};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use crate::error::{Result, SourceError};
use crate::transport::{Transport, root_cause};
use crate::tunnel::{Reply, Tunnel};

const MAX_REPLY_BYTES: usize = 256 << 20;
const MAX_RETRY_DELAY: Duration = Duration::from_secs(30);
const QUOTED_CHARACTERS: usize = 300;
pub(crate) const WEB_PAGE: &str = "answered with a web page instead of data; if it is a login page, give the token or header that the server needs";
const SIGV4_ADVICE: &str = "; Amazon's managed Prometheus needs requests signed with SigV4, so run aws-sigv4-proxy and give its address";

/// What a server needs in order to answer.
#[derive(Default)]
pub struct Credentials {
    /// A bearer token.
    pub token: Option<SecretString>,
    /// `USER:PASSWORD`. The URL may hold them instead.
    pub basic: Option<SecretString>,
    /// The tenant, for Mimir, Tempo or Thanos.
    pub tenant: Option<String>,
    /// Further headers, as `NAME: VALUE`.
    pub headers: Vec<SecretString>,
}

/// A server that is asked for JSON.
pub struct Endpoint {
    /// Without its user and password.
    base: Url,
    headers: HeaderMap,
    secrets: Vec<SecretString>,
    client: Client,
    tunnel: Option<Box<dyn Tunnel>>,
    timeout: Duration,
    retries: usize,
    runtime: tokio::runtime::Runtime,
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let origin = self.base.origin().ascii_serialization();
        write!(f, "{origin}{}", self.base.path().trim_end_matches('/'))
    }
}

impl Endpoint {
    /// `role` names the address in an error, since the address itself may hold a password.
    pub fn new(
        role: &str,
        address: &str,
        credentials: &Credentials,
        transport: &Transport,
    ) -> Result<Self> {
        let is_web =
            |url: &Url| matches!(url.scheme(), "http" | "https") && !url.path().contains('@');
        let cause = "is not a URL such as http://HOST:PORT; percent-encode any password in it";
        let base = Url::parse(address.trim()).ok().filter(is_web);
        let mut base = base.ok_or_else(|| SourceError::new(role, cause))?;
        let (headers, secrets) =
            headers(&base, credentials).map_err(|cause| SourceError::new(role, cause))?;
        let _ = (base.set_username(""), base.set_password(None));
        // A redirect would carry the headers to wherever it points.
        let mut builder = transport.builder(&base)?.redirect(reqwest::redirect::Policy::none());
        if matches!(base.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
            builder = builder.no_proxy();
        }
        let client = builder.timeout(transport.timeout).build();
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        Ok(Self {
            base,
            headers,
            secrets,
            client: client.map_err(|error| SourceError::new(role, root_cause(error)))?,
            tunnel: None,
            timeout: transport.timeout,
            retries: transport.retries,
            runtime: runtime.map_err(|error| SourceError::new(role, error))?,
        })
    }

    /// Sends its requests through `tunnel`. The host in its address is then only a name.
    pub fn through(self, tunnel: impl Tunnel + 'static) -> Self {
        Self { tunnel: Some(Box::new(tunnel)), ..self }
    }

    /// Its address, and the headers that go with every request.
    pub fn parts(&self) -> (&Url, &HeaderMap) {
        (&self.base, &self.headers)
    }

    pub(crate) fn error(&self, cause: impl fmt::Display) -> SourceError {
        SourceError::new(self, self.redact(&cause.to_string()))
    }

    /// Hides every secret in `text`, because a server's error may repeat the request's headers.
    pub(crate) fn redact(&self, text: &str) -> String {
        let hide =
            |text: String, secret: &SecretString| text.replace(secret.expose_secret(), "(secret)");
        self.secrets.iter().fold(text.to_owned(), hide)
    }

    pub(crate) fn get(&self, path: &str, query: &[(&str, String)]) -> Result<Vec<u8>> {
        self.get_with(path, query, Ok)
    }

    /// `None` if the server has no such route, or its answer is not JSON.
    pub(crate) fn probe(&self, path: &str, query: &[(&str, String)]) -> Result<Option<Value>> {
        match self.get(path, query) {
            Ok(body) => Ok(serde_json::from_slice(&body).ok()),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Gets a body and parses it with `read`. If `read` returns a transient error, the request is
    /// retried.
    pub(crate) fn get_with<T>(
        &self,
        path: &str,
        query: &[(&str, String)],
        read: impl Fn(Vec<u8>) -> Result<T>,
    ) -> Result<T> {
        let mut url = self.base.clone();
        if !path.is_empty() {
            url.set_path(&format!("{}{path}", self.base.path().trim_end_matches('/')));
        }
        let attempt = || {
            let request =
                self.client.get(url.clone()).query(query).header(ACCEPT, "application/json");
            let request = request.headers(self.headers.clone()).build();
            let request = request.map_err(|error| self.error(root_cause(error)))?;
            let reply = match &self.tunnel {
                Some(tunnel) => self.send_through(tunnel.as_ref(), &request),
                None => self.runtime.block_on(self.send(request)),
            };
            read(self.body_of(reply?)?)
        };
        let backoff = ExponentialBuilder::new().with_min_delay(Duration::from_millis(300));
        let mut requested_delay = Duration::ZERO;
        let mut attempt_after_delay = || {
            std::thread::sleep(std::mem::take(&mut requested_delay));
            attempt().inspect_err(|error| requested_delay = error.retry_after.unwrap_or_default())
        };
        (&mut attempt_after_delay)
            .retry(backoff.with_max_delay(MAX_RETRY_DELAY).with_max_times(self.retries))
            .when(|error| error.retry_after.is_some())
            .call()
            .map_err(|error| SourceError { place: format!("{self}{path}"), ..error })
    }

    fn send_through(&self, tunnel: &dyn Tunnel, request: &Request) -> Result<Reply> {
        let (url, mut headers) = (request.url(), request.headers().clone());
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        let target = format!("{}?{}", url.path(), url.query().unwrap_or_default());
        let reply = tunnel.get(&target, headers, self.timeout);
        let reply = reply.map_err(|cause| self.error(cause).transient())?;
        reply.decompressed(MAX_REPLY_BYTES).map_err(|cause| self.error(cause).transient())
    }

    /// It stops reading once the body is too large.
    async fn send(&self, request: Request) -> Result<Reply> {
        let connection_error = |error: reqwest::Error| {
            let cause = root_cause(error);
            match cause.contains("certificate") {
                true => self.error(format!(
                    "{cause}; if the server's certificate is from a private CA, give --ca-file"
                )),
                false => self.error(cause).transient(),
            }
        };
        let mut reply = self.client.execute(request).await.map_err(connection_error)?;
        let mut body = Vec::new();
        while body.len() <= MAX_REPLY_BYTES
            && let Some(chunk) = reply.chunk().await.map_err(connection_error)?
        {
            body.extend_from_slice(&chunk);
        }
        Ok(Reply { status: reply.status(), headers: reply.headers().clone(), body })
    }

    fn body_of(&self, Reply { status, headers, body }: Reply) -> Result<Vec<u8>> {
        if body.len() > MAX_REPLY_BYTES {
            let limit = MAX_REPLY_BYTES >> 20;
            return Err(self.error(format!("the answer is larger than {limit} MiB")));
        }
        if status.is_success() && is_markup(&body) {
            return Err(SourceError { is_web_page: true, ..self.error(WEB_PAGE) });
        }
        if status.is_success() {
            return Ok(body);
        }
        let asked = headers.get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
        let pause = Duration::from_secs(asked.unwrap_or(0)).min(MAX_RETRY_DELAY);
        let advice = match status.as_u16() {
            403 if self.is_amazon(&body) => SIGV4_ADVICE,
            403 if self.tunnel.is_some() => "; reaching it needs get on services/proxy",
            401 | 403 => "; check the token, password or tenant",
            300..=399 => {
                "; redirects are not followed, so give the final address. If the redirect leads to a login page, give a token"
            }
            _ => "",
        };
        Err(SourceError {
            status: Some(status),
            retry_after: matches!(status.as_u16(), 429 | 500 | 502..=504).then_some(pause),
            ..self.error(format!("answered {status}{}{advice}", self.quote(&body)))
        })
    }

    /// Behind a private link the host name does not show Amazon, but its error message does.
    fn is_amazon(&self, body: &[u8]) -> bool {
        self.base.host_str().is_some_and(|host| host.contains("aps-workspaces."))
            || String::from_utf8_lossy(body).contains("Missing Authentication Token")
    }

    /// The main text of an error's body, in brackets. Empty if the body is a web page.
    fn quote(&self, body: &[u8]) -> String {
        let json: Value = serde_json::from_slice(body).unwrap_or_default();
        let stated = [
            &json["error"],
            &json["error"]["message"],
            &json["errors"][0]["msg"],
            &json["message"],
        ];
        let stated = stated.into_iter().find_map(Value::as_str);
        let text = stated.map_or_else(|| String::from_utf8_lossy(body), Into::into);
        match self.redact(text.trim()).chars().take(QUOTED_CHARACTERS).collect::<String>() {
            text if text.is_empty() || text.starts_with('<') => String::new(),
            text => format!(" ({text})"),
        }
    }
}

/// Looks at the body, because proxies often send JSON with a wrong `Content-Type`.
fn is_markup(body: &[u8]) -> bool {
    body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii_start().starts_with(b"<")
}

/// Returns the headers to send, and the secrets that must never be printed.
fn headers(url: &Url, credentials: &Credentials) -> Result<(HeaderMap, Vec<SecretString>), String> {
    let mut secrets: Vec<String> =
        url.query_pairs().map(|(_, value)| value.into_owned()).filter(|it| it.len() >= 8).collect();
    let mut headers = HeaderMap::new();
    let mut add = |name: HeaderName, value: &str| {
        let mut value = HeaderValue::from_str(value.trim()).map_err(|_| {
            format!("the value of the {name} header has a character that cannot be sent")
        })?;
        value.set_sensitive(true);
        headers.insert(name, value);
        Ok::<_, String>(())
    };
    let decode = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let in_url = (!url.username().is_empty() || url.password().is_some()).then(|| {
        format!("{}:{}", decode(url.username()), decode(url.password().unwrap_or_default()))
    });
    let basic = credentials.basic.as_ref().map(|it| it.expose_secret().trim().to_owned());
    if let Some(pair) = basic.or(in_url) {
        let encoded = STANDARD.encode(&pair);
        add(AUTHORIZATION, &format!("Basic {encoded}"))?;
        let (user, password) =
            pair.split_once(':').ok_or("basic auth must look like USER:PASSWORD")?;
        secrets.extend([encoded, if password.is_empty() { user } else { password }.to_owned()]);
    }
    if let Some(token) = credentials.token.as_ref().map(|it| it.expose_secret().trim()) {
        add(AUTHORIZATION, &format!("Bearer {token}"))?;
        secrets.push(token.into());
    }
    if let Some(tenant) = &credentials.tenant {
        add(HeaderName::from_static("x-scope-orgid"), tenant)?;
        add(HeaderName::from_static("thanos-tenant"), tenant)?;
    }
    for header in &credentials.headers {
        let split = header.expose_secret().split_once(':');
        let named = split.and_then(|(name, value)| Some((name.trim().parse().ok()?, value.trim())));
        let (name, value) = named.ok_or("a header must look like NAME: VALUE")?;
        add(name, value)?;
        secrets.extend(value.rsplit(' ').next().map(str::to_owned));
    }
    // Hiding a secret of one or two letters wherever it appears would make messages unreadable.
    Ok((headers, secrets.into_iter().filter(|it| it.len() > 2).map(Into::into).collect()))
}
