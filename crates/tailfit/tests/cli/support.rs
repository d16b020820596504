//! Runs the binary in a folder of its own.

use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use serde_json::Value;

use crate::spans::{Span, otlp_lines, span};

pub struct Folder(tempfile::TempDir);

pub struct Ran {
    pub status: i32,
    pub out: String,
    pub err: String,
}

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn read_text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    pub fn read_json(&self, name: &str) -> Value {
        serde_json::from_slice(&self.read(name)).unwrap()
    }

    /// `line` is split at spaces, `~` stands for a space, and `DATA` and `KEPT` for those folders.
    pub fn command(&self, line: &str) -> Command {
        let here = Path::new(env!("CARGO_MANIFEST_DIR"));
        let argument = |word: &str| match word.split_once('/') {
            Some(("DATA", rest)) => data(rest).into_os_string(),
            Some(("KEPT", rest)) => here.join("tests/kept").join(rest).into_os_string(),
            _ => word.replace('~', " ").into(),
        };
        let mut command = Command::new(env!("CARGO_BIN_EXE_tailfit"));
        command.args(line.split_whitespace().map(argument)).current_dir(self.0.path());
        command.env("TAILFIT_CACHE_DIR", self.path("cache")).stdin(Stdio::null());
        command
    }

    /// After `limits`, which are commands of a shell.
    pub fn command_with_limits(&self, limits: &str, line: &str) -> Command {
        let (inner, mut shell) = (self.command(line), Command::new("sh"));
        shell.args(["-c", &format!("{limits}; exec \"$0\" \"$@\"")]);
        shell.arg(inner.get_program()).args(inner.get_args()).current_dir(self.0.path());
        shell.env("TAILFIT_CACHE_DIR", self.path("cache")).stdin(Stdio::null());
        shell
    }

    pub fn run(&self, line: &str) -> Ran {
        self.command(line).output().unwrap().into()
    }

    pub fn run_with_env(&self, line: &str, variable: &str, value: &str) -> Ran {
        self.command(line).env(variable, value).output().unwrap().into()
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        let ran = self.run(line);
        assert_eq!(ran.status, 0, "{line}: {}", ran.err);
        ran.out
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{line} --json"))).unwrap()
    }

    /// Checks that it fails with one message that holds each of `parts`, and prints no result.
    #[track_caller]
    pub fn refuses(&self, line: &str, parts: &[&str]) {
        let ran = self.run(line);
        assert_eq!((ran.status, ran.out.as_str()), (1, ""), "{line}: {}", ran.err);
        assert_eq!(ran.err.lines().count(), 1, "{}", ran.err);
        ran.assert_failed(parts);
    }
}

impl Ran {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }

    /// Checks that the exit status is 1, and that the error output holds each of `parts`.
    #[track_caller]
    pub fn assert_failed(&self, parts: &[&str]) {
        assert_eq!(self.status, 1, "{}", self.err);
        for part in parts {
            assert!(self.err.contains(part), "no {part:?} in {}", self.err);
        }
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let status = output.status.code().unwrap();
        Self { status, out: text(output.stdout), err: text(output.stderr) }
    }
}

pub fn data(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data").join(path)
}

pub fn graph(spans: &[Span]) -> Value {
    Folder::new().write("t", otlp_lines(spans)).json("graph t")
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

pub fn texts<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    items(list).iter().map(|item| item[key].as_str().unwrap()).collect()
}

pub fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    let found = items(list).iter().find(|item| item["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {list}"))
}

pub fn edges(list: &Value) -> Vec<String> {
    let pairs = texts(list, "from").into_iter().zip(texts(list, "to"));
    pairs.map(|(from, to)| format!("{from}>{to}")).collect()
}

pub fn warnings(result: &Value) -> Vec<&str> {
    texts(&result["warnings"], "code")
}

#[track_caller]
pub fn assert_near(value: &Value, expected: f64, share: f64) {
    assert!((number(value) - expected).abs() <= share * expected, "{value} is not near {expected}");
}

/// A folder with `traces` and `usage` of a small shop, at 10 requests a second. `web` calls `api`,
/// which waits for the database `db`. One request in ten is `POST /buy`, and waits 60 ms longer.
pub fn shop() -> Folder {
    let request = |trace: u64| {
        let (route, query) =
            if trace.is_multiple_of(10) { ("POST /buy", 70.0) } else { ("GET /", 10.0) };
        let work = 2.0 + (trace * 7 % 9) as f64;
        let spans = [
            span(1, 0, "web", [0.0, 4.0 + work + query]).named(route).server(),
            span(2, 1, "web", [2.0, 3.0 + work + query]).client(),
            span(3, 2, "api", [2.5, 2.5 + work + query]).server(),
            span(4, 3, "db", [2.5 + work, 2.5 + work + query]).client(),
        ];
        spans.map(|span| span.in_trace(trace).later(trace as f64 * 100.37))
    };
    let folder = Folder::new();
    folder.write("traces", otlp_lines(&(1..=300).flat_map(request).collect::<Vec<_>>()));
    folder.write("usage", "service,cpu_ms_per_request\nweb,2\napi,5\n");
    folder
}

pub fn deployment(name: &str, spec: &str, containers: &str) -> String {
    format!(
        "---\napiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: {name}, namespace: shop}}\n\
         spec: {{{spec} template: {{spec: {{{containers}}}}}}}\n"
    )
}

/// The containers of a pod that has only `app`, with these `resources`.
pub fn app_container(resources: &str) -> String {
    format!("containers: [{{name: app, resources: {{{resources}}}}}]")
}
