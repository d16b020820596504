//! Windows of several series, as a table or in the `.ts` format of aeon and sktime.

mod table;
mod ts;

use tailfit_core::Sequences;

use crate::{InputError, Source};
pub use table::write_sequences;

/// The format is told from the content.
pub fn read_sequences(source: &Source) -> Result<Sequences, InputError> {
    source.parse_text(|text| if ts::is_ts(text) { ts::parse(text) } else { table::parse(text) })
}
