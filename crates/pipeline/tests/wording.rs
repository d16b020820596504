//! Each caller gets advice in its own names, and none about inputs that it lacks.

use tailfit_core::Rps;
use tailfit_pipeline::{Error, Input, Wording};

const FLAGS: Wording = Wording(|_| Some("--rps"));
const FIELDS: Wording = Wording(|input| (input == Input::ServiceMap).then_some("spec.services"));

#[test]
fn a_remedy_names_its_input_or_is_left_out() {
    let error =
        Error::InFile { file: "traces".into(), source: Error::RateOutOfRange(Rps(1e9)).into() };
    let cause = FIELDS.error(&error);
    assert!(cause.starts_with("traces: the input") && cause.ends_with("simulated"), "{cause}");
    assert_eq!(FLAGS.error(&error), format!("{cause}; give a rate with --rps"));
}

#[test]
fn the_flags_of_lower_crates_are_translated_or_their_advice_is_left_out() {
    for (message, in_fields) in [
        ("none match; use --map SERVICE=WORKLOAD", "none match; use spec.services"),
        ("Some are lost. Raise --max-traces. Sorry.", "Some are lost. Sorry."),
        ("There are none; a longer --since helps.", "There are none."),
        ("--class names nothing", "--class names nothing"),
    ] {
        assert_eq!(FIELDS.text(message), in_fields);
        assert_eq!(FLAGS.text(message), message);
    }
}
