//! Whole replays on the twin.

use tailfit_core::progress::Silent;
use tailfit_core::{Cores, LoadProfile, Millis, Rps, hash, stats};
use tailfit_replay::{Rival, Scenario, Score, Window};
use tailfit_services::control::{Options, Tailfit};

use crate::shop::*;

fn ours_with(workload: LoadProfile, scenario: Option<Scenario>, options: Options) -> Score {
    let replay = replay(workload, scenario, false);
    replay.score(&replay.tailfit(options), 0, &Silent)
}

/// Half an hour at 200 requests a second. A fault begins at minute 10, and a temporary one ends at minute 18.
fn during(scenario: Scenario) -> Score {
    ours_with(workload(30, |_| 200.0), Some(scenario), Options::default())
}

fn missed(score: &Score) -> Vec<u32> {
    score
        .windows
        .iter()
        .filter(|it| !it.is_met)
        .map(|it| (it.start.seconds() / 60.0) as u32)
        .collect()
}

fn cpu(score: &Score, minutes: std::ops::Range<usize>) -> f64 {
    stats::mean(score.timeline[4 * minutes.start..4 * minutes.end].iter().map(|it| it.cpu.0))
}

fn services_with(score: &Score, code: &str) -> Vec<usize> {
    let mut services: Vec<usize> =
        score.decisions.iter().filter(|it| it.reason.code == code).map(|it| it.service).collect();
    services.sort_unstable();
    services.dedup();
    services
}

#[test]
fn cost_is_what_the_pods_request_and_overload_is_a_miss() {
    let replay = replay(workload(10, |_| 100.0), None, false);
    // 0.2, 0.6 and 0.12 cores of load, in pods of 250m.
    let ample = replay.score(&replay.hpas_at(0.25), 0, &Silent);
    let pods: f64 = ample.services.iter().map(|it| it.replicas).sum();
    assert!((16.0..=18.0).contains(&pods) && (ample.core_hours - pods * 0.25 / 6.0).abs() < 1e-9);
    assert_eq!((ample.attainment, ample.windows.len(), ample.settle), (1.0, 10, None));
    assert_eq!(replay.score(&replay.hpas_at(1.0), 0, &Silent).attainment, 0.0);
}

#[test]
fn it_meets_the_objective_on_less_than_a_tuned_hpa() {
    let replay = replay(wave(), None, false);
    let ours = replay.score(&replay.tailfit(Options::default()), 0, &Silent);
    let tuned = replay.rival(Rival::HpaTuned, &Silent).unwrap();
    assert_eq!(tuned.reached(), Some(true));
    assert!(missed(&ours).len() <= 1, "{:?}", missed(&ours));
    assert!(ours.core_hours < 0.75 * replay.score(&tuned.candidate, 0, &Silent).core_hours);
    assert_eq!(ours, replay.score(&replay.tailfit(Options::default()), 0, &Silent));
}

#[test]
fn every_rival_can_meet_the_objective_and_none_beats_foresight() {
    let replay = replay(workload(12, |minute| 100.0 + 5.0 * minute), None, false);
    let play = |rival| replay.score(&replay.rival(rival, &Silent).unwrap().candidate, 0, &Silent);
    let limit = play(Rival::Foresight);
    for rival in [
        Rival::HpaBest,
        Rival::UsageTarget,
        Rival::KrrHpa,
        Rival::Autothrottle,
        Rival::Firm,
        Rival::Graf,
    ] {
        let score = play(rival);
        assert!(
            score.attainment >= 0.75 && score.core_hours > limit.core_hours,
            "{rival}: {:?}",
            (score.attainment, score.core_hours)
        );
    }
    assert!(limit.attainment >= 0.75 && play(Rival::HpaPlanned).core_hours > limit.core_hours);
}

#[test]
fn a_steady_load_far_past_the_samples_settles_on_one_count() {
    let wobble = |minute: f64| 1500.0 * (1.0 + 0.03 * (minute * 2.1).sin());
    let score = ours_with(workload(15, wobble), None, Options::default());
    for service in [WEB, API, PAY] {
        let late =
            score.decisions.iter().filter(|it| it.service == service && it.time.seconds() > 300.0);
        assert!(late.filter(|it| it.from.0 != it.to.0).count() <= 1, "{:?}", score.services);
    }
    assert!(missed(&score).len() <= 1, "{:?}", missed(&score));
}

#[test]
fn a_surge_settles_sooner_than_under_an_hpa() {
    let replay = replay(wave(), Some(Scenario::Surge), false);
    let ours = replay.score(&replay.tailfit(Options::default()), 0, &Silent);
    let theirs = replay.score(&replay.hpas_at(0.6), 0, &Silent);
    assert!(
        ours.settle.unwrap() * 1.5 < theirs.settle.unwrap(),
        "{:?}",
        [ours.settle, theirs.settle]
    );
    assert_eq!(services_with(&ours, "surge"), [WEB, API, PAY]);
}

#[test]
fn bursting_pods_meet_a_surge_by_growing_and_are_not_multiplied_as_well() {
    let replay = bursting_replay(wave(), Some(Scenario::Surge));
    let score = replay.score(&replay.tailfit(Options::default()), 0, &Silent);
    let first = score.decisions.iter().find(|it| it.service == API && it.reason.code == "surge");
    let (from, to) = first.map(|it| (it.from, it.to)).unwrap();
    // It is sized for over two cores, which is more than ten pods under today's limit.
    assert!(to.0 <= 4 && to.1 > from.1, "{from:?} to {to:?}");
    let most = score.timeline.iter().map(|it| it.cpu.0).fold(0.0, f64::max);
    assert!(most < 2.5 * cpu(&score, 10..15), "{most} against {}", cpu(&score, 10..15));
    assert!(missed(&score).len() <= 1, "{:?}", missed(&score));
}

#[test]
fn the_number_of_bursting_pods_does_not_follow_a_small_wobble() {
    let load = workload(30, |minute| 150.0 * (1.0 + 0.05 * (minute * 1.3).sin()));
    let replay = bursting_replay(load, None);
    let score = replay.score(&replay.tailfit(Options::default()), 0, &Silent);
    assert!(score.services.iter().all(|it| it.changes <= 3), "{:?}", score.services);
    assert!(missed(&score).len() <= 1, "{:?}", missed(&score));
}

#[test]
fn a_fast_scrape_settles_a_surge_sooner_and_changes_nothing_under_a_smooth_load() {
    let score = |scenario, interval| {
        let replay = replay(wave(), scenario, false).with_fast_scrape(interval);
        replay.score(&replay.tailfit(Options::default()), 0, &Silent)
    };
    let intervals = [None, Some(Millis::from_seconds(2.0))];
    let [usual, fast] = intervals.map(|it| score(Some(Scenario::Surge), it).settle.unwrap());
    assert!(fast < usual * 0.85, "{fast} against {usual}");
    let [usual, fast] = intervals.map(|it| score(None, it));
    assert_eq!(fast.decisions, usual.decisions);
}

#[test]
fn a_load_that_wanders_within_a_scrape_gets_a_margin_for_its_size_and_no_more() {
    // It is 10% over or under its mean for ten seconds at a time.
    let side = |minute: f64| hash::choose(hash::mix(0, (6.0 * minute) as u64), 2);
    let [steady, wandering] = [0.0, 20.0].map(|swing: f64| {
        let load = workload(30, |minute| 200.0 + [-swing, swing][side(minute)]);
        ours_with(load, None, Options::default())
    });
    assert!(cpu(&wandering, 10..30) < 1.22 * cpu(&steady, 10..30));
    assert!(wandering.attainment >= 0.96, "{:?}", missed(&wandering));
}

#[test]
fn it_corrects_a_wrong_model() {
    let replay = replay(wave(), None, true);
    let score = replay.score(&replay.tailfit(Options::default()), 0, &Silent);
    assert!(Window::attainment(&score.windows[10..]) >= 0.9, "{:?}", missed(&score));
}

#[test]
fn a_costlier_release_and_a_new_mix_are_noticed() {
    for (scenario, code, service) in
        [(Scenario::Release, "cost-changed", API), (Scenario::ApiMix, "mix-changed", PAY)]
    {
        let score = during(scenario);
        assert!(
            services_with(&score, code).contains(&service),
            "{scenario}: {:?}",
            score.decisions
        );
        assert!(missed(&score).len() <= 3, "{scenario}: {:?}", missed(&score));
        assert!((1.1..1.6).contains(&(cpu(&score, 20..30) / cpu(&score, 0..10))), "{scenario}");
    }
}

#[test]
fn a_rollout_to_smaller_templates_misses_no_minute() {
    let score = ours_with(wave(), Some(Scenario::Rollout), Options::default());
    assert!(!missed(&score).contains(&15), "{:?}", missed(&score));
}

#[test]
fn only_the_service_with_a_noisy_neighbour_gets_more_cpu() {
    let score = during(Scenario::NoisyNeighbour);
    assert_eq!(
        (services_with(&score, "contention"), services_with(&score, "contention-eased")),
        (vec![API], vec![API])
    );
    assert!(missed(&score).len() <= 3, "{:?}", missed(&score));
    assert!(cpu(&score, 28..30) < 1.2 * cpu(&score, 0..10));
}

#[test]
fn a_wait_that_cpu_cannot_shorten_is_named_and_costs_nothing() {
    let score = during(Scenario::SlowDependency);
    assert_eq!(services_with(&score, "cpu-does-not-help"), [API]);
    assert!(cpu(&score, 15..18) < 1.2 * cpu(&score, 0..10));
}

#[test]
fn an_outage_causes_no_scale_down() {
    let score = during(Scenario::Outage);
    assert!(
        cpu(&score, 12..20) >= 0.97 * cpu(&score, 5..10)
            && !services_with(&score, "outage").is_empty()
    );
    assert!(missed(&score).len() <= 1, "{:?}", missed(&score));
}

#[test]
fn without_metrics_it_never_shrinks_and_still_grows() {
    let without_metrics = |factor: f64| {
        let rate = |minute| if minute < 12.0 { 150.0 } else { 150.0 * factor };
        ours_with(workload(30, rate), Some(Scenario::MetricsGap), Options::default())
    };
    let (fallen, risen) = (without_metrics(0.5), without_metrics(2.0));
    assert!(
        cpu(&fallen, 13..18) >= cpu(&fallen, 11..12) - 1e-9
            && cpu(&fallen, 28..30) < 0.7 * cpu(&fallen, 11..12)
    );
    assert!(missed(&risen).iter().all(|minute| !(14..18).contains(minute)), "{:?}", missed(&risen));
    assert!(!services_with(&risen, "no-metrics").is_empty());
}

#[test]
fn pods_that_get_no_calls_are_not_multiplied() {
    let score = ours_with(
        workload(20, |minute| 90.0 + 2.5 * minute),
        Some(Scenario::Sticky),
        Options::default(),
    );
    assert!(
        score.services[API].replicas <= 3.0 && services_with(&score, "uneven-pods").contains(&API),
        "{:?}",
        score.decisions
    );
}

#[test]
fn replicas_take_over_from_a_resize_that_is_never_granted() {
    let score = ours_with(wave(), Some(Scenario::NodeWait), Options::default());
    assert!(
        services_with(&score, "resize-denied").contains(&API) && score.services[API].replicas > 4.0
    );
    assert!(Window::attainment(&score.windows[10..]) >= 0.9, "{:?}", missed(&score));
}

#[test]
fn a_spare_pod_hides_a_lost_one() {
    let lose = |spare_pod| {
        ours_with(
            workload(15, |_| 200.0),
            Some(Scenario::LostPod),
            Options { spare_pod, ..Options::default() },
        )
    };
    assert!(missed(&lose(false)).contains(&5) && missed(&lose(true)).is_empty());
}

#[test]
fn it_leaves_other_services_to_their_hpas() {
    let score = ours_with(wave(), None, Options { others: vec![API], ..Options::default() });
    assert!(score.decisions.iter().all(|it| it.service != API) && score.services[API].changes > 0);
    assert!((score.services[API].cpu / POD - score.services[API].replicas).abs() < 1e-6);
    assert!(missed(&score).len() <= 1, "{:?}", missed(&score));
}

#[test]
fn an_old_pod_that_fails_a_probe_does_not_lengthen_the_forecast() {
    let ramp = || workload(30, |minute| 150.0 + 5.0 * minute);
    let [usual, unready] =
        [None, Some(Scenario::UnreadyPod)].map(|it| ours_with(ramp(), it, Options::default()));
    assert!(missed(&unready).contains(&10), "{:?}", missed(&unready));
    let ratio = cpu(&unready, 22..30) / cpu(&usual, 22..30);
    let pods = unready.services[API].replicas - usual.services[API].replicas;
    assert!(ratio < 1.1 && pods < 1.0, "{ratio} {pods}");
}

#[test]
fn a_pod_that_uses_more_than_it_requests_is_charged_its_use() {
    for limit in [None, Some(Cores(4.0))] {
        // At such a target `api` keeps one pod of 250m, which uses 1.8 cores.
        let replay = replay_with_limit(workload(5, |_| 300.0), limit);
        let score = replay.score(&replay.hpas_at(20.0), 0, &Silent);
        let api = score.services[API];
        assert!((api.replicas - 1.0).abs() < 1e-6 && score.attainment == 1.0, "{api:?}");
        assert!((api.cpu.0 - 1.8).abs() < 0.05, "{api:?}");
        assert!((cpu(&score, 0..5) - score.cpu().0).abs() < 1e-6);
    }
}

#[test]
fn a_high_limit_that_stays_does_not_lower_what_tailfit_requests() {
    let cost = |limit: Option<Cores>| {
        let replay = replay_with_limit(workload(20, |_| 200.0), limit);
        replay.score(&replay.tailfit(Options::default()), 0, &Silent).cpu()
    };
    let held = cost(Some(POD));
    for limit in [None, Some(Cores(4.0))] {
        assert!(cost(limit) > held * 0.97, "{} against {held}", cost(limit));
    }
}

#[test]
fn a_light_steady_load_is_seldom_resized_and_costs_about_what_that_load_needs() {
    for rate in [22.0, 100.0] {
        let replay = replay(workload(60, |_| rate), None, false);
        let planned = Tailfit::new(sizer(), Options::default()).steady(Rps(rate)).total();
        for seed in 0..3 {
            let score = replay.score(&replay.tailfit(Options::default()), seed, &Silent);
            let said = format!("{rate} req/s: {:?} against {planned}", score.services);
            assert!(score.services.iter().all(|it| it.resizes <= 6), "{said}");
            assert!(score.cpu() < planned * 1.15, "{said}");
        }
    }
}

#[test]
fn costs_that_come_and_go_are_provided_for_and_not_followed() {
    let replay = replay(workload(60, |_| 30.0), Some(Scenario::CostSwings), false);
    for seed in 0..3 {
        let score = replay.score(&replay.tailfit(Options::default()), seed, &Silent);
        assert!(score.services.iter().all(|it| it.resizes <= 6), "{:?}", score.services);
        assert!(Window::attainment(&score.windows[20..]) >= 0.95, "{:?}", missed(&score));
    }
}
