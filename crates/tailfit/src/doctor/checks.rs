//! Collects the result of each check.

use tailfit_core::Warning;
use tailfit_report::doctor::{Check, Status};

use crate::wording::describe;

#[derive(Default)]
pub struct Doctor {
    pub checks: Vec<Check>,
    pub warnings: Vec<Warning>,
}

impl Doctor {
    pub fn note(
        &mut self,
        name: &'static str,
        status: Status,
        finding: impl ToString,
        remedy: &str,
    ) {
        let remedy = (status != Status::Ok).then(|| remedy.to_owned());
        self.checks.push(Check { name, status, finding: finding.to_string(), remedy });
    }

    /// A check that must pass.
    pub fn need<T, E: Into<anyhow::Error>>(
        &mut self,
        name: &'static str,
        result: Result<T, E>,
        found: impl FnOnce(&T) -> String,
        remedy: &str,
    ) -> Option<T> {
        match result.map_err(Into::into) {
            Ok(value) => {
                self.note(name, Status::Ok, found(&value), "");
                Some(value)
            }
            Err(error) => {
                self.note(name, Status::Failed, describe(&error), remedy);
                None
            }
        }
    }

    /// A check whose failure is only a warning. The error says what is missing.
    pub fn want(&mut self, name: &'static str, result: Result<String, String>, remedy: &str) {
        match result {
            Ok(found) => self.note(name, Status::Ok, found, ""),
            Err(lack) => self.note(name, Status::Warning, lack, remedy),
        }
    }

    pub fn skip(&mut self, name: &'static str, why: &str, remedy: &str) {
        self.note(name, Status::Skipped, why, remedy);
    }
}
