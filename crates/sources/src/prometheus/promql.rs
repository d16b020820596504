//! Edits to a query's template, which may be the user's own.

const RATE: &str = "rate(";
const WINDOW: &str = "[$window]";
const RATE_END: &str = "[$window])";

/// Splits the text before a [`RATE_END`] into what leads up to the `rate`, and its selector.
fn split_rate(text: &str) -> Option<(&str, &str)> {
    let is_name = |it: char| it.is_ascii_alphanumeric() || matches!(it, '_' | ':');
    let (before, selector) = text.rsplit_once(RATE)?;
    (!before.ends_with(is_name) && !selector.contains("])")).then_some((before, selector))
}

/// The selector of the first `rate(SELECTOR[$window])`.
pub(super) fn counter(template: &str) -> Option<&str> {
    Some(split_rate(template.split_once(RATE_END)?.0)?.1)
}

/// The selector of each `rate(SELECTOR[$window])`.
pub(super) fn counters(template: &str) -> impl Iterator<Item = &str> {
    template.split_inclusive(RATE_END).filter_map(counter)
}

/// Replaces each `rate(SELECTOR[$window])` with what `rate` makes of its selector.
pub(super) fn with_rates(template: &str, rate: impl Fn(&str) -> String) -> String {
    let edit = |piece: &str| match piece.strip_suffix(RATE_END).and_then(split_rate) {
        Some((before, selector)) => format!("{before}{}", rate(selector)),
        None => piece.to_owned(),
    };
    template.split_inclusive(RATE_END).map(edit).collect()
}

pub(super) fn with_window(template: &str, seconds: i64) -> String {
    template.replace("$window", &format!("{seconds}s"))
}

/// Moves each window back, unless the query has an offset of its own.
pub(super) fn earlier(template: &str, seconds: i64) -> String {
    if seconds == 0 || template.contains("offset") {
        return template.to_owned();
    }
    template.replace(WINDOW, &format!("{WINDOW} offset {seconds}s"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_rates_over_the_window_are_edited() {
        let edited = |template| with_rates(template, |selector| format!("<{selector}>"));
        assert_eq!(
            edited(r#"sum(rate(a{b=~"(c|d)"}[$window]) or rate(e[$window]))"#),
            r#"sum(<a{b=~"(c|d)"}> or <e>)"#
        );
        for other in ["irate(a[$window])", "rate(a[5m]) + increase(b[$window])", "a:rate5m"] {
            assert_eq!((edited(other).as_str(), counter(other)), (other, None));
        }
    }
}
