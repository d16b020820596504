//! The twin at light load, with the recorded stalls left in, against the recorded latencies.

use anyhow::{Context, Result};
use tailfit_core::{Cores, Percentile, Pods, Rps};
use tailfit_services::check::Check;
use tailfit_services::{Limits, System};

use crate::apps::Data;
use crate::table::{print_header, signed};

const LIGHT_LOAD: Rps = Rps(2.0);

pub fn run(data: &Data) -> Result<()> {
    print_header(&["Traces", "Percentile", "Recorded", "Twin", "Difference"]);
    let (boutique, hotel) = (data.boutique_recording()?.0, data.hotel_recording()?);
    for (name, recording) in [("Boutique", boutique), ("Hotel", hotel)] {
        let mut app = recording.app.clone();
        app.keep_stalls(|_| true);
        let system = System::new(app, vec![Some(Limits::DEFAULT); recording.app.services.len()]);
        let allocation = system.allocate(|_, _| Pods::guaranteed(1, Cores(1.0)));
        let run = Check::new(&system, LIGHT_LOAD, &[])?.run(&allocation, 0);
        for percentile in [Percentile::P50, Percentile::P95, Percentile::P99] {
            let recorded = recording.latency(percentile);
            let twin = run.served_latency(&system.app.front_door(), percentile);
            let twin = twin.context("nothing was served")?;
            let difference = signed(twin / recorded - 1.0);
            println!("| {name} | {percentile} | {recorded} | {twin} | {difference} |");
        }
    }
    Ok(())
}
