//! The kinds of work with which a trace can begin.

use std::fmt;
use std::str::FromStr;

/// What a root span stands for. Only requests count towards the front door's rate and an objective.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    /// A user's request.
    Request,
    /// A health check, or a scrape of metrics.
    Probe,
    /// A connection pool's check of its database.
    Ping,
    /// Work on a timer.
    Scheduled,
    /// The sending or handling of a message.
    Message,
    /// A connection that stays open.
    Stream,
    /// A client outside the application. Its calls are the requests.
    LoadGenerator,
    /// Any other work that no user waits for.
    Background,
}

impl Class {
    const NAMES: [(Self, &str); 8] = [
        (Self::Request, "request"),
        (Self::Probe, "probe"),
        (Self::Ping, "ping"),
        (Self::Scheduled, "scheduled"),
        (Self::Message, "message"),
        (Self::Stream, "stream"),
        (Self::LoadGenerator, "load-generator"),
        (Self::Background, "background"),
    ];
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAMES.iter().find(|it| it.0 == *self).map_or("", |it| it.1))
    }
}

impl FromStr for Class {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let found = Self::NAMES.iter().find(|it| it.1 == text.trim()).map(|it| it.0);
        found.ok_or(format!("the classes are {}", Self::NAMES.map(|it| it.1).join(", ")))
    }
}

/// A class, and why it was given.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Label {
    pub class: Class,
    pub reason: &'static str,
}

/// The root spans of one service and route that were given one class, for one reason.
#[derive(Clone, Debug, PartialEq)]
pub struct RootGroup {
    /// The service and the route.
    pub name: String,
    /// Their class.
    pub class: Class,
    /// Why, in a sentence.
    pub reason: &'static str,
    /// How many there are among the traces that were kept.
    pub count: usize,
}
