//! How a runtime sizes its heap, which decides whether its memory limit may fall.

use std::collections::BTreeMap;

use crate::Mebibytes;

/// Programs and images whose heap is a share of the memory limit unless a flag fixes it.
const RUNTIMES: [&str; 21] = [
    "java",
    "jre",
    "jdk",
    "openjdk",
    "temurin",
    "corretto",
    "amazoncorretto",
    "tomcat",
    "jetty",
    "elasticsearch",
    "opensearch",
    "keycloak",
    "jenkins",
    "cassandra",
    "node",
    "nodejs",
    "npm",
    "yarn",
    "pnpm",
    "dotnet",
    "aspnet",
];
/// Variables that only those runtimes read.
const VARIABLE_PREFIXES: [&str; 8] =
    ["JAVA_", "JDK_", "JVM_", "SPRING_", "CATALINA_", "NODE_OPTIONS", "DOTNET_", "ASPNETCORE_"];
/// The flags that fix a heap or a database's cache, each with the bytes in a number that has no unit.
const SIZE_FLAGS: [(&str, f64); 6] = [
    ("--maxmemory=", 1.0),
    ("shared_buffers=", 8192.0),
    ("-Xmx", 1.0),
    ("-XX:MaxHeapSize=", 1.0),
    ("--max-old-space-size=", 1_048_576.0),
    ("--max_old_space_size=", 1_048_576.0),
];

/// The heap of a container's runtime.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Heap {
    /// Nothing shows that its runtime reserves a heap.
    #[default]
    Unknown,
    /// Its runtime is unknown, and it has variables that the manifest does not show, which may size one.
    Hidden,
    /// Its largest size follows the memory limit, so past use says nothing about a lower limit.
    FollowsLimit,
    /// A setting fixes its largest size.
    Fixed(Mebibytes),
}

impl Heap {
    /// Reads a container's command and args, its environment and its image.
    pub fn read(arguments: &[&str], environment: &BTreeMap<&str, &str>, image: &str) -> Self {
        let is_separator = |it: char| it.is_whitespace() || ";\"'".contains(it);
        let words = |text| str::split(text, is_separator);
        // Redis takes its flag's value as the next word.
        let line = Vec::from_iter(environment.values().chain(arguments).copied()).join(" ");
        let line = line.replace("--maxmemory ", "--maxmemory=");
        let settings = line.split(is_separator);
        let of_flag = |word: &str| {
            SIZE_FLAGS.iter().find_map(|(flag, unit)| size(word.strip_prefix(flag)?, *unit))
        };
        let of_go = environment.get("GOMEMLIMIT").and_then(|it| size(it, 1.0));
        if let Some(largest) = settings.filter_map(of_flag).chain(of_go).reduce(Mebibytes::max) {
            return Self::Fixed(largest);
        }
        let programs =
            arguments.iter().copied().flat_map(words).flat_map(|it| it.rsplit('/').next());
        // As a part of an image's name, `node` usually means a machine, as in node-exporter.
        let mut names = programs
            .chain(image.split(['/', ':', '@']))
            .chain(image.split(['/', ':', '-']).filter(|it| *it != "node"))
            .map(|it| it.trim_end_matches(|it: char| it.is_ascii_digit()));
        let is_runtime_variable = |name: &&str| {
            ["NODE_ENV", "GOMEMLIMIT"].contains(name)
                || VARIABLE_PREFIXES.iter().any(|it| name.starts_with(it))
        };
        match names.any(|it| RUNTIMES.contains(&it)) || environment.keys().any(is_runtime_variable)
        {
            true => Self::FollowsLimit,
            false => Self::Unknown,
        }
    }
}

/// Such as `512m` or `2GiB`.
fn size(text: &str, bare_unit: f64) -> Option<Mebibytes> {
    let (digits, suffix) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    let unit = match suffix.to_lowercase().trim_end_matches(['i', 'b']) {
        "" => bare_unit,
        "k" => 1024.0,
        "m" => 1_048_576.0,
        "g" => 1_073_741_824.0,
        _ => return None,
    };
    Some(Mebibytes::from_bytes(digits.parse::<f64>().ok()? * unit))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_variables_and_images_show_the_heap() {
        let fixed = |size| Heap::Fixed(Mebibytes(size));
        for (command, variable, image, heap) in [
            ("java -Xmx2g App", None, "app", fixed(2048.0)),
            ("", Some(("JAVA_OPTS", "-Xms1g -Xmx1536M")), "app", fixed(1536.0)),
            ("node --max-old-space-size=300 a.js", None, "app", fixed(300.0)),
            ("", Some(("GOMEMLIMIT", "900MiB")), "app", fixed(900.0)),
            ("", Some(("GOMEMLIMIT", "")), "app", Heap::FollowsLimit),
            ("/usr/bin/java -Xmx$HEAP App", None, "app", Heap::FollowsLimit),
            ("", Some(("SPRING_PROFILES_ACTIVE", "prod")), "app", Heap::FollowsLimit),
            ("", None, "eclipse-temurin:21", Heap::FollowsLimit),
            ("", None, "library/node:22-slim", Heap::FollowsLimit),
            ("", Some(("NODE_NAME", "a")), "prom/node-exporter:v1", Heap::Unknown),
            ("redis-server --maxmemory 6gb", None, "redis", fixed(6144.0)),
            ("gunicorn web:app", None, "python:3", Heap::Unknown),
        ] {
            let found = Heap::read(&[command], &variable.into_iter().collect(), image);
            assert_eq!(found, heap, "{command} {variable:?} {image}");
        }
    }
}
