//! The `.ts` format: tags, and then a line for each case with its channels between colons.

use tailfit_core::{Sequences, Window};

use crate::error::Fault;
use crate::numbers::measurement;

/// The lines with their numbers, without comments and blank lines.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let all = text.lines().flat_map(|it| it.split('\r')).map(str::trim);
    (1..).zip(all).filter(|(_, it)| !it.is_empty() && !it.starts_with(['#', '%']))
}

pub(super) fn is_ts(text: &str) -> bool {
    lines(text).next().is_some_and(|(_, it)| it.starts_with('@'))
}

pub(super) fn parse(text: &str) -> Result<Sequences, Fault> {
    let (mut lines, mut labels) = (lines(text), None);
    let fault = |line: usize, cause: String| Fault::at(format!("line {line}"), cause);
    loop {
        let (line, tag) =
            lines.next().ok_or_else(|| Fault::new("has no line @data; is the file truncated?"))?;
        let tag = tag.to_lowercase();
        match tag.split_whitespace().collect::<Vec<_>>()[..] {
            ["@data", ..] => break,
            ["@classlabel", "true", ref named @ ..] => {
                labels = Some(Vec::from_iter(named.iter().map(|it| it.to_string())))
            }
            ["@timestamps", "true"] => {
                let cause = "@timeStamps is true; save the file without time stamps";
                return Err(fault(line, cause.into()));
            }
            ["@targetlabel", "true"] => {
                let cause = "@targetLabel is true, but tailfit needs class labels (@classLabel)";
                return Err(fault(line, cause.into()));
            }
            _ => {}
        }
    }
    let mut windows: Vec<Window> = Vec::new();
    for (line, text) in lines {
        let window = case(text, labels.as_deref()).map_err(|cause| fault(line, cause))?;
        if let Some(first) = windows.first().filter(|it| it.series.len() != window.series.len()) {
            let (found, wanted) = (window.series.len(), first.series.len());
            let cause = format!("has {found} channels, but the first case has {wanted}");
            return Err(fault(line, cause));
        }
        windows.push(Window { id: windows.len().to_string(), ..window });
    }
    let count = windows.first().ok_or_else(|| Fault::new("has no rows after @data"))?.series.len();
    let channels = (0..count).map(|it| format!("dim_{it}")).collect();
    Ok(Sequences { channels, slot: None, windows })
}

/// Parses one case. `labels` are in lower case, and an empty list allows any label.
fn case(text: &str, labels: Option<&[String]>) -> Result<Window, String> {
    let (channels, label) = match (labels, text.rsplit_once(':')) {
        (None, _) => (text, None),
        (Some(known), Some((channels, label)))
            if known.is_empty() || known.contains(&label.trim().to_lowercase()) =>
        {
            (channels, Some(label.trim().into()))
        }
        _ => return Err("does not end in a label of @classLabel; is the file truncated?".into()),
    };
    let value =
        |text: &str| measurement(text.trim()).ok_or_else(|| format!("{text:?} is not a number"));
    let channel = |text: &str| text.split(',').map(value).collect();
    let mut series: Vec<Vec<f32>> = channels.split(':').map(channel).collect::<Result<_, _>>()?;
    let steps = series.iter().map(Vec::len).max().unwrap_or(0);
    if steps * series.len() > 100 * text.len() {
        return Err("has channels of very different lengths".into());
    }
    series.iter_mut().for_each(|it| it.resize(steps, f32::NAN));
    Ok(Window { label, series, ..Window::default() })
}
