//! KubeVela's own trackers in manage mode.

use super::*;

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn nothing_is_written_while_the_application_lives_or_cannot_be_read() -> Result<()> {
    let mut rig = start(manage_mode()).await?;
    let paused = json!({"metadata": {"labels": {"controller.core.oam.dev/pause": "true"}, "finalizers": ["app.oam.dev/resource-tracker-finalizer"]}});
    let labelled = merged(
        kubevelas(1, &[entry(&config("a", "1"))]),
        json!({"metadata": {"labels": {"deckhand.dev/managed": "true"}}}),
    );
    create_all(&rig, &[merged(application(json!([])), paused), config("a", "drifted"), labelled]).await?;
    let hash = plan(&rig, V1, json!({"a": "Delete"})).await?;
    for what in ["collect", "release"] {
        approve(&rig, V1, what, &hash).await?;
    }
    rig.reconcile(V1).await?;
    assert!(
        rig.wait_for(V1, "NotManaged").await?.to_string().contains("has no effect: its Application lives")
    );
    for id in ["Application/shop", V1] {
        rig.delete(id).await?;
    }
    assert!(rig.message_for(V1, "DeletionBlocked").await?.contains("paused"));
    rig.operator.proxy.refuse(Some("/applications"));
    rig.operator.start(&[]).await?;
    assert_eq!(rig.wait_for(V1, "ApplicationUnreadable").await?["status"]["role"], "Unknown");
    assert_eq!(writes(&rig), [""; 0]);
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn an_orphan_waits_for_an_approval_of_its_very_plan_and_for_the_grace() -> Result<()> {
    let mut rig = start(manage_mode()).await?;
    let rules = json!([{"selector": {"resourceNames": ["b"]}, "propagation": "orphan"}]);
    let manifests = [config("a", "1"), config("b", "1")];
    create_all(&rig, &manifests).await?;
    create_all(
        &rig,
        &[
            application(json!([{"type": "garbage-collect", "properties": {"rules": rules}}])),
            kubevelas(1, &manifests.each_ref().map(entry)),
        ],
    )
    .await?;
    plan(&rig, V1, json!({"a": "Delete", "b": "Keep"})).await?;
    for id in [V1, "Application/shop"] {
        rig.delete(id).await?;
    }
    let first = plan(&rig, V1, json!({"a": "Delete", "b": "Delete"})).await?;
    assert!(rig.message_for(V1, "Orphaned").await?.contains(&first));

    // Neither the label, which comes after the deletion, nor a plan for an earlier object is consent.
    let label = |value: Value| json!({"metadata": {"labels": {"deckhand.dev/managed": value}}});
    rig.edit(V1, label(json!("true"))).await?;
    rig.wait_for(V1, "DeletionBlocked").await?;
    rig.edit(V1, label(Value::Null)).await?;
    rig.delete("ConfigMap/b").await?;
    rig.create(&config("b", "new")).await?;
    approve(&rig, V1, "collect", &first).await?;
    rig.reconcile(V1).await?;
    rig.wait_for(V1, "PlanChanged").await?;

    rig.operator.start(&["--orphan-grace=1h"]).await?;
    approve(&rig, V1, "collect", &plan(&rig, V1, json!({"a": "Delete", "b": "Delete"})).await?).await?;
    rig.wait_for(V1, "AwaitingGrace").await?;
    assert_eq!(writes(&rig), [""; 0]);
    rig.operator.start(&["--orphan-grace=1s"]).await?;
    rig.wait_gone(V1).await?;
    assert_eq!(config_maps(&rig).await?, [""; 0]);
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn what_an_earlier_application_left_is_only_ever_released() -> Result<()> {
    let rig = start(manage_mode()).await?;
    let earlier = json!({"metadata": {"labels": {"app.oam.dev/uid": "earlier"}}});
    let revisions = merged(
        kubevelas(0, &[json!({"namespace": HERE, "name": "web-v1"})]),
        json!({"spec": {"type": "component-revision"}}),
    );
    let revision =
        object("apps/v1", "ControllerRevision", "web-v1", json!({"revision": 1, "data": {"a": 1}}));
    create_all(&rig, &[application(json!([])), deployment(0), revision]).await?;
    create_all(
        &rig,
        &[kubevelas(1, &[entry(&deployment(0))]), revisions].map(|it| merged(it, earlier.clone())),
    )
    .await?;
    for (id, name) in [(V1, "web"), (ROOT, "web-v1")] {
        let hash = plan(&rig, id, json!({name: "Delete"})).await?;
        approve(&rig, id, "collect", &hash).await?;
        rig.reconcile(id).await?;
        rig.wait_for(id, "LeftByEarlierApplication").await?;
        approve(&rig, id, "release", &hash).await?;
        rig.wait_gone(id).await?;
    }
    assert!(writes(&rig).iter().all(|write| write.contains("/resourcetrackers/")));
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_retired_version_is_collected_a_removed_kind_is_gone_and_failed_discovery_holds() -> Result<()> {
    let mut rig = Rig::idle(&subject(manage_mode(), kubevelas(1, &[]))).await?;
    let retired = entry_with(&deployment(0), json!({"apiVersion": "extensions/v1beta1", "raw": null}));
    let removed = entry(&object("gone.test/v1", "Gadget", "removed", json!({})));
    create_all(
        &rig,
        &[
            deployment(0),
            job("held", json!({})),
            kubevelas(1, &[retired, removed, entry(&job("held", json!({})))]),
        ],
    )
    .await?;
    rig.operator.proxy.refuse(Some("/apis/batch/v1"));
    rig.operator.start(&[]).await?;
    approve(&rig, V1, "collect", &plan(&rig, V1, json!({"web": "Delete", "held": "Unknown"})).await?).await?;
    rig.wait_gone("Deployment/web").await?;
    assert!(rig.message_for(V1, "ResourceUnknown").await?.contains("/held cannot be read"));
    rig.operator.proxy.refuse(None);
    rig.wait_gone(V1).await?;
    assert!(rig.find("Job/held").await?.is_none());
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_volume_needs_its_own_approval_and_a_finalizer_is_named() -> Result<()> {
    let rig = start(manage_mode()).await?;
    let slow = merged(config("slow", "1"), json!({"metadata": {"finalizers": ["test.deckhand.dev/hold"]}}));
    create_all(&rig, &[claim(), slow.clone(), kubevelas(1, &[entry(&slow), entry(&claim())])]).await?;
    let hash = plan(&rig, V1, json!({"data": "Delete", "slow": "Delete"})).await?;
    approve(&rig, V1, "collect", &hash).await?;
    eventually(async || {
        rig.message_for(V1, "Deleting").await?.find("test.deckhand.dev/hold").context("it is not named")
    })
    .await?;
    rig.edit("ConfigMap/slow", json!({"metadata": {"finalizers": null}})).await?;
    rig.wait_for(V1, "NeedsApproval").await?;
    assert!(rig.get("PersistentVolumeClaim/data").await?["metadata"]["deletionTimestamp"].is_null());
    approve(&rig, V1, "collect-protected", &plan(&rig, V1, json!({"data": "Delete"})).await?).await?;
    rig.wait_gone(V1).await?;
    assert!(rig.find("PersistentVolumeClaim/data").await?.is_none());
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_release_can_go_on_without_kubevela_and_drop_what_kubevela_wrote() -> Result<()> {
    let rig = start(manage_mode()).await?;
    let both = merged(config("a", "1"), json!({"data": {"b": "1"}}));
    let uid = rig.create_as("kubevela", &both).await?["metadata"]["uid"].take();
    rig.edit("ConfigMap/a", json!({"data": {"by-hand": "1"}})).await?;
    let labels = json!({"metadata": {"labels": {"app.oam.dev/uid": "gone", "deckhand.dev/managed": "true"}}});
    rig.create(&merged(kubevelas(1, &[entry(&both), entry(&job("ran", json!({})))]), labels)).await?;
    rig.wait_for(V1, "Ready").await?;
    assert!(rig.find("Job/ran").await?.is_none());
    rig.create(&managed(2, &[entry(&config("a", "2"))])).await?;
    rig.wait_gone(V1).await?;
    let found = rig.get("ConfigMap/a").await?;
    assert_eq!((&found["data"], &found["metadata"]["uid"]), (&json!({"a": "2", "by-hand": "1"}), &uid));
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn what_may_not_be_read_is_gone_once_its_namespace_is() -> Result<()> {
    let (rig, inner) = (start(manage_mode()).await?, format!("{HERE}-inner"));
    let secret = entry_with(&object("v1", "Secret", "key", json!({})), json!({"namespace": inner}));
    create_all(&rig, &[object("v1", "Namespace", &inner, json!({})), kubevelas(1, &[secret])]).await?;
    approve(&rig, V1, "collect", &plan(&rig, V1, json!({"key": "Unknown"})).await?).await?;
    rig.wait_for(V1, "ResourceUnknown").await?;
    rig.delete(&format!("Namespace/{inner}")).await?;
    rig.wait_gone(V1).await?;
    rig.finish()
}
