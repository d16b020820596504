//! The configuration of a pool of functions.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use serde_json::{Map, Value, json};
use serde_saphyr::FlowMap;
use tailfit_core::{
    Cores, FunctionConfig, Language, MAX_SLOTS, Mebibytes, Millis, PoolConfig, Runtime, version,
};

use crate::documents::documents;
use crate::error::{Fault, InputError};
use crate::{Source, quantity_of};

const VERSION: u32 = 1;
pub(crate) const MAX_FUNCTIONS: usize = 2000;
/// From zero to a day, in milliseconds.
pub(crate) const TIMES: RangeInclusive<f64> = 0.0..=86_400_000.0;
pub(crate) const FRACTIONS: RangeInclusive<f64> = 0.001..=1.0;
pub(crate) const MEMORY: RangeInclusive<f64> = 0.0..=1e8;
pub(crate) const SLOTS: RangeInclusive<f64> = 1.0..=MAX_SLOTS as f64;
pub(crate) const PRIORITIES: RangeInclusive<f64> = -1e6..=1e6;
const CORES: RangeInclusive<f64> = 0.001..=1024.0;
const CONTAINERS: RangeInclusive<f64> = 0.0..=10_000.0;

/// A mapping whose keys are taken one by one, so that what is left can be refused.
struct Fields {
    place: String,
    left: Map<String, Value>,
    known: Vec<String>,
}

impl Fields {
    fn of(place: &str, value: Value) -> Result<Self, Fault> {
        match value {
            Value::Object(left) => Ok(Self { place: place.into(), left, known: Vec::new() }),
            Value::Null => Err(Fault::at(place, "is missing")),
            _ => Err(Fault::at(place, "must be a mapping of keys to values")),
        }
    }

    fn take(&mut self, key: &str) -> Value {
        self.known.push(key.into());
        self.left.shift_remove(key).unwrap_or_default()
    }

    fn fault(&self, cause: String) -> Fault {
        Fault::at(&self.place, cause)
    }

    fn number(&mut self, key: &str, range: RangeInclusive<f64>) -> Result<Option<f64>, Fault> {
        let value = self.take(key);
        // Only CPU may be a Kubernetes quantity. In a time, 5m must not be read as 0.005 ms.
        let number = if key.ends_with("cpu") { quantity_of(&value) } else { plain(&value) };
        let (least, most) = (range.start(), range.end());
        let cause = format!("{key} is {value}, and must be a number from {least} to {most}");
        match number.filter(|it| range.contains(it)) {
            None if !value.is_null() => Err(self.fault(cause)),
            number => Ok(number),
        }
    }

    fn required(&mut self, key: &str, range: RangeInclusive<f64>) -> Result<f64, Fault> {
        self.number(key, range)?.ok_or_else(|| self.fault(format!("{key} is missing")))
    }

    fn count(&mut self, key: &str, range: RangeInclusive<f64>) -> Result<Option<u32>, Fault> {
        Ok(self.whole(key, range)?.map(|it| it as u32))
    }

    fn whole(&mut self, key: &str, range: RangeInclusive<f64>) -> Result<Option<f64>, Fault> {
        match self.number(key, range)? {
            Some(number) if number.fract() != 0.0 => {
                Err(self.fault(format!("{key} must be a whole number")))
            }
            number => Ok(number),
        }
    }

    fn language(&mut self, key: &str) -> Result<Option<Language>, Fault> {
        let name = match self.take(key) {
            Value::Null => return Ok(None),
            Value::String(name) => name,
            other => other.to_string(),
        };
        Language::named(&name).map(Some).map_err(|cause| self.fault(format!("{key} {cause}")))
    }

    fn boolean(&mut self, key: &str) -> Result<Option<bool>, Fault> {
        serde_json::from_value(self.take(key))
            .map_err(|_| self.fault(format!("{key} must be true or false")))
    }

    fn finish(self) -> Result<(), Fault> {
        let unknown =
            |key| format!("has the unknown key {key}; its keys are {}", self.known.join(", "));
        self.left.keys().next().map_or(Ok(()), |key| Err(self.fault(unknown(key))))
    }
}

fn plain(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())
}

/// Reads what [`write_pool`] writes.
pub fn read_pool(source: &Source) -> Result<PoolConfig, InputError> {
    source.parse_text(|text| {
        let mut all = documents(text)?;
        all.retain(|it| !it.is_null());
        let Ok([whole @ Value::Object(_)]) = <[Value; 1]>::try_from(all) else {
            let cause = "is not a pool's configuration; `tailfit functions init` writes one";
            return Err(Fault::new(cause));
        };
        let mut file = Fields::of("at the top", whole)?;
        version::check(file.count("version", 1.0..=1e6)?.map(u64::from), VERSION)
            .map_err(Fault::new)?;
        let mut pool = Fields::of("pool", file.take("pool"))?;
        let config = PoolConfig {
            nodes: pool.count("nodes", 1.0..=1000.0)?.unwrap_or(1),
            node_cpu: Cores(pool.required("node_cpu", CORES)?),
            node_memory: Mebibytes(pool.required("node_memory_mib", MEMORY)?),
            gateway: pool.boolean("gateway")?.unwrap_or(true),
            functions: functions(file.take("functions"))?,
        };
        pool.finish().and(file.finish()).map(|()| config)
    })
}

fn functions(list: Value) -> Result<Vec<FunctionConfig>, Fault> {
    let list = list.as_array().filter(|it| (1..=MAX_FUNCTIONS).contains(&it.len()));
    let list = list.ok_or_else(|| {
        Fault::at("functions", format!("must list from 1 to {MAX_FUNCTIONS} functions"))
    })?;
    let mut names = HashSet::new();
    let one = |(number, item): (usize, &Value)| {
        let function = function(Fields::of(&format!("function {number}"), item.clone())?)?;
        match names.insert(function.name.clone()) {
            true => Ok(function),
            false => Err(Fault::at("functions", format!("{:?} is listed twice", function.name))),
        }
    };
    (1..).zip(list).map(one).collect()
}

fn function(mut fields: Fields) -> Result<FunctionConfig, Fault> {
    let name = match fields.take("name") {
        Value::String(name) if !name.trim().is_empty() => name,
        Value::Number(name) => name.to_string(),
        _ => return Err(fields.fault("has no name".into())),
    };
    fields.place = format!("function {name}");
    let stated = fields.take("duration_ms");
    let points =
        stated.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), plain(value)));
    let durations =
        percentiles(points).map_err(|cause| fields.fault(format!("duration_ms {cause}")))?;
    let defaults = FunctionConfig::new(name, durations);
    let function = FunctionConfig {
        objective: fields.number("objective_ms", 0.1..=*TIMES.end())?.map(Millis),
        cpu_fraction: fields.number("cpu_fraction", FRACTIONS)?.unwrap_or(defaults.cpu_fraction),
        memory: fields.number("memory_mib", MEMORY)?.map_or(defaults.memory, Mebibytes),
        cold_start: fields.number("cold_start_ms", TIMES)?.map_or(defaults.cold_start, Millis),
        containers: [
            fields.count("min_containers", CONTAINERS)?.unwrap_or(defaults.containers[0]),
            fields.count("max_containers", CONTAINERS)?.unwrap_or(defaults.containers[1]),
        ],
        cpu: [
            fields.number("min_cpu", CORES)?.map_or(defaults.cpu[0], Cores),
            fields.number("max_cpu", CORES)?.map_or(defaults.cpu[1], Cores),
        ],
        priority: fields.whole("priority", PRIORITIES)?.map_or(defaults.priority, |it| it as i32),
        runtime: Runtime {
            language: fields.language("runtime")?,
            slots: fields.count("concurrency", SLOTS)?,
            cores: fields.count("cores", SLOTS)?,
            start_cpu: fields.number("start_cpu_ms", TIMES)?.map(Millis),
            ..Runtime::default()
        },
        ..defaults
    };
    fields.finish().map(|()| function)
}

/// The share of runs that `min`, `max` or a name such as `p99` stands for.
pub(crate) fn share_of(name: &str) -> Option<f64> {
    match name {
        "min" => Some(0.0),
        "max" => Some(1.0),
        _ => {
            let percent: f64 = name.strip_prefix('p')?.parse().ok()?;
            (0.0..=100.0).contains(&percent).then_some(percent / 100.0)
        }
    }
}

fn name_of(share: f64) -> String {
    match share {
        0.0 => "min".into(),
        1.0 => "max".into(),
        _ => format!("p{}", (share * 1e8).round() / 1e6),
    }
}

/// Turns milliseconds under names such as `p50` into pairs of a share and a time, in rising order.
pub fn percentiles<'a>(
    named: impl IntoIterator<Item = (&'a str, Option<f64>)>,
) -> Result<Vec<(f64, Millis)>, String> {
    let point = |(name, time): (&str, Option<f64>)| {
        let share = share_of(name).ok_or(format!(
            "has the key {name}, which is not min, max or a percentile such as p99"
        ))?;
        let time = time.filter(|it| TIMES.contains(it));
        let time =
            time.ok_or(format!("at {name} must be a number of milliseconds, up to a day"))?;
        Ok((share, Millis(time)))
    };
    let mut points = named.into_iter().map(point).collect::<Result<Vec<_>, String>>()?;
    points.sort_by(|a, b| a.0.total_cmp(&b.0));
    match points.windows(2).find(|pair| pair[0].0 == pair[1].0 || pair[0].1 > pair[1].1) {
        Some(pair) if pair[0].0 == pair[1].0 => Err(format!("has {} twice", name_of(pair[0].0))),
        Some(pair) => {
            Err(format!("is less at {} than at {}", name_of(pair[1].0), name_of(pair[0].0)))
        }
        None if points.is_empty() => Err("must give percentiles, such as p50 and p99".into()),
        None => Ok(points),
    }
}

/// Writes YAML with a line for each function. Bounds that have their default are left out.
pub fn write_pool(pool: &PoolConfig) -> Result<String, serde_saphyr::ser::Error> {
    #[derive(serde::Serialize)]
    struct File {
        version: u64,
        pool: Value,
        functions: Vec<FlowMap<Value>>,
    }
    let short = |number: f64| match (number * 1000.0).round() / 1000.0 {
        whole if whole.fract() == 0.0 => json!(whole as u64),
        other => json!(other),
    };
    let function = |it: &FunctionConfig| {
        let defaults = FunctionConfig::new(String::new(), Vec::new());
        let durations = it.durations.iter().map(|(share, time)| (name_of(*share), short(time.0)));
        let if_changed = |own: f64, defaults: f64| (own != defaults).then(|| short(own));
        let fields = [
            ("name", Some(json!(it.name))),
            ("objective_ms", it.objective.map(|it| short(it.0))),
            ("cpu_fraction", Some(short(it.cpu_fraction))),
            ("memory_mib", Some(short(it.memory.0.ceil()))),
            ("cold_start_ms", Some(short(it.cold_start.0))),
            ("min_containers", if_changed(it.containers[0].into(), defaults.containers[0].into())),
            ("max_containers", if_changed(it.containers[1].into(), defaults.containers[1].into())),
            ("min_cpu", if_changed(it.cpu[0].0, defaults.cpu[0].0)),
            ("max_cpu", if_changed(it.cpu[1].0, defaults.cpu[1].0)),
            ("priority", (it.priority != defaults.priority).then(|| json!(it.priority))),
            ("runtime", it.runtime.language.map(|it| json!(it.name()))),
            ("concurrency", it.runtime.slots.map(|it| json!(it))),
            ("cores", it.runtime.cores.map(|it| json!(it))),
            ("start_cpu_ms", it.runtime.start_cpu.map(|it| short(it.0))),
            ("duration_ms", Some(durations.collect())),
        ];
        FlowMap(fields.into_iter().filter_map(|(key, value)| Some((key, value?))).collect())
    };
    serde_saphyr::to_string(&File {
        version: VERSION.into(),
        pool: json!({
            "nodes": pool.nodes,
            "node_cpu": short(pool.node_cpu.0),
            "node_memory_mib": short(pool.node_memory.0),
            "gateway": pool.gateway,
        }),
        functions: pool.functions.iter().map(function).collect(),
    })
}
