//! The languages whose runtimes behave in known ways.

use super::WarmUp;
use crate::Millis;

/// The language of a service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    /// CPython.
    Python,
    /// Ruby.
    Ruby,
    /// PHP.
    Php,
    /// Node.js.
    Node,
    /// Anything on the JVM.
    Jvm,
    /// .NET.
    Dotnet,
    /// Go.
    Go,
}

impl Language {
    /// Each with the name that tailfit's own files give it.
    const NAMES: [(Self, &str); 7] = [
        (Self::Python, "python"),
        (Self::Ruby, "ruby"),
        (Self::Php, "php"),
        (Self::Node, "node"),
        (Self::Jvm, "jvm"),
        (Self::Dotnet, "dotnet"),
        (Self::Go, "go"),
    ];

    /// From its name or its SDK's, in any letter case, and with any version after it. The error lists the names.
    pub fn named(name: &str) -> Result<Self, String> {
        let lower = name.trim().to_lowercase();
        let lower = lower.split(|it: char| !it.is_ascii_alphabetic()).next().unwrap_or_default();
        let own = Self::NAMES.into_iter().find(|it| it.1 == lower).map(|it| it.0);
        let names = Self::NAMES.map(|it| it.1).join(", ");
        own.or(Self::of_sdk(lower)).ok_or(format!("is {name:?}, and must be one of {names}"))
    }

    /// As tailfit's own files name it.
    pub fn name(self) -> &'static str {
        Self::NAMES.into_iter().find(|it| it.0 == self).map_or("", |it| it.1)
    }

    /// From OpenTelemetry's `telemetry.sdk.language`.
    pub fn of_sdk(name: &str) -> Option<Self> {
        Some(match name {
            "python" => Self::Python,
            "ruby" => Self::Ruby,
            "php" => Self::Php,
            "nodejs" => Self::Node,
            "java" => Self::Jvm,
            "dotnet" => Self::Dotnet,
            "go" => Self::Go,
            _ => return None,
        })
    }

    /// From the `jaeger.version` of Jaeger's own clients, such as `Go-2.11.2`.
    pub fn of_jaeger_client(version: &str) -> Option<Self> {
        Some(match version.split_once('-')?.0 {
            "Python" => Self::Python,
            "Node" => Self::Node,
            "Java" => Self::Jvm,
            "CSharp" => Self::Dotnet,
            "Go" => Self::Go,
            _ => return None,
        })
    }

    /// Whether one process runs its calls on several cores at once.
    pub fn is_parallel(self) -> bool {
        matches!(self, Self::Go | Self::Jvm | Self::Dotnet)
    }

    /// Whether its servers usually give each call a worker of a small pool.
    pub fn has_worker_pools(self) -> bool {
        matches!(self, Self::Python | Self::Ruby | Self::Php)
    }

    /// Whether its heap follows the memory limit, unless a flag fixes it.
    pub fn sizes_heap_from_limit(self) -> bool {
        matches!(self, Self::Jvm | Self::Dotnet | Self::Node)
    }

    /// The share of its CPU that an instrumented service spends beside its calls.
    pub fn background_share(self) -> f64 {
        match self {
            Self::Jvm | Self::Dotnet | Self::Node => 0.12,
            Self::Python | Self::Ruby | Self::Go => 0.06,
            // It has no threads of its own, and exports spans as each request ends.
            Self::Php => 0.0,
        }
    }

    /// A cautious figure for the CPU time that a service needs to start.
    pub fn start_cpu(self) -> Millis {
        Millis::from_seconds(match self {
            Self::Jvm | Self::Dotnet => 20.0,
            Self::Python | Self::Ruby | Self::Php => 3.0,
            Self::Node => 2.0,
            Self::Go => 0.2,
        })
    }

    /// A cautious curve, for a service whose history shows no new pod.
    pub fn warm_up(self) -> WarmUp {
        let extra = match self {
            Self::Jvm | Self::Dotnet => 2.0,
            Self::Node => 1.0,
            Self::Python | Self::Ruby | Self::Php => 0.2,
            Self::Go => 0.0,
        };
        WarmUp { extra, half_life: Millis::from_seconds(45.0) }
    }
}
