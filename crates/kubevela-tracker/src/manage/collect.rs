//! Carries out a plan. It is made again from fresh reads first, and each write lands only on the object as it was read.

use super::{Hands, apply::shared_by, hands::overtaken};
use crate::{
    cluster::{Failure, Freshness, Route},
    names::{APP_NAME, APP_NAMESPACE, MARK, SHARED_BY},
    object::{Claim, DoubtSort, Facts, Presence},
    plan::{Action, Mandate, Plan, Step, decide},
    reason::Reason,
    report::some_of,
    survey::{Resource, Standing, Survey},
    tracker::{Record, Tracker},
};
use operator_kit::{Pass, Problem, names::DELETION_POLICY};
use serde_json::json;

type Filter = fn(&Resource) -> bool;

/// Returns whether the tracker has gone.
pub async fn run(
    hands: &mut Hands<'_>,
    survey: &mut Survey,
    plan: &Plan,
    pass: &Pass,
) -> Result<bool, Problem> {
    record_approvals(hands, plan).await?;
    let is_finished =
        |plan: &Plan| plan.steps.iter().all(|step| matches!(step.action, Action::Gone | Action::Keep));
    if is_blocked(hands) || !is_finished(plan) && due(hands, survey, plan, |_| true).is_empty() {
        return Ok(false);
    }
    let plan = afresh(hands, survey).await?;
    let recorded = Standing { tracker: hands.latest.clone().into(), ..hands.standing.clone() };
    let mandate = Mandate::of(&recorded, &plan, hands.wishes);
    if is_blocked(hands) || !matches!(mandate, Mandate::Collect(_)) {
        return Err(overtaken());
    }
    if !is_finished(&plan) {
        return carry_out(hands, survey, &plan, |_| true, pass).await.map(|()| false);
    }
    hands.remove_tracker().await?;
    pass.inform(Reason::Collected, &format!("The tracker is collected. {}", left(survey, &plan))).await;
    Ok(hands.latest.finalizers.is_empty())
}

pub async fn release(
    hands: &mut Hands<'_>,
    survey: &Survey,
    plan: &Plan,
    pass: &Pass,
) -> Result<bool, Problem> {
    hands.restrain_siblings().await?;
    hands.remove_tracker().await?;
    pass.inform(Reason::Released, &format!("The tracker is released. {}", left(survey, plan))).await;
    Ok(hands.latest.finalizers.is_empty())
}

/// Deletes what a running release lists as `deleted`.
pub async fn tombstones(hands: &mut Hands<'_>, survey: &mut Survey, pass: &Pass) -> Result<(), Problem> {
    let only: Filter = |resource| resource.entry.is_tombstone;
    if !survey.resources.iter().any(only) {
        return Ok(());
    }
    let plan = Plan::new(survey, &hands.mirror.index.lock());
    if is_blocked(hands) || due(hands, survey, &plan, only).is_empty() {
        return Ok(());
    }
    record_approvals(hands, &plan).await?;
    let plan = afresh(hands, survey).await?;
    carry_out(hands, survey, &plan, only, pass).await
}

fn is_blocked(hands: &Hands<'_>) -> bool {
    hands.standing.undecodable(&hands.mirror.index.lock()).is_some()
}

async fn afresh(hands: &Hands<'_>, survey: &mut Survey) -> Result<Plan, Problem> {
    *survey = hands.survey(Freshness::Fresh).await?;
    Ok(Plan::new(survey, &hands.mirror.index.lock()))
}

async fn record_approvals(hands: &mut Hands<'_>, plan: &Plan) -> Result<(), Problem> {
    let (tracker, orders) = (&hands.latest, &hands.latest.orders);
    let hashes = [&orders.collect, &orders.collect_protected].into_iter().flatten();
    let plans = hashes.filter_map(|hash| Some((hash.clone(), plan.approval(tracker, Some(hash))?))).collect();
    hands.set_record(Record { plans, ..tracker.record.clone() }).await
}

/// The writes that can be made now, last listed first. What is protected waits until the rest of its cluster has gone.
fn due<'a>(
    hands: &Hands<'_>,
    survey: &'a Survey,
    plan: &'a Plan,
    only: Filter,
) -> Vec<(&'a Resource, &'a Step)> {
    let approval = plan.approval(&hands.latest, hands.latest.orders.collect_protected.as_ref());
    let open = || {
        survey
            .resources
            .iter()
            .zip(&plan.steps)
            .filter(|(it, step)| only(it) && (step.action.is_write() || step.action == Action::Hold))
    };
    let is_due = |(resource, step): &(&Resource, &Step)| {
        let is_going = step.action == Action::Delete
            && resource.presence.facts().is_some_and(|it| it.terminating.is_some());
        let waits = || {
            open().any(|(other, earlier)| {
                other.key.kind.cluster == resource.key.kind.cluster && earlier.protection < step.protection
            })
        };
        step.action.is_write()
            && !is_going
            && (step.protection.is_none()
                || approval.as_ref().is_some_and(|it| step.is_within(it)) && !waits())
    };
    open().rev().filter(is_due).collect()
}

async fn carry_out(
    hands: &mut Hands<'_>,
    survey: &mut Survey,
    plan: &Plan,
    only: Filter,
    pass: &Pass,
) -> Result<(), Problem> {
    let mut deleted = Vec::new();
    let outcome = async {
        for (resource, step) in due(hands, survey, plan, only) {
            let Some((facts, route)) = resource.presence.facts().zip(hands.reader.route(&resource.key).await)
            else {
                continue;
            };
            if step.action == Action::Delete && is_listed_elsewhere(hands, resource, facts).await {
                let why = "another tracker's entry in another cluster is this very object, or cannot be read; to keep it, annotate it with \
                    deckhand.dev/deletion-policy: orphan";
                hands.failures.insert(resource.key.clone(), why.to_owned());
                continue;
            }
            hands.check().await?;
            if is_blocked(hands)
                || decide(&survey.standing, resource, &hands.mirror.index.lock()).0 != step.action
            {
                return Err(overtaken());
            }
            let (verb, result) = write(&route, &survey.standing.tracker, resource, facts, step.action).await;
            if hands.note(&resource.key, verb, result) && step.action == Action::Delete {
                deleted.push(resource.key.to_string());
            }
        }
        Ok(())
    };
    let outcome = outcome.await;
    if !deleted.is_empty() {
        pass.inform(Reason::Collected, &format!("Deleted {}.", some_of(&deleted))).await;
    }
    outcome?;
    *survey = hands.survey(Freshness::Watched).await?;
    Ok(())
}

/// Two names may lead to one cluster, and a release that moves between them must not lose its objects.
async fn is_listed_elsewhere(hands: &Hands<'_>, resource: &Resource, facts: &Facts) -> bool {
    let key = &resource.key;
    let namesakes: Vec<_> = {
        let index = hands.mirror.index.lock();
        let siblings = index.siblings(&hands.standing.tracker).filter(|it| !it.orders.is_terminating);
        let listed =
            siblings.flat_map(|it| it.entries()).filter(|entry| !entry.is_tombstone).map(|entry| &entry.key);
        let is_namesake = |other: &&crate::tracker::Key| {
            other.name == key.name
                && other.kind.name == key.kind.name
                && other.kind.cluster != key.kind.cluster
        };
        listed.filter(is_namesake).cloned().collect()
    };
    for namesake in namesakes {
        let found =
            hands.reader.look(&hands.reader.scoped(&namesake).await, "", None, Freshness::Watched).await;
        let may_be = matches!(&found, Presence::Unknown(doubt) if matches!(doubt.sort, DoubtSort::Down | DoubtSort::Failing));
        if may_be || found.facts().is_some_and(|it| it.uid == facts.uid) {
            return true;
        }
    }
    false
}

async fn write(
    route: &Route,
    tracker: &Tracker,
    resource: &Resource,
    facts: &Facts,
    action: Action,
) -> (&'static str, Result<bool, Failure>) {
    let (path, as_read) = (route.path(&resource.key), (&*facts.uid, &*facts.version));
    let (verb, metadata) = match action {
        Action::Delete => return ("delete", route.link.delete(&path, as_read).await.map(|_| true)),
        Action::Unshare => {
            let mut metadata = json!({"annotations": {SHARED_BY: shared_by(facts.other_sharers(tracker))}});
            if let Some(heir) =
                facts.other_sharers(tracker).next().filter(|_| resource.claim(tracker) == Claim::Owner)
            {
                metadata["labels"] = json!({APP_NAME: heir.name, APP_NAMESPACE: heir.namespace});
            }
            ("unshare", metadata)
        }
        Action::Disown => (
            "disown",
            json!({"labels": {APP_NAME: null, APP_NAMESPACE: null}, "annotations": {SHARED_BY: null, MARK: null}}),
        ),
        Action::Protect => ("protect", json!({"annotations": {DELETION_POLICY: "orphan"}})),
        Action::Gone | Action::Keep | Action::Hold => return ("keep", Ok(false)),
    };
    (verb, route.link.amend(&path, as_read, metadata).await.map(|_| true))
}

fn left(survey: &Survey, plan: &Plan) -> String {
    let left = survey.resources.iter().zip(&plan.steps).filter(|(_, step)| step.action != Action::Gone);
    match &left.map(|(resource, _)| resource.key.to_string()).collect::<Vec<_>>()[..] {
        [] => "It leaves no resource that is known.".to_owned(),
        left => format!("It leaves {}.", some_of(left)),
    }
}
