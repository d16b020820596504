//! The page of a failure model's evaluation.

use maud::{Markup, html};
use tailfit_core::Warning;

use super::components::{card, colour, document, list};
use crate::failures::{Evaluation, length};
use crate::figures::tenths;

/// The whole file.
pub fn page(result: &Evaluation, warnings: &[Warning]) -> String {
    let content = html! {
        h1 { (result.headline()) }
        div.cards {
            (card("Accuracy", &tenths(result.accuracy), &format!("{} by always guessing the most common label", tenths(result.majority_accuracy))))
            (card("Macro-F1", &format!("{:.3}", result.macro_f1), "every label has the same weight"))
            (card("Calibration error", &tenths(result.calibration_error), "the gap between confidence and accuracy"))
        }
        @if !result.alarms.is_empty() { (alarms(result)) }
        (confusion(result))
        (list("Warnings", warnings.iter().map(|it| &it.message)))
    };
    document("failures", "every figure is from the data given", &content)
}

fn alarms(result: &Evaluation) -> Markup {
    html! {
        section {
            h2 { "Alarms, by container" }
            ul { @for it in &result.alarms { li { (it.verdict()) } } }
            div.scroll { table {
                tr { th { "Failure" } @for name in ["Threshold", "Failed", "Caught", "False alarms", "Recall", "Precision", "Median lead"] { th.n { (name) } } }
                @for it in &result.alarms {
                    tr {
                        td { (it.label) } td.n { (tenths(it.threshold)) } td.n { (it.failed) } td.n { (it.caught) } td.n { (it.false_alarms) }
                        td.n { (tenths(it.recall)) } td.n { (tenths(it.precision)) } td.n { (it.lead_s.map_or("–".into(), length)) }
                    }
                }
            } }
        }
    }
}

fn confusion(result: &Evaluation) -> Markup {
    html! {
        section {
            h2 { "Confusion, by window" }
            p { "Each row is a true label, and each column a predicted one." }
            div.scroll { table {
                tr { th {} @for label in &result.confusion.labels { th.n { (label) } } th.n { "Recall" } th.n { "Precision" } }
                @for (own, (class, row)) in result.classes.iter().zip(&result.confusion.counts).enumerate() {
                    tr {
                        td { (class.label) }
                        @for (at, count) in row.iter().enumerate() {
                            @let depth = 60 * count / row.iter().sum::<usize>().max(1);
                            td class={ "n heat " (colour(usize::from(at != own))) } style={ "--share:" (depth) "%" } { (count) }
                        }
                        td.n { (tenths(class.recall)) } td.n { (tenths(class.precision)) }
                    }
                }
            } }
        }
    }
}
