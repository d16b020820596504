//! Kubernetes quantities as numbers.

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

/// The quantity in its base unit, cores or bytes. `None` if it is negative or malformed.
pub fn amount(quantity: &Quantity) -> Option<f64> {
    tailfit_inputs::quantity::parse(&quantity.0)
}
