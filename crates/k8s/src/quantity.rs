//! Kubernetes quantities as numbers.

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use tailfit_core::Cores;

/// The quantity in its base unit, cores or bytes. `None` if it is negative or malformed.
pub fn amount(quantity: &Quantity) -> Option<f64> {
    tailfit_inputs::quantity::parse(&quantity.0)
}

/// In whole millicores, as Kubernetes stores CPU.
pub fn rounded(cpu: Cores) -> Cores {
    Cores::from_millicores(cpu.millicores())
}
