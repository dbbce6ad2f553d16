//! The access policy. It lives in the server's database, where it can change without a restart.
//!
//! Headscale allows all traffic while it has none. So the pod's startup probe asks for the policy, and no
//! Service leads to the pod before the operator has stored one. Later starts do not need the operator.

use super::{census::Census, claim::Found, deployment};
use crate::{
    api::{Client, Error},
    config::PolicyUse,
    spec::object_name,
};
use crd_types::headscale::{Policy, RefusedPolicy, Server, ServerSpec, ServerStatus};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use operator_kit::{
    Pass, Problem, Reason,
    decode::InvalidField,
    names::{RECONCILE_AT, digest},
    pod::Rollout,
};

/// On a pod that waits for a policy, and on a claim whose server has ever had to.
pub const GUARDED: &str = "deckhand.dev/headscale-policy";
pub const PROBE: [&str; 3] = ["headscale", "policy", "get"];
/// How each release begins a complaint about the policy itself.
const COMPLAINTS: [&str; 3] = ["setting policy", "loading ACL policy", "verifying "];

#[derive(Clone, Copy, Debug, strum::IntoStaticStr)]
enum Trouble {
    PolicyRefused,
    PolicyMissing,
}

/// What the spec asks for.
pub struct Wish {
    text: Result<Option<String>, Problem>,
    was_guarded: bool,
}

impl Wish {
    pub async fn read(pass: &Pass, spec: &ServerSpec, found: &Found, rollout: Option<&Rollout>) -> Self {
        let text = match &spec.policy {
            Some(policy) => text(pass, policy).await.map(Some),
            None => Ok(None),
        };
        let on_claim = found.claim.as_ref().is_some_and(|claim| claim.annotations().contains_key(GUARDED));
        Self { text, was_guarded: on_claim || deployment::live_annotation(rollout, GUARDED).is_some() }
    }

    pub fn text(&self) -> Option<&str> {
        self.text.as_ref().ok()?.as_deref()
    }

    /// A policy that cannot be read holds up nothing if there is an earlier one. Otherwise it must not
    /// replace a running pod by one that waits.
    pub fn usage(&self) -> Result<PolicyUse, Problem> {
        match (&self.text, self.was_guarded) {
            (Ok(None), false) => Ok(PolicyUse::Never),
            (Ok(None), true) => Ok(PolicyUse::Earlier),
            (Err(problem), false) => Err(problem.clone()),
            _ => Ok(PolicyUse::Now),
        }
    }

    pub fn outcome(&self, status: &mut ServerStatus) -> Result<(), Problem> {
        if self.text.clone()?.is_none() {
            status.refused_policy = None;
        }
        Ok(())
    }
}

async fn text(pass: &Pass, policy: &Policy) -> Result<String, Problem> {
    let (field, text) = match (&policy.inline, &policy.config_map_key_ref) {
        (Some(inline), None) => ("spec.policy.inline", inline.clone()),
        (None, Some(source)) => {
            let field = "spec.policy.configMapKeyRef";
            let (name, key) = (object_name(&format!("{field}.name"), &source.name)?, source.key.trim());
            let found = pass.get::<ConfigMap>(name).await?.and_then(|map| map.data?.remove(key));
            let message = format!(
                "{field}: there is no text under the key {key} in ConfigMap {name}. The last policy stays."
            );
            (field, found.ok_or_else(|| Problem::waiting(Reason::MissingReference, message))?)
        }
        _ => {
            return Err(InvalidField::new("spec.policy", "expected one of inline and configMapKeyRef").into());
        }
    };
    // Headscale takes an empty one for none, and allows all traffic from its next start.
    let why = "the policy is empty; to allow all traffic, write a rule that does";
    Ok(tidy(&text).ok_or_else(|| InvalidField::new(field, why))?)
}

/// Headscale refuses a byte order mark, and a last comment that no line break ends.
fn tidy(text: &str) -> Option<String> {
    let text = text.trim_start_matches('\u{feff}').trim_end();
    (!text.is_empty()).then(|| text.replace("\r\n", "\n") + "\n")
}

pub async fn ensure(
    client: &mut Client,
    server: &Server,
    wanted: Option<&str>,
    census: Option<&Census>,
    status: &mut ServerStatus,
) -> Result<(), Problem> {
    let stored = client.policy().await?;
    let Some(wanted) = wanted else {
        let message = "The server has had a policy, and its database holds none, so it serves nobody. Set spec.policy; \
            to allow all traffic, write a rule that does.";
        let is_missing = stored.is_none() && server.spec.policy.is_none();
        return if is_missing { Err(Problem::stalled(Trouble::PolicyMissing, message)) } else { Ok(()) };
    };
    // Each attempt adds a row to the database, so a refusal stands until something that it depends on changes.
    let attempt = digest(&(wanted, &client.version, census, server.annotations().get(RECONCILE_AT)));
    if stored.as_deref() == Some(wanted) {
        status.refused_policy = None;
    } else if status.refused_policy.as_ref().is_none_or(|refused| refused.attempt != attempt) {
        let complaint = store(client, wanted, stored.as_deref()).await?;
        status.refused_policy = complaint.map(|message| RefusedPolicy { message, attempt });
    }
    let Some(refused) = &status.refused_policy else { return Ok(()) };
    let effect =
        if stored.is_some() { "the last one stays in force" } else { "serves nobody until it has one" };
    let message = format!("Headscale refuses the policy, and {effect}: {}", refused.message);
    Err(Problem::stalled(Trouble::PolicyRefused, message))
}

/// Returns Headscale's complaint, if it has one.
async fn store(client: &mut Client, wanted: &str, last_good: Option<&str>) -> Result<Option<String>, Error> {
    let Some(complaint) = complaint(client.set_policy(wanted).await)? else {
        tracing::info!("stored the policy");
        return Ok(None);
    };
    // From 0.24 a policy is in use in memory before its last checks, and stays so if those fail.
    if let Some(last_good) = last_good {
        self::complaint(client.set_policy(last_good).await)?;
    }
    Ok(Some(complaint))
}

fn complaint(result: Result<(), Error>) -> Result<Option<String>, Error> {
    match result {
        Err(Error::Refused { message, .. }) if COMPLAINTS.iter().any(|start| message.starts_with(start)) => {
            Ok(Some(message))
        }
        other => other.map(|()| None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_policy_is_the_same_however_its_editor_saved_it() {
        for saved in ["{\n} // end\n", "{\n} // end", "\u{feff}{\r\n} // end\r\n\r\n"] {
            assert_eq!(tidy(saved).unwrap(), "{\n} // end\n");
        }
        assert_eq!(tidy("\u{feff} \r\n"), None);
    }
}
