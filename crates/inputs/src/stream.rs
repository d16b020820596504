//! Buffered streams of bytes, and the one place where their encoding is decoded.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

/// The largest file that is read into memory whole. Only traces are streamed.
pub(crate) const MAX_WHOLE_BYTES: u64 = 256 << 20;
pub(crate) const ZSTD_MAGIC: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];

pub(crate) type Stream<'a> = Box<dyn BufRead + 'a>;

pub(crate) fn buffered<'a>(reader: impl Read + 'a) -> Stream<'a> {
    Box::new(BufReader::with_capacity(1 << 16, reader))
}

/// Up to `count` leading bytes, and the stream with those bytes still in it.
pub(crate) fn peek(mut stream: Stream<'_>, count: usize) -> io::Result<(Vec<u8>, Stream<'_>)> {
    let mut head = Vec::with_capacity(count);
    stream.by_ref().take(count as u64).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(stream))))
}

/// Removes a byte-order mark, and turns UTF-16 that has one into UTF-8. Other bytes pass unchanged.
pub(crate) fn as_utf8(stream: Stream<'_>) -> Stream<'_> {
    buffered(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(stream))
}

/// `reader`, with the size of each read passed to `meter`. An error from `meter` ends the reading.
pub(crate) fn metered<'a>(
    reader: impl Read + 'a,
    meter: impl FnMut(u64) -> io::Result<()> + 'a,
) -> Stream<'a> {
    buffered(Metered(reader, meter))
}

struct Metered<R, F>(R, F);

impl<R: Read, F: FnMut(u64) -> io::Result<()>> Read for Metered<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.0.read(buffer)?;
        (self.1)(bytes as u64).map(|()| bytes)
    }
}
