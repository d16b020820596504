//! A workload, as a rate for each of an application's APIs.

use tailfit_core::prose::listed;
use tailfit_core::{
    App, LoadProfile, MINUTE, Millis, ObjectiveError, Percentile, Rps, Target, Warning,
};

/// A rise is a step if load grows by this factor, both between two rows and between the minutes on either
/// side.
const STEP: f64 = 1.5;

/// What arrives, and when.
#[derive(Clone, Debug)]
pub struct Load {
    /// The rates.
    pub workload: LoadProfile,
    /// When the largest step up comes, if there is one.
    pub step: Option<Millis>,
    /// For each column, the rate that one request a second of it gives each API.
    spread: Vec<Vec<f64>>,
}

impl Load {
    /// Fails if one of several columns names no API.
    pub fn new(
        workload: LoadProfile,
        app: &App,
        warnings: &mut Vec<Warning>,
    ) -> Result<Self, ObjectiveError> {
        let is_total =
            matches!(&workload.columns[..], [it] if it.eq_ignore_ascii_case(LoadProfile::TOTAL));
        let scope = |column: &String| {
            Target { api: Some(column.clone()), percentile: Percentile::P95 }.scope(app)
        };
        let scopes = match workload.columns.iter().map(scope).collect::<Result<Vec<_>, _>>() {
            _ if is_total => vec![app.front_door()],
            Ok(scopes) => scopes,
            Err(error) if workload.columns.len() > 1 => return Err(error),
            Err(_) => {
                let message = format!(
                    "The workload's column {:?} names no API, so it is read as all requests, per second. If that is right, name it rps.",
                    workload.columns.concat()
                );
                warnings.push(Warning::new("column-assumed", message));
                vec![app.front_door()]
            }
        };
        let is_named = |api: usize| scopes.iter().any(|scope| scope.0[api]);
        let apis = || app.apis.iter().enumerate();
        let unnamed = apis().filter(|(index, api)| !api.background && !is_named(*index));
        let unnamed = listed(unnamed.map(|(_, api)| &api.name));
        let message =
            format!("The workload has no column for {unnamed}, so there are no such requests.");
        warnings.extend((!unnamed.is_empty()).then(|| Warning::new("api-without-load", message)));

        let spread = scopes.iter().map(|scope| {
            let whole: f64 = apis().filter(|(at, _)| scope.0[*at]).map(|(_, api)| api.share).sum();
            let share = |(at, api): (usize, &tailfit_core::Api)| match scope.0[at] {
                true => api.share / whole.max(f64::MIN_POSITIVE),
                false if api.background && !is_named(at) => api.share,
                false => 0.0,
            };
            apis().map(share).collect()
        });
        Ok(Self { step: largest_step(&workload), spread: spread.collect(), workload })
    }

    /// A load with the given `totals`, in the mix of APIs that this load has at its peak.
    pub(crate) fn reshaped(&self, totals: &LoadProfile) -> Self {
        let peak = self.workload.peak();
        let mut rows = self.workload.rows.iter().zip(self.workload.totals());
        let mix = rows.find(|(_, total)| *total == peak).map_or(&[][..], |((_, rates), _)| rates);
        let row = |((time, _), total): (&(Millis, Vec<Rps>), Rps)| {
            (*time, mix.iter().map(|rate| total * (*rate / peak)).collect())
        };
        let rows = totals.rows.iter().zip(totals.totals()).map(row).collect();
        let workload =
            LoadProfile { columns: self.workload.columns.clone(), rows, end: totals.end };
        Self { step: largest_step(&workload), spread: self.spread.clone(), workload }
    }

    /// The lightest and the heaviest load.
    pub fn range(&self) -> [Rps; 2] {
        let peak = self.workload.peak();
        [self.workload.totals().fold(peak, Rps::min), peak]
    }

    /// Before the start, the first minute is played forwards and backwards. Controllers then warm up on load
    /// that varies as much as the real load does.
    fn folded(&self, time: Millis) -> Millis {
        let span = self.step.map_or(MINUTE, |step| (step * 0.9).min(MINUTE)).0;
        let mirrored = Millis(span - (-time.0 % (2.0 * span) - span).abs());
        if time < Millis::ZERO { mirrored } else { time }
    }

    pub(crate) fn total_at(&self, time: Millis) -> Rps {
        self.workload.total_at(self.folded(time))
    }

    pub(crate) fn api_rates(&self, time: Millis) -> Vec<Rps> {
        let mut rates = vec![Rps::ZERO; self.spread.first().map_or(0, Vec::len)];
        for (rate, spread) in self.workload.at(self.folded(time)).iter().zip(&self.spread) {
            rates.iter_mut().zip(spread).for_each(|(sum, share)| *sum += *rate * *share);
        }
        rates
    }
}

fn largest_step(workload: &LoadProfile) -> Option<Millis> {
    let rise = |((time, _), (before, after)): (&(Millis, Vec<Rps>), (Rps, Rps))| {
        let has_room = *time >= MINUTE / 2.0 && *time + MINUTE <= workload.end;
        if !has_room || after < before * STEP || after <= before {
            return None;
        }
        let (before, after) =
            (workload.mean(*time - MINUTE, *time), workload.mean(*time, *time + MINUTE));
        (after >= before * STEP).then_some((*time, after - before))
    };
    let changes =
        workload.rows.iter().skip(1).zip(workload.totals().zip(workload.totals().skip(1)));
    changes.filter_map(rise).max_by(|a, b| a.1.0.total_cmp(&b.1.0)).map(|(time, _)| time)
}
