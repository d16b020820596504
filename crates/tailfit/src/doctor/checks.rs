//! Collects the result of each check.

use tailfit_core::Warning;
use tailfit_report::doctor::{Check, Status};

use crate::wording::describe;

/// The name of a check.
type Name = &'static str;

#[derive(Default)]
pub struct Doctor {
    pub checks: Vec<Check>,
    pub warnings: Vec<Warning>,
}

impl Doctor {
    pub fn note(&mut self, name: Name, status: Status, finding: impl ToString, remedy: &str) {
        let remedy = (status != Status::Ok).then(|| remedy.to_owned());
        self.checks.push(Check { name, status, finding: finding.to_string(), remedy });
    }

    /// A check that must pass.
    pub fn need<T, E: Into<anyhow::Error>>(
        &mut self,
        name: Name,
        result: Result<T, E>,
        found: impl FnOnce(&T) -> String,
        remedy: &str,
    ) -> Option<T> {
        let result = result.map_err(Into::into);
        match &result {
            Ok(value) => self.note(name, Status::Ok, found(value), ""),
            Err(error) => self.note(name, Status::Failed, describe(error), remedy),
        }
        result.ok()
    }

    /// A check whose failure is only a warning. The error says what is missing.
    pub fn want(&mut self, name: Name, result: Result<String, String>, remedy: &str) {
        match result {
            Ok(found) => self.note(name, Status::Ok, found, ""),
            Err(lack) => self.note(name, Status::Warning, lack, remedy),
        }
    }

    /// A check that gives the finding `yes` if it `passes`, and else the warning `no`.
    pub fn either(&mut self, name: Name, passes: bool, yes: &str, no: &str, remedy: &str) {
        self.want(name, if passes { Ok(yes.into()) } else { Err(no.into()) }, remedy);
    }

    pub fn skip(&mut self, name: Name, why: &str, remedy: &str) {
        self.note(name, Status::Skipped, why, remedy);
    }
}
