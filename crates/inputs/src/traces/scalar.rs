//! JSON values that exporters write in more than one way.

use std::borrow::Cow;
use std::fmt;

use base64::Engine;
use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use tailfit_core::{Nanos, SpanId, TraceId, hash};

/// A number or text. OTLP's `{"stringValue": …}` wrappers are removed, and of a list of texts the
/// first is used. Anything else is absent.
#[derive(Clone, Debug, Default)]
pub(super) enum Scalar<'a> {
    #[default]
    Absent,
    Integer(i64),
    Float(f64),
    Text(Cow<'a, str>),
}

impl Scalar<'_> {
    /// The text, unless it is empty.
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) if !text.is_empty() => Some(text),
            _ => None,
        }
    }

    pub fn float(&self) -> Option<f64> {
        match self {
            Self::Integer(number) => Some(*number as f64),
            Self::Float(number) => Some(*number),
            other => other.text()?.parse().ok(),
        }
    }

    /// A time counted in units of `unit` nanoseconds. `field` names it in an error.
    pub fn time(&self, unit: i64, field: &str) -> Result<Option<Nanos>, String> {
        let whole = match self {
            Self::Absent => return Ok(None),
            Self::Integer(number) => Some(*number),
            Self::Float(number) => {
                (number.fract() == 0.0 && number.abs() < 9e18).then_some(*number as i64)
            }
            other => other
                .text()
                .and_then(|text| atoi_simd::parse::<i64, true, true>(text.as_bytes()).ok()),
        };
        let nanos = match whole {
            Some(whole) => whole.checked_mul(unit),
            None => {
                let nanos = self.float().map(|number| number * unit as f64);
                nanos.filter(|nanos| nanos.abs() < 9e18).map(|nanos| nanos as i64)
            }
        };
        nanos.map(|nanos| Some(Nanos(nanos))).ok_or_else(|| format!("{field} is not a valid time"))
    }

    pub fn trace_id(&self) -> Option<TraceId> {
        self.id().map(trace_id)
    }

    pub fn span_id(&self) -> Option<SpanId> {
        self.id().map(span_id)
    }

    /// Reads hex or padded base64. Any other text still identifies a span, so its hash is used.
    fn id(&self) -> Option<u128> {
        let text = self.text()?;
        let id = hex(text).or_else(|| u128::from_str_radix(text, 16).ok()).or_else(|| {
            let bytes = base64::engine::general_purpose::STANDARD.decode(text).ok()?;
            matches!(bytes.len(), 8 | 16).then(|| id_from_bytes(&bytes))
        });
        Some(id.unwrap_or_else(|| hash::text(text).into())).filter(|id| *id != 0)
    }
}

/// Parses exactly 16 or 32 hex digits. `from_str_radix` takes as long as all the rest of a span.
fn hex(text: &str) -> Option<u128> {
    let half = |digits: &[u8; 16]| {
        // With no branch and no table, this compiles to a few vector instructions.
        let values = digits.map(|it| (it & 0xf) + 9 * (it >> 6));
        let bytes = std::array::from_fn(|at| values[2 * at] << 4 | values[2 * at + 1]);
        let is_hex = digits.iter().fold(true, |all, it| all & it.is_ascii_hexdigit());
        is_hex.then_some(u128::from(u64::from_be_bytes(bytes)))
    };
    match text.as_bytes().as_chunks() {
        ([low], []) => half(low),
        ([high, low], []) => Some(half(high)? << 64 | half(low)?),
        _ => None,
    }
}

/// The first 1,000 items of a list. Real spans have few links, but a hostile file could fill
/// memory.
#[derive(Default)]
pub(super) struct CappedList<T>(pub Vec<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for CappedList<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(Vec::new()))
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for CappedList<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element()? {
            self.0.extend((self.0.len() < 1000).then_some(item));
        }
        Ok(self)
    }
}

pub(super) fn id_from_bytes(bytes: &[u8]) -> u128 {
    bytes.iter().fold(0, |id, byte| id << 8 | u128::from(*byte))
}

pub(super) fn trace_id(id: u128) -> TraceId {
    TraceId((id >> 64) as u64, id as u64)
}

pub(super) fn span_id(id: u128) -> SpanId {
    SpanId(id as u64 ^ (id >> 64) as u64)
}

impl<'de: 'a, 'a> Deserialize<'de> for Scalar<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ScalarVisitor)
    }
}

struct ScalarVisitor;

impl<'de> Visitor<'de> for ScalarVisitor {
    type Value = Scalar<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a number or text")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Scalar::Absent)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Self::Value, E> {
        Ok(Scalar::Integer(value.into()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Self::Value, E> {
        Ok(Scalar::Integer(value))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Self::Value, E> {
        Ok(i64::try_from(value).map_or(Scalar::Float(value as f64), Scalar::Integer))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Self::Value, E> {
        Ok(Scalar::Float(value))
    }

    fn visit_borrowed_str<E>(self, value: &'de str) -> Result<Self::Value, E> {
        Ok(Scalar::Text(Cow::Borrowed(value)))
    }

    fn visit_str<E>(self, value: &str) -> Result<Self::Value, E> {
        Ok(Scalar::Text(Cow::Owned(value.into())))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        // OpenTelemetry writes a header as a list of its values.
        let first = items.next_element::<Scalar<'de>>()?.filter(|it| it.text().is_some());
        IgnoredAny.visit_seq(items).map(|_| first.unwrap_or_default())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut inner = Scalar::Absent;
        while let Some((IgnoredAny, value)) = map.next_entry::<_, Scalar<'de>>()? {
            if matches!(inner, Scalar::Absent) {
                inner = value;
            }
        }
        Ok(inner)
    }
}
