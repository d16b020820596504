//! `--config`: adds a file's flags to the command line, unless the command line already has them.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command};
use serde_json::{Map, Value};
use tailfit_inputs::read_config;

use crate::output;

pub fn completed(mut root: Command, mut arguments: Vec<OsString>) -> Result<Vec<OsString>> {
    // The real parser handles a request for help, and a command line that is wrong.
    let Ok(matches) = root.clone().ignore_errors(true).try_get_matches_from(&arguments) else {
        return Ok(arguments);
    };
    let levels = std::iter::successors(Some(&matches), |it| Some(it.subcommand()?.1));
    let path = levels.last().unwrap_or(&matches).get_one::<PathBuf>("config_file").cloned();
    let path = path.or_else(|| std::env::var_os("TAILFIT_CONFIG").map(Into::into));
    let Some(path) = path.filter(|it| !it.as_os_str().is_empty()) else { return Ok(arguments) };
    let file = read_config(&path.as_path().into())?;
    root.build();
    check(&root, &file).with_context(|| path.display().to_string())?;

    // A command's own section overrides those around it.
    let (mut command, mut given, mut sections) = (&root, &matches, vec![Some(&file)]);
    while let Some((inner, matches)) =
        given.subcommand().and_then(|(name, it)| Some((command.find_subcommand(name)?, it)))
    {
        let outer = sections[sections.len() - 1];
        sections.push(outer.and_then(|it| it.get(inner.get_name())?.as_object()));
        (command, given) = (inner, matches);
    }
    let (mut flags, mut positionals) = (Vec::new(), Vec::new());
    for arg in command.get_arguments().filter(|it| file_may_set(command, it, given)) {
        let mut values = sections.iter().rev().flatten().filter_map(|it| it.get(key(arg)));
        let Some(stated) = values.find(|it| !it.is_object()) else { continue };
        for value in stated.as_array().map_or(std::slice::from_ref(stated), Vec::as_slice) {
            let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
            match (arg.get_long(), value) {
                (_, Value::Null | Value::Bool(false)) => {}
                (None, _) => positionals.push(text.into()),
                (Some(long), Value::Bool(true)) => flags.push(format!("--{long}").into()),
                (Some(long), _) => {
                    // The parser's own error follows, but it does not name the file.
                    if !accepts(arg, &text) {
                        output::note(format!("{}: has a bad value for {long}", path.display()));
                    }
                    flags.push(format!("--{long}={text}").into());
                }
            }
        }
    }
    let separator = arguments.iter().position(|it| it == "--");
    let end = separator.unwrap_or(arguments.len());
    arguments.splice(end..end, flags);
    arguments.extend((separator.is_none() && !positionals.is_empty()).then(|| "--".into()));
    arguments.extend(positionals);
    Ok(arguments)
}

fn accepts(arg: &Arg, text: &str) -> bool {
    let alone = Arg::new("value")
        .value_parser(arg.get_value_parser().clone())
        .value_delimiter(arg.get_value_delimiter());
    Command::new("").arg(alone).try_get_matches_from(["", "--", text]).is_ok()
}

fn key(arg: &Arg) -> &str {
    arg.get_long().unwrap_or(arg.get_id().as_str())
}

/// True if the command line has neither `arg` nor a flag that conflicts with it.
fn file_may_set(command: &Command, arg: &Arg, given: &ArgMatches) -> bool {
    let is_given = |it: &Arg| {
        let id = it.get_id().as_str();
        given.ids().any(|it| it == id) && given.value_source(id) != Some(ValueSource::DefaultValue)
    };
    let clash = |a: &Arg, b: &Arg| command.get_arg_conflicts_with(a).contains(&b);
    let mut present = command.get_arguments().filter(|it| is_given(it));
    !arg.is_global_set() && !present.any(|it| it == arg || clash(it, arg) || clash(arg, it))
}

fn knows(command: &Command, name: &str) -> bool {
    let is_setting = |it: &&Arg| !it.is_global_set() && !["help", "version"].contains(&key(it));
    command.get_arguments().filter(is_setting).any(|it| key(it) == name)
        || command.get_subcommands().any(|it| knows(it, name))
}

/// Checks every section, so that a misspelled key is reported whichever command is run.
fn check(command: &Command, section: &Map<String, Value>) -> Result<()> {
    for (name, value) in section {
        match (value, command.find_subcommand(name)) {
            (Value::Object(inner), Some(own)) => check(own, inner)?,
            (Value::Object(_), None) => bail!("{name} is no command of {}", command.get_name()),
            (Value::Null, Some(_)) => {}
            (Value::Array(items), _) if items.iter().any(|it| it.is_array() || it.is_object()) => {
                bail!("{name} must be a list of plain values")
            }
            _ if !knows(command, name) && knows(command, &name.replace('_', "-")) => {
                bail!("{name} is written {}, as the flag is", name.replace('_', "-"))
            }
            _ => ensure!(knows(command, name), "{name} is no flag of {}", command.get_name()),
        }
    }
    Ok(())
}
