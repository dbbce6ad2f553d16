//! The `AccessPolicy` kind.

mod rule;

use crate::{
    account::{Account, Session},
    api::{self, Policy, Rule},
    groups::Resolver,
    marks,
    reason::{Reason, or_orphan},
};
use crd_types::netbird::{AccessPolicy, AccessPolicyStatus, Group};
use kube::ResourceExt;
use operator_kit::{Pass, Problem, Progress, Reconciler, Watch, decode::given};
use serde_json::json;
use std::sync::Arc;

pub struct Policies {
    pub account: Arc<Account>,
    pub is_enabled: bool,
}

impl Reconciler for Policies {
    type Object = AccessPolicy;
    type Status = AccessPolicyStatus;

    const FINALIZER: Option<&str> = Some("deckhand.dev/netbird-policy");

    fn watches() -> Vec<Watch> {
        vec![Watch::all::<Group>()]
    }

    async fn reconcile(
        &self,
        object: &AccessPolicy,
        status: &mut AccessPolicyStatus,
        pass: &mut Pass,
    ) -> Result<Progress, Problem> {
        if !self.is_enabled {
            let message = "An AccessPolicy grants access across the whole account, so this kind is off. Set the chart's \
                accessPolicies.enabled.";
            return Err(Problem::stalled(Reason::NotEnabled, message));
        }
        let (spec, session) = (&object.spec, self.account.session(pass));
        let rule = rule::plan(spec)?;
        let name = given(spec.name.as_ref())
            .map_or_else(|| format!("{}/{}", pass.namespace(), object.name_any()), str::to_owned);
        let description = marks::claim_description(pass, object).await?;
        let is_marked = |policy: &Policy| policy.description == description;
        let id = status.policy_id.clone();

        let remembered = session
            .recall("", |policy: &Policy| Some(&policy.id) == id.as_ref() || is_marked(policy))
            .await?
            .pop();
        let in_use = remembered.as_ref().and_then(|policy| policy.rules.first().cloned()).unwrap_or_default();
        let resolver =
            Resolver { session: &session, allowance: self.account.limits.of_namespace(pass.namespace()) };
        let sources = resolver.choose(pass, "spec.sources", &spec.sources, &in_use.sources, |_| None).await?;
        let destinations = resolver
            .choose(pass, "spec.destinations", &spec.destinations, &in_use.destinations, |_| None)
            .await?;
        if let Some(problem) = sources.problem.or(destinations.problem) {
            let Some(policy) = remembered else { return Err(problem) };
            // Half of an edit could grant what neither spec did, so only what is no longer allowed is taken out.
            let sources = resolver.still_allowed(&in_use.sources).await?;
            let allowed = Rule {
                sources,
                destinations: resolver.still_allowed(&in_use.destinations).await?,
                ..in_use.clone()
            };
            if allowed != in_use {
                save(&session, Some(&policy), &policy.name, &description, &allowed, policy.enabled).await?;
            }
            return Err(problem.with_advice("The policy that is in NetBird stays, without any group that is no longer allowed. With an empty side it grants nothing."));
        }

        let rule = Rule { sources: sources.ids, destinations: destinations.ids, ..rule };
        let is_as_wanted = |policy: &Policy| {
            policy.name == name
                && is_marked(policy)
                && policy.enabled
                && policy.rules == std::slice::from_ref(&rule)
        };
        let policy = match marks::only_one(&session, "", id.as_deref(), is_marked, is_as_wanted).await? {
            Some(policy) if is_as_wanted(&policy) => policy,
            found => save(&session, found.as_ref(), &name, &description, &rule, true).await?,
        };
        status.policy_id = Some(policy.id.clone());
        if !is_as_wanted(&policy) {
            // NetBird drops a group that it does not know without a word.
            session.all::<api::Group>().distrust().await;
            return Err(Problem::failed(
                Reason::NetBirdRefused,
                "NetBird did not keep the policy as it was sent. A group may be gone.",
            ));
        }
        Ok(Progress::Ready("The policy is in force.".to_owned()))
    }

    async fn clean_up(&self, object: &AccessPolicy, pass: &mut Pass) -> Result<(), Problem> {
        let id = object.status.as_ref().and_then(|status| status.policy_id.as_deref());
        marks::delete_all(&self.account, pass, object, id, |policy: &Policy| &policy.description)
            .await
            .map_err(or_orphan)
    }
}

async fn save(
    session: &Session<'_>,
    present: Option<&Policy>,
    name: &str,
    description: &str,
    rule: &Rule,
    enabled: bool,
) -> Result<Policy, api::Error> {
    let mut rule = json!(rule);
    rule["name"] = json!(name);
    // They narrow the policy, and leaving them out would remove them.
    let checks = present.map(|policy| &*policy.source_posture_checks).unwrap_or_default();
    let body = json!({"name": name, "description": description, "enabled": enabled, "rules": [rule], "source_posture_checks": checks});
    session.all::<Policy>().save(present.map(|policy| &*policy.id), &body).await
}
