//! What a pass does inside a running server.

use super::{Serving, admin_key, census, names::Names, policy};
use crate::{
    access::{Session, Trouble},
    config::ANY_TLS_NAME,
};
use crd_types::headscale::{Server, ServerStatus};
use operator_kit::{Pass, Problem, pod::Rollout};
use std::time::Duration;

/// Keeps the gauges fresh, and undoes a policy that was set past the spec.
const POLL: Duration = Duration::from_secs(60);
/// Nothing in Kubernetes changes when a pod that waits for its policy starts to listen.
const STARTUP_POLL: Duration = Duration::from_secs(2);

/// Returns whether there was a server to tend.
pub async fn tend(
    pass: &mut Pass,
    server: &Server,
    names: &Names,
    status: &mut ServerStatus,
    rollout: Option<&Rollout>,
    policy: Option<&str>,
) -> Result<bool, Problem> {
    let Some(pod) = rollout.and_then(|rollout| Serving::among(&rollout.pods)) else { return Ok(false) };
    pass.again_within(POLL);
    if !pod.is_ready && status.tls_server_name.as_ref().is_some_and(|name| name != ANY_TLS_NAME) {
        policy::seed(pass, &pod, policy).await?;
        pass.again_within(STARTUP_POLL);
        return Ok(false);
    }
    let work = async {
        let mut session = Session::open(pass, &pod, status.tls_server_name.as_deref()).await?;
        admin_key::ensure(pass, &mut session, &pod, &server.spec, names, status).await?;
        let census = census::take(pass, &mut session).await;
        if pod.is_guarded {
            policy::ensure(&mut session, server, policy, census.as_ref().ok(), status).await?;
        }
        census
    };
    match work.await {
        Err(Problem::Failed(cause)) if !pod.is_ready && cause.is(Trouble::ServerUnreachable) => {
            pass.again_within(STARTUP_POLL);
            Ok(false)
        }
        result => result.map(|_| true),
    }
}
