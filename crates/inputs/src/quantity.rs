//! Kubernetes quantities, such as `250m`, `1.5` and `128Mi`.

const SUFFIXES: [(&str, f64); 15] = [
    ("Ki", (1u64 << 10) as f64),
    ("Mi", (1u64 << 20) as f64),
    ("Gi", (1u64 << 30) as f64),
    ("Ti", (1u64 << 40) as f64),
    ("Pi", (1u64 << 50) as f64),
    ("Ei", (1u64 << 60) as f64),
    ("n", 1e-9),
    ("u", 1e-6),
    ("m", 1e-3),
    ("k", 1e3),
    ("M", 1e6),
    ("G", 1e9),
    ("T", 1e12),
    ("P", 1e15),
    ("E", 1e18),
];

/// The quantity's value in its base unit, cores or bytes, unless it is negative or malformed.
pub fn parse(text: &str) -> Option<f64> {
    let text = text.trim();
    let suffixed =
        SUFFIXES.iter().find_map(|(unit, scale)| Some((text.strip_suffix(unit)?, *scale)));
    let (number, scale) = suffixed.unwrap_or((text, 1.0));
    let number: f64 = number.parse().ok()?;
    // Dividing keeps 300m equal to 0.3, which multiplying by 0.001 does not.
    let value = if scale < 1.0 { number / scale.recip().round() } else { number * scale };
    (value.is_finite() && value >= 0.0).then_some(value)
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn every_spelling_of_a_value_is_equal() {
        for text in ["1.5", "1500m", "+1500000u", "15e-1", "0.15E1", ".0015k", "1500.m"] {
            assert_eq!(parse(text), Some(1.5), "{text}");
        }
        assert_eq!(parse("2Ki"), Some(2048.0));
        assert_eq!(parse("1E"), Some(1e18));
    }

    #[test]
    fn what_kubernetes_refuses_is_refused() {
        for text in ["", "m", "1K", "-1", "inf", "NaN", "1 core"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
