//! Keeps a compressed stream from expanding without end.

use std::cell::Cell;
use std::io::{self, Read};
use std::rc::Rc;

use crate::stream::{MAX_WHOLE_BYTES, Stream, buffered};

/// Real traces compress some 10 to 50 times.
const MAX_EXPANSION: u64 = 1000;

/// A stream that counts its bytes.
struct Counted<R>(R, Rc<Cell<u64>>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|bytes| self.1.set(self.1.get() + *bytes as u64))
    }
}

/// What a decoder gives, and the bytes that it has taken.
struct ExpansionLimit<R>(Counted<R>, Rc<Cell<u64>>);

impl<R: Read> Read for ExpansionLimit<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.0.1.get() > MAX_WHOLE_BYTES + MAX_EXPANSION * self.1.get() {
            return Err(io::Error::other(format!(
                "it expands over {MAX_EXPANSION} times; if it is sound, decompress it first"
            )));
        }
        self.0.read(buffer)
    }
}

/// `compressed` through a decoder that may not expand it without end.
pub(crate) fn decompressed<'a, R: Read + 'a>(
    compressed: Stream<'a>,
    decoder: impl FnOnce(Stream<'a>) -> io::Result<R>,
) -> io::Result<Stream<'a>> {
    let taken = Rc::<Cell<u64>>::default();
    let decoder = decoder(buffered(Counted(compressed, taken.clone())))?;
    Ok(buffered(ExpansionLimit(Counted(decoder, Rc::default()), taken)))
}
