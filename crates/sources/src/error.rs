//! The error that every source returns.

use std::fmt;
use std::time::Duration;

use reqwest::StatusCode;

pub(crate) type Result<T, E = SourceError> = std::result::Result<T, E>;

/// A source that could not be used.
#[derive(Debug, Default, thiserror::Error)]
#[error("{place}: {cause}")]
pub struct SourceError {
    pub(crate) place: String,
    pub(crate) cause: String,
    pub(crate) status: Option<StatusCode>,
    /// `Some` if another try may succeed, after at least this long.
    pub(crate) retry_after: Option<Duration>,
    /// Whether the server answered with a web page and a success status.
    pub(crate) is_web_page: bool,
}

impl SourceError {
    pub(crate) fn new(place: impl fmt::Display, cause: impl fmt::Display) -> Self {
        let (place, cause) = (place.to_string(), cause.to_string());
        Self { place, cause, ..Self::default() }
    }

    /// Marks the error as one that a retry may fix.
    pub(crate) fn transient(self) -> Self {
        Self { retry_after: Some(Duration::ZERO), ..self }
    }

    /// Whether the server refused the request, and named this parameter as the reason.
    pub(crate) fn refuses(&self, parameter: &str) -> bool {
        self.status == Some(StatusCode::BAD_REQUEST) && self.cause.contains(parameter)
    }

    /// Whether the server understood the request but would not carry it out.
    pub(crate) fn is_unprocessable(&self) -> bool {
        self.status == Some(StatusCode::UNPROCESSABLE_ENTITY)
    }

    /// Adds the query to the message, if the server refused the query itself.
    pub(crate) fn with_query(mut self, query: &str) -> Self {
        if self.status.is_some_and(|status| matches!(status.as_u16(), 400 | 422)) {
            self.cause += &format!("; the query was {query}");
        }
        self
    }

    /// Whether the server answered that the route or the object does not exist.
    pub(crate) fn is_not_found(&self) -> bool {
        self.status.is_some_and(|status| matches!(status.as_u16(), 404 | 405 | 501))
    }
}
