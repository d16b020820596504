//! An invented bookshop. Most of its services have far more CPU than they use, and `pricing` has
//! too little, as happens when requests are guessed.

use tailfit_core::{
    Allocation, Api, App, Deployed, Detached, Millis, Rps, Service, Step, Visit, Work, hash,
};
use tailfit_twin::{Blueprint, Settings, Twin};

use super::otlp::Writer;

pub const RATE: Rps = Rps(150.0);
const RECORDING: Millis = Millis::from_seconds(120.0);
const TRACED_SHARE: f64 = 0.0625;
const REQUESTS_OF_EACH_API: u64 = 500;
const NETWORK: Millis = Millis(0.8);

#[derive(Clone, Copy)]
enum Part {
    Storefront,
    Catalog,
    Pricing,
    Search,
    Orders,
    Mailer,
}

const NAMES: [&str; 6] = ["storefront", "catalog", "pricing", "search", "orders", "mailer"];

/// Its traces as OTLP JSON Lines, and its usage as CSV, when it runs as `workloads` say.
pub fn record(workloads: &[Deployed]) -> (String, String) {
    let app = app();
    let pods =
        |name: &str| workloads.iter().find(|workload| workload.name == name).map(Deployed::pods);
    let blueprint = Blueprint::new(&app);
    let settings = Settings { traced_share: TRACED_SHARE, ..Settings::seeded(0) };
    let mut twin = Twin::new(&blueprint, &Allocation(NAMES.map(pods).into()), settings);
    twin.set_load(RATE);
    twin.advance_to(RECORDING.nanos());
    twin.drain();
    let mut writer = Writer::default();
    twin.take_spans(&mut writer);

    let costs =
        app.cpu_per_request().into_iter().zip(app.visits()).map(|(cpu, visits)| cpu.0 / visits);
    let rows: String =
        NAMES.iter().zip(costs).map(|(name, cost)| format!("{name},{cost:.2}\n")).collect();
    (writer.finish(), format!("service,cpu_ms_per_request\n{rows}"))
}

fn app() -> App {
    let api = |route: &str, share, steps: fn(&mut Dice) -> Vec<Step>| {
        let request = |index| {
            visit(Part::Storefront, route, steps(&mut Dice(hash::mix(hash::text(route), index))))
        };
        Api::uniform(route, share, (0..REQUESTS_OF_EACH_API).map(request).collect())
    };
    App {
        services: NAMES.map(Service::named).into(),
        apis: vec![
            api("GET /books/{id}", 0.6, book),
            api("GET /search", 0.3, search),
            api("POST /checkout", 0.1, checkout),
        ],
    }
}

fn book(dice: &mut Dice) -> Vec<Step> {
    let details = call(Part::Catalog, "GetBook", dice.work(1.5, 12.0));
    vec![
        dice.work(1.0, 0.0),
        Step::Parallel(vec![vec![details], vec![price(dice)]]),
        dice.work(3.0, 0.0),
    ]
}

fn search(dice: &mut Dice) -> Vec<Step> {
    let (query, books) = (
        call(Part::Search, "Query", dice.work(9.0, 20.0)),
        call(Part::Catalog, "ListBooks", dice.work(3.0, 15.0)),
    );
    vec![dice.work(1.0, 0.0), query, books, price(dice), price(dice), dice.work(4.0, 0.0)]
}

fn checkout(dice: &mut Dice) -> Vec<Step> {
    let receipt = visit(Part::Mailer, "SendReceipt", vec![dice.work(6.0, 80.0)]);
    let receipt = Step::Detached(Detached { queued: Millis::ZERO, orphan: false, visit: receipt });
    let order = visit(
        Part::Orders,
        "PlaceOrder",
        vec![dice.work(2.0, 0.0), price(dice), dice.work(5.0, 45.0), receipt],
    );
    vec![dice.work(1.5, 0.0), Step::call(NETWORK, order), dice.work(2.0, 0.0)]
}

fn price(dice: &mut Dice) -> Step {
    call(Part::Pricing, "Quote", dice.work(1.2, 0.0))
}

fn visit(part: Part, operation: &str, steps: Vec<Step>) -> Visit {
    Visit { service: part as usize, operation: operation.into(), steps }
}

fn call(part: Part, operation: &str, work: Step) -> Step {
    Step::call(NETWORK, visit(part, operation, vec![work]))
}

struct Dice(u64);

impl Dice {
    /// CPU and then waiting, each varying around its mean in milliseconds.
    fn work(&mut self, cpu: f64, wait: f64) -> Step {
        let [cpu, wait] = [cpu, wait].map(|mean| {
            self.0 = hash::mix(self.0, 0);
            Millis(mean * (0.6 - 0.4 * hash::unit(self.0).ln()))
        });
        Step::Work(Work { cpu, wait, ..Work::default() })
    }
}
