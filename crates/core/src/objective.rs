//! Latency objectives, such as `p95=300ms` and `checkout:p99=1s`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{App, Millis, Scope};

/// Why an objective cannot be used.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ObjectiveError {
    /// It has no `=`.
    #[error("an objective looks like p95=300ms, or API:p99=1.5s for one API")]
    Form,
    /// The percentile is not a number in range.
    #[error("{0:?} is not a percentile from p50 to p99.99")]
    Percentile(String),
    /// The latency has no unit, or is not a number in range.
    #[error(
        "{0:?} is not a latency such as 300ms or 2s; it needs a unit, and must be above zero and at most 600s"
    )]
    Latency(String),
    /// No single API fits the name.
    #[error("{problem} API matches {name:?}; the candidates, which `tailfit graph` describes, are {}", candidates.join(", "))]
    Api {
        /// "no" or "more than one".
        problem: &'static str,
        /// The name as given.
        name: String,
        /// The APIs to choose among.
        candidates: Vec<String>,
    },
}

/// A percentile, held as the number after the `p`.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(try_from = "f64", into = "f64")]
pub struct Percentile(f64);

impl Percentile {
    /// The median.
    pub const P50: Self = Self(50.0);
    /// The 95th percentile.
    pub const P95: Self = Self(95.0);
    /// The 99th percentile.
    pub const P99: Self = Self(99.0);

    /// As a fraction of one.
    pub fn fraction(self) -> f64 {
        self.0 / 100.0
    }

    /// How many requests it takes for ten to lie beyond this percentile.
    pub fn requests_needed(self) -> usize {
        (1000.0 / (100.0 - self.0) - 1e-6).ceil() as usize
    }
}

impl TryFrom<f64> for Percentile {
    type Error = ObjectiveError;
    fn try_from(number: f64) -> Result<Self, ObjectiveError> {
        let in_range = (50.0..=99.99).contains(&number);
        in_range.then_some(Self(number)).ok_or(ObjectiveError::Percentile(format!("p{number}")))
    }
}

impl From<Percentile> for f64 {
    fn from(percentile: Percentile) -> f64 {
        percentile.0
    }
}

impl FromStr for Percentile {
    type Err = ObjectiveError;
    fn from_str(text: &str) -> Result<Self, ObjectiveError> {
        let text = text.trim();
        let number = text.strip_prefix(['p', 'P']).and_then(|digits| digits.parse::<f64>().ok());
        number.ok_or_else(|| ObjectiveError::Percentile(text.into()))?.try_into()
    }
}

impl fmt::Display for Percentile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "p{}", self.0)
    }
}

/// What is measured: a percentile of one API, or of all front-door traffic.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    /// The API's name, or a part of it that only one API has.
    pub api: Option<String>,
    /// The percentile.
    pub percentile: Percentile,
}

impl Target {
    /// A percentile of all front-door traffic.
    pub fn overall(percentile: Percentile) -> Self {
        Self { api: None, percentile }
    }

    /// The APIs of `app` that this target covers.
    pub fn scope(&self, app: &App) -> Result<Scope, ObjectiveError> {
        self.scope_among(app.apis.iter().map(|api| (api.name.as_str(), api.background)))
    }

    /// Like [`Target::scope`], given each API's name and whether it is background load.
    pub fn scope_among<'a>(
        &self,
        apis: impl Iterator<Item = (&'a str, bool)>,
    ) -> Result<Scope, ObjectiveError> {
        let (names, background): (Vec<&str>, Vec<bool>) = apis.unzip();
        let Some(wanted) = self.api.as_deref() else {
            return Ok(Scope(background.iter().map(|background| !background).collect()));
        };
        let route = |name: &'a str| name.rsplit_once('#').map_or(name, |(route, _)| route);
        let suffix = format!(" {wanted}");
        // From the strictest rule to the loosest. The first that matches anything decides.
        let rules: [&dyn Fn(&'a str) -> bool; 3] = [
            &|name| name == wanted || route(name) == wanted,
            &|name| route(name).ends_with(&suffix),
            &|name| name.contains(wanted),
        ];
        let matching = |fits: &dyn Fn(&'a str) -> bool| -> Vec<&'a str> {
            names.iter().copied().filter(|name| fits(name)).collect()
        };
        let found = rules.into_iter().map(matching).find(|found| !found.is_empty());
        let (problem, candidates) = match found {
            Some(found) if found.iter().all(|name| route(name) == route(found[0])) => {
                return Ok(Scope(names.iter().map(|name| found.contains(name)).collect()));
            }
            Some(found) => ("more than one", found),
            None => ("no", names),
        };
        let candidates = candidates.iter().take(20).map(|name| format!("{name:?}")).collect();
        Err(ObjectiveError::Api { problem, name: wanted.into(), candidates })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.api {
            Some(api) => write!(f, "{} of {api}", self.percentile),
            None => write!(f, "{}", self.percentile),
        }
    }
}

/// A target and the latency that it must not exceed.
#[derive(Clone, Debug, PartialEq)]
pub struct Objective {
    /// What is measured.
    pub target: Target,
    /// The highest latency allowed.
    pub limit: Millis,
}

impl FromStr for Objective {
    type Err = ObjectiveError;
    fn from_str(text: &str) -> Result<Self, ObjectiveError> {
        let (measured, latency) = text.rsplit_once('=').ok_or(ObjectiveError::Form)?;
        let (api, percentile) = match measured.rsplit_once(':') {
            Some((api, _)) if api.trim().is_empty() => return Err(ObjectiveError::Form),
            Some((api, percentile)) => (Some(api.trim().to_owned()), percentile),
            None => (None, measured),
        };
        let target = Target { api, percentile: percentile.parse()? };
        let limit = parse_latency(latency).ok_or(ObjectiveError::Latency(latency.trim().into()))?;
        Ok(Self { target, limit })
    }
}

fn parse_latency(text: &str) -> Option<Millis> {
    let text = text.trim().to_lowercase();
    let (number, scale) = [("ms", 1.0), ("us", 0.001), ("µs", 0.001), ("s", 1000.0)]
        .into_iter()
        .find_map(|(unit, scale)| Some((text.strip_suffix(unit)?, scale)))?;
    let millis = number.trim().parse::<f64>().ok()? * scale;
    (millis > 0.0 && millis <= 600_000.0).then_some(Millis(millis))
}

impl fmt::Display for Objective {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ≤ {}", self.target, self.limit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_api_name_may_hold_colons() {
        let objective: Objective = "web GET host:80/a:p99.9=1.5s".parse().unwrap();
        assert_eq!(objective.target.api.as_deref(), Some("web GET host:80/a"));
        assert_eq!(objective.target.percentile.requests_needed(), 10_000);
        assert_eq!(objective.limit, Millis(1500.0));
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["", "p95", "p95=300", "p95=-1ms", "p95=0s", "p95=NaNms", "p95=infs", "p100=1s"]
        {
            assert!(text.parse::<Objective>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_name_selects_one_route_with_all_its_shapes() {
        let apis = ["web GET /cart", "web GET /cart/{id}", "rpc Recv#aa", "rpc Recv#bb"];
        let scope = |api: &str| {
            let target = Target { api: Some(api.into()), percentile: Percentile::P95 };
            target.scope_among(apis.iter().map(|name| (*name, false))).map(|scope| scope.0)
        };
        assert_eq!(scope("/cart"), Ok(vec![true, false, false, false]));
        assert_eq!(scope("rpc Recv"), Ok(vec![false, false, true, true]));
        assert_eq!(scope("#bb"), Ok(vec![false, false, false, true]));
        assert!(scope("web").unwrap_err().to_string().starts_with("more than one API"));
        assert!(scope("pay").unwrap_err().to_string().starts_with("no API"));
    }
}
