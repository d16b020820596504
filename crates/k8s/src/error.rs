//! A call to the API server that failed.

use std::error::Error;

pub(crate) type Result<T, E = ApiError> = std::result::Result<T, E>;

/// Why a call failed. It can be cloned, so that a cache can give it to every reader.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// The HTTP status, if the server answered.
    pub status: Option<u16>,
    /// The cause.
    pub message: String,
}

impl ApiError {
    /// A failure with no answer from the server.
    pub fn unanswered(message: impl ToString) -> Self {
        Self { status: None, message: message.to_string() }
    }

    /// Whether the object, or its kind, does not exist.
    pub fn is_not_found(&self) -> bool {
        self.status == Some(404)
    }

    /// Whether this object was deleted. A missing subresource is also a 404, but names no object.
    pub fn says_gone(&self, name: &str) -> bool {
        self.is_not_found() && self.message.contains(name)
    }

    /// Whether the object changed since it was read. A try from a newer copy may succeed.
    pub fn is_conflict(&self) -> bool {
        self.status == Some(409)
    }

    /// Whether the same call would be refused again.
    pub fn is_refusal(&self) -> bool {
        matches!(self.status, Some(400 | 403..=405 | 422))
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        if let kube::Error::Api(status) = &error {
            return Self { status: Some(status.code), message: status.message.trim().into() };
        }
        let causes = std::iter::successors(Some(&error as &dyn Error), |it| (*it).source());
        let root = causes.last().unwrap_or(&error);
        let unreachable = || Self::unanswered(format!("cannot reach the API server: {root}"));
        root.downcast_ref().cloned().unwrap_or_else(unreachable)
    }
}
