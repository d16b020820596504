//! Reads an allocation to simulate, from a plan's JSON or from manifests.

use serde_json::Value;
use tailfit_core::{Cores, Deployed, MAX_POD_CPU, MAX_REPLICAS, MAX_SLOTS, Pods, version};
use tailfit_inputs::{Fault, InputError, Source, document_files, quantity_of, read_documents};

use super::files::{ManifestReader, read_manifests};

/// The newest version of a plan that can be read.
const PLAN_VERSION: u32 = 1;

/// What an allocation file held.
#[derive(Debug, PartialEq)]
pub enum GivenAllocation {
    /// A plan's services.
    Plan(Vec<PlannedService>),
    /// Workloads, still to be matched to services.
    Manifests(Vec<Deployed>),
}

/// One service of a plan's JSON.
#[derive(Debug, PartialEq)]
pub struct PlannedService {
    /// Its name in the traces.
    pub name: String,
    /// Its pods.
    pub pods: Pods,
    /// The calls that one pod holds at once, if the plan knew a limit.
    pub slots: Option<u32>,
    /// The cores that its runtime can use, if the plan knew them.
    pub cores: Option<u32>,
}

/// Reads a plan's JSON or manifests, whichever the content is.
pub fn read_allocation(source: &Source) -> Result<GivenAllocation, InputError> {
    if document_files(source)?.is_some() {
        return read_manifests(std::slice::from_ref(source)).map(GivenAllocation::Manifests);
    }
    let (file, documents) = (source.to_string(), read_documents(source)?);
    let first = documents.first().unwrap_or(&Value::Null);
    if let Some(services) = read_plan(first).map_err(|fault| fault.in_file(&file))? {
        return Ok(GivenAllocation::Plan(services));
    }
    let mut reader = ManifestReader::default();
    reader.add(&file, &documents)?;
    reader.finish(&file).map(GivenAllocation::Manifests)
}

/// `None` if the document is not a plan.
fn read_plan(plan: &Value) -> Result<Option<Vec<PlannedService>>, Fault> {
    if plan["feasible"] == false {
        let cause = "is the result of an objective that could not be met, and has no allocation";
        return Err(Fault::new(cause));
    }
    let Some(services) = plan["services"].as_array() else { return Ok(None) };
    version::check(plan["version"].as_u64(), PLAN_VERSION).map_err(Fault::new)?;
    if services.is_empty() {
        return Err(Fault::new("is a plan with no services"));
    }
    services.iter().enumerate().map(planned_service).collect::<Result<_, _>>().map(Some)
}

fn planned_service((index, service): (usize, &Value)) -> Result<PlannedService, Fault> {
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
    let count = |key: &str| {
        let count = service[key].as_u64().and_then(|it| u32::try_from(it).ok());
        match count.filter(|it| (1..=MAX_SLOTS).contains(it)) {
            None if !service[key].is_null() => Err(fault(format!(
                "{key} of {name:?} must be a whole number from 1 to {MAX_SLOTS}"
            ))),
            count => Ok(count),
        }
    };
    let ceiling = match &service["burst_cpu"] {
        Value::Null => cpu,
        given => {
            quantity_of(given).filter(|it| (cpu..=MAX_POD_CPU).contains(it)).ok_or_else(|| {
                fault(format!("burst_cpu of {name:?} must be from its cpu to {MAX_POD_CPU} cores"))
            })?
        }
    };
    let pods = Pods { replicas: replicas as u32, request: Cores(cpu), limit: Some(Cores(ceiling)) };
    Ok(PlannedService {
        name: name.into(),
        pods,
        slots: count("slots")?,
        cores: count("runtime_cores")?,
    })
}
