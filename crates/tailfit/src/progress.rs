//! Progress on standard error: a bar on a terminal, and plain lines in a log.

use std::io::IsTerminal;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use tailfit_core::Millis;
use tailfit_core::progress::{Progress, SOLVING, during};

use crate::output::note;

/// How many times a log hears of a long stage.
const LOG_LINES: u64 = 4;

#[derive(Default)]
pub struct Reporter {
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    current: Option<(&'static str, Instant, ProgressBar)>,
    logged: Vec<&'static str>,
    longest_solve: Duration,
}

impl Reporter {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn longest_solve(&self) -> Millis {
        Millis::from_seconds(self.state().longest_solve.as_secs_f64())
    }
}

impl Reporter {
    fn announce(&self, label: &'static str, steps: usize) {
        let mut state = self.state();
        let template = if steps > 0 { "{msg} {bar:30} {percent}%" } else { "{msg}" };
        let style =
            ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::new(steps as u64).with_style(style).with_message(label);
        bar.tick();
        if !std::io::stderr().is_terminal() && !state.logged.contains(&label) {
            state.logged.push(label);
            note(label);
        }
        state.current = Some((label, Instant::now(), bar));
    }

    /// Runs `work` as the only stage of a new reporter.
    pub fn during<T>(
        label: &'static str,
        steps: usize,
        work: impl FnOnce(&dyn Progress) -> T,
    ) -> T {
        let reporter = Self::default();
        during(&reporter, label, steps, || work(&reporter))
    }
}

impl Progress for Reporter {
    fn begin(&self, title: &'static str, steps: usize) {
        self.announce(title, steps);
    }

    fn step(&self) {
        let Some((stage, started, bar)) = &self.state().current else { return };
        bar.inc(1);
        let (done, all) = (bar.position(), bar.length().unwrap_or(0));
        let is_milestone = done < all && done % all.div_ceil(LOG_LINES) == 0;
        if is_milestone && bar.is_hidden() && started.elapsed() > Duration::from_secs(5) {
            note(&format!("{stage}: {}%", 100 * done / all));
        }
    }

    fn end(&self) {
        let mut state = self.state();
        let Some((stage, started, bar)) = state.current.take() else { return };
        if stage == SOLVING {
            state.longest_solve = state.longest_solve.max(started.elapsed());
        }
        bar.finish_and_clear();
    }
}
