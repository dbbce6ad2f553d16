use super::*;
use crate::{
    application::Application,
    fixtures::{entry, labels, merged, present, survey, tracker},
    names,
    survey::Owner,
};
use serde_json::{Value, json};

fn ours(metadata: Value) -> Value {
    json!({"metadata": merged(json!({"uid": "u", "labels": labels("shop")}), metadata)})
}

/// Of the first tracker, where every object is like `object`.
fn plan(trackers: Vec<Tracker>, owner: Owner, object: &Value) -> Plan {
    let (name, index) = (trackers[0].name.clone(), Index::from_iter(trackers));
    Plan::new(&survey(&index, &name, owner, |key| present(key, object)), &index)
}

fn actions(trackers: Vec<Tracker>, object: &Value) -> Vec<Action> {
    plan(trackers, Owner::Vanished, object).steps.iter().map(|step| step.action).collect()
}

fn going(mut tracker: Tracker) -> Tracker {
    tracker.orders.is_terminating = true;
    tracker
}

#[test]
fn what_an_object_says_decides_its_fate() {
    let annotated = |name: &str, value: &str| json!({"annotations": {name: value}});
    for (metadata, expected) in [
        (json!({}), Action::Delete),
        (json!({"labels": {}}), Action::Keep),
        (json!({"labels": labels("other")}), Action::Keep),
        (annotated(names::SHARED_BY, "ns/shop"), Action::Delete),
        (annotated(names::SHARED_BY, "ns/shop,other"), Action::Unshare),
        (merged(annotated(names::SHARED_BY, "ns/shop"), json!({"labels": labels("other")})), Action::Keep),
        (annotated("deckhand.dev/deletion-policy", "orfan"), Action::Keep),
        (annotated("argocd.argoproj.io/sync-options", "Replace=true,Prune=false"), Action::Keep),
        (json!({"ownerReferences": [{"kind": "A", "name": "b", "controller": true}]}), Action::Keep),
    ] {
        assert_eq!(
            actions(vec![tracker("shop", 1, &[entry("A", "a")])], &ours(metadata.clone())),
            [expected],
            "{metadata}"
        );
    }
}

#[test]
fn the_last_tracker_to_list_an_object_deletes_it_unless_any_said_skip_gc() {
    let (listed, skipped) = ([entry("A", "a")], [merged(entry("A", "a"), json!({"skipGC": true}))]);
    let [first, second] = [1, 2].map(|generation| tracker("shop", generation, &listed));
    let root = tracker("shop", 0, &skipped);
    for (trackers, expected) in [
        (vec![second.clone(), first.clone()], Action::Keep),
        (vec![first.clone(), going(second.clone())], Action::Keep),
        (vec![second.clone(), going(first.clone())], Action::Delete),
        (vec![first.clone(), tracker("other", 1, &listed)], Action::Keep),
        (
            vec![first.clone(), tracker("shop", 2, &[merged(entry("A", "a"), json!({"deleted": true}))])],
            Action::Delete,
        ),
        (vec![root.clone()], Action::Disown),
        (vec![root, second.clone()], Action::Protect),
        (vec![second, going(tracker("shop", 1, &skipped))], Action::Disown),
        (vec![tracker("shop", 1, &[skipped[0].clone(), listed[0].clone()])], Action::Disown),
    ] {
        assert_eq!(actions(trackers.clone(), &ours(json!({}))), [expected], "{trackers:#?}");
    }
}

#[test]
fn a_namespace_or_crd_stays_while_something_that_stays_would_go_with_it() {
    let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "name": "as.b.c"});
    let (inner, object) = (
        merged(entry("A", "a"), json!({"apiVersion": "b.c/v1"})),
        merged(ours(json!({})), json!({"spec": {"names": {"kind": "A"}}})),
    );
    for outer in [entry("Namespace", "ns"), crd] {
        let with = |inner: &Value| tracker("shop", 1, &[outer.clone(), inner.clone()]);
        let alone = plan(vec![with(&inner)], Owner::Vanished, &object);
        assert_eq!(
            Vec::from_iter(alone.steps.iter().map(|it| (it.action, it.protection.is_some()))),
            [(Action::Delete, true), (Action::Delete, false)]
        );
        assert_eq!(
            actions(vec![with(&merged(inner.clone(), json!({"skipGC": true})))], &object)[0],
            Action::Keep
        );
        let retired = tracker("shop", 1, &[merged(outer.clone(), json!({"deleted": true})), inner.clone()]);
        assert_eq!(actions(vec![retired], &object)[0], Action::Keep);
        let elsewhere = tracker("other", 1, &[merged(inner.clone(), json!({"name": "b"}))]);
        assert_eq!(actions(vec![with(&inner), elsewhere], &object), [Action::Keep, Action::Delete]);
    }
}

#[test]
fn the_preview_for_a_live_application_follows_its_policies_and_not_our_guards() {
    let rules = json!([{"selector": {}, "propagation": "orphan"}, {"selector": {"resourceNames": ["a"], "resourceTypes": ["A"]}, "propagation": "orphan"}]);
    let application = Application::read(
        &json!({"spec": {"policies": [{"type": "garbage-collect", "properties": {"rules": rules}}]}}),
    );
    let object = ours(json!({"annotations": {"helm.sh/resource-policy": "keep"}}));
    let plan = plan(
        vec![tracker("shop", 1, &[entry("A", "a"), entry("B", "a")])],
        Owner::Lives(application.into()),
        &object,
    );
    assert_eq!(Vec::from_iter(plan.steps.iter().map(|step| step.action)), [Action::Disown, Action::Delete]);
}

#[test]
fn an_approval_covers_no_later_object_and_no_restored_tracker() {
    let original = tracker("shop", 1, &[entry("A", "a")]);
    let approved = plan(vec![original.clone()], Owner::Vanished, &ours(json!({})));
    let approval = approved.approval(&original, Some(&approved.hash)).unwrap();
    let mut restored = Tracker { uid: "new".to_owned(), ..original.clone() };
    restored.record.plans.insert(approved.hash.clone(), approval.clone());
    for (tracker, object) in [(original, ours(json!({"uid": "new"}))), (restored, ours(json!({})))] {
        let now = plan(vec![tracker.clone()], Owner::Vanished, &object);
        assert!(!now.steps[0].is_within(&approval) && now.approval(&tracker, Some(&approved.hash)).is_none());
    }
}
