//! A Server whose pod runs, and the API key that the operator keeps for it.

use super::{
    MESH, RELEASES, policy_for, running_server,
    tailnets::{database, lasting_api_keys},
};
use anyhow::{Result, ensure};
use e2e::{Rig, Subject, eventually};
use headscale_stand_in::{Database, Node};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::json;

e2e::shared_checks!(subject();
    edited_equals_created, a_bad_edit_then_its_revert_recovers, children_are_repaired, converged_is_silent,
    restored_objects_find_their_data, strangers_objects_are_left_alone, deleting_the_namespace_finishes,
    credentials_appear_in_no_output, the_fault_sweep_passes);

fn subject() -> Subject {
    let oidc = json!({"oidc": {"issuer": "https://id.example.com", "client_id": "mesh"}});
    let references = json!({"oidcClientSecret": {"name": "login", "key": "secret"}});
    Subject {
        given: vec![json!({"kind": "Secret", "metadata": {"name": "login"},
                "stringData": {"secret": "planted-secret\r\n"}})],
        edited_spec: json!({"policy": {"inline": policy_for("bob@")}, "adminKey": {"secretName": "ui"},
            "metrics": {"enabled": true}}),
        invalid_spec: json!({"adminKey": {"lifetime": "soon"}}),
        credentials: &["planted"],
        ..running_server(
            json!({"policy": {"inline": policy_for("alice@")}, "config": oidc, "secretRefs": references}),
        )
    }
}

/// Waits until the Secret has a key other than `old`, and the server no other but `persons`.
async fn replaced(rig: &Rig, old: &str, persons: &[&str]) -> Result<String> {
    eventually(async || {
        let key = rig.secret("mesh-admin-key", "api-key").await?;
        let all =
            database(rig, |database| database.api_keys.iter().map(|key| key.key.clone()).collect::<Vec<_>>());
        ensure!(key != old && all == [persons, &[&key]].concat(), "the server has {} keys", all.len());
        Ok(key)
    })
    .await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn the_key_is_replaced_when_lost_due_or_unknown_and_a_persons_key_stays() -> Result<()> {
    for release in RELEASES {
        let rig = Rig::settled(&running_server(json!({"version": release}))).await?;
        let mut key = replaced(&rig, "", &[]).await?;
        let in_days = |days: i64| Timestamp::now() + SignedDuration::from_hours(24 * days);
        let persons = database(&rig, |database| database.create_api_key(in_days(90), 27));

        rig.delete("Secret/mesh-admin-key").await?;
        key = replaced(&rig, &key, &[&persons]).await?;

        database(&rig, |database| database.api_keys[1].expiration -= SignedDuration::from_hours(24 * 61));
        rig.operator.proxy.take_log();
        rig.reconcile(MESH).await?;
        key = replaced(&rig, &key, &[&persons]).await?;
        assert!(
            !rig.operator.proxy.take_writes().contains(&"POST exec".to_owned()),
            "a working key renews itself"
        );

        rig.delete(MESH).await?;
        rig.wait_gone("Secret/mesh-admin-key").await?;
        rig.create(&rig.subject.object).await?;
        key = replaced(&rig, &key, &[&persons]).await?;

        rig.settle().await?;
        database(&rig, |database| *database = Database::default());
        rig.reconcile(MESH).await?;
        key = replaced(&rig, &key, &[]).await?;
        rig.reconcile(MESH).await?;
        assert_eq!(
            rig.events(MESH).await?.iter().filter(|event| *event == "Warning DatabaseReplaced").count(),
            1
        );
        let shown = rig.get(MESH).await?["status"]["adminKey"]["prefix"].take();
        assert!(
            shown.as_str().is_some_and(|prefix| key.starts_with(prefix.trim_end_matches('*'))),
            "{shown}"
        );
        rig.finish()?;
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn the_key_is_kept_up_while_the_spec_is_refused_and_none_is_made_that_cannot_be_stored() -> Result<()> {
    let rig = Rig::settled(&running_server(json!({}))).await?;
    let key = replaced(&rig, "", &[]).await?;
    rig.edit(MESH, json!({"spec": {"version": "0.23.0"}})).await?;
    rig.wait_for(MESH, "DowngradeRefused").await?;
    rig.delete("Secret/mesh-admin-key").await?;
    let key = replaced(&rig, &key, &[]).await?;

    rig.operator.proxy.refuse(Some("PATCH /api/v1/namespaces/NS/secrets"));
    rig.set_spec(MESH, &json!({"adminKey": {"lifetime": "7d"}})).await?;
    rig.wait_for(MESH, "ApiError").await?;
    rig.operator.wait_for_passes(2).await?;
    assert_eq!(database(&rig, |database| lasting_api_keys(database)), [&*key]);
    rig.operator.proxy.refuse(None);
    replaced(&rig, &key, &[]).await?;
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_referenced_credential_is_waited_for_trimmed_and_followed_once() -> Result<()> {
    let rig = Rig::running(&subject()).await?;
    rig.delete("Secret/login").await?;
    rig.create(&rig.subject.object).await?;
    assert!(rig.message_for(MESH, "MissingReference").await?.starts_with("spec.secretRefs.oidcClientSecret"));
    rig.create_given().await?;
    rig.settle().await?;
    assert_eq!(rig.secret("mesh-config", "HEADSCALE_OIDC_CLIENT_SECRET").await?, "planted-secret");
    for (value, pods_so_far) in [("planted-secret", 1), ("another\n", 2)] {
        rig.edit("Secret/login", json!({"stringData": {"secret": value, "unrelated": value}})).await?;
        rig.reconcile(MESH).await?;
        rig.settle().await?;
        assert_eq!(rig.list("ReplicaSet").await?.len(), pods_so_far);
    }
    for rival in ["client_secret", "client_secret_path"] {
        rig.edit(MESH, json!({"spec": {"config": {"oidc": {"client_secret": null}}}})).await?;
        rig.edit(MESH, json!({"spec": {"config": {"oidc": {rival: "/var/lib/headscale/s"}}}})).await?;
        assert!(rig.message_for(MESH, "InvalidSpec").await?.contains("cannot be set together"));
    }
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn the_gauges_follow_the_tailnet_and_go_with_the_server() -> Result<()> {
    let rig = Rig::settled(&running_server(json!({}))).await?;
    let at = |second| Timestamp::from_second(second).ok();
    database(&rig, |database| {
        let user = database.create_user("alice", 29).map_or(0, |user| user.id);
        let nodes = [(true, None), (true, at(1)), (false, at(4_000_000_000))];
        database.nodes.extend(nodes.map(|(online, expiry)| Node { user, online, expiry }));
    });
    rig.reconcile(MESH).await?;
    let key_expiry = database(&rig, |database| database.api_keys[0].expiration.as_second());
    for (name, value) in [
        ("users", 1),
        ("nodes", 3),
        ("nodes_online", 2),
        ("next_node_expiry_timestamp_seconds", 4_000_000_000),
        ("admin_key_expiry_timestamp_seconds", key_expiry),
    ] {
        assert_eq!(
            rig.operator.metric(&[&format!("deckhand_headscale_{name}{{")]).await?,
            value as f64,
            "{name}"
        );
    }
    rig.delete(MESH).await?;
    eventually(async || {
        ensure!(!rig.operator.fetch("/metrics").await?.contains("deckhand_headscale_"), "a gauge is left");
        Ok(())
    })
    .await?;
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_key_of_an_older_form_is_revoked_after_an_upgrade() -> Result<()> {
    let rig = Rig::settled(&running_server(json!({"version": "0.23.0"}))).await?;
    let old = replaced(&rig, "", &[]).await?;
    rig.edit(MESH, json!({"spec": {"version": "0.28.0"}})).await?;
    rig.settle().await?;
    replaced(&rig, &old, &[]).await?;
    rig.finish()
}
