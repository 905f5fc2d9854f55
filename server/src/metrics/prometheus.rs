//! Prometheus's text form.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use super::{Scrape, Series, Value};

pub(super) fn render(scrape: Scrape) -> Result<String, fmt::Error> {
    let (mut registry, mut text) = (Registry::default(), String::new());
    registry.register_collector(Box::new(scrape));
    prometheus_text::encode(&mut text, &registry)?;
    Ok(text)
}

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for family in self.series().chunk_by(|a, b| a.name == b.name) {
            let Series { name, help, value, .. } = &family[0];
            let kind = match value {
                Value::Gauge(_) => MetricType::Gauge,
                // As a counter it would get the suffix `_total`, which Nomad's names lack.
                Value::Counter(_) => MetricType::Unknown,
                Value::Timer(_) => MetricType::Histogram,
            };
            let name = name.replace('.', "_");
            let mut encoder = encoder.encode_descriptor(&name, help, None, kind)?;
            for Series { labels, value, .. } in family {
                let mut encoder = encoder.encode_family(labels)?;
                match value {
                    Value::Gauge(value) => encoder.encode_gauge(value),
                    Value::Counter(counter) => encoder.encode_gauge(&counter.total()),
                    Value::Timer(timer) => {
                        let buckets = timer.buckets();
                        let count = buckets.iter().map(|(_, count)| count).sum();
                        encoder.encode_histogram::<NoLabelSet>(timer.sum(), count, &buckets, None)
                    }
                }?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Scrape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scrape").finish_non_exhaustive()
    }
}
