//! Answers the API server's question about one pod.

use crate::{
    peer,
    profile::{Sidecar, selector},
};
use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, Path, State},
    routing::post,
};
use crd_types::netbird::{SetupKey, SidecarProfile};
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, ListParams},
    core::{
        SelectorExt,
        admission::{AdmissionRequest, AdmissionResponse, AdmissionReview},
    },
};
use operator_kit::{Problem, Reason, names::is_object_name};
use serde_json::json;
use std::sync::Arc;

/// The API server takes no larger object.
const REVIEW_LIMIT: usize = 4 << 20;

pub struct Injector {
    pub client: Client,
    pub peers: peer::Settings,
}

pub fn router(injector: Injector) -> Router {
    Router::new()
        .route("/inject/{profile}", post(review))
        .layer(DefaultBodyLimit::max(REVIEW_LIMIT))
        .with_state(Arc::new(injector))
}

async fn review(
    State(injector): State<Arc<Injector>>,
    Path(called_for): Path<String>,
    Json(review): Json<AdmissionReview<DynamicObject>>,
) -> Json<AdmissionReview<DynamicObject>> {
    let Some(request) = review.request else {
        return Json(AdmissionResponse::invalid("there is no request").into_review());
    };
    let mut response = AdmissionResponse::from(&request);
    response.types = review.types;
    let answer = injector.answer(&request, &called_for, response.clone()).await;
    let refuse = |problem: Problem| {
        tracing::warn!(namespace = request.namespace, "refused a pod: {problem}");
        response.deny(problem)
    };
    Json(answer.unwrap_or_else(refuse).into_review())
}

impl Injector {
    async fn answer(
        &self,
        request: &AdmissionRequest<DynamicObject>,
        called_for: &str,
        unchanged: AdmissionResponse,
    ) -> Result<AdmissionResponse, Problem> {
        let namespace = request.namespace.as_deref().filter(|name| is_object_name(name));
        let (pod, namespace) = request
            .object
            .as_ref()
            .zip(namespace)
            .ok_or_else(|| Problem::stalled(Reason::InvalidSpec, "There is no pod."))?;
        let as_json = json!(pod);
        if Sidecar::is_in(&as_json) {
            return Ok(unchanged);
        }
        let Some(profile) = self.profile_for(pod, namespace, called_for).await? else { return Ok(unchanged) };
        let blame = |why: String| {
            Problem::stalled(Reason::InvalidSpec, format!("SidecarProfile {}: {why}", profile.name_any()))
        };
        let sidecar = Sidecar::plan(&profile, &self.peers).map_err(|problem| blame(problem.to_string()))?;
        let key =
            Api::<SetupKey>::namespaced(self.client.clone(), namespace).get_opt(&sidecar.setup_key).await;
        let key = key.map_err(|error| Problem::from_api("read the SetupKey", &error))?;
        sidecar.check_key(key.as_ref()).map_err(|problem| blame(problem.to_string()))?;
        let patch = serde_json::from_value(sidecar.patch(&as_json).map_err(blame)?)?;
        unchanged.with_patch(patch).map_err(|error| Problem::failed(Reason::InternalError, error.to_string()))
    }

    /// The first by name that matches, whichever entry called.
    async fn profile_for(
        &self,
        pod: &DynamicObject,
        namespace: &str,
        called_for: &str,
    ) -> Result<Option<SidecarProfile>, Problem> {
        let profiles = Api::<SidecarProfile>::namespaced(self.client.clone(), namespace)
            .list(&ListParams::default())
            .await;
        let mut profiles =
            profiles.map_err(|error| Problem::from_api("list the SidecarProfiles", &error))?.items;
        profiles.retain(|profile| profile.metadata.deletion_timestamp.is_none());
        profiles.sort_by_key(ResourceExt::name_any);
        for profile in profiles {
            match selector(&profile, self.client.default_namespace()) {
                Ok(selector) if selector.matches(pod.labels()) => return Ok(Some(profile)),
                // Its entry still has the last selector that was valid, and that matched.
                Err(invalid) if profile.name_any() == called_for => {
                    return Err(Problem::stalled(
                        Reason::InvalidSpec,
                        format!("SidecarProfile {called_for}: {invalid}"),
                    ));
                }
                _ => {}
            }
        }
        Ok(None)
    }
}
