//! `/metrics`, `/healthz` and `/readyz`.

use crate::controller::{Kind, object_metrics};
use axum::{Router, extract::State, http::StatusCode, response::IntoResponse, routing::get};
use parking_lot::Mutex;
use std::{collections::BTreeMap, sync::Arc};

/// Why the operator cannot work at present: one complaint for each part that has one.
#[derive(Clone, Default)]
pub struct Readiness(Arc<Mutex<BTreeMap<String, String>>>);

impl Readiness {
    pub fn starting(&self, part: &str) {
        self.0.lock().insert(part.to_owned(), "starting".to_owned());
    }

    /// Logs the complaint too, unless it stands already.
    pub fn failing(&self, part: &str, why: String) {
        if self.0.lock().insert(part.to_owned(), why.clone()).as_ref() != Some(&why) {
            tracing::warn!("{part}: {why}");
        }
    }

    pub fn working(&self, part: &str) {
        if self.0.lock().remove(part).is_some_and(|why| why != "starting") {
            tracing::info!("{part}: working again");
        }
    }
}

pub(crate) fn router(readiness: Readiness, kinds: Vec<Arc<Kind>>) -> Router {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready).with_state(readiness))
        .route("/metrics", get(metrics).with_state(kinds))
}

async fn ready(State(readiness): State<Readiness>) -> (StatusCode, String) {
    let complaints: String =
        readiness.0.lock().iter().map(|(part, why)| format!("{part}: {why}\n")).collect();
    if complaints.is_empty() {
        (StatusCode::OK, "ok\n".to_owned())
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, complaints)
    }
}

async fn metrics(State(kinds): State<Vec<Arc<Kind>>>) -> impl IntoResponse {
    let mut families = prometheus::gather();
    families.extend(object_metrics(&kinds));
    prometheus::TextEncoder::new()
        .encode_to_string(&families)
        .map(|text| ([("content-type", prometheus::TEXT_FORMAT)], text))
        .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
}
