//! Connects to the servers that the flags and the environment name.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use tailfit_inputs::Source;
use tailfit_sources::prometheus::Queries;
use tailfit_sources::{Credentials, Endpoint, TimeRange, Transport};

use crate::args::{Access, Live, Since, Wire};

/// Where the traces of one argument come from.
pub enum TraceOrigin<'a> {
    File(Source),
    Store(&'a str),
    /// `HOST:PORT` to listen on.
    Pushed(&'a str),
}

impl<'a> TraceOrigin<'a> {
    pub fn of(argument: &'a Path) -> Self {
        let url = argument.to_str().filter(|_| !argument.exists());
        match url.and_then(|url| Some((url, url.split_once("://")?))) {
            Some((_, ("otlp", address))) => Self::Pushed(address.trim_end_matches('/')),
            Some((url, _)) => Self::Store(url),
            // An address that lacks its scheme may hold a password, and a file's error would print it.
            None => url
                .filter(|it| it.split_once('@').is_some_and(|(user, _)| user.contains(':')))
                .map_or(Self::File(argument.into()), Self::Store),
        }
    }
}

pub fn range(since: Since, until: Option<Since>) -> Result<TimeRange> {
    let moment = |time: Since, from: Timestamp| match time {
        Since::At(moment) => moment,
        Since::Before(time) => TimeRange::ending(from, time.as_secs_f64()).start,
    };
    let now = Timestamp::from_second(Timestamp::now().as_second())?;
    let end = until.map_or(now, |until| moment(until, now));
    let range = TimeRange { start: moment(since, end), end };
    ensure!(range.seconds() >= 1.0, "--since must be before --until, but they are {range}");
    Ok(range)
}

impl Live {
    pub fn queries(&self) -> Result<Queries> {
        let own = self.queries.as_deref().map(|path| Queries::read(&path.into())).transpose()?;
        let mut queries = own.unwrap_or_default();
        queries.producer.clone_from(&self.metrics);
        Ok(queries)
    }
}

impl Wire {
    pub fn transport(&self) -> Transport {
        Transport {
            ca_file: self.ca_file.clone(),
            client_cert: self.client_cert.clone(),
            timeout: self.timeout,
            retries: self.retries.into(),
        }
    }

    pub fn openwhisk(&self, url: &str) -> Result<Endpoint> {
        let credentials = credentials("OPENWHISK", None, &None, &[])?;
        Ok(Endpoint::new("the address of OpenWhisk", url, &credentials, &self.transport())?)
    }
}

impl Access {
    pub fn prometheus_credentials(&self) -> Result<Credentials> {
        let token = self.prometheus_token_file.as_deref();
        credentials("PROMETHEUS", token, &self.prometheus_tenant, &self.prometheus_header)
    }

    pub fn store_credentials(&self) -> Result<Credentials> {
        let token = self.traces_token_file.as_deref();
        credentials("TRACES", token, &self.traces_tenant, &self.traces_header)
    }

    pub fn prometheus(&self, url: &str) -> Result<Endpoint> {
        let credentials = self.prometheus_credentials()?;
        Ok(Endpoint::new("--prometheus", url, &credentials, &self.wire.transport())?)
    }

    pub fn store(&self, url: &str) -> Result<Endpoint> {
        // People paste the address of the page that they have open.
        let url = url.strip_suffix("/search").unwrap_or(url);
        let credentials = self.store_credentials()?;
        Ok(Endpoint::new("the address of the traces", url, &credentials, &self.wire.transport())?)
    }

    pub fn target(&self, url: &str, headers: &[String]) -> Result<Endpoint> {
        let credentials = credentials("TARGET", None, &None, headers)?;
        Ok(Endpoint::new("--target", url, &credentials, &self.wire.transport())?)
    }
}

fn credentials(
    role: &str,
    token_file: Option<&Path>,
    tenant: &Option<String>,
    headers: &[String],
) -> Result<Credentials> {
    let variable = |kind: &str| {
        std::env::var(format!("TAILFIT_{role}_{kind}")).ok().filter(|it| !it.is_empty())
    };
    // Someone who gives the token itself in place of its file must not see it printed.
    let read = |path: &Path| {
        let flag = format!("--{}-token-file", role.to_lowercase());
        let token = Source::from(path).whole_text().ok();
        token.with_context(|| format!("{flag} must name a readable file that holds the token"))
    };
    Ok(Credentials {
        token: token_file.map(read).transpose()?.or_else(|| variable("TOKEN")).map(Into::into),
        basic: variable("BASIC").map(Into::into),
        tenant: tenant.clone(),
        headers: headers.iter().map(|header| header.as_str().into()).collect(),
    })
}
