//! Writes records to standard output, spread over time as a job's input would be.

use std::io::{BufWriter, Write};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use clap::{Args, ValueEnum};
use tailfit_core::hash;

const TEXT_BYTES: usize = 992;
const TICK: Duration = Duration::from_millis(500);
const BURST_EVERY_S: f64 = 9.0;
/// How long a stalled source is waited for.
const STALL_TIMEOUT: Duration = Duration::from_secs(40);

#[derive(Args)]
pub struct Feed {
    /// A record, with KEY and TEXT where those go
    #[arg(long, default_value = "KEY TEXT")]
    form: String,
    /// How many records to write, of about a kilobyte each
    #[arg(long, env)]
    records: u32,
    /// Over how many seconds to write them
    #[arg(long, env, value_parser = clap::value_parser!(u32).range(1..=3600))]
    lifetime: u32,
    /// How many different keys they have
    #[arg(long, env, value_parser = clap::value_parser!(u64).range(1..))]
    keys: u64,
    /// Draw each key at random, rather than take them in turn
    #[arg(long, env)]
    shuffled: bool,
    #[arg(long, env, default_value = "steady")]
    pace: Pace,
    /// How the input fails at its end
    #[arg(long = "mishap", env = "MISHAP", default_value = "none")]
    failure: Failure,
}

#[derive(Clone, Copy, ValueEnum)]
enum Pace {
    Steady,
    Bursts,
    Rising,
    Falling,
}

#[derive(Clone, Copy, ValueEnum)]
enum Failure {
    None,
    /// A record that is not in the form
    Garbage,
    /// Silence, and then an error
    Stall,
}

impl Pace {
    /// The share of the records that are due.
    fn due(self, seconds: f64, lifetime: f64) -> f64 {
        let share = seconds / lifetime;
        match self {
            Self::Steady => share,
            Self::Bursts => (seconds / BURST_EVERY_S).ceil() * BURST_EVERY_S / lifetime,
            Self::Rising => share * share,
            Self::Falling => share.sqrt(),
        }
    }
}

pub fn run(feed: &Feed) -> Result<()> {
    let (started, mut out, mut sent) =
        (Instant::now(), BufWriter::new(std::io::stdout().lock()), 0);
    while sent < u64::from(feed.records) {
        let due = feed.pace.due(started.elapsed().as_secs_f64(), feed.lifetime.into()).min(1.0);
        while (sent as f64) < due * f64::from(feed.records) {
            let key = if feed.shuffled { hash::mix(sent, 0) } else { sent } % feed.keys;
            let text = format!("{:016x}", hash::mix(sent, 1)).repeat(TEXT_BYTES / 16);
            writeln!(out, "{}", feed.form.replace("KEY", &key.to_string()).replace("TEXT", &text))?;
            sent += 1;
        }
        out.flush()?;
        std::thread::sleep(TICK);
    }
    match feed.failure {
        Failure::None => Ok(()),
        Failure::Garbage => {
            Ok(writeln!(out, "<html>502 Bad Gateway</html>;").and_then(|()| out.flush())?)
        }
        Failure::Stall => {
            std::thread::sleep(STALL_TIMEOUT);
            bail!("the source has timed out")
        }
    }
}
