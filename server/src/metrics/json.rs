//! Nomad's JSON form: gauges as they are now, and the rest for the last interval that has ended.

use std::collections::BTreeMap;

use drover_meters::Summary;
use drover_model::Timestamp;
use serde::Serialize;

use super::{Scrape, Series, Value};

#[derive(Default, Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Report {
    timestamp: String,
    gauges: Vec<Named<Level>>,
    /// Nomad has none either, but readers look for the list.
    points: [(); 0],
    counters: Vec<Named<Aggregate>>,
    samples: Vec<Named<Aggregate>>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Named<T> {
    name: String,
    labels: BTreeMap<&'static str, String>,
    #[serde(flatten)]
    value: T,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Level {
    value: f64,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Aggregate {
    count: u64,
    sum: f64,
    /// The sum for each second.
    rate: f64,
    min: f64,
    max: f64,
    mean: f64,
    stddev: f64,
}

pub(super) fn render(scrape: &Scrape) -> Report {
    let seconds = scrape.core.config.telemetry.in_memory_collection_interval.as_secs_f64();
    let start = *scrape.core.telemetry.interval_start.lock();
    let mut report = Report { timestamp: in_gos_form(start), ..Report::default() };
    for Series { name, labels, value, .. } in scrape.series() {
        let (name, labels) = (name.to_owned(), labels.into_iter().collect());
        let (list, summary) = match value {
            Value::Gauge(value) => {
                report.gauges.push(Named { name, labels, value: Level { value } });
                continue;
            }
            Value::Counter(counter) => {
                let count = counter.last_interval();
                let ones = count as f64;
                (
                    &mut report.counters,
                    Summary { count, sum: ones, squares: ones, min: 1.0, max: 1.0 },
                )
            }
            Value::Timer(timer) => (&mut report.samples, timer.last_interval()),
        };
        if summary.count > 0 {
            list.push(Named { name, labels, value: aggregate(summary, seconds) });
        }
    }
    report
}

fn aggregate(Summary { count, sum, squares, min, max }: Summary, seconds: f64) -> Aggregate {
    let mean = sum / count as f64;
    let spread = (squares - sum * mean).max(0.0);
    let stddev = if count > 1 { (spread / (count - 1) as f64).sqrt() } else { 0.0 };
    Aggregate { count, sum, rate: sum / seconds, min, max, mean, stddev }
}

/// `2026-03-02 10:00:00 +0000 UTC`
fn in_gos_form(at: Timestamp) -> String {
    at.to_the_second().to_string().replace('T', " ").replace('Z', " +0000 UTC")
}
