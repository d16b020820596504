//! The steps from traces and metrics to a model, a plan and a patch.
