//! OTLP protobuf: one message, or the length-prefixed records of the collector's file exporter.
//!
//! The outer layers are walked here, so that only one span at a time is in memory.

use std::borrow::Cow;
use std::io::{self, BufRead, Read};

use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value::Value};
use opentelemetry_proto::tonic::{resource::v1::Resource, trace::v1 as proto};
use prost::Message;
use tailfit_core::{Nanos, Span, SpanRef, SpanSink};

use super::attributes::{self, Attributes};
use super::output::Output;
use super::scalar::{Scalar, id_from_bytes, span_id, trace_id};
use super::{json, otlp};
use crate::decompress::decompressed;
use crate::error::Fault;
use crate::stream::{ZSTD_MAGIC, peek};

/// Field 1, length-delimited: how every export begins. It is also a line feed.
const FIRST_TAG: u8 = 0x0a;
const MAX_SPAN_BYTES: u64 = 64 << 20;

pub(super) fn is_message(head: &[u8]) -> bool {
    let is_binary = |byte: &u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
    head.first() == Some(&FIRST_TAG) && head.iter().any(is_binary)
}

pub(super) fn is_records(head: &[u8]) -> bool {
    match head.split_first_chunk::<4>() {
        Some(([0..=8, ..], body)) => {
            body.starts_with(ZSTD_MAGIC) || matches!(body.first(), Some(&FIRST_TAG | b'{'))
        }
        _ => false,
    }
}

pub(super) fn read_records(mut stream: impl BufRead, output: &mut Output<'_>) -> Result<(), Fault> {
    while !stream.fill_buf()?.is_empty() {
        let mut length = [0; 4];
        stream.read_exact(&mut length)?;
        within(&mut stream, u32::from_be_bytes(length).into(), |record| {
            let (head, mut record) = peek(Box::new(record), ZSTD_MAGIC.len())?;
            if head == ZSTD_MAGIC {
                record = output.read_limit.apply(decompressed(record, zstd::Decoder::with_buffer)?);
            }
            match record.fill_buf()?.first() {
                Some(b'{') => json::read(record, output),
                _ => read_message(record, output),
            }
        })?;
    }
    Ok(())
}

pub(super) fn read_message(mut stream: impl BufRead, output: &mut Output<'_>) -> Result<(), Fault> {
    output.recognised = true;
    each_field(&mut stream, |number, body| match number {
        1 => resource_spans(body, output),
        _ => Ok(()),
    })
}

fn resource_spans(stream: &mut dyn BufRead, output: &mut Output<'_>) -> Result<(), Fault> {
    let mut origin = None;
    let mut waiting = Vec::new();
    each_field(stream, |number, body| match number {
        1 => {
            let resource: Resource = decode(body)?;
            origin = Some(output.origin(None, &attributes(&resource.attributes)));
            Ok(())
        }
        2 | 1000 => each_field(body, |number, body| {
            if number == 2 {
                let span = convert(&decode(body)?, output.sink)?;
                match origin {
                    Some(origin) => output.push(span, origin),
                    None => {
                        output.hold(waiting.len()).map_err(Fault::new)?;
                        waiting.push(span);
                    }
                }
            }
            Ok(())
        }),
        _ => Ok(()),
    })?;
    for span in waiting {
        let origin = origin.unwrap_or_else(|| output.origin(None, &Attributes::default()));
        output.push(span, origin);
    }
    Ok(())
}

/// Gives `read` the number and body of each length-delimited field, and skips the other fields.
fn each_field(
    stream: &mut dyn BufRead,
    mut read: impl FnMut(u64, &mut dyn BufRead) -> Result<(), Fault>,
) -> Result<(), Fault> {
    while !stream.fill_buf()?.is_empty() {
        let tag = varint(stream)?;
        match tag & 7 {
            0 => drop(varint(stream)?),
            1 => within(stream, 8, |_| Ok(()))?,
            2 => {
                let length = varint(stream)?;
                within(stream, length, |body| read(tag >> 3, body))?;
            }
            5 => within(stream, 4, |_| Ok(()))?,
            _ => return Err(malformed("a field of unknown type")),
        }
    }
    Ok(())
}

/// Lets `read` see the next `length` bytes, and skips what it leaves of them.
fn within(
    stream: &mut dyn BufRead,
    length: u64,
    read: impl FnOnce(&mut dyn BufRead) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let mut body = stream.take(length);
    let outcome = read(&mut body);
    if body.limit() > 0 {
        io::copy(&mut body, &mut io::sink())?;
    }
    // Truncation explains whatever else went wrong.
    if body.limit() > 0 {
        return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
    }
    outcome
}

fn varint(stream: &mut dyn BufRead) -> Result<u64, Fault> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let mut byte = [0];
        stream.read_exact(&mut byte)?;
        value |= u64::from(byte[0] & 0x7f) << shift;
        if byte[0] < 0x80 {
            return Ok(value);
        }
    }
    Err(malformed("a number that never ends"))
}

fn decode<M: Message + Default>(body: &mut dyn BufRead) -> Result<M, Fault> {
    let mut bytes = Vec::with_capacity(256);
    if body.take(MAX_SPAN_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_SPAN_BYTES {
        let limit = MAX_SPAN_BYTES >> 20;
        return Err(Fault::new(format!("has a span or a resource of over {limit} MiB")));
    }
    M::decode(bytes.as_slice()).map_err(malformed)
}

fn malformed(cause: impl std::fmt::Display) -> Fault {
    Fault::new(format!("is not valid OTLP protobuf: {cause}"))
}

fn attributes(pairs: &[KeyValue]) -> Attributes {
    let mut found = Attributes::default();
    for pair in pairs {
        let value = match pair.value.as_ref().and_then(|any| any.value.as_ref()) {
            // OpenTelemetry writes a header as a list of its values.
            Some(Value::ArrayValue(list)) => list.values.first().and_then(|it| it.value.as_ref()),
            value => value,
        };
        let value = match value {
            Some(Value::StringValue(text)) => Scalar::Text(Cow::Borrowed(text)),
            Some(Value::IntValue(number)) => Scalar::Integer(*number),
            Some(Value::BoolValue(flag)) => Scalar::Integer((*flag).into()),
            Some(Value::DoubleValue(number)) => Scalar::Float(*number),
            _ => Scalar::Absent,
        };
        found.note(&pair.key, &value);
    }
    found
}

fn convert(raw: &proto::Span, sink: &mut dyn SpanSink) -> Result<Span, Fault> {
    let id = |bytes: &[u8]| Some(id_from_bytes(bytes)).filter(|id| *id != 0);
    let reference = |trace, span| Some(SpanRef(trace_id(id(trace)?), span_id(id(span)?)));
    let time = |nanos: u64| Nanos(i64::try_from(nanos).unwrap_or(0));
    let own =
        reference(&raw.trace_id, &raw.span_id).ok_or_else(|| malformed("a span has no id"))?;
    let start = time(raw.start_time_unix_nano);
    let span = Span {
        trace: own.0,
        id: own.1,
        parent: id(&raw.parent_span_id).map(span_id),
        link: raw.links.iter().find_map(|link| reference(&link.trace_id, &link.span_id)),
        kind: attributes::kind(&Scalar::Integer(raw.kind.into())),
        start,
        failed: raw.status.as_ref().is_some_and(|status| status.code == otlp::ERROR),
        duration: otlp::duration(start, time(raw.end_time_unix_nano)),
        sampled: attributes::sampling_probability(&raw.trace_state),
        ..Span::default()
    };
    let name = Some(raw.name.as_str()).filter(|name| !name.is_empty());
    Ok(attributes(&raw.attributes).complete(span, name, sink))
}

#[cfg(test)]
mod tests {
    use opentelemetry_proto::tonic::common::v1::AnyValue;

    use super::*;

    #[test]
    fn an_error_flag_that_is_false_is_no_failure() {
        let failed = |flag| {
            let value = Some(AnyValue { value: Some(Value::BoolValue(flag)) });
            attributes(&[KeyValue { key: "error".into(), value, ..KeyValue::default() }]).failed
        };
        assert_eq!([false, true].map(failed), [false, true]);
    }
}
