//! Reads a runtime from a container's command and environment.

use std::collections::BTreeMap;

use super::{Language, MAX_SLOTS};

/// The variables whose words a runtime adds to its own arguments.
const ARGUMENT_VARIABLES: [&str; 4] =
    ["GUNICORN_CMD_ARGS", "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "JAVA_OPTS"];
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
    words: Vec<&'a str>,
    environment: &'a BTreeMap<&'a str, &'a str>,
}

impl Command {
    /// `arguments` are the container's command and args. A variable whose value is not in the
    /// manifest is empty in `environment`.
    pub fn read(arguments: &[&str], environment: &BTreeMap<&str, &str>) -> Self {
        let added = ARGUMENT_VARIABLES.iter().filter_map(|name| environment.get(name));
        // A shell's script is one argument, and a flag may be joined to its value.
        let is_separator = |it: char| it.is_whitespace() || "=;\"'".contains(it);
        let words = added.chain(arguments).flat_map(|it| it.split(is_separator));
        let words = Words { words: words.filter(|it| !it.is_empty()).collect(), environment };
        words.of_server().or_else(|| words.of_language()).unwrap_or_default()
    }
}

impl Words<'_> {
    fn runs(&self, programs: &[&str]) -> bool {
        self.words.iter().filter_map(|it| it.rsplit('/').next()).any(|it| programs.contains(&it))
    }

    /// The value of the last of these flags. A short flag may have its value joined to it.
    fn value(&self, flags: &[&str]) -> Option<&str> {
        let value = |(at, word): (usize, &&'_ str)| {
            let is_joined =
                |flag: &&str| flag.len() == 2 && word.len() > 2 && word.starts_with(flag);
            match flags.contains(word) {
                true => self.words.get(at + 1).copied(),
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

    fn of_server(&self) -> Option<Command> {
        let concurrency = self.variable("WEB_CONCURRENCY");
        let workers = self.flag(&["--workers", "-w"]).or(concurrency);
        let (language, workers, threads) = if self.runs(&["gunicorn"]) {
            let class = self.value(&["--worker-class", "-k"]).unwrap_or("sync");
            let has_slots = ["sync", "gthread"].contains(&class);
            (Language::Python, workers, has_slots.then(|| self.flag(&["--threads"])))
        } else if self.runs(&["uvicorn", "hypercorn", "daphne"]) {
            (Language::Python, workers, None)
        } else if self.runs(&["uwsgi"]) {
            let workers = self.flag(&["--processes", "--workers", "-p"]);
            let has_slots = self.value(&["--gevent", "--async"]).is_none();
            (Language::Python, workers, has_slots.then(|| self.flag(&["--threads"])))
        } else if self.runs(&["puma"]) {
            let threads = self.flag(&["--threads", "-t"]).or(self.variable("RAILS_MAX_THREADS"));
            // Its default differs between Puma and Rails.
            (Language::Ruby, workers, Some(threads.or(Count::Unreadable)))
        } else {
            return None;
        };
        let cores = workers.or_default(1);
        let slots = threads.and_then(|it| cores?.checked_mul(it.or_default(1)?));
        Some(Command {
            language: Some(language),
            slots: slots.filter(|it| *it <= MAX_SLOTS),
            cores,
            rests_on_defaults: workers == Count::Absent || threads == Some(Count::Absent),
            core_setting: cores.map(|_| CoreSetting::Workers),
        })
    }

    fn of_language(&self) -> Option<Command> {
        let of = |language| Command { language: Some(language), ..Command::default() };
        let fixed = |count: Count, setting, language| Command {
            cores: count.stated(),
            core_setting: count.stated().map(|_| setting),
            ..of(language)
        };
        let has_java_options =
            ARGUMENT_VARIABLES[1..].iter().any(|it| self.environment.contains_key(it));
        if self.runs(&["java"]) || has_java_options {
            let threads =
                self.flag(&["-Dserver.tomcat.threads.max", "--server.tomcat.threads.max"]);
            let slots = threads.or(self.variable("SERVER_TOMCAT_THREADS_MAX")).stated();
            let setting = CoreSetting::ActiveProcessorCount;
            Some(Command { slots, ..fixed(self.flag(&[PROCESSORS_FLAG]), setting, Language::Jvm) })
        } else if self.environment.contains_key("GOMAXPROCS") {
            Some(fixed(self.variable("GOMAXPROCS"), CoreSetting::GoMaxProcs, Language::Go))
        } else if self.runs(&["node", "npm", "yarn", "pnpm"]) {
            Some(of(Language::Node))
        } else {
            self.runs(&["dotnet"]).then(|| of(Language::Dotnet))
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
        ] {
            let command = Command::read(&[line], &variables.split_once('=').into_iter().collect());
            assert_eq!((command.slots, command.cores), (slots, cores), "{line}");
        }
    }
}
