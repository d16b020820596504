//! Progress on standard error: a bar on a terminal, and plain lines in a log.

use std::io::IsTerminal;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use tailfit_core::Millis;
use tailfit_core::progress::{Progress, SOLVING, during};

use crate::output::note;

/// In a log, a long stage reports its progress in this many parts.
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

/// Runs `work` as the only stage of a new reporter.
pub fn stage<T>(title: &'static str, steps: usize, work: impl FnOnce(&dyn Progress) -> T) -> T {
    let reporter = Reporter::default();
    during(&reporter, title, steps, || work(&reporter))
}

impl Reporter {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn longest_solve(&self) -> Millis {
        Millis::from_seconds(self.state().longest_solve.as_secs_f64())
    }
}

impl Progress for Reporter {
    fn begin(&self, title: &'static str, steps: usize) {
        let mut state = self.state();
        let template = if steps > 0 { "{msg} {bar:30} {percent}%" } else { "{msg}" };
        let style =
            ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::new(steps as u64).with_style(style).with_message(title);
        bar.tick();
        if !std::io::stderr().is_terminal() && !state.logged.contains(&title) {
            state.logged.push(title);
            note(title);
        }
        state.current = Some((title, Instant::now(), bar));
    }

    fn step(&self) {
        let Some((title, started, bar)) = &self.state().current else { return };
        bar.inc(1);
        let (done, all) = (bar.position(), bar.length().unwrap_or(0));
        let is_milestone = done < all && done % all.div_ceil(LOG_LINES) == 0;
        if is_milestone && bar.is_hidden() && started.elapsed() > Duration::from_secs(5) {
            note(format!("{title}: {}%", 100 * done / all));
        }
    }

    fn end(&self) {
        let mut state = self.state();
        let Some((title, started, bar)) = state.current.take() else { return };
        if title == SOLVING {
            state.longest_solve = state.longest_solve.max(started.elapsed());
        }
        bar.finish_and_clear();
    }
}
