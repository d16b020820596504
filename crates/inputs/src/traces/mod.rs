//! Trace files in every supported format, streamed to a [`SpanSink`].

mod attributes;
mod envelope;
mod hints;
mod jaeger;
mod json;
mod json_lines;
mod location;
mod otlp;
mod output;
mod protobuf;
mod read_limit;
mod scalar;
mod zipkin;

use tailfit_core::{SpanSink, Warning};

use crate::error::{Fault, InputError};
use crate::source::Source;
use crate::stream::{as_utf8, peek};
use output::Output;

const FORMATS: &str = "tailfit reads Jaeger JSON, OTLP JSON or protobuf, Tempo and Zipkin v2";

/// Sends every span in a file or folder to `sink`. The format is told from the content.
pub fn read_traces(source: &Source, sink: &mut dyn SpanSink) -> Result<Vec<Warning>, InputError> {
    let Some(files) = source.folder_files()? else {
        return match read_file(source, sink)? {
            Content::Spans => Ok(Vec::new()),
            Content::NoSpans(why) => Err(Fault::new(why).in_file(source)),
        };
    };
    let mut skipped = Vec::new();
    for file in &files {
        if let Content::NoSpans(_) = read_file(file, sink)? {
            skipped.push(file);
        }
    }
    if skipped.len() == files.len() {
        return Err(Fault::new(format!("holds no trace files; {FORMATS}")).in_file(source));
    }
    let warn = |first| {
        let message = format!("Skipped {} file(s) with no spans, such as {first}.", skipped.len());
        Warning::new("files-skipped", message)
    };
    Ok(skipped.first().map(warn).into_iter().collect())
}

/// Like [`read_traces`] for one HTTP reply or request, which may hold no spans.
pub fn scan_traces(source: &Source, sink: &mut dyn SpanSink) -> Result<(), InputError> {
    read_file(source, sink).map(drop)
}

enum Content {
    Spans,
    NoSpans(String),
}

fn read_file(source: &Source, sink: &mut dyn SpanSink) -> Result<Content, InputError> {
    read_stream(source, sink).map_err(|fault| fault.in_file(source))
}

fn read_stream(source: &Source, sink: &mut dyn SpanSink) -> Result<Content, Fault> {
    let mut output = Output::new(sink);
    let (head, stream) = peek(output.read_limit.apply(source.open()?), 512)?;
    if protobuf::is_message(&head) {
        protobuf::read_message(stream, &mut output)?;
    } else if protobuf::is_records(&head) {
        protobuf::read_records(stream, &mut output)?;
    } else {
        let (head, text) = peek(as_utf8(stream), 4096)?;
        match head.trim_ascii_start().first() {
            Some(b'{' | b'[') => json::read(text, &mut output)?,
            None => return Ok(Content::NoSpans("is empty".into())),
            Some(_) => {}
        }
    }
    Ok(match (output.spans, output.recognised) {
        (1.., _) => Content::Spans,
        (0, true) => Content::NoSpans("holds no spans".into()),
        (0, false) => Content::NoSpans(format!("is not a trace file; {FORMATS}")),
    })
}
