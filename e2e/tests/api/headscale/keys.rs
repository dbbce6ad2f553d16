//! The `PreAuthKey` kind.

use super::{MESH, RELEASES, object, tailnets::database, with_pods};
use anyhow::{Result, ensure};
use e2e::{Fault, Rig, Subject, eventually};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

e2e::shared_checks!(subject());

const LAPTOP: &str = "PreAuthKey/laptop";

fn key(name: &str, mut spec: Value) -> Value {
    spec["namespace"] = json!("alice");
    object("PreAuthKey", name, spec)
}

fn on(release: &str, spec: Value) -> Subject {
    let given = vec![
        object("Server", "mesh", json!({"version": release})),
        object("User", "alice", json!({"server": "mesh"})),
    ];
    with_pods(given, key("laptop", spec))
}

fn subject() -> Subject {
    let mut subject = on("0.29.2", json!({"reusable": true, "ephemeral": true, "duration": ""}));
    subject.given.push(object("User", "bob", json!({"server": "mesh"})));
    let mut upstreams = subject.object.clone();
    upstreams["metadata"]["finalizers"] = json!(["headscale.barpilot.io/finalizer"]);
    Subject {
        edited_spec: json!({"namespace": "bob", "tags": ["tag:a"], "secretName": "join", "duration": "2d"}),
        invalid_spec: json!({"namespace": "alice", "duration": "a while"}),
        left_by_upstream: Some((vec![upstreams], "manager")),
        ..subject
    }
}

/// Before 0.26 keys go by their user's name and their own value.
#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn the_fault_sweep_passes_on_the_oldest_release() -> Result<()> {
    let edited_spec = json!({"namespace": "alice", "reusable": true});
    e2e::sweep::run(&Subject { edited_spec, ..on("0.23.0", json!({})) }).await
}

fn usable(rig: &Rig) -> Vec<String> {
    database(rig, |database| {
        database.pre_auth_keys.iter().filter(|key| key.is_usable()).map(|key| key.key.clone()).collect()
    })
}

async fn held(rig: &Rig, name: &str) -> Result<String> {
    rig.secret(name, "authkey").await
}

async fn successor(rig: &Rig, old: &str) -> Result<String> {
    eventually(async || {
        let new = held(rig, "laptop").await?;
        ensure!(new != old, "the Secret has the old key");
        rig.reconcile(LAPTOP).await.map(|()| new)
    })
    .await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn keys_applied_in_any_order_are_distinct_survive_a_restart_and_are_revoked_alone() -> Result<()> {
    for release in RELEASES {
        let subject = on(release, json!({"reusable": false, "ephemeral": false, "duration": ""}));
        let mut rig = Rig::idle(&subject).await?;
        rig.operator.start(&[]).await?;
        for (manifest, id) in [
            (&subject.object, LAPTOP),
            (&key("phone", json!({})), "PreAuthKey/phone"),
            (&subject.given[1], "User/alice"),
        ] {
            rig.create(manifest).await?;
            rig.wait_for(id, "MissingReference").await?;
        }
        rig.create(&subject.given[0]).await?;
        let status = rig.wait_for(LAPTOP, "Ready").await?["status"].take();
        rig.wait_for("PreAuthKey/phone", "Ready").await?;
        let (laptop, phone) = (held(&rig, "laptop").await?, held(&rig, "phone").await?);
        let prefix = status["key"].as_str().unwrap_or_default();
        assert!(
            laptop != phone && laptop.starts_with(prefix) && (1..laptop.len() / 3).contains(&prefix.len())
        );
        let expires: Timestamp = serde_json::from_value(status["expiresAt"].clone())?;
        assert!((58..=60).contains(&Timestamp::now().duration_until(expires).as_mins()));
        assert_eq!(status["expiration"], expires.strftime("%F %T +0000 UTC").to_string());

        rig.operator.start(&[]).await?;
        rig.reconcile(LAPTOP).await?;
        assert_eq!(held(&rig, "laptop").await?, laptop);
        rig.delete(LAPTOP).await?;
        rig.wait_gone("Secret/laptop").await?;
        assert_eq!(usable(&rig), [phone]);
        rig.finish()?;
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_key_lost_in_a_crash_is_revoked_and_a_persons_twin_of_it_is_not() -> Result<()> {
    for is_deleted_meanwhile in [false, true] {
        let mut rig = Rig::running(&on("0.29.2", json!({}))).await?;
        rig.operator.proxy.arm("POST /api/v1/preauthkey", 0, Fault::CutAfter);
        rig.create(&rig.subject.object).await?;
        eventually(async || {
            ensure!(rig.operator.proxy.is_cut(), "no key has been made");
            Ok(())
        })
        .await?;
        let twin = database(&rig, |database| {
            let lost = database.pre_auth_keys[0].clone();
            database
                .create_pre_auth_key(lost.user, lost.expiration + SignedDuration::from_micros(1), 29)
                .key
                .clone()
        });
        if is_deleted_meanwhile {
            rig.delete(LAPTOP).await?;
        }
        rig.operator.start(&[]).await?;
        if is_deleted_meanwhile {
            rig.wait_gone(LAPTOP).await?;
            assert_eq!(usable(&rig), [twin]);
        } else {
            rig.settle().await?;
            assert_eq!(usable(&rig), [twin, held(&rig, "laptop").await?]);
        }
        rig.finish()?;
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_used_or_expired_key_is_shown_and_replaced_only_on_request() -> Result<()> {
    let rig = Rig::settled(&on("0.29.2", json!({}))).await?;
    let first = held(&rig, "laptop").await?;
    database(&rig, |database| database.join(&first)).map_err(anyhow::Error::msg)?;
    rig.reconcile(LAPTOP).await?;
    assert_eq!(rig.wait_for(LAPTOP, "Ready").await?["status"]["used"], true);
    rig.delete("Secret/laptop").await?;
    rig.reconcile(LAPTOP).await?;
    assert_eq!((usable(&rig), rig.find("Secret/laptop").await?), (vec![], None));

    rig.annotate(LAPTOP, "deckhand.dev/rotate-at", Some("1")).await?;
    let second = successor(&rig, &first).await?;
    assert_eq!(usable(&rig), [second]);

    // Nothing but the clock wakes it.
    rig.edit(LAPTOP, json!({"spec": {"duration": "2s"}})).await?;
    assert_eq!(rig.wait_for(LAPTOP, "Expired").await?["status"]["expired"], true);
    database(&rig, |database| database.pre_auth_keys.clear());
    rig.reconcile(LAPTOP).await?;
    assert!(database(&rig, |database| database.pre_auth_keys.is_empty()));
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn renewal_overlaps_and_deletion_revokes_both_keys() -> Result<()> {
    let rig = Rig::settled(&on("0.29.2", json!({"duration": "1h", "renewBefore": "59m50s"}))).await?;
    let first = held(&rig, "laptop").await?;
    let second = successor(&rig, &first).await?;
    assert_eq!(usable(&rig)[..2], [first, second]);
    rig.delete(LAPTOP).await?;
    rig.wait_gone(LAPTOP).await?;
    assert_eq!(usable(&rig), [""; 0]);
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_lost_secret_is_refilled_even_across_a_crash() -> Result<()> {
    for write in ["POST /api/v1/preauthkey", "POST /api/v1/preauthkey/expire"] {
        let mut rig = Rig::settled(&on("0.29.2", json!({}))).await?;
        let first = held(&rig, "laptop").await?;
        rig.operator.proxy.arm(write, 0, Fault::CutAfter);
        rig.delete("Secret/laptop").await?;
        eventually(async || {
            ensure!(rig.operator.proxy.is_cut(), "{write} has not come");
            Ok(())
        })
        .await?;
        rig.operator.start(&[]).await?;
        let second = successor(&rig, &first).await?;
        assert_eq!(usable(&rig), [second]);
        rig.finish()?;
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_copy_of_the_manifest_has_no_claim_to_the_key_and_a_lost_status_costs_none() -> Result<()> {
    let rig = Rig::settled(&on("0.29.2", json!({}))).await?;
    let first = held(&rig, "laptop").await?;
    let mut copy = key("copy", json!({}));
    copy["metadata"]["annotations"] = rig.get(LAPTOP).await?["metadata"]["annotations"].take();
    rig.create(&copy).await?;
    rig.wait_for("PreAuthKey/copy", "Ready").await?;
    rig.delete("PreAuthKey/copy").await?;
    rig.wait_gone("PreAuthKey/copy").await?;
    rig.kubectl(&["patch", LAPTOP, "--subresource=status", "--type=merge", r#"--patch={"status": null}"#])?;
    rig.reconcile(LAPTOP).await?;
    assert_eq!((usable(&rig), held(&rig, "laptop").await?), (vec![first.clone()], first));
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn the_key_that_upstream_left_in_the_status_is_cut_even_while_there_is_no_server() -> Result<()> {
    let rig = Rig::settled(&on("0.29.2", json!({}))).await?;
    rig.delete(MESH).await?;
    rig.wait_for(LAPTOP, "MissingReference").await?;
    let status = json!({"status": {"key": "0123456789abcdef".repeat(3)}});
    rig.kubectl(&["patch", LAPTOP, "--subresource=status", "--type=merge", &format!("--patch={status}")])?;
    rig.reconcile(LAPTOP).await?;
    assert_eq!(rig.get(LAPTOP).await?["status"]["key"], "0123456789");
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_key_is_still_revoked_after_its_manifest_was_replaced() -> Result<()> {
    let rig = Rig::settled(&on("0.29.2", json!({}))).await?;
    let first = held(&rig, "laptop").await?;
    rig.edit(LAPTOP, json!({"metadata": {"annotations": null}, "spec": {"reusable": true}})).await?;
    assert_eq!([successor(&rig, &first).await?], usable(&rig)[..]);
    rig.edit(LAPTOP, json!({"metadata": {"annotations": null, "finalizers": null}})).await?;
    rig.reconcile(LAPTOP).await?;
    rig.delete(LAPTOP).await?;
    rig.wait_gone(LAPTOP).await?;
    assert_eq!(usable(&rig), [""; 0]);
    rig.finish()
}
