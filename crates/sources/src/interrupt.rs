//! Turns termination signals into a flag, so that long work can clean up before it exits.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

/// The status with which a shell reports Ctrl-C.
const INTERRUPTED: i32 = 130;

/// The number of live [`Interrupt`]s. A signal handler cannot be removed, so when this is zero the
/// handler exits the process itself.
static LISTENING: AtomicUsize = AtomicUsize::new(0);

/// Whether the user has asked to stop. The default is never raised.
#[derive(Default)]
pub struct Interrupt(Option<Arc<AtomicBool>>);

impl Interrupt {
    /// Until the result is dropped, SIGINT, SIGTERM and SIGHUP raise the flag and do not end the
    /// process.
    pub fn on_signals() -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let mut signals = runtime.block_on(async { Signals::new() })?;
        let raised = Arc::new(AtomicBool::new(false));
        let flag = raised.clone();
        LISTENING.fetch_add(1, Ordering::SeqCst);
        std::thread::spawn(move || {
            loop {
                runtime.block_on(signals.next());
                if LISTENING.load(Ordering::SeqCst) == 0 {
                    std::process::exit(INTERRUPTED);
                }
                flag.store(true, Ordering::SeqCst);
            }
        });
        Ok(Self(Some(raised)))
    }

    /// Whether a signal has come.
    pub fn is_raised(&self) -> bool {
        self.0.as_ref().is_some_and(|raised| raised.load(Ordering::SeqCst))
    }
}

impl Drop for Interrupt {
    fn drop(&mut self) {
        LISTENING.fetch_sub(self.0.is_some().into(), Ordering::SeqCst);
    }
}

#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 3]);

#[cfg(unix)]
impl Signals {
    fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        let [interrupt, terminate, hangup] =
            [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()].map(signal);
        Ok(Self([interrupt?, terminate?, hangup?]))
    }

    async fn next(&mut self) {
        let [interrupt, terminate, hangup] = &mut self.0;
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {}, _ = hangup.recv() => {} }
    }
}

#[cfg(not(unix))]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(not(unix))]
impl Signals {
    fn new() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
