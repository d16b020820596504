//! Files, which are written whole or not at all.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tailfit_inputs::Source;
use tempfile::TempPath;

/// As the name of a model's file, it means the model that comes with tailfit.
pub const SHIPPED: &str = "shipped";
const MOST_LINKS: usize = 40;

/// Reads a model of any kind.
pub fn open_model<T, E: Into<anyhow::Error>>(
    path: &Path,
    read: fn(&[u8]) -> Result<T, E>,
) -> Result<T> {
    let bytes = Source::from(path).bytes()?;
    read(&bytes).map_err(Into::into).with_context(|| path.display().to_string())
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
    tempfile::tempfile_in(folder_of(&destination(path)?)).map_err(|it| unwritable(path, &it))?;
    Ok(())
}

/// Makes a folder, and checks that `names` can be written in it. They must not exist yet, since they
/// could be the user's own files.
pub fn prepare_folder(folder: &Path, names: &[&str], flag: &str) -> Result<()> {
    make_folder(folder)?;
    for path in names.iter().map(|name| folder.join(name)) {
        ensure!(!path.exists(), "{}: exists; choose another folder for {flag}", path.display());
        check_writable(&path, [])?;
    }
    Ok(())
}

pub fn make_folder(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)
        .with_context(|| format!("{}: cannot make the folder", folder.display()))
}

/// The file that `path` leads to. Saving replaces a file, so it must not be a link or a device.
fn destination(path: &Path) -> Result<PathBuf> {
    let name = path.display();
    ensure!(!path.is_dir(), "{name}: is a folder, and a file's name is needed");
    let is_usable = path.is_file() || !path.exists();
    ensure!(is_usable, "{name}: is a device or a pipe, and a file's name is needed");
    // A link may lead to a file that is still to be made.
    let follow = |link: &PathBuf| Some(folder_of(link).join(link.read_link().ok()?));
    let mut links = std::iter::successors(Some(path.to_owned()), follow).take(MOST_LINKS);
    let file = links.find(|it| !it.is_symlink());
    file.with_context(|| format!("{name}: is a link that leads to itself"))
}

pub fn save(path: &Path, bytes: &[u8]) -> Result<()> {
    let real = destination(path)?;
    let write = || -> io::Result<()> {
        let folder = folder_of(&real);
        let file = write_unnamed(folder, bytes).unwrap_or_else(|| write_named(folder, bytes))?;
        if let Ok(old) = real.metadata() {
            fs::set_permissions(&file, old.permissions())?;
        }
        // The temporary file has an absolute name, and a relative one may be on another mount.
        Ok(file.persist(std::path::absolute(&real)?)?)
    };
    write().map_err(|error| unwritable(path, &error))
}

/// The file gets a name only once it is complete, so a killed process leaves no partial file.
/// `None` if the system does not support that.
#[cfg(target_os = "linux")]
fn write_unnamed(folder: &Path, bytes: &[u8]) -> Option<io::Result<TempPath>> {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat, open};
    let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
    let mut file = fs::File::from(open(folder, flags, Mode::from(0o666)).ok()?);
    if let Err(error) = file.write_all(bytes).and_then(|()| file.sync_all()) {
        return Some(Err(error));
    }
    let unnamed = format!("/proc/self/fd/{}", file.as_raw_fd());
    let link = |path: &Path| Ok(linkat(CWD, &unnamed, CWD, path, AtFlags::SYMLINK_FOLLOW)?);
    tempfile::Builder::new().make_in(folder, link).ok().map(|it| Ok(it.into_temp_path()))
}

#[cfg(not(target_os = "linux"))]
fn write_unnamed(_: &Path, _: &[u8]) -> Option<io::Result<TempPath>> {
    None
}

fn write_named(folder: &Path, bytes: &[u8]) -> io::Result<TempPath> {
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
