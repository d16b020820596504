//! Decompression with a limit, against compression bombs.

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

/// A decoder's counted output, and the count of the compressed bytes that it has read.
struct ExpansionLimit<R>(Counted<R>, Rc<Cell<u64>>);

impl<R: Read> Read for ExpansionLimit<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.0.1.get() > MAX_WHOLE_BYTES + MAX_EXPANSION * self.1.get() {
            return Err(io::Error::other(format!(
                "it expands over {MAX_EXPANSION} times when decompressed; if you trust it, decompress it first"
            )));
        }
        self.0.read(buffer)
    }
}

/// Reads `compressed` through `decoder`, and fails if it expands too much.
pub(crate) fn decompressed<'a, R: Read + 'a>(
    compressed: Stream<'a>,
    decoder: impl FnOnce(Stream<'a>) -> io::Result<R>,
) -> io::Result<Stream<'a>> {
    let taken = Rc::<Cell<u64>>::default();
    let decoder = decoder(buffered(Counted(compressed, taken.clone())))?;
    Ok(buffered(ExpansionLimit(Counted(decoder, Rc::default()), taken)))
}
