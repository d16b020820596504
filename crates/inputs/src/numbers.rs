//! Numbers as spreadsheets write them, with either decimal mark and with grouped thousands.

const GAPS: [&str; 9] = ["", "?", "nan", "na", "n/a", "#n/a", "null", "none", "undefined"];

/// Whether `text` is a usual way to write that there is no value.
pub(crate) fn is_gap(text: &str) -> bool {
    GAPS.iter().any(|it| it.eq_ignore_ascii_case(text))
}

/// A finite number, or NaN for a gap.
pub(crate) fn measurement(text: &str) -> Option<f32> {
    if is_gap(text) {
        return Some(f32::NAN);
    }
    text.replace('−', "-").parse().ok().filter(|it: &f32| !it.is_infinite())
}

/// Whether the first `mark` stands where one that groups thousands would.
fn could_group(text: &str, mark: char) -> bool {
    text.trim_start_matches(['-', '+']).split_once(mark).is_some_and(|(whole, rest)| {
        rest.bytes().take_while(u8::is_ascii_digit).count() == 3
            && (1..=3).contains(&whole.len())
            && !whole.starts_with('0')
    })
}

/// Spreadsheets separate cells by semicolons only in locales that have a decimal comma.
fn is_decimal_comma(text: &str, separator: u8) -> bool {
    separator == b';' || !could_group(text, ',')
}

/// Whether points group thousands: some cell has a decimal comma, and none has a point that must be
/// a decimal one.
pub(crate) fn points_group<'a>(
    cells: impl Iterator<Item = &'a str> + Clone,
    separator: u8,
) -> bool {
    let is_number = |text: &str| text.parse::<f64>().is_ok();
    let has_comma = |cell: &str| {
        cell.rsplit_once(',').is_some_and(|(whole, fraction)| {
            is_number(&whole.replace('.', "")) && fraction.bytes().all(|it| it.is_ascii_digit())
        }) && is_decimal_comma(cell, separator)
    };
    let has_point = |cell: &str| cell.contains('.') && is_number(cell) && !could_group(cell, '.');
    cells.clone().any(has_comma) && !cells.into_iter().any(has_point)
}

/// The number with a point as its only mark, or `None` if a comma could be either kind of mark.
pub(crate) fn plain_number(text: &str, separator: u8, points_group: bool) -> Option<String> {
    let text: String = text.chars().filter(|c| !c.is_whitespace() && *c != '\'').collect();
    match (text.rfind(','), text.rfind('.')) {
        (None, _) if points_group && could_group(&text, '.') => Some(text.replace('.', "")),
        (None, _) => Some(text),
        (Some(comma), Some(point)) if comma < point => Some(text.replace(',', "")),
        (Some(_), Some(_)) => Some(text.replace('.', "").replace(',', ".")),
        (Some(_), None) => is_decimal_comma(&text, separator).then(|| text.replace(',', ".")),
    }
}
