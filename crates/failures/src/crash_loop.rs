//! Says whether a container that has just failed will keep failing, and what to change.

use tailfit_core::{COMPLETED, MINUTE, Mebibytes, Millis, OUT_OF_MEMORY, Restarts};

use crate::life::Growth;

/// A container that is killed for memory this soon after its start needs more than its limit just to start.
const START: Millis = Millis::from_seconds(120.0);
/// A run has outlived the failed one once it is this many times as old, and a margin for late metrics more.
const OUTLIVED: f64 = 2.0;
const MARGIN: Millis = Millis::from_seconds(15.0);
/// After a single failure with no known cause, this long a run counts as a recovery.
const SETTLED: Millis = Millis::from_seconds(300.0);
/// The kubelet restarts at once the first time. Its wait then doubles from the first of these to the second.
const BACK_OFF: [Millis; 2] = [Millis::from_seconds(10.0), Millis::from_seconds(300.0)];
/// A shell's exit codes for a command that it cannot run or find.
const NO_COMMAND: [i32; 2] = [126, 127];
/// The exit codes of SIGKILL and SIGTERM, with which the kubelet ends a container that fails a probe.
const SIGNALLED: [i32; 2] = [137, 143];

/// What will come of restarting a container.
#[derive(Clone, Debug, PartialEq)]
pub enum Outlook {
    /// Restarts will keep failing.
    KeepsFailing(CrashLoop),
    /// Its present run has outlived the one that failed.
    Recovered,
    /// It has failed once, in a way that may pass.
    Undecided,
}

/// Why restarts will keep failing.
#[derive(Clone, Debug, PartialEq)]
pub struct CrashLoop {
    /// One of `command`, `memory-limit`, `leak`, `heap`, `exits`, `probe` and `error`.
    pub cause: &'static str,
    /// What happened and what to change, in sentences.
    pub advice: String,
}

impl Outlook {
    /// `growth` is that of the run that failed last.
    pub(crate) fn of(restarts: &Restarts, growth: Option<Growth>) -> Self {
        let Restarts { now, is_down, .. } = *restarts;
        let (life, failures) = (last_life(restarts), restarts.times.len() + usize::from(is_down));
        let age = restarts.times.last().filter(|_| !is_down).map(|it| now - *it);
        let has_outlived = age.zip(life).is_some_and(|(age, life)| age > life * OUTLIVED + MARGIN);
        match cause(restarts, growth, life, failures) {
            _ if has_outlived => Self::Recovered,
            Some((cause, advice)) => Self::KeepsFailing(CrashLoop { cause, advice }),
            None if age.is_some_and(|it| it > SETTLED) => Self::Recovered,
            None => Self::Undecided,
        }
    }

    /// As JSON names it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::KeepsFailing(_) => "keeps-failing",
            Self::Recovered => "recovered",
            Self::Undecided => "undecided",
        }
    }

    /// If restarts will keep failing.
    pub fn crash_loop(&self) -> Option<&CrashLoop> {
        match self {
            Self::KeepsFailing(found) => Some(found),
            _ => None,
        }
    }
}

/// At most how long the run that failed last has lived. `None` if it began before the restarts that are known.
fn last_life(restarts: &Restarts) -> Option<Millis> {
    let starts = Vec::from_iter(restarts.first_start.iter().chain(&restarts.times).copied());
    match starts[..] {
        [.., began] if restarts.is_down => Some(restarts.now - began),
        [.., began, next] => {
            let doublings = restarts.times.len().checked_sub(2);
            let wait = doublings.map_or(Millis::ZERO, |it| {
                (BACK_OFF[0] * 2_f64.powi(it.min(9) as i32)).min(BACK_OFF[1])
            });
            Some((next - began - wait).max(Millis::ZERO))
        }
        _ => None,
    }
}

fn cause(
    restarts: &Restarts,
    growth: Option<Growth>,
    life: Option<Millis>,
    failures: usize,
) -> Option<(&'static str, String)> {
    let Restarts { exit_code, limit, .. } = *restarts;
    let has_code = |codes: [i32; 2]| exit_code.is_some_and(|it| codes.contains(&it));
    let (is_repeated, is_leak) = (failures > 1, growth.is_some_and(|it| it.is_leak));
    let its_limit = limit.map_or(String::new(), |Mebibytes(it)| format!(" of {it:.0}Mi"));
    let code = exit_code.map_or(String::new(), |it| format!(" with the exit code {it}"));
    let times = format!("{failures} times within {:.0} minutes", Restarts::WINDOW / MINUTE);
    let (cause, advice) = match restarts.reason.as_str() {
        reason if reason == "StartError" || has_code(NO_COMMAND) => {
            ("command", "Its command cannot be run. Check command and args against the image, and the file's permissions.".into())
        }
        OUT_OF_MEMORY if is_leak => ("leak", format!(
            "Its memory grew until it was killed at its limit{its_limit}, and will do so again. Find the leak, or bound its cache. A higher limit only buys time."
        )),
        OUT_OF_MEMORY if is_repeated || life.is_some_and(|it| it < START) => {
            ("memory-limit", format!("It needs more memory than its limit{its_limit}. Raise the limit, or make it load less at once. If it leaks, that only buys time."))
        }
        "Error" if growth.is_some_and(|it| it.is_out_of_heap(limit)) => (
            "heap",
            "Its memory grew until it failed, as when a runtime's heap is full. Find the leak, or raise the heap's own limit, such as -Xmx or --max-old-space-size.".into(),
        ),
        _ if !is_repeated => return None,
        COMPLETED => ("exits", format!(
            "It has exited without an error {times}, and is restarted each time. Keep its process in the foreground, or run it as a Job."
        )),
        _ if has_code(SIGNALLED) => ("probe", format!(
            "It was stopped {times}{code}, as when a liveness or startup probe fails. Check the probe's port and path, and give it longer to start."
        )),
        _ => ("error", format!(
            "It has failed {times}{code}. Its configuration, its input or a dependency is wrong, and kubectl logs --previous says which."
        )),
    };
    Some((cause, advice))
}
