//! Stops reading a stream that has many bytes and no span, as a compression bomb does.

use std::cell::Cell;
use std::io::{self, BufRead, Read};
use std::rc::Rc;

const MAX_BYTES_WITHOUT_SPAN: usize = 128 << 20;

/// The bytes read since the last span.
#[derive(Clone, Default)]
pub(super) struct ReadLimit(Rc<Cell<usize>>);

pub(super) struct Limited<R>(R, ReadLimit);

impl ReadLimit {
    pub fn reset(&self) {
        self.0.set(0);
    }

    pub fn apply<R>(&self, stream: R) -> Limited<R> {
        Limited(stream, self.clone())
    }

    fn count(&self, bytes: usize) {
        self.0.set(self.0.get() + bytes);
    }

    fn check(&self) -> io::Result<()> {
        let cause = || {
            io::Error::other(format!(
                "it has over {} MiB of data with no span",
                MAX_BYTES_WITHOUT_SPAN >> 20
            ))
        };
        if self.0.get() > MAX_BYTES_WITHOUT_SPAN { Err(cause()) } else { Ok(()) }
    }
}

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.check()?;
        self.0.read(buffer).inspect(|bytes| self.1.count(*bytes))
    }
}

impl<R: BufRead> BufRead for Limited<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.1.check()?;
        self.0.fill_buf()
    }

    fn consume(&mut self, bytes: usize) {
        self.1.count(bytes);
        self.0.consume(bytes);
    }
}
