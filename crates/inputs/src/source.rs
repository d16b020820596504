//! Where a reader's bytes come from: a file, a folder, standard input or memory.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::decompress::decompressed;
use crate::error::{Fault, InputError};
use crate::stream::{MAX_WHOLE_BYTES, Stream, ZSTD_MAGIC, as_utf8, buffered, peek};

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];

/// Something to read.
#[derive(Clone, Debug)]
pub enum Source {
    /// A file or a folder.
    Path(PathBuf),
    /// Standard input.
    Stdin,
    /// Bytes already in memory.
    Memory {
        /// What to call them in messages.
        name: String,
        /// The content.
        bytes: Vec<u8>,
    },
}

impl From<&Path> for Source {
    fn from(path: &Path) -> Self {
        if path.as_os_str() == "-" { Self::Stdin } else { Self::Path(path.into()) }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => path.display().fmt(f),
            Self::Stdin => f.write_str("standard input"),
            Self::Memory { name, .. } => f.write_str(name),
        }
    }
}

impl Source {
    /// Bytes in memory, under a name.
    pub fn memory(name: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Self {
        Self::Memory { name: name.into(), bytes: bytes.into() }
    }

    /// For a folder, the files below it in order of name, without hidden ones.
    pub(crate) fn folder_files(&self) -> Result<Option<Vec<Source>>, InputError> {
        let path = match self {
            Self::Path(path) if path.is_dir() => path,
            _ => return Ok(None),
        };
        let mut files = Vec::new();
        list_files(path, &mut files).map_err(|error| Fault::from(error).in_file(self))?;
        files.sort();
        Ok(Some(files.into_iter().map(Self::Path).collect()))
    }

    /// The decompressed bytes.
    pub(crate) fn open(&self) -> Result<Stream<'_>, Fault> {
        let raw: Stream<'_> = match self {
            Self::Path(path) => buffered(File::open(path)?),
            Self::Stdin => buffered(io::stdin()),
            Self::Memory { bytes, .. } => Box::new(bytes.as_slice()),
        };
        let (head, raw) = peek(raw, ZSTD_MAGIC.len())?;
        Ok(if head.starts_with(GZIP_MAGIC) {
            decompressed(raw, |it| Ok(flate2::bufread::MultiGzDecoder::new(it)))?
        } else if head == ZSTD_MAGIC {
            decompressed(raw, zstd::Decoder::with_buffer)?
        } else {
            raw
        })
    }

    /// Gives the whole text to `parse`, and names this source in any error.
    pub(crate) fn parse_text<T>(
        &self,
        parse: impl FnOnce(&str) -> Result<T, Fault>,
    ) -> Result<T, InputError> {
        self.text().and_then(|text| parse(&text)).map_err(|fault| fault.in_file(self))
    }

    fn any_text(&self) -> Result<String, Fault> {
        Ok(String::from_utf8_lossy(&read_whole(as_utf8(self.open()?))?).into_owned())
    }

    pub(crate) fn is_blank(&self) -> bool {
        self.any_text().is_ok_and(|it| it.trim().is_empty())
    }

    fn text(&self) -> Result<String, Fault> {
        Some(self.any_text()?).filter(|it| !it.trim().is_empty()).ok_or(Fault::new("is empty"))
    }

    /// The whole text, for a reader in another crate.
    pub fn whole_text(&self) -> Result<String, InputError> {
        self.text().map_err(|fault| fault.in_file(self))
    }

    /// The whole content, decompressed.
    pub fn bytes(&self) -> Result<Vec<u8>, InputError> {
        self.open().and_then(read_whole).map_err(|fault| fault.in_file(self))
    }
}

fn read_whole(stream: Stream<'_>) -> Result<Vec<u8>, Fault> {
    let mut bytes = Vec::new();
    stream.take(MAX_WHOLE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_WHOLE_BYTES {
        return Err(Fault::new(format!("is larger than {} MiB", MAX_WHOLE_BYTES >> 20)));
    }
    Ok(bytes)
}

fn list_files(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_name().to_string_lossy().starts_with('.') {
            continue;
        }
        // Links to folders are not followed, since they can form a loop.
        if entry.file_type()?.is_dir() {
            list_files(&entry.path(), files)?;
        } else if entry.path().is_file() {
            files.push(entry.path());
        }
    }
    Ok(())
}
