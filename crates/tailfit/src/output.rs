//! Results to standard output, notes to standard error, and files written whole or not at all.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use tailfit_core::Warning;
use tailfit_report::Warned;
use tempfile::TempPath;

use crate::args::Format;
use crate::text::{Text, printable};

/// Prints a result as JSON or as `text` has it. Warnings go to standard error either way.
pub fn show<T: Serialize>(
    format: Format,
    result: &T,
    warnings: &[Warning],
    text: impl FnOnce(&T) -> Text,
) -> Result<()> {
    warn(warnings);
    match format {
        Format::Json => {
            print(&(serde_json::to_string_pretty(&Warned { result, warnings })? + "\n"))
        }
        Format::Table => print(&text(result).finish()),
    }
}

pub fn warn(warnings: &[Warning]) {
    warnings.iter().for_each(|warning| note(&format!("warning: {}", warning.message)));
}

/// A reader that has gone, as `head` does, is no error.
pub fn print(text: &str) -> Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(error).context("cannot write the result")
        }
        _ => Ok(()),
    }
}

pub fn note(line: &str) {
    // With standard error gone there is nowhere left to complain.
    let _ = writeln!(io::stderr(), "{}", printable(line));
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Fails now, rather than after the long work whose result would go to `path`.
pub fn check_writable<'a>(
    path: &Path,
    inputs: impl IntoIterator<Item = &'a PathBuf>,
) -> Result<()> {
    let own = path.canonicalize().ok();
    let is_input =
        own.is_some() && inputs.into_iter().any(|input| input.canonicalize().ok() == own);
    ensure!(!is_input, "{}: is an input of this command, and would be lost", path.display());
    ensure!(!path.is_dir(), "{}: is a folder, and a file's name is needed", path.display());
    tempfile::tempfile_in(folder_of(path)).map(drop).map_err(|error| unwritable(path, &error))
}

pub fn save(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        let file = match nameless_first(folder_of(path), bytes) {
            Some(written) => written?,
            None => named_at_once(folder_of(path), bytes)?,
        };
        // The temporary file has an absolute name, and a relative one may be on another mount.
        Ok(file.persist(std::path::absolute(path)?)?)
    };
    write().map_err(|error| unwritable(path, &error))
}

/// The file gets a name only once it is whole, so that not even a kill leaves a part of it. `None`
/// where the system cannot do that.
#[cfg(target_os = "linux")]
fn nameless_first(folder: &Path, bytes: &[u8]) -> Option<io::Result<TempPath>> {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat, open};
    let mut file = std::fs::File::from(
        open(folder, OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC, Mode::from(0o666)).ok()?,
    );
    if let Err(error) = file.write_all(bytes).and_then(|()| file.sync_all()) {
        return Some(Err(error));
    }
    let link = |path: &Path| {
        Ok(linkat(
            CWD,
            format!("/proc/self/fd/{}", file.as_raw_fd()),
            CWD,
            path,
            AtFlags::SYMLINK_FOLLOW,
        )?)
    };
    tempfile::Builder::new().make_in(folder, link).ok().map(|it| Ok(it.into_temp_path()))
}

#[cfg(not(target_os = "linux"))]
fn nameless_first(_: &Path, _: &[u8]) -> Option<io::Result<TempPath>> {
    None
}

fn named_at_once(folder: &Path, bytes: &[u8]) -> io::Result<TempPath> {
    let mut builder = tempfile::Builder::new();
    // A temporary file is private by default; this lets the umask decide, as for any new file.
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    let mut file = builder.tempfile_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    Ok(file.into_temp_path())
}

fn unwritable(path: &Path, error: &io::Error) -> anyhow::Error {
    match error.kind() {
        io::ErrorKind::NotFound => anyhow::anyhow!("{}: its folder does not exist", path.display()),
        kind => anyhow::anyhow!("{}: cannot be written: {kind}", path.display()),
    }
}
