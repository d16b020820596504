//! The one error that readers return.

use std::{fmt, io};

use serde_json::error::Category;

/// What is wrong with which file, and where.
#[derive(Debug, thiserror::Error)]
pub struct InputError {
    file: String,
    fault: Fault,
}

impl fmt::Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.fault.place {
            Some(place) => write!(f, "{}, {place}: {}", self.file, self.fault.cause),
            None => write!(f, "{}: {}", self.file, self.fault.cause),
        }
    }
}

/// A fault whose file the caller will name.
#[derive(Debug)]
pub struct Fault {
    place: Option<String>,
    cause: String,
}

impl Fault {
    /// A fault of the whole file.
    pub fn new(cause: impl fmt::Display) -> Self {
        Self { place: None, cause: cause.to_string() }
    }

    /// A fault at one place in the file.
    pub fn at(place: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self { place: Some(place.to_string()), cause: cause.to_string() }
    }

    /// A JSON error in text that began after `lines_before` lines of the file.
    pub fn json(error: serde_json::Error, lines_before: usize) -> Self {
        if error.is_io() {
            return io::Error::from(error).into();
        }
        let place = format!("line {}, column {}", lines_before + error.line(), error.column());
        let message = error.to_string();
        let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
        match error.classify() {
            Category::Eof => Self::at(place, "the JSON stops part way; is the file truncated?"),
            Category::Syntax => Self::at(place, format!("bad JSON: {cause}")),
            _ => Self::at(place, cause),
        }
    }

    /// Adds the name of the file.
    pub fn in_file(self, file: impl fmt::Display) -> InputError {
        InputError { file: file.to_string(), fault: self }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => {
                Self::new("the data stops part way; is the file truncated?")
            }
            io::ErrorKind::NotFound => Self::new("no such file or folder"),
            _ => Self::new(format!("cannot be read: {error}")),
        }
    }
}
