//! Help, completions, colour, the configuration file, and output that cannot be written.

use std::process::Stdio;

use crate::support::*;

fn commands(folder: &Folder, command: &str) -> Vec<String> {
    let help = folder.ok(&format!("{command} --help"));
    let Some((_, listed)) = help.split_once("Commands:\n") else { return vec![command.into()] };
    let lines = listed.lines().take_while(|it| !it.is_empty());
    let names = lines.filter_map(|it| it.strip_prefix("  ")?.split(' ').next());
    names
        .filter(|it| !it.is_empty() && *it != "help")
        .flat_map(|it| commands(folder, format!("{command} {it}").trim()))
        .chain((!command.is_empty()).then(|| command.into()))
        .collect()
}

#[test]
fn every_command_has_an_example_a_completion_and_a_line_in_the_reference() {
    let (folder, reference) = (Folder::new(), include_str!("../../../../docs/reference.md"));
    let (all, script) = (commands(&folder, ""), folder.ok("completions fish"));
    assert!(all.len() > 20, "{all:?}");
    for command in all {
        let help = folder.ok(&format!("{command} --help"));
        let example = help.split_once("Example:").unwrap().1;
        assert!(example.contains(&format!("tailfit {command} ")), "{command}");
        let last_word = command.rsplit(' ').next().unwrap();
        assert!(script.contains(&format!("-a \"{last_word}\"")), "{command}");
        assert!(reference.contains(&format!("| `{command}")), "{command}");
    }
}

#[cfg(unix)]
#[test]
fn saving_keeps_a_link_and_a_mode_and_refuses_a_pipe() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let shop = shop();
    shop.write("real", "old").write("table", "function,duration_p99_ms\nf,10\n");
    std::fs::set_permissions(shop.path("real"), PermissionsExt::from_mode(0o600)).unwrap();
    symlink("real", shop.path("link")).unwrap();
    shop.ok("functions init table --save link");
    assert!(shop.path("link").is_symlink() && shop.read("real") != b"old");
    assert_eq!(shop.path("real").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    symlink("new", shop.path("ahead")).unwrap();
    shop.ok("functions init table --save ahead");
    assert_eq!(shop.read("new"), shop.read("real"));
    let made = std::process::Command::new("mkfifo").arg(shop.path("pipe")).status().unwrap();
    assert!(made.success());
    shop.refuses("functions init table --save pipe", &["pipe", "a device or a pipe"]);
}

#[test]
fn no_color_turns_colour_off() {
    let help = |no_color: &str| {
        let folder = Folder::new();
        let mut command = folder.command("--help");
        command.env("CLICOLOR_FORCE", "1").env("NO_COLOR", no_color).output().unwrap().stdout
    };
    assert_eq!([help("").contains(&0x1b), help("1").contains(&0x1b)], [true, false]);
}

#[test]
fn a_version_1_configuration_gives_the_flags_that_the_command_line_lacks() {
    let shop = shop();
    shop.write("plan", r#"{"services": [{"name": "web", "replicas": 1, "cpu": 1}, {"name": "api", "replicas": 1, "cpu": 1}]}"#);
    let configured = "simulate --config KEPT/config-v1.yaml";
    let explicit = "simulate traces --usage usage --allocation plan --rps 20 --json";
    assert_eq!(shop.ok(configured), shop.ok(explicit));
    let explicit = "simulate traces --usage usage --allocation plan --rps 5";
    assert_eq!(shop.ok(&format!("{configured} --rps 5 -o table")), shop.ok(explicit));
    shop.write("own", "traces: nowhere\nmodel: {eval: {json: true}}\ndot: true");
    let ran = shop.run_with_env("graph traces", "TAILFIT_CONFIG", "own");
    assert!(ran.out.starts_with("digraph"), "{}", ran.err);
    for (text, cause) in [
        ("plan: {sol: p95=1s}", "sol is no flag of plan"),
        ("usage_rps: 1", "written usage-rps"),
        ("plna: {rps: 1}", "plna is no command"),
        ("version: 2", "version 2"),
        ("- a", "mapping"),
    ] {
        shop.write("own", text).refuses("--config own graph traces", &["own", cause]);
    }
}

#[test]
fn a_closed_pipe_is_no_error_and_a_full_disk_leaves_the_old_file() {
    let (shop, (reader, writer)) = (shop(), std::io::pipe().unwrap());
    drop(reader);
    let ran: Ran = shop.command("graph traces").stdout(writer).output().unwrap().into();
    assert_eq!((ran.status, ran.err.as_str()), (0, ""));

    // A cap on the size of files fails a write as a full disk does, or kills as Ctrl-C does.
    shop.write("out/samples", "old");
    for (trap, cause) in [("trap '' XFSZ;", "out/samples: cannot be written"), ("", "")] {
        let line = "sample traces --usage usage --slo p95=200ms --count 40 --save out/samples";
        let mut command = shop.command_with_limits(&format!("{trap} ulimit -f 1"), line);
        let ran = command.stderr(Stdio::piped()).output().unwrap();
        assert!(!ran.status.success() && String::from_utf8_lossy(&ran.stderr).contains(cause));
        assert_eq!(shop.read("out/samples"), b"old");
        assert!(
            !cfg!(target_os = "linux") || std::fs::read_dir(shop.path("out")).unwrap().count() == 1
        );
    }
}
