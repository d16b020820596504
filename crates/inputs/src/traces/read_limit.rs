//! Ends the reading of a stream that goes on and on with no span, as a compression bomb does.

use std::cell::Cell;
use std::io::{self, BufRead, Read};
use std::rc::Rc;

const MOST_BYTES: usize = 128 << 20;

/// The bytes read since the last span.
#[derive(Clone, Default)]
pub(super) struct Patience(Rc<Cell<usize>>);

pub(super) struct Watched<R>(R, Patience);

impl Patience {
    pub fn renew(&self) {
        self.0.set(0);
    }

    pub fn watch<R>(&self, stream: R) -> Watched<R> {
        Watched(stream, self.clone())
    }

    fn spend(&self, bytes: usize) {
        self.0.set(self.0.get() + bytes);
    }

    fn check(&self) -> io::Result<()> {
        let cause = || {
            io::Error::other(format!("it goes on for over {} MiB with no span", MOST_BYTES >> 20))
        };
        if self.0.get() > MOST_BYTES { Err(cause()) } else { Ok(()) }
    }
}

impl<R: Read> Read for Watched<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.check()?;
        self.0.read(buffer).inspect(|bytes| self.1.spend(*bytes))
    }
}

impl<R: BufRead> BufRead for Watched<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.1.check()?;
        self.0.fill_buf()
    }

    fn consume(&mut self, bytes: usize) {
        self.1.spend(bytes);
        self.0.consume(bytes);
    }
}
