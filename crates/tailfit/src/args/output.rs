//! The flags that shape a result.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

#[derive(Args)]
pub struct Report {
    /// Also write a report: one HTML file, which needs no network
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    pub report: Option<PathBuf>,
}

#[derive(Args)]
pub struct Seed {
    /// The same seed gives the same result
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = None::<&str>)]
    pub seed: u64,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Table,
    Json,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct FormatArgs {
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    /// Short for -o json
    #[arg(long, conflicts_with = "output")]
    json: bool,
}

impl FormatArgs {
    pub fn get(&self) -> Format {
        if self.json { Format::Json } else { self.output }
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum PlanFormat {
    Table,
    Json,
    Patch,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct PlanFormatArgs {
    /// How to print the plan. A patch is for kubectl or Kustomize
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: PlanFormat,
    /// Short for -o json
    #[arg(long, conflicts_with = "output")]
    json: bool,
}

impl PlanFormatArgs {
    pub fn get(&self) -> PlanFormat {
        if self.json { PlanFormat::Json } else { self.output }
    }
}
