//! `tailfit explain`: the operator's recent decisions about one service.

use anyhow::Result;
use tailfit_core::Cores;
use tailfit_core::prose::counted;
use tailfit_inputs::quantity;
use tailfit_operator::crd::DecisionRecord;
use tailfit_operator::explain::{self, explain};
use tailfit_report::operator::{Account, Decided, Explanation};

use crate::text::Column::{Name, Prose};
use crate::text::Text;
use crate::{args, output};

pub fn run(args: &args::Explain) -> Result<()> {
    let (connection, namespace) = args.place.connect()?;
    let accounts =
        connection.runtime.block_on(explain(&connection.client, &namespace, &args.service))?;
    let explanation = Explanation { objectives: accounts.into_iter().map(account).collect() };
    output::show(args.format.get(), &explanation, &[], |it| {
        let mut text = Text::default();
        it.objectives.iter().for_each(|account| render(account, &mut text));
        text
    })
}

fn account(
    explain::Explanation { objective, conditions, service }: explain::Explanation,
) -> Account {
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

fn render(account: &Account, text: &mut Text) {
    let Account { name, service, workload, mode, .. } = account;
    let pods = |replicas: u32, cpu: Option<Cores>| {
        format!("{} of {}", counted(replicas as usize, "pod"), cpu.unwrap_or_default())
    };
    let should = account
        .recommended_replicas
        .map(|it| format!(", and should have {}", pods(it, account.recommended_cpu)));
    let lines = [
        Some(format!("{service} ({workload}) is in the mode {mode} under the objective {name}.")),
        Some(format!(
            "It has {}{}.",
            pods(account.replicas, account.cpu),
            should.unwrap_or_default()
        )),
        account.readiness(),
        account.message.clone(),
        account.hold.clone(),
    ];
    let row = |it: &Decided| vec![it.time.clone(), it.reason.clone(), it.message.clone()];
    text.lines(lines.into_iter().flatten()).list("Problems", &account.problems).table(
        &[Name("TIME"), Name("REASON"), Prose("DECISION")],
        account.decisions.iter().map(row),
    );
}
