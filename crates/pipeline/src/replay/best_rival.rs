//! The rival that a replay's headline is against.

use tailfit_core::tuning::{self, NEAR_BEST};
use tailfit_replay::Rival;
use tailfit_report::replay::Controller;

/// The cheapest rival that holds the objective, or else the cheapest of those that come closest.
/// `controllers` has tailfit, and then each of `rivals`.
pub fn name(rivals: &[Rival], controllers: &[Controller]) -> Option<String> {
    let (ours, theirs) = controllers.split_first()?;
    let has_alternative = rivals.iter().any(|it| it.is_alternative());
    let eligible = rivals.iter().zip(theirs).filter(|it| it.0.is_alternative() || !has_alternative);
    let eligible = Vec::from_iter(eligible.map(|(_, it)| it));
    let holds = |it: &Controller| tuning::holds(it.attainment, it.tuning_reached, ours.attainment);
    let closest = eligible.iter().map(|it| it.attainment).fold(0.0, f64::max);
    let cheapest = |qualifies: &dyn Fn(&Controller) -> bool| {
        let qualified = eligible.iter().filter(|it| qualifies(it));
        qualified.min_by(|a, b| a.core_hours.total_cmp(&b.core_hours))
    };
    let best = cheapest(&holds).or_else(|| cheapest(&|it| it.attainment >= closest - NEAR_BEST));
    best.map(|it| it.name.clone())
}

#[cfg(test)]
mod tests {
    use tailfit_core::Cores;
    use tailfit_report::replay::Timeline;

    use super::*;

    /// Each rival has its cost, its attainment, and whether its tuning passed.
    fn best(our_attainment: f64, rivals: &[(&str, f64, f64, Option<bool>)]) -> String {
        let controller = |&(name, core_hours, attainment, tuning_reached): &(&str, _, _, _)| {
            let (rps, cpu, latency_ms) = Default::default();
            Controller {
                name: name.into(),
                setting: String::new(),
                core_hours,
                mean_cpu: Cores(core_hours),
                monthly_cost: 0.0,
                attainment,
                settle_s: None,
                changes: 0,
                tuning_reached,
                sweep: Vec::new(),
                services: Vec::new(),
                timeline: Timeline { step_s: 15.0, rps, cpu, latency_ms },
            }
        };
        let ours = ("tailfit", 1.0, our_attainment, None);
        let controllers = Vec::from_iter([&ours].into_iter().chain(rivals).map(controller));
        name(&Vec::from_iter(rivals.iter().map(|it| it.0.parse().unwrap())), &controllers).unwrap()
    }

    #[test]
    fn it_is_the_cheapest_that_does_as_well_as_tailfit_or_passed_its_tuning() {
        let (hpa, vpa) = (("hpa", 4.0, 1.0, None), ("vpa", 1.0, 0.9, None));
        assert_eq!(best(1.0, &[vpa, hpa]), "hpa");
        assert_eq!(best(0.9, &[hpa, vpa]), "vpa");
        assert_eq!(best(1.0, &[hpa, vpa, ("usage-target", 2.0, 0.97, Some(true))]), "usage-target");
    }

    #[test]
    fn if_none_holds_it_is_the_cheapest_that_comes_close() {
        let rivals =
            [("hpa", 4.0, 0.8, None), ("vpa", 1.0, 0.5, None), ("firm", 3.0, 0.795, Some(false))];
        assert_eq!(best(1.0, &rivals), "firm");
    }

    #[test]
    fn tailfits_own_solver_counts_only_when_alone() {
        let foresight = ("foresight", 1.0, 1.0, Some(true));
        assert_eq!(best(1.0, &[foresight, ("hpa", 4.0, 1.0, None)]), "hpa");
        assert_eq!(best(1.0, &[foresight]), "foresight");
    }
}
