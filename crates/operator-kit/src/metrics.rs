//! Prometheus metrics, under controller-runtime's names where it has one.

use prometheus::{HistogramOpts, HistogramVec, IntCounterVec, IntGaugeVec, Opts, core::Collector};
use std::{sync::LazyLock, time::Duration};

/// A product's gauge about one object; see [`Pass::gauge`](crate::Pass::gauge).
#[derive(Debug)]
pub struct Gauge {
    pub name: &'static str,
    pub help: &'static str,
}

pub(crate) struct Reading {
    pub gauge: &'static Gauge,
    pub labels: Vec<(&'static str, String)>,
    pub value: f64,
}

/// Counts a call to an outside service. `status` is `None` if no reply came. `operation` is a fixed
/// word, never a path, so that it can hold neither a credential nor an unbounded number of values.
pub fn outside_call(service: &'static str, operation: &'static str, status: Option<u16>, took: Duration) {
    let code = status.map_or_else(|| "<error>".to_owned(), |status| status.to_string());
    METRICS.outside_requests.with_label_values(&[service, operation, &code]).inc();
    METRICS.outside_seconds.with_label_values(&[service, operation]).observe(took.as_secs_f64());
}

pub(crate) struct Metrics {
    pub passes: IntCounterVec,
    pub errors: IntCounterVec,
    pub terminal_errors: IntCounterVec,
    pub panics: IntCounterVec,
    pub timeouts: IntCounterVec,
    pub pass_seconds: HistogramVec,
    pub active_workers: IntGaugeVec,
    pub max_workers: IntGaugeVec,
    pub queue_depth: IntGaugeVec,
    pub queue_adds: IntCounterVec,
    pub queue_retries: IntCounterVec,
    pub queue_seconds: HistogramVec,
    pub api_requests: IntCounterVec,
    pub leader: IntGaugeVec,
    pub build: IntGaugeVec,
    outside_requests: IntCounterVec,
    outside_seconds: HistogramVec,
}

pub(crate) static METRICS: LazyLock<Metrics> = LazyLock::new(|| {
    let kind = &["controller"];
    let queue = &["name", "controller"];
    Metrics {
        passes: counter(
            "controller_runtime_reconcile_total",
            "Passes, by result.",
            &["controller", "result"],
        ),
        errors: counter("controller_runtime_reconcile_errors_total", "Passes that failed or stalled.", kind),
        terminal_errors: counter(
            "controller_runtime_terminal_reconcile_errors_total",
            "Passes that stalled.",
            kind,
        ),
        panics: counter("controller_runtime_reconcile_panics_total", "Passes that panicked.", kind),
        timeouts: counter(
            "controller_runtime_reconcile_timeouts_total",
            "Passes that ran out of time.",
            kind,
        ),
        pass_seconds: histogram("controller_runtime_reconcile_time_seconds", "Length of a pass.", kind),
        active_workers: gauge("controller_runtime_active_workers", "Passes under way.", kind),
        max_workers: gauge("controller_runtime_max_concurrent_reconciles", "Most passes at once.", kind),
        queue_depth: gauge("workqueue_depth", "Objects waiting for a worker.", queue),
        queue_adds: counter("workqueue_adds_total", "Objects queued.", queue),
        queue_retries: counter("workqueue_retries_total", "Retries scheduled after a failure.", queue),
        queue_seconds: histogram("workqueue_queue_duration_seconds", "Wait for a worker.", queue),
        api_requests: counter(
            "rest_client_requests_total",
            "Kubernetes API calls.",
            &["code", "method", "host"],
        ),
        leader: gauge("leader_election_master_status", "1 while this replica holds the Lease.", &["name"]),
        build: gauge("deckhand_build_info", "Always 1.", &["operator", "version"]),
        outside_requests: counter(
            "deckhand_outside_requests_total",
            "Calls to outside services.",
            &["service", "operation", "code"],
        ),
        outside_seconds: histogram(
            "deckhand_outside_request_duration_seconds",
            "Length of a call to an outside service.",
            &["service", "operation"],
        ),
    }
});

fn counter(name: &str, help: &str, labels: &[&str]) -> IntCounterVec {
    registered(IntCounterVec::new(Opts::new(name, help), labels))
}

fn gauge(name: &str, help: &str, labels: &[&str]) -> IntGaugeVec {
    registered(IntGaugeVec::new(Opts::new(name, help), labels))
}

fn histogram(name: &str, help: &str, labels: &[&str]) -> HistogramVec {
    let buckets = vec![0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0];
    registered(HistogramVec::new(HistogramOpts::new(name, help).buckets(buckets), labels))
}

fn registered<C: Collector + Clone + 'static>(collector: prometheus::Result<C>) -> C {
    let collector = collector.expect("the metric's name is valid");
    prometheus::register(Box::new(collector.clone())).expect("the metric's name is unique");
    collector
}
