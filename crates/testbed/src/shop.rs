//! What each service of the shop does. Figures are means, in milliseconds.

/// One step of a handler.
pub enum Step {
    /// Computes for roughly this long, depending on the processor.
    Burn(f64),
    /// Waits with nothing in the trace to show it.
    Pause(f64),
    /// Waits for a database, in a client span.
    Query(f64),
    /// Calls the operations all at once, and waits for them.
    Call(&'static [&'static str]),
    /// Calls an operation, and does not wait.
    Send(&'static str),
}

pub struct Operation {
    pub service: &'static str,
    pub name: &'static str,
    pub steps: &'static [Step],
}

/// A public route of the shop.
pub struct Api {
    pub operation: &'static str,
    pub example: &'static str,
    pub share: f64,
    /// The share that is traced. It differs by route and spans do not state it, as in real systems.
    pub traced: f64,
}

use Step::{Burn, Call, Pause, Query, Send};

pub const APIS: [Api; 3] = [
    Api { operation: "GET /books/{id}", example: "/books/7", share: 0.6, traced: 0.1 },
    Api { operation: "GET /search", example: "/search", share: 0.3, traced: 0.2 },
    Api { operation: "POST /checkout", example: "/checkout", share: 0.1, traced: 0.5 },
];

const fn operation(service: &'static str, name: &'static str, steps: &'static [Step]) -> Operation {
    Operation { service, name, steps }
}

pub static OPERATIONS: [Operation; 9] = [
    operation(
        "storefront",
        "GET /books/{id}",
        &[Burn(0.3), Call(&["GetBook", "Quote"]), Burn(0.7)],
    ),
    operation(
        "storefront",
        "GET /search",
        &[Burn(0.3), Call(&["Query"]), Call(&["ListBooks"]), Call(&["Quote"]), Burn(1.2)],
    ),
    operation("storefront", "POST /checkout", &[Burn(0.5), Call(&["PlaceOrder"]), Burn(0.5)]),
    operation("catalog", "GetBook", &[Query(4.0), Burn(1.0)]),
    operation("catalog", "ListBooks", &[Query(6.0), Burn(2.2)]),
    operation("pricing", "Quote", &[Burn(0.8)]),
    operation("search", "Query", &[Burn(3.5), Pause(3.0)]),
    operation(
        "orders",
        "PlaceOrder",
        &[Burn(1.0), Call(&["Quote"]), Query(15.0), Burn(3.0), Send("SendReceipt")],
    ),
    operation("mailer", "SendReceipt", &[Burn(3.5), Pause(20.0)]),
];

/// This service uses CPU even when nobody calls it.
pub const BACKGROUND_SERVICE: &str = "search";
pub const BACKGROUND_CPU: f64 = 2.0;
pub const BACKGROUND_PERIOD: f64 = 170.0;

pub fn find(name: &str) -> Option<&'static Operation> {
    OPERATIONS.iter().find(|operation| operation.name == name)
}
