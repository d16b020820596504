//! Reads a runtime from a container's command and environment.

use std::collections::BTreeMap;

use super::{Language, MAX_SLOTS};

/// The variables whose words a runtime adds to its own arguments.
const GUNICORN_VARIABLE: &str = "GUNICORN_CMD_ARGS";
const JAVA_VARIABLES: [&str; 3] = ["JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "JAVA_OPTS"];
const SERVERS: [&str; 6] = ["gunicorn", "uvicorn", "hypercorn", "daphne", "uwsgi", "puma"];
/// With one of these, a server reads its settings from a file.
const FILE_FLAGS: [&str; 5] = ["--config", "-c", "-C", "--ini", "--yaml"];
const PROCESSORS_FLAG: &str = "-XX:ActiveProcessorCount";

/// What a container's command and environment say about its runtime.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Command {
    /// The language of the program.
    pub language: Option<Language>,
    /// How many calls it holds at once.
    pub slots: Option<u32>,
    /// How many cores it can use.
    pub cores: Option<u32>,
    /// Whether those rest on a server's defaults, which a file in the image may override.
    pub rests_on_defaults: bool,
    /// The setting that fixes its cores, whatever the pod's size.
    pub core_setting: Option<CoreSetting>,
}

/// A setting that must move with a pod's size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CoreSetting {
    /// A server's number of worker processes.
    Workers,
    /// Go's `GOMAXPROCS`.
    GoMaxProcs,
    /// The JVM's `-XX:ActiveProcessorCount`.
    ActiveProcessorCount,
}

/// A number that the command may state.
#[derive(Clone, Copy, PartialEq)]
enum Count {
    Absent,
    /// It comes from a Secret, a ConfigMap or a shell's arithmetic.
    Unreadable,
    Stated(u32),
}

impl Count {
    fn or(self, other: Self) -> Self {
        if self == Self::Absent { other } else { self }
    }

    fn or_default(self, default: u32) -> Option<u32> {
        self.or(Self::Stated(default)).stated()
    }

    fn stated(self) -> Option<u32> {
        if let Self::Stated(count) = self { Some(count) } else { None }
    }
}

struct Words<'a> {
    words: Vec<String>,
    environment: &'a BTreeMap<&'a str, &'a str>,
    has_hidden_variables: bool,
}

impl Command {
    /// `arguments` are the container's command and args. A variable whose value is not in the
    /// manifest is empty in `environment`. `has_hidden_variables` says that it may lack some, as
    /// with `envFrom`.
    pub fn read(
        arguments: &[&str],
        environment: &BTreeMap<&str, &str>,
        has_hidden_variables: bool,
    ) -> Self {
        let with = |variables: &[&str], words: &[&'_ str]| -> Vec<String> {
            let added =
                variables.iter().filter_map(|name| environment.get(name)).flat_map(|it| split(it));
            added.chain(words.iter().copied()).map(String::from).collect()
        };
        let words: Vec<&str> = arguments.iter().flat_map(|it| split(it)).collect();
        // A script may run other programs first, whose flags are not the server's.
        let Some(at) = words.iter().position(|it| SERVERS.contains(&program(it))) else {
            let words = with(&JAVA_VARIABLES, &words);
            return Words { words, environment, has_hidden_variables }
                .of_language()
                .unwrap_or_default();
        };
        let server = program(words[at]);
        let variables: &[&str] = if server == "gunicorn" { &[GUNICORN_VARIABLE] } else { &[] };
        let has_hidden_variables =
            has_hidden_variables || variables.iter().any(|it| environment.get(it) == Some(&""));
        Words { words: with(variables, &words[at + 1..]), environment, has_hidden_variables }
            .of_server(server)
    }
}

/// A shell's script is one argument, and a flag may be joined to its value.
fn split(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| it.is_whitespace() || "=;\"'".contains(it)).filter(|it| !it.is_empty())
}

fn program(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

impl Words<'_> {
    fn runs(&self, programs: &[&str]) -> bool {
        self.words.iter().any(|it| programs.contains(&program(it)))
    }

    /// The value of the last of these flags. A short flag may have its value joined to it.
    fn value(&self, flags: &[&str]) -> Option<&str> {
        let value = |(at, word): (usize, &String)| {
            let is_joined =
                |flag: &&str| flag.len() == 2 && word.len() > 2 && word.starts_with(flag);
            match flags.contains(&word.as_str()) {
                true => self.words.get(at + 1).map(String::as_str),
                false => flags.iter().any(is_joined).then(|| &self.words[at][2..]),
            }
        };
        self.words.iter().enumerate().rev().find_map(value)
    }

    fn flag(&self, flags: &[&str]) -> Count {
        let Some(text) = self.value(flags) else { return Count::Absent };
        match text.strip_prefix('$').map(|it| it.trim_matches(['(', ')', '{', '}'])) {
            Some(name) => self.variable(name).or(Count::Unreadable),
            // Puma's threads are written MIN:MAX.
            None => count(text.rsplit(':').next().unwrap_or_default()),
        }
    }

    fn variable(&self, name: &str) -> Count {
        self.environment.get(name).map_or(Count::Absent, |text| count(text))
    }

    fn of_server(&self, server: &str) -> Command {
        let is_hidden = self.has_hidden_variables || self.value(&FILE_FLAGS).is_some();
        let unstated = if is_hidden { Count::Unreadable } else { Count::Absent };
        let stated = self.flag(&["--workers", "-w"]);
        let workers = stated.or(self.variable("WEB_CONCURRENCY")).or(unstated);
        let (language, workers, threads) = match server {
            "gunicorn" => {
                let class = self.value(&["--worker-class", "-k"]).unwrap_or("sync");
                let has_slots = ["sync", "gthread"].contains(&class);
                (Language::Python, workers, has_slots.then(|| self.flag(&["--threads"])))
            }
            "uvicorn" => (Language::Python, workers, None),
            "uwsgi" => {
                let workers = self.flag(&["--processes", "--workers", "-p"]).or(unstated);
                let has_slots = self.value(&["--gevent", "--async"]).is_none();
                (Language::Python, workers, has_slots.then(|| self.flag(&["--threads"])))
            }
            "puma" => {
                let threads =
                    self.flag(&["--threads", "-t"]).or(self.variable("RAILS_MAX_THREADS"));
                // Its default differs between Puma and Rails.
                (Language::Ruby, workers, Some(threads.or(Count::Unreadable)))
            }
            "hypercorn" => (Language::Python, stated.or(unstated), None),
            _ => (Language::Python, Count::Stated(1), None),
        };
        let cores = workers.or_default(1);
        let slots = threads.and_then(|it| cores?.checked_mul(it.or_default(1)?));
        Command {
            language: Some(language),
            slots: slots.filter(|it| *it <= MAX_SLOTS),
            cores,
            rests_on_defaults: workers == Count::Absent || threads == Some(Count::Absent),
            core_setting: cores.map(|_| CoreSetting::Workers),
        }
    }

    fn of_language(&self) -> Option<Command> {
        let of = |language| Command { language: Some(language), ..Command::default() };
        let fixed = |count: Count, setting, language| Command {
            cores: count.stated(),
            core_setting: count.stated().map(|_| setting),
            ..of(language)
        };
        let has_java_options = JAVA_VARIABLES.iter().any(|it| self.environment.contains_key(it));
        if self.runs(&["java"]) || has_java_options {
            let threads =
                self.flag(&["-Dserver.tomcat.threads.max", "--server.tomcat.threads.max"]);
            let slots = threads.or(self.variable("SERVER_TOMCAT_THREADS_MAX")).stated();
            let setting = CoreSetting::ActiveProcessorCount;
            Some(Command { slots, ..fixed(self.flag(&[PROCESSORS_FLAG]), setting, Language::Jvm) })
        } else if self.runs(&["node", "npm", "yarn", "pnpm"]) {
            Some(of(Language::Node))
        } else if self.runs(&["dotnet"]) {
            Some(of(Language::Dotnet))
        } else {
            let go = || fixed(self.variable("GOMAXPROCS"), CoreSetting::GoMaxProcs, Language::Go);
            self.environment.contains_key("GOMAXPROCS").then(go)
        }
    }
}

fn count(text: &str) -> Count {
    let count = text.trim().parse().ok().filter(|it| (1..=MAX_SLOTS).contains(it));
    count.map_or(Count::Unreadable, Count::Stated)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_and_cores_come_from_flags_then_variables_then_defaults() {
        for (line, variables, slots, cores) in [
            ("gunicorn app:app", "", Some(1), Some(1)),
            ("/venv/bin/gunicorn -w4 --threads=2 app:app", "", Some(8), Some(4)),
            ("gunicorn app:app", "WEB_CONCURRENCY=3", Some(3), Some(3)),
            ("gunicorn --workers 2 a:a", "GUNICORN_CMD_ARGS=-w 9 --threads 3", Some(6), Some(2)),
            ("sh -c \"migrate; exec gunicorn -w ${N} a:a\"", "N=5", Some(5), Some(5)),
            ("gunicorn -w $(N) app:app", "N=", None, None),
            ("gunicorn -w 0 app:app", "", None, None),
            ("gunicorn -w 2 -k uvicorn.workers.UvicornWorker a:a", "", None, Some(2)),
            ("python -m uvicorn app:app", "", None, Some(1)),
            ("uwsgi --processes 2 --threads 4", "", Some(8), Some(2)),
            ("bundle exec puma -w 2 -t 1:5", "", Some(10), Some(2)),
            ("java -XX:ActiveProcessorCount=2 -jar a.jar", "", None, Some(2)),
            ("", "JAVA_OPTS=-Dserver.tomcat.threads.max=20", Some(20), None),
            ("/server", "GOMAXPROCS=2", None, Some(2)),
            ("/server -w 3", "", None, None),
            ("wait db -t 60 -- puma -w 2", "RAILS_MAX_THREADS=5", Some(10), Some(2)),
            ("sh -c 'nc -z -w 30 db 5432; exec gunicorn a:a'", "", Some(1), Some(1)),
            ("gunicorn -c conf.py a:a", "", None, None),
            ("gunicorn a:a", "GUNICORN_CMD_ARGS=", None, None),
            ("daphne a:a", "WEB_CONCURRENCY=4", None, Some(1)),
            ("node server.js", "GOMAXPROCS=4", None, None),
        ] {
            let command =
                Command::read(&[line], &variables.split_once('=').into_iter().collect(), false);
            assert_eq!((command.slots, command.cores), (slots, cores), "{line}");
        }
    }

    #[test]
    fn hidden_variables_may_override_a_default_but_not_a_flag() {
        let slots = |line| Command::read(&[line], &BTreeMap::new(), true).slots;
        assert_eq!([slots("gunicorn a:a"), slots("gunicorn -w 3 a:a")], [None, Some(3)]);
    }
}
