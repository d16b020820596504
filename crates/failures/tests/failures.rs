//! Training, scoring and cutting windows, on made-up containers.

#![allow(clippy::unwrap_used)]

use tailfit_core::progress::Silent;
use tailfit_core::{
    ContainerRun, History, Mebibytes, Millis, Sequences, UsageSample, Window, hash,
};
use tailfit_failures::score::{ContainerScores, Predictions, Tally};
use tailfit_failures::{DataError, Method, Model, TrainingConfig, enough_memory, windows};

const MIB: f32 = 1_048_576.0;

/// Its memory grows by `growth` MiB a step, up to `level`. It is killed at 100.
fn life(number: u64, growth: f32, level: f32) -> ContainerRun {
    let slot = |step: u64| {
        let memory = (10.0 + growth * step as f32).min(level) * MIB;
        UsageSample {
            cpu: hash::unit(hash::mix(number, step)) as f32,
            memory,
            memory_limit: 100.0 * MIB,
            ..UsageSample::default()
        }
    };
    let slots: Vec<UsageSample> =
        (0..90).map(slot).take_while(|it| it.memory < it.memory_limit).collect();
    let end = (slots.len() < 90).then(|| "OOMKilled".into());
    ContainerRun {
        pod: format!("job-{number}"),
        is_running: end.is_none(),
        slots,
        end,
        ..ContainerRun::default()
    }
}

fn history(runs: impl IntoIterator<Item = ContainerRun>) -> History {
    History {
        slot: Millis::from_seconds(2.0),
        runs: runs.into_iter().collect(),
        ..History::default()
    }
}

/// Every other one leaks until it is killed.
fn jobs(numbers: std::ops::Range<u64>) -> Sequences {
    let job = |number| {
        let growth = 1.2 + hash::unit(hash::mix(number, 99)) as f32;
        life(number, growth, [200.0, 20.0 + (number % 7) as f32 * 4.0][number as usize % 2])
    };
    windows::labelled(&history(numbers.map(job)), 20, 10)
}

fn trained(methods: &[Method], data: &Sequences) -> Model {
    TrainingConfig { methods: methods.into(), ..TrainingConfig::auto(0) }
        .train(data, &Silent)
        .unwrap()
        .model
}

#[test]
fn a_window_ends_a_lead_before_the_end_and_none_comes_from_an_unknown_end() {
    let data = windows::labelled(&history([life(0, 2.0, 200.0), life(1, 0.0, 10.0)]), 20, 10);
    let (killed, running) = (data.only(|it| it.lead.is_some()), data.only(|it| it.lead.is_none()));
    let told = killed
        .windows
        .iter()
        .map(|it| (it.label.as_deref().unwrap(), it.lead.unwrap().seconds(), it.steps()));
    let oom = [(30.0, 20), (20.0, 20)].map(|(lead, steps)| ("OOMKilled", lead, steps));
    assert_eq!(
        Vec::from_iter(told),
        [&[("Running", 80.0, 5), ("Running", 70.0, 10)][..], &oom].concat()
    );
    // The 35th of 45 steps.
    assert_eq!(killed.windows[3].series[2][19], 0.78);
    let last_step = |it: &Window| it.start.unwrap().seconds() / 2.0 + it.steps() as f64;
    assert!(running.windows.iter().all(|it| last_step(it) <= 60.0));
    assert_eq!((running.windows.len(), data.channels.len()), (11, 6));
}

#[test]
fn every_method_learns_a_leak_and_its_file_predicts_the_same() {
    let (training, test) = (jobs(0..24), jobs(100..140));
    for method in [Method::Forest, Method::Minirocket, Method::EegnetSe, Method::Eegnet] {
        let model = trained(&[method], &training);
        let probabilities = model.predict(&test).unwrap();
        let predictions = Predictions {
            windows: &test.windows,
            labels: &model.labels,
            probabilities: &probabilities,
        };
        assert!(
            predictions.confusion().accuracy() > 0.85,
            "{method:?} {:?}",
            predictions.confusion()
        );
        assert!(
            predictions.calibration_error() < 0.1,
            "{method:?} {}",
            predictions.calibration_error()
        );
        assert!(
            predictions.container_scores("OOMKilled").tally(model.thresholds["OOMKilled"]).f1()
                > Some(0.85),
            "{method:?}"
        );
        assert_eq!(
            Model::from_bytes(&model.to_bytes().unwrap()).unwrap().predict(&test).unwrap(),
            probabilities
        );
    }
}

#[test]
fn a_warning_names_the_channel_behind_it_and_the_memory_that_is_needed() {
    let mut leak = life(500, 2.0, 200.0);
    leak.slots.truncate(33);
    leak.is_running = true;
    let risks = trained(&[Method::Forest], &jobs(0..24))
        .risks(&history([leak, life(501, 2.0, 30.0)]), [].into_iter())
        .unwrap();
    assert_eq!(
        (risks[0].warning.as_deref(), risks[0].drivers[0].channel.as_str()),
        (Some("OOMKilled"), "memory")
    );
    // 74 now, and 2 more in each of 60 steps.
    assert_eq!((risks[0].needed, &risks[1].warning), (Some(Mebibytes(208.0)), &None));
}

#[test]
fn advice_on_memory_covers_a_short_peak_long_ago() {
    let mut life = life(0, 0.0, 10.0);
    life.slots[3].memory = 160.0 * MIB;
    assert_eq!(enough_memory(&life), Some(Mebibytes(208.0)));
}

#[test]
fn it_never_warns_of_what_it_cannot_predict() {
    let mut data = jobs(0..60).only(|it| it.lead.is_none());
    for window in data.windows.iter_mut().filter(|it| hash::text(it.owner()).is_multiple_of(3)) {
        window.label = Some("Error".into());
    }
    data.windows.iter_mut().for_each(|it| it.series[2].fill(0.5));
    assert!(trained(&[Method::Forest], &data).thresholds.is_empty());
}

#[test]
fn odd_shapes_train_with_every_method() {
    for (channels, longest) in [(1, 1), (12, 7), (2, 130)] {
        let window = |at: usize| Window {
            id: at.to_string(),
            label: Some(["a", "a", "b", "b", "rare"][at].into()),
            series: vec![
                (0..longest.min(1 + 40 * at))
                    .map(|it| if it % 3 == 2 { f32::NAN } else { (at / 2) as f32 * 1e30 })
                    .collect();
                channels
            ],
            ..Window::default()
        };
        let data = Sequences {
            channels: (0..channels).map(|it| it.to_string()).collect(),
            slot: None,
            windows: (0..5).map(window).collect(),
        };
        for row in TrainingConfig::auto(0)
            .train(&data, &Silent)
            .unwrap()
            .candidates
            .iter()
            .flat_map(|it| &it.1)
        {
            assert!((row.iter().sum::<f64>() - 1.0).abs() < 1e-9, "{row:?}");
        }
    }
}

#[test]
fn one_class_and_other_channels_are_refused() {
    let (data, model) = (jobs(0..8), trained(&[Method::Forest], &jobs(0..8)));
    let one = TrainingConfig::auto(0).train(&data.only(|it| it.lead.is_none()), &Silent);
    assert_eq!(one.err(), Some(DataError::OneClass("Running".into())));
    assert!(matches!(
        model.predict(&data.with_channels(&data.channels[1..]).unwrap()),
        Err(DataError::Channels { .. })
    ));
    let reversed =
        data.with_channels(&Vec::from_iter(data.channels.iter().rev().cloned())).unwrap();
    assert_eq!(model.predict(&reversed), model.predict(&data));
}

#[test]
fn scores_have_their_textbook_values() {
    let rows = [
        ("x", "Error", 30.0, 0.9),
        ("x", "Error", 20.0, 0.4),
        ("y", "Running", 0.0, 0.7),
        ("z", "Running", 0.0, 0.1),
        ("w", "Other", 0.0, 0.2),
    ];
    let windows = rows.map(|(container, label, lead, _)| Window {
        container: Some(container.into()),
        label: Some(label.into()),
        lead: (lead > 0.0).then_some(Millis(lead)),
        ..Window::default()
    });
    let (labels, probabilities) =
        (["Error", "Running"].map(String::from), rows.map(|it| vec![it.3, 1.0 - it.3]));
    let confusion =
        Predictions { windows: &windows, labels: &labels, probabilities: &probabilities }
            .confusion();
    assert_eq!(confusion.counts, [[1, 0, 1], [0, 0, 1], [1, 0, 1]]);
    assert_eq!((confusion.accuracy(), confusion.macro_f1()), (0.4, (0.5 + 0.0 + 0.4) / 3.0));
    let scores = ContainerScores::new(&windows, "Error", rows.iter().map(|it| it.3));
    assert_eq!(
        (scores.tally(0.5), scores.lead(0.5)),
        (Tally { actual: 1, caught: 1, false_alarms: 1 }, Some(Millis(30.0)))
    );
}

#[test]
fn a_container_that_lives_long_has_short_windows_too() {
    let old =
        ContainerRun { slots: life(0, 0.0, 10.0).slots.repeat(100), ..ContainerRun::default() };
    let steps = Vec::from_iter(
        windows::labelled(&history([old]), 60, 10).windows.iter().map(Window::steps),
    );
    assert_eq!((&steps[..6], steps.len()), (&[3, 6, 12, 24, 48, 60][..], 25));
}

#[test]
fn memory_that_is_about_to_reach_its_limit_draws_a_warning_from_any_model() {
    let mut model = trained(&[Method::Forest], &jobs(0..8));
    model.thresholds.clear();
    let running = |level| {
        let mut slots = life(0, 2.0, level).slots;
        slots.truncate(44);
        slots.iter_mut().for_each(|it| it.memory_rss = it.memory);
        ContainerRun { slots, is_running: true, ..ContainerRun::default() }
    };
    let risks = model.risks(&history([running(200.0), running(85.0)]), [].into_iter()).unwrap();
    assert_eq!([0, 1].map(|it| risks[it].warning.as_deref()), [Some("OOMKilled"), None]);
}
