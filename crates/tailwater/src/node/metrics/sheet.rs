use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;

/// The values of one scrape.
#[derive(Debug, Default)]
pub struct Sheet(Vec<Metric>);

#[derive(Debug)]
struct Metric {
    name: &'static str,
    help: &'static str,
    series: Vec<(Labels, f64)>,
}

pub type Labels = Vec<(&'static str, String)>;

pub fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.into_iter().map(|(name, value)| (name, value.to_owned())).collect()
}

impl Sheet {
    /// A name that ends in `_total` makes a counter, and any other a gauge.
    pub fn series(&mut self, name: &'static str, help: &'static str, series: impl IntoIterator<Item = (Labels, f64)>) {
        self.0.push(Metric { name, help, series: series.into_iter().collect() });
    }

    pub fn value(&mut self, name: &'static str, help: &'static str, value: f64) {
        self.series(name, help, [(Labels::new(), value)]);
    }
}

impl Collector for Sheet {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for Metric { name, help, series } in self.0.iter().filter(|metric| !metric.series.is_empty()) {
            let counter = name.strip_suffix("_total");
            let kind = if counter.is_some() { MetricType::Counter } else { MetricType::Gauge };
            let mut metric = encoder.encode_descriptor(counter.unwrap_or(name), help, None, kind)?;
            for (labels, value) in series {
                match (labels.is_empty(), counter.is_some()) {
                    (true, true) => metric.encode_counter::<NoLabelSet, _, f64>(value, None)?,
                    (true, false) => metric.encode_gauge(value)?,
                    (false, true) => metric.encode_family(labels)?.encode_counter::<NoLabelSet, _, f64>(value, None)?,
                    (false, false) => metric.encode_family(labels)?.encode_gauge(value)?,
                }
            }
        }
        Ok(())
    }
}
