//! Managed trackers.

use super::*;
use e2e::{Fault, kubectl};

async fn running(entries: &[Value]) -> Result<Rig> {
    let rig = start(manage_mode()).await?;
    rig.create(&managed(1, entries)).await?;
    rig.wait_for(V1, "Ready").await?;
    Ok(rig)
}

async fn finish_job(rig: &Rig, id: &str) -> Result<()> {
    let time = "2020-01-01T00:00:00Z";
    let done = |type_| json!({"type": type_, "status": "True", "lastTransitionTime": time});
    let status = json!({"startTime": time, "completionTime": time, "conditions": [done("SuccessCriteriaMet"), done("Complete")]});
    eventually(async || rig.set_status(id, status.clone()).await).await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn edits_and_deletions_are_repaired_and_additions_stay() -> Result<()> {
    let service = object("v1", "Service", "web", json!({"spec": {"ports": [{"name": "web", "port": 80}]}}));
    let secret = object("v1", "Secret", "key", json!({"stringData": {"a": "b"}}));
    let rig = running(&[config("a", "1"), deployment(0), service, secret].each_ref().map(entry)).await?;
    for (id, edit, pointer, expected) in [
        ("ConfigMap/a", json!({"data": {"a": "2", "added": "3"}}), "/data", json!({"a": "1", "added": "3"})),
        ("ConfigMap/a", json!({"data": {"a": null}}), "/data/a", json!("1")),
        ("Secret/key", json!({"stringData": {"a": "c"}}), "/data/a", json!("Yg==")),
        ("Deployment/web", json!({"spec": {"replicas": 3}}), "/spec/replicas", json!(0)),
        (
            "Service/web",
            json!({"spec": {"ports": [{"name": "web", "port": 81}]}}),
            "/spec/ports/0/port",
            json!(80),
        ),
    ] {
        rig.edit(id, edit).await?;
        becomes(&rig, id, pointer, expected).await?;
    }
    rig.delete("Secret/key").await?;
    becomes(&rig, "Secret/key", "/data/a", json!("Yg==")).await?;
    rig.reconcile(V1).await?;
    assert!(rig.events(V1).await?.contains(&"Normal Repaired".to_owned()));
    writes(&rig);
    rig.reconcile(V1).await?;
    assert_eq!(writes(&rig), [""; 0]);
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn autoscaled_replicas_and_ignored_paths_outlast_repairs_and_upgrades() -> Result<()> {
    let ignoring = |b| {
        merged(
            config("a", "1"),
            json!({"data": {"b": b}, "metadata": {"annotations": {"deckhand.dev/ignore-paths": "data.a"}}}),
        )
    };
    let rig = running(&[entry(&ignoring("1")), entry(&deployment(0))]).await?;
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    rig.create(&json!({"kind": "HorizontalPodAutoscaler", "metadata": {"name": "web"}, "spec": {"scaleTargetRef": target, "maxReplicas": 5}})).await?;
    rig.kubectl(&["scale", "deployment/web", "--replicas=4"])?;
    rig.edit("ConfigMap/a", json!({"data": {"a": "mine"}})).await?;
    writes(&rig);
    rig.reconcile(V1).await?;
    states(&rig, V1, json!({"a": "Healthy", "web": "Progressing"})).await?;
    assert_eq!(writes(&rig), [""; 0]);
    rig.create(&managed(
        2,
        &[entry(&ignoring("2")), entry(&merged(deployment(0), json!({"spec": {"minReadySeconds": 7}})))],
    ))
    .await?;
    becomes(&rig, "Deployment/web", "/spec/minReadySeconds", json!(7)).await?;
    becomes(&rig, "Deployment/web", "/spec/replicas", json!(4)).await?;
    becomes(&rig, "ConfigMap/a", "/data", json!({"a": "mine", "b": "2"})).await?;
    rig.delete("HorizontalPodAutoscaler/web").await?;
    becomes(&rig, "Deployment/web", "/spec/replicas", json!(0)).await?;
    rig.annotate(V2, "deckhand.dev/ignore-paths", Some("data.b")).await?;
    rig.reconcile(V2).await?;
    rig.edit("ConfigMap/a", json!({"data": {"b": "mine"}})).await?;
    rig.reconcile(V2).await?;
    rig.annotate(V2, "deckhand.dev/ignore-paths", None).await?;
    becomes(&rig, "ConfigMap/a", "/data", json!({"a": "mine", "b": "2"})).await?;
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_job_runs_once_also_if_it_vanishes_unseen_and_across_releases() -> Result<()> {
    let mut rig = start(manage_mode()).await?;
    let jobs = [job("brief", json!({"ttlSecondsAfterFinished": 0})), job("lasting", json!({}))]
        .each_ref()
        .map(entry);
    rig.create(&managed(1, &jobs)).await?;
    states(&rig, V1, json!({"brief": "Progressing", "lasting": "Progressing"})).await?;
    rig.delete("Job/lasting").await?;
    finish_job(&rig, "Job/lasting").await?;
    states(&rig, V1, json!({"brief": "Progressing", "lasting": "Healthy"})).await?;
    rig.operator.kill().await?;
    finish_job(&rig, "Job/brief").await?;
    rig.wait_gone("Job/brief").await?;
    rig.delete("Job/lasting").await?;
    rig.create(&managed(2, &jobs)).await?;
    rig.operator.start(&[]).await?;
    rig.wait_gone(V1).await?;
    for typo in [Some("["), None] {
        rig.annotate(V2, "deckhand.dev/ignore-paths", typo).await?;
        rig.reconcile(V2).await?;
    }
    states(&rig, V2, json!({"brief": "Healthy", "lasting": "Healthy"})).await?;
    assert_eq!(rig.list("Job").await?, [Value::Null; 0]);
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn only_a_healthy_successor_collects_and_deleting_an_unhealthy_one_rolls_back() -> Result<()> {
    let rig = running(&[entry(&config("a", "1")), entry(&config("old", "1"))]).await?;
    let wanted = [entry(&config("a", "2")), entry(&deployment(1))];
    for (entries, reason) in [(&[][..], "Ready"), (&wanted, "ResourceProgressing")] {
        rig.create(&managed(2, entries)).await?;
        rig.wait_for(V2, reason).await?;
        rig.reconcile(V2).await?;
        rig.wait_for(V1, "AwaitingSuccessor").await?;
        rig.delete(V2).await?;
        rig.wait_gone("TrackerReport/the-namespace-v2").await?;
        rig.wait_for(V1, "Ready").await?;
    }
    becomes(&rig, "ConfigMap/a", "/data/a", json!("1")).await?;
    assert!(rig.find("Deployment/web").await?.is_none());
    rig.create(&merged(
        managed(1, &[entry(&config("a", "twin"))]),
        json!({"metadata": {"name": format!("{HERE}-v2")}}),
    ))
    .await?;
    for id in [V1, V2] {
        rig.wait_for(id, "SameGeneration").await?;
    }
    rig.edit(V2, json!({"spec": {"applicationGeneration": 2}})).await?;
    rig.wait_gone(V1).await?;
    assert_eq!(config_maps(&rig).await?, ["a"]);
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn namespaces_and_crds_come_first_and_go_last_with_approval() -> Result<()> {
    let (group, inner) = (format!("{HERE}.test"), format!("{HERE}-inner"));
    let gadget =
        entry_with(&object(&format!("{group}/v1"), "Gadget", "a", json!({})), json!({"namespace": inner}));
    let rig = running(&[
        gadget,
        entry(&definition(&group, "Gadget", "v1")),
        entry(&object("v1", "Namespace", &inner, json!({}))),
    ])
    .await?;
    assert_eq!(writes(&rig).iter().position(|write| write.ends_with("/gadgets/a")), Some(3));
    rig.delete(V1).await?;
    rig.wait_for(V1, "NeedsApproval").await?;
    let hash = plan(&rig, V1, json!({format!("gadgets.{group}"): "Delete", &inner: "Delete"})).await?;
    approve(&rig, V1, "collect-protected", &hash).await?;
    rig.wait_gone(V1).await?;
    assert!(rig.find(&format!("Namespace/{inner}")).await?.is_none());
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_strangers_object_is_left_alone_even_if_it_comes_just_before_ours() -> Result<()> {
    let mut rig = start(manage_mode()).await?;
    let path = "PATCH /api/v1/namespaces/NS/configmaps/first";

    rig.operator.proxy.arm(path, 0, Fault::Hold);
    rig.create(&managed(1, &[entry(&config("first", "1"))])).await?;
    eventually(async || rig.operator.proxy.is_cut().then_some(()).context("it has not written")).await?;
    let stranger = rig
        .create(&json!({"kind": "ConfigMap", "metadata": {"name": "first"}, "data": {"a": "theirs"}}))
        .await?;
    rig.operator.proxy.cut(false);
    rig.wait_for(V1, "ResourceNotOurs").await?;
    rig.operator.start(&[]).await?;
    rig.delete(V1).await?;
    rig.wait_gone(V1).await?;
    assert_eq!(rig.get("ConfigMap/first").await?, stranger);
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_root_never_reverts_a_release_and_its_skip_gc_outlasts_it() -> Result<()> {
    let rig = start(manage_mode()).await?;
    rig.create(&managed(
        0,
        &[entry_with(&config("a", "old"), json!({"skipGC": true})), entry(&config("lasting", "1"))],
    ))
    .await?;
    rig.wait_for(ROOT, "Ready").await?;
    rig.create(&managed(1, &[entry(&config("a", "new"))])).await?;
    becomes(&rig, "ConfigMap/a", "/data/a", json!("new")).await?;
    becomes(&rig, "TrackerReport/the-namespace-v0", "/status/warnings/0/reason", json!("ConflictingEntries"))
        .await?;
    rig.create(&managed(2, &[entry(&config("b", "1"))])).await?;
    rig.wait_gone(V1).await?;
    rig.wait_for(ROOT, "ResourceDrifted").await?;
    rig.set_spec(V2, &managed(2, &[entry(&config("a", "new")), entry(&config("b", "1"))])["spec"]).await?;
    for id in [ROOT, V2] {
        rig.delete(id).await?;
        rig.wait_gone(id).await?;
    }
    assert_eq!(
        (config_maps(&rig).await?, rig.get("ConfigMap/a").await?["data"]["a"].take()),
        (vec!["a".to_owned()], json!("new"))
    );
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_shared_object_goes_with_its_last_sharer_and_a_tombstone_deletes() -> Result<()> {
    let shared = |value| {
        entry(&merged(
            config("shared", value),
            json!({"metadata": {"annotations": {"app.oam.dev/shared-by": ""}}}),
        ))
    };
    let rig = running(&[shared("first"), entry(&config("a", "1"))]).await?;
    rig.create(&merged(managed(2, &[shared("second")]), json!({"metadata": {"labels": labels("other")}})))
        .await?;
    rig.wait_for(V2, "Ready").await?;
    rig.set_spec(
        V1,
        &managed(1, &[shared("first"), entry_with(&config("a", "1"), json!({"deleted": true, "raw": null}))])
            ["spec"],
    )
    .await?;
    rig.wait_gone("ConfigMap/a").await?;
    becomes(&rig, "ConfigMap/shared", "/data/a", json!("first")).await?;
    rig.delete(V1).await?;
    becomes(&rig, "ConfigMap/shared", "/data/a", json!("second")).await?;
    rig.wait_gone(V1).await?;
    rig.delete(V2).await?;
    rig.wait_gone("ConfigMap/shared").await?;
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn each_way_to_keep_the_resources_keeps_them() -> Result<()> {
    for (edit, cascade) in [
        (json!({}), "orphan"),
        (json!({"annotations": {"deckhand.dev/deletion-policy": "orphan"}}), "background"),
        (json!({"labels": {"deckhand.dev/managed": null}}), "background"),
    ] {
        let mut rig = running(&[entry(&config("a", "1"))]).await?;
        rig.operator.kill().await?;
        rig.edit(V1, json!({"metadata": edit})).await?;
        kubectl(
            &["delete", &format!("rt/{}-v1", rig.namespace), "--wait=false", &format!("--cascade={cascade}")],
            "",
        )?;
        becomes(&rig, V1, "/metadata/finalizers", json!(["deckhand.dev/collect-resources"])).await?;
        rig.operator.start(&[]).await?;
        rig.wait_gone("TrackerReport/the-namespace-v1").await?;
        assert_eq!((rig.find(V1).await?, config_maps(&rig).await?), (None, vec!["a".to_owned()]));
        rig.finish()?;
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_suspended_tracker_is_reported_on_and_not_acted_on() -> Result<()> {
    let rig = running(&[entry(&config("a", "1"))]).await?;
    rig.annotate(V1, "deckhand.dev/suspend", Some("true")).await?;
    rig.wait_for(V1, "Suspended").await?;
    writes(&rig);
    rig.edit("ConfigMap/a", json!({"data": {"a": "2"}})).await?;
    states(&rig, V1, json!({"a": "Drifted"})).await?;
    rig.delete(V1).await?;
    rig.reconcile(V1).await?;
    assert_eq!(writes(&rig), [""; 0]);
    rig.annotate(V1, "deckhand.dev/suspend", None).await?;
    rig.wait_gone("ConfigMap/a").await?;
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn what_cannot_be_applied_is_named_without_its_values_and_holds_up_nothing_else() -> Result<()> {
    let rig = start(manage_mode()).await?;
    let entries = [
        entry(&object("v1", "ServiceAccount", "ungranted", json!({}))),
        entry(&merged(config("invalid", "1"), json!({"metadata": {"labels": {"a": "planted value"}}}))),
        entry(&merged(config("mistyped", "1"), json!({"data": {"a": ["planted"]}}))),
        entry_with(&config("elsewhere", "1"), json!({"name": "mismatched"})),
        entry(&config("fine", "1")),
    ];
    rig.create(&managed(1, &entries)).await?;
    let expected = json!({"ungranted": "Failed", "invalid": "Failed", "mistyped": "Failed", "mismatched": "Failed", "fine": "Healthy"});
    let said = json!([states(&rig, V1, expected).await?, rig.whole_events(V1).await?, rig.operator.log()])
        .to_string();
    for part in ["may not patch resource", "refuses metadata.labels", "data.a is not in", "another object"] {
        assert!(said.contains(part) && !said.contains("planted"), "{part}: {said}");
    }
    assert_eq!(config_maps(&rig).await?, ["fine"]);
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_fight_with_another_controller_is_slowed_and_reported() -> Result<()> {
    let rig = running(&[entry(&config("a", "1"))]).await?;
    eventually(async || {
        rig.edit("ConfigMap/a", json!({"data": {"a": "2"}})).await?;
        report(&rig, V1).await?.to_string().find("something keeps changing it").context("it fights on")
    })
    .await?;
    becomes(&rig, "ConfigMap/a", "/data/a", json!("1")).await?;
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_tracker_without_application_labels_owns_only_what_it_made() -> Result<()> {
    let rig = start(manage_mode()).await?;
    let bare = |name: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}});
    let mut lone = managed(1, &[entry(&bare("a"))]);
    lone["metadata"]["labels"] = json!({"test": HERE, "deckhand.dev/managed": "true"});
    rig.create(&lone).await?;
    rig.wait_for(V1, "Ready").await?;
    let annotations = rig.get("ConfigMap/a").await?["metadata"]["annotations"].take();
    rig.create(&merged(bare("copy"), json!({"metadata": {"annotations": annotations}}))).await?;
    rig.set_spec(V1, &managed(1, &[entry(&bare("a")), entry(&bare("copy"))])["spec"]).await?;
    rig.delete(V1).await?;
    rig.wait_gone(V1).await?;
    assert_eq!(config_maps(&rig).await?, ["copy"]);
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn keeping_a_release_stops_a_predecessor_that_is_still_being_collected() -> Result<()> {
    for edit in [
        json!({"annotations": {"deckhand.dev/deletion-policy": "orphan"}}),
        json!({"labels": {"deckhand.dev/managed": null}}),
    ] {
        let rig = start(manage_mode()).await?;
        rig.create(&managed(1, &[entry(&config("a", "1")), entry(&claim())])).await?;
        rig.wait_for(V1, "ResourceProgressing").await?;
        rig.create(&managed(2, &[entry(&config("a", "2"))])).await?;
        rig.wait_for(V1, "NeedsApproval").await?;
        rig.edit(V2, json!({"metadata": edit})).await?;
        rig.delete(V2).await?;
        rig.wait_gone(V1).await?;
        assert_eq!(config_maps(&rig).await?, ["a"]);
        rig.finish()?;
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn free_form_fields_are_repaired_too() -> Result<()> {
    let gadget =
        object(&format!("{HERE}.test/v1"), "Gadget", "a", json!({"values": {"image": {"tag": "1"}}}));
    let rig = running(&[entry(&gadget), entry(&definition(&format!("{HERE}.test"), "Gadget", "v1"))]).await?;
    let id = format!("gadgets.{}.test/a", rig.namespace);
    for tag in [json!("2"), Value::Null] {
        rig.kubectl(&[
            "patch",
            &id,
            "--type=merge",
            "-p",
            &json!({"values": {"image": {"tag": tag}}}).to_string(),
        ])?;
        eventually(async || {
            (rig.kubectl(&["get", &id, "-o=jsonpath={.values.image.tag}"])? == "1")
                .then_some(())
                .context("it stays")
        })
        .await?;
    }
    rig.finish()
}
