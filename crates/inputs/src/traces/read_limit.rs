//! Stops reading a stream that has many bytes and no span, as a compression bomb does.

use std::cell::Cell;
use std::io;
use std::rc::Rc;

use crate::stream::{Stream, metered};

const MAX_MEBIBYTES: u64 = 128;

/// The bytes read since the last span.
#[derive(Default)]
pub(super) struct ReadLimit(Rc<Cell<u64>>);

impl ReadLimit {
    pub fn reset(&self) {
        self.0.set(0);
    }

    pub fn apply<'a>(&self, stream: Stream<'a>) -> Stream<'a> {
        let count = self.0.clone();
        metered(stream, move |bytes| {
            count.update(|it| it + bytes);
            if count.get() <= MAX_MEBIBYTES << 20 {
                return Ok(());
            }
            Err(io::Error::other(format!("it has over {MAX_MEBIBYTES} MiB of data with no span")))
        })
    }
}
