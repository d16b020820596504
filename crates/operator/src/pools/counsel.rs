//! From the controller's wishes to what is recommended on a real cluster.

use std::collections::{BTreeMap, VecDeque};

use tailfit_core::{Cores, Millis};
use tailfit_functions::{Controller, Pool, Setting, shield};

use super::tenant::Tenant;
use crate::moment::minutes;

/// A function keeps the most that it was to have in this time. Metrics lag, and pods start slowly.
const CALM: Millis = minutes(1.0);
/// A request stays while the wanted one is within this factor of it.
const STEADY: f64 = 1.25;
const SIZE_STEP: Cores = Cores(0.025);

struct Memory {
    since: Millis,
    recommended: Setting,
    wishes: VecDeque<(Millis, Setting)>,
}

pub(super) struct Counsel {
    controller: Box<dyn Controller>,
    memories: BTreeMap<String, Memory>,
}

impl Counsel {
    pub fn new(controller: Box<dyn Controller>) -> Self {
        Self { controller, memories: BTreeMap::new() }
    }

    pub fn period(&self) -> Millis {
        self.controller.period()
    }

    /// For each tenant, what it should have, and what it would with a larger pool. `pool` holds the
    /// tenants' functions, and has passed its check.
    pub fn decide(&mut self, pool: &Pool, tenants: &[Tenant], now: Millis) -> Vec<[Setting; 2]> {
        let mut earlier = std::mem::take(&mut self.memories);
        let recall = |it: &Tenant| {
            // Nothing is cut until a whole window has been seen.
            let fresh = || Memory {
                since: now,
                recommended: it.present(),
                wishes: [(now, it.present())].into(),
            };
            earlier.remove(&it.function.name).unwrap_or_else(fresh)
        };
        let mut memories: Vec<Memory> = tenants.iter().map(recall).collect();
        let sights = tenants.iter().zip(&memories).map(|(it, memory)| it.sight(memory.recommended));
        let wishes = self.controller.decide(&Vec::from_iter(sights));
        let each = tenants.iter().zip(&mut memories).zip(wishes);
        let wishes: Vec<Setting> =
            each.map(|((tenant, memory), wish)| memory.calmed(tenant, wish, now)).collect();

        let is_sure = tenants.iter().zip(&memories).all(|(it, memory)| {
            it.hold.is_some() || it.doubt().is_none() && now - memory.since > CALM
        });
        let allowed = share(pool, tenants, &wishes, is_sure);
        for ((tenant, mut memory), allowed) in tenants.iter().zip(memories).zip(&allowed) {
            memory.recommended = *allowed;
            self.memories.insert(tenant.function.name.clone(), memory);
        }
        allowed.into_iter().zip(wishes).map(Into::into).collect()
    }
}

/// While anything is in doubt, a full pool only stops growth. Otherwise it is dealt out afresh, so
/// that the function that came first does not keep it.
fn share(pool: &Pool, tenants: &[Tenant], wishes: &[Setting], is_sure: bool) -> Vec<Setting> {
    let (mut pinned, mut starts) = (pool.clone(), Vec::new());
    for (function, tenant) in pinned.functions.iter_mut().zip(tenants) {
        let present = tenant.present();
        if tenant.hold.is_some() {
            (function.containers, function.cpu) = ([present.containers; 2], [present.cpu; 2]);
        }
        starts.push(if is_sure {
            Setting { containers: function.containers[0], ..present }
        } else {
            present
        });
    }
    let mut allowed = shield(&pinned, &starts, wishes);
    // What something else scales takes the room that it has, and is still given advice.
    for at in (0..tenants.len()).filter(|it| tenants[*it].hold.is_some()) {
        allowed[at] =
            shield(&pool.only(at), &[Setting::least(&pool.functions[at])], &wishes[at..=at])[0];
    }
    allowed
}

impl Memory {
    fn calmed(&mut self, tenant: &Tenant, wish: Setting, now: Millis) -> Setting {
        let mut remember = |setting| self.wishes.push_back((now, setting));
        tenant.doubt().into_iter().for_each(|_| remember(tenant.present()));
        tenant.measured.into_iter().for_each(|_| remember(wish));
        self.wishes.retain(|(time, _)| now - *time <= CALM);
        let recent = || self.wishes.iter().map(|(_, it)| it);
        let containers = recent().map(|it| it.containers).max().unwrap_or(wish.containers);
        // The scheduler packs by requests, so a pod must not use much more than it asks for.
        let used = tenant
            .measured
            .map_or(Cores::ZERO, |it| it.reading.used / f64::from(containers.max(1)));
        let wanted =
            recent().map(|it| it.cpu).fold(SIZE_STEP * (used / SIZE_STEP).ceil(), Cores::max);
        let is_steady =
            (wanted / self.recommended.cpu).ln().abs() < STEADY.ln() && tenant.doubt().is_none();
        let cpu = if is_steady {
            self.recommended.cpu
        } else {
            Cores::from_millicores(wanted.millicores())
        };
        Setting { containers, cpu, ..wish }
    }
}
