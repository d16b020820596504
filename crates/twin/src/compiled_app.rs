//! An application compiled to flat programs, which the engine runs without walking trees.

use std::sync::Arc;

use tailfit_core::{App, Millis, Nodes, Service, ServiceId, Step, Visit, Work};

use crate::neighbours::Neighbours;

/// An application, ready to simulate. Many twins can share one.
pub struct CompiledApp {
    pub(crate) services: Vec<Service>,
    pub(crate) nodes: Option<(Nodes, Arc<Neighbours>)>,
    pub(crate) visits: Vec<VisitInfo>,
    /// The code without the ops that end visits. Only tracing and a watched service need those ops.
    pub(crate) plain: Code,
    pub(crate) observed: Code,
}

pub(crate) struct Code {
    pub apis: Vec<ApiPrograms>,
    pub ops: Vec<Op>,
    bursts_per_request: f64,
}

pub(crate) struct ApiPrograms {
    pub share: f64,
    pub programs: Vec<Program>,
    /// The running sum of the programs' weights.
    pub thresholds: Vec<f64>,
}

/// One recorded request. Its visits are numbered from zero.
#[derive(Clone, Copy, Default)]
pub(crate) struct Program {
    pub first_op: u32,
    pub first_visit: u32,
    pub visits: u32,
}

/// What is needed of a visit only to balance stickily or to write its spans.
pub(crate) struct VisitInfo {
    pub service: ServiceId,
    pub operation: Arc<str>,
    pub caller_number: Option<u32>,
    /// One way, in nanoseconds. `None` if the caller does not wait.
    pub network: Option<i64>,
}

/// Wait `delay` nanoseconds, then act.
#[derive(Clone, Copy)]
pub(crate) struct Op {
    pub delay: i64,
    pub action: Action,
}

/// `Branch` starts a task on the next op, and goes on at `next`. A lane is waited for at `Join`.
#[derive(Clone, Copy)]
pub(crate) enum Action {
    Enter {
        number: u32,
        service: u32,
    },
    Compute {
        number: u32,
        cpu: i64,
        trailing: i64,
    },
    /// Waits until the visit's pod has a free slot.
    Acquire {
        number: u32,
    },
    Release {
        number: u32,
    },
    Leave {
        number: u32,
    },
    Branch {
        next: u32,
        is_lane: bool,
    },
    Join,
    End,
}

impl CompiledApp {
    /// Compiles `app`. Its recorded stalls are left out: the twin makes its own.
    pub fn new(app: &App) -> Self {
        let (plain, visits) = Compiler::default().compile(app);
        let (observed, _) = Compiler { marks_leaves: true, ..Compiler::default() }.compile(app);
        let nodes = app.nodes.map(|it| (it, Arc::new(Neighbours::new(&it))));
        Self { services: app.services.clone(), nodes, visits, plain, observed }
    }

    /// The mean number of CPU bursts for each front-door request: what a simulation costs.
    pub fn bursts_per_request(&self) -> f64 {
        self.plain.bursts_per_request
    }
}

#[derive(Default)]
struct Compiler {
    marks_leaves: bool,
    /// For each service, whether the next visit to it must wait for one of its pod's slots.
    needs_slot: Vec<bool>,
    /// For each service, the share of its CPU that its pods spend in batches.
    background_shares: Vec<f64>,
    ops: Vec<Op>,
    visits: Vec<VisitInfo>,
    first_visit: usize,
    /// Waiting that the next op must do first.
    delay: i64,
}

/// No step takes longer, so that a broken clock in a trace cannot overflow the twin's.
const LONGEST_STEP: Millis = Millis::from_seconds(3600.0);

fn bursts(op: &Op) -> i64 {
    match op.action {
        Action::Compute { cpu, .. } => 1 + cpu / crate::TIME_SLICE.nanos().0,
        _ => 0,
    }
}

fn nanos(time: Millis) -> i64 {
    time.min(LONGEST_STEP).nanos().0.max(0)
}

/// `work` without that share of its CPU. It is taken from the CPU outside the span first, and the work
/// takes as long as before.
fn without_share(work: &Work, share: f64) -> Work {
    let removed = work.total_cpu() * share;
    let outside = removed.min(work.trailing_cpu);
    let inside = removed - outside;
    Work {
        cpu: work.cpu - inside,
        trailing_cpu: work.trailing_cpu - outside,
        wait: work.wait + inside,
        ..*work
    }
}

impl Compiler {
    fn compile(mut self, app: &App) -> (Code, Vec<VisitInfo>) {
        self.needs_slot = app.services.iter().map(|it| it.runtime.slots.is_some()).collect();
        self.background_shares =
            app.services.iter().map(|it| it.runtime.background_share).collect();
        let (mut apis, mut bursts_per_request) = (Vec::new(), 0.0);
        for api in &app.apis {
            let (mut programs, mut thresholds, mut sum) = (Vec::new(), Vec::new(), 0.0);
            for request in &api.requests {
                let program = self.program(&request.root);
                let bursts: i64 = self.ops[program.first_op as usize..].iter().map(bursts).sum();
                bursts_per_request += api.share * request.weight * bursts.max(1) as f64;
                sum += request.weight;
                programs.push(program);
                thresholds.push(sum);
            }
            apis.push(ApiPrograms { share: api.share, programs, thresholds });
        }
        (Code { apis, ops: self.ops, bursts_per_request }, self.visits)
    }

    fn program(&mut self, root: &Visit) -> Program {
        let first_op = self.ops.len() as u32;
        self.first_visit = self.visits.len();
        self.visit(root, None, None);
        self.emit(Action::End);
        let visits = (self.visits.len() - self.first_visit) as u32;
        Program { first_op, first_visit: self.first_visit as u32, visits }
    }

    fn emit(&mut self, action: Action) {
        self.ops.push(Op { delay: std::mem::take(&mut self.delay), action });
    }

    fn visit(&mut self, visit: &Visit, caller_number: Option<u32>, network: Option<i64>) {
        let number = (self.visits.len() - self.first_visit) as u32;
        let (service, operation) = (visit.service, visit.operation.clone());
        self.visits.push(VisitInfo { service, operation, caller_number, network });
        self.delay += network.unwrap_or(0);
        self.emit(Action::Enter { number, service: service as u32 });
        // A service that calls itself would wait for its own slot, so the inner call takes none.
        let holds_slot = std::mem::take(&mut self.needs_slot[service]);
        if holds_slot {
            self.emit(Action::Acquire { number });
        }
        self.steps(&visit.steps, number);
        if holds_slot {
            self.emit(Action::Release { number });
        }
        self.needs_slot[service] = holds_slot;
        if self.marks_leaves {
            self.emit(Action::Leave { number });
        }
        self.delay += network.unwrap_or(0);
    }

    fn steps(&mut self, steps: &[Step], number: u32) {
        for step in steps {
            match step {
                Step::Work(work) => {
                    let service = self.visits[self.first_visit + number as usize].service;
                    let work = without_share(work, self.background_shares[service]);
                    let (cpu, trailing) = (nanos(work.cpu), nanos(work.trailing_cpu));
                    if cpu + trailing > 0 {
                        // Even work that all trails must first get its turn on the CPU.
                        self.emit(Action::Compute { number, cpu: cpu.max(1), trailing });
                    }
                    self.delay += nanos(work.wait);
                }
                Step::Call(call) => {
                    self.visit(&call.visit, Some(number), Some(nanos(call.network) / 2))
                }
                // Time in a queue moves load but does not change it, so it is not simulated.
                Step::Detached(sent) => {
                    self.branch(false, |own| own.visit(&sent.visit, Some(number), None))
                }
                Step::Parallel(lanes) => {
                    lanes.iter().for_each(|lane| self.branch(true, |own| own.steps(lane, number)));
                    self.emit(Action::Join);
                }
            }
        }
    }

    fn branch(&mut self, is_lane: bool, body: impl FnOnce(&mut Self)) {
        let at = self.ops.len();
        self.emit(Action::End);
        body(self);
        self.emit(Action::End);
        self.ops[at].action = Action::Branch { next: self.ops.len() as u32, is_lane };
    }
}
