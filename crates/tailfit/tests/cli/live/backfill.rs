//! A real Prometheus or VictoriaMetrics on loopback, filled with invented history.

use std::fmt::Write;
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use reqwest::blocking::Client;
use tailfit_sources::{Credentials, Endpoint, Transport};

use super::trace_stores::EPOCH;
use crate::support::Folder;

/// Series, each with its values by the seconds since [`EPOCH`].
#[derive(Default)]
pub struct History(Vec<(String, Vec<(f64, f64)>)>);

impl History {
    /// `series` is a name with its labels.
    pub fn add(&mut self, series: String, times: &[f64], value: impl Fn(f64) -> f64) {
        self.0.push((series, times.iter().map(|time| (*time, value(*time))).collect()));
    }

    /// In the text format, with times in seconds times `scale`.
    fn text(&self, scale: f64) -> String {
        let mut text = String::new();
        for (series, samples) in &self.0 {
            for (time, value) in samples {
                let time = ((EPOCH + time) * 1000.0).round() / (1000.0 / scale);
                writeln!(text, "{series} {value} {time}").unwrap();
            }
        }
        text
    }
}

/// Every `interval` seconds from `phase`, from a little before second 0 to a little after `end`.
pub fn scrapes(interval: u32, phase: f64, end: u32) -> Vec<f64> {
    let times = (0..end + 1020).step_by(interval as usize);
    times.map(|time| f64::from(time) - 900.0 + phase).collect()
}

#[derive(Clone, Copy, Debug)]
pub enum Backend {
    Prometheus,
    VictoriaMetrics,
}

/// It stops when it is dropped.
pub struct Running {
    pub url: String,
    process: Child,
    _folder: Folder,
}

impl Backend {
    pub const ALL: [Self; 2] = [Self::Prometheus, Self::VictoriaMetrics];

    pub fn serve(self, history: &History) -> Running {
        let folder = Folder::new();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let command = |line: &str| {
            let mut words = line.split_whitespace();
            let mut command = Command::new(words.next().unwrap());
            command.args(words).current_dir(folder.path(""));
            command.stdout(Stdio::null()).stderr(Stdio::null());
            command
        };
        let line = match self {
            Self::Prometheus => {
                folder.write("history", history.text(1.0) + "# EOF\n").write("config", "");
                let backfill = "promtool tsdb create-blocks-from --max-block-duration=500h openmetrics history data";
                assert!(command(backfill).status().unwrap().success());
                format!(
                    "prometheus --config.file=config --storage.tsdb.path=data --storage.tsdb.retention.time=100y --web.listen-address={address}"
                )
            }
            Self::VictoriaMetrics => format!(
                "victoria-metrics -storageDataPath=data -retentionPeriod=50y -httpListenAddr={address}"
            ),
        };
        let process = command(&line).spawn().unwrap();
        let running = Running { url: format!("http://{address}"), process, _folder: folder };
        running.wait_for("/api/v1/query?query=1", |it| it.contains("success"));
        if let Self::VictoriaMetrics = self {
            let import = client().post(format!("{}/api/v1/import/prometheus", running.url));
            import.body(history.text(1000.0)).send().unwrap().error_for_status().unwrap();
            running.wait_for("/internal/force_flush", |_| true);
            // New series reach its index a moment later.
            let all = format!(r#"/api/v1/series?match[]={{__name__!=""}}&start={}"#, EPOCH - 1e3);
            running.wait_for(&all, |it| it.matches("__name__").count() >= history.0.len());
        }
        running
    }
}

fn client() -> Client {
    tailfit_sources::prepare_tls();
    Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

impl Running {
    fn wait_for(&self, path: &str, is_ready: impl Fn(&str) -> bool) {
        let is_there = |_: u32| {
            std::thread::sleep(Duration::from_millis(100));
            let reply = client().get(format!("{}{path}", self.url)).send();
            reply.and_then(|it| it.error_for_status()?.text()).is_ok_and(|it| is_ready(&it))
        };
        assert!((0..300).any(is_there), "{path} was not ready in time");
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}

pub fn endpoint(url: &str) -> Endpoint {
    let timeout = Duration::from_secs(120);
    let transport = Transport { ca_file: None, client_cert: None, timeout, retries: 0 };
    Endpoint::new("Prometheus", url, &Credentials::default(), &transport).unwrap()
}
