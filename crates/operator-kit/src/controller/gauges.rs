//! Metrics about single objects. They are made at each scrape, so those of a deleted object go with it.

use super::{Kind, report::State};
use crate::metrics::{Gauge, Reading};
use prometheus::proto::{self, LabelPair, Metric, MetricFamily, MetricType};
use std::{collections::BTreeMap, sync::Arc};
use strum::VariantArray;

const OBJECTS: Gauge = Gauge { name: "deckhand_objects", help: "Objects, by kind and state." };
const OBJECT_STATE: Gauge =
    Gauge { name: "deckhand_object_state", help: "1 for the state that an object is in." };

pub(crate) fn object_metrics(kinds: &[Arc<Kind>]) -> impl Iterator<Item = MetricFamily> {
    let mut families = Families::default();
    for kind in kinds {
        let (ledger, name) = (kind.ledger.lock(), &*kind.resource.kind);
        let mut counts = [0u32; State::VARIANTS.len()];
        for (key, record) in &ledger.objects {
            let object = [("kind", name), ("namespace", &*key.namespace), ("name", &*key.name)];
            if let Some(standing) = record.standing {
                counts[standing.state as usize] += 1;
                let labels = [("state", standing.state.into()), ("reason", standing.reason)];
                families.add(&OBJECT_STATE, object.into_iter().chain(labels), 1.0);
            }
            for Reading { gauge, labels, value } in &record.gauges {
                let labels = labels.iter().map(|(name, value)| (*name, &**value));
                families.add(gauge, object.into_iter().chain(labels), *value);
            }
        }
        for (state, count) in State::VARIANTS.iter().zip(counts) {
            families.add(&OBJECTS, [("kind", name), ("state", state.into())], count.into());
        }
    }
    families.0.into_values()
}

#[derive(Default)]
struct Families(BTreeMap<&'static str, MetricFamily>);

impl Families {
    fn add<'a>(&mut self, gauge: &Gauge, labels: impl IntoIterator<Item = (&'a str, &'a str)>, value: f64) {
        let family = self.0.entry(gauge.name).or_insert_with(|| {
            let mut family = MetricFamily::default();
            family.set_name(gauge.name.to_owned());
            family.set_help(gauge.help.to_owned());
            family.set_field_type(MetricType::GAUGE);
            family
        });
        let pair = |(name, value): (&str, &str)| {
            let mut pair = LabelPair::default();
            pair.set_name(name.to_owned());
            pair.set_value(value.to_owned());
            pair
        };
        let (mut metric, mut reading) = (Metric::default(), proto::Gauge::default());
        reading.set_value(value);
        metric.set_gauge(reading);
        metric.set_label(labels.into_iter().map(pair).collect());
        family.mut_metric().push(metric);
    }
}
