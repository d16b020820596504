//! `tailfit explain`: the operator's recent decisions about one service.

use anyhow::Result;
use tailfit_core::Cores;
use tailfit_core::prose::counted;
use tailfit_inputs::quantity;
use tailfit_operator::crd::DecisionRecord;
use tailfit_operator::explain::{self, explain};
use tailfit_report::operator::{Account, Decided, Explanation};

use crate::text::{Table, Text};
use crate::{args, output};

pub fn run(args: &args::Explain) -> Result<()> {
    let (connection, namespace) = args.place.connect()?;
    let accounts =
        connection.runtime.block_on(explain(&connection.client, &namespace, &args.service))?;
    let explanation = Explanation { objectives: accounts.into_iter().map(account).collect() };
    output::show(args.format.get(), &explanation, &[], |it| {
        it.objectives.iter().fold(Text::default(), render)
    })
}

fn account(explanation: explain::Explanation) -> Account {
    let explain::Explanation { objective, conditions, service } = explanation;
    let cores =
        |text: &str| Some(Cores::from_millicores(Cores(quantity::parse(text)?).millicores()));
    // The condition Acting is left out: this service has its own hold, and another service's does not matter here.
    let problems = conditions.into_iter().filter(|it| it.status == "False" && it.name != "Acting");
    let decided =
        |it: DecisionRecord| Decided { time: it.time, reason: it.reason, message: it.message };
    Account {
        name: objective,
        service: service.name,
        workload: service.workload,
        mode: service.mode.to_string(),
        acting: service.acting,
        replicas: service.replicas,
        ready_replicas: service.ready_replicas,
        pending_replicas: service.pending_replicas.unwrap_or_default(),
        cpu: cores(&service.pod_cpu),
        recommended_replicas: service.recommended_replicas,
        recommended_cpu: service.recommended_pod_cpu.as_deref().and_then(cores),
        message: service.message,
        hold: service.hold,
        problems: problems.map(|it| it.message).collect(),
        decisions: service.decisions.into_iter().map(decided).collect(),
    }
}

fn render(text: Text, account: &Account) -> Text {
    let Account { name, service, workload, mode, .. } = account;
    let pods = |replicas: u32, cpu: Option<Cores>| {
        format!("{} of {}", counted(replicas as usize, "pod"), cpu.unwrap_or_default())
    };
    let should = account
        .recommended_replicas
        .map(|it| format!(", and should have {}", pods(it, account.recommended_cpu)));
    let has = pods(account.replicas, account.cpu);
    let lines = [
        Some(format!("{service} ({workload}) is in the mode {mode} under the objective {name}.")),
        Some(format!("It has {has}{}.", should.unwrap_or_default())),
        account.readiness(),
        account.message.clone(),
        account.hold.clone(),
    ];
    let decisions = Table::of(&account.decisions)
        .name("TIME", |it| &it.time)
        .name("REASON", |it| &it.reason)
        .prose("DECISION", |it| &it.message);
    text.lines(lines.into_iter().flatten()).list("Problems", &account.problems).table(decisions)
}
