//! Decompression with a limit, against compression bombs.

use std::cell::Cell;
use std::io::{self, Read};
use std::rc::Rc;

use crate::stream::{MAX_WHOLE_BYTES, Stream, metered};

/// Real traces compress some 10 to 50 times.
const MAX_EXPANSION: u64 = 1000;

/// Reads `compressed` through `decoder`, and fails if it expands too much.
pub(crate) fn decompressed<'a, R: Read + 'a>(
    compressed: Stream<'a>,
    decoder: impl FnOnce(Stream<'a>) -> io::Result<R>,
) -> io::Result<Stream<'a>> {
    let bytes_in = Rc::new(Cell::new(0));
    let counter = bytes_in.clone();
    let decoder = decoder(metered(compressed, move |bytes| {
        counter.update(|it| it + bytes);
        Ok(())
    }))?;
    let mut bytes_out = 0;
    Ok(metered(decoder, move |bytes| {
        bytes_out += bytes;
        if bytes_out <= MAX_WHOLE_BYTES + MAX_EXPANSION * bytes_in.get() {
            return Ok(());
        }
        let advice = "if you trust it, decompress it first";
        Err(io::Error::other(format!("it expands over {MAX_EXPANSION} times; {advice}")))
    }))
}
