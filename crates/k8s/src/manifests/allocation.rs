//! An allocation to simulate: a plan's JSON, or manifests.

use serde_json::Value;
use tailfit_core::{Cores, Deployed, MAX_POD_CPU, MAX_REPLICAS, Pods, version};
use tailfit_inputs::{Fault, InputError, Source, document_files, quantity_of, read_documents};

use super::{Found, read_manifests};

/// The newest plan that can be read.
const PLAN_VERSION: u32 = 1;

/// What an allocation file held.
#[derive(Debug, PartialEq)]
pub enum GivenAllocation {
    /// Pods by service name.
    Plan(Vec<(String, Pods)>),
    /// Workloads, still to be matched to services.
    Manifests(Vec<Deployed>),
}

/// Reads a plan's JSON or manifests, whichever the content is.
pub fn read_allocation(source: &Source) -> Result<GivenAllocation, InputError> {
    if document_files(source)?.is_some() {
        return read_manifests(std::slice::from_ref(source)).map(GivenAllocation::Manifests);
    }
    let documents = read_documents(source)?;
    let read = || {
        let plan = documents.first().unwrap_or(&Value::Null);
        if plan["feasible"] == false {
            return Err(Fault::new(
                "is the result of an objective that could not be met, and has no allocation",
            ));
        }
        version::check(plan["services"].as_array().and(plan["version"].as_u64()), PLAN_VERSION)
            .map_err(Fault::new)?;
        match plan["services"].as_array() {
            Some(services) if services.is_empty() => Err(Fault::new("is a plan with no services")),
            Some(services) => {
                let pods = services.iter().enumerate().map(planned_pods);
                pods.collect::<Result<_, _>>().map(GivenAllocation::Plan)
            }
            None => {
                let mut found = Found::default();
                found.add(&documents)?;
                found.workloads().map(GivenAllocation::Manifests)
            }
        }
    };
    read().map_err(|fault| fault.in_file(source))
}

fn planned_pods((index, service): (usize, &Value)) -> Result<(String, Pods), Fault> {
    let fault = |cause: String| Fault::at(format!("services[{index}]"), cause);
    let name = service["name"].as_str().ok_or_else(|| fault("has no name".into()))?;
    let whole =
        |count: &f64| count.fract() == 0.0 && (1.0..=f64::from(MAX_REPLICAS)).contains(count);
    let replicas = service["replicas"].as_f64().filter(whole).ok_or_else(|| {
        fault(format!("replicas of {name:?} must be a whole number from 1 to {MAX_REPLICAS}"))
    })?;
    let in_range = |cores: &f64| (0.001..=MAX_POD_CPU).contains(cores);
    let cpu = quantity_of(&service["cpu"]).filter(in_range).ok_or_else(|| {
        fault(format!("cpu of {name:?} must be from 0.001 to {MAX_POD_CPU} cores"))
    })?;
    Ok((name.into(), Pods::guaranteed(replicas as u32, Cores(cpu))))
}
