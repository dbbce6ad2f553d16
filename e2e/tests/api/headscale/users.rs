//! The `Namespace` kind.

use super::{
    MESH, RELEASES, object,
    tailnets::{Tailnets, database},
    with_pods,
};
use anyhow::Result;
use e2e::{Rig, Subject, condition};
use headscale_stand_in::{Database, Node};
use k8s_openapi::jiff::Timestamp;
use serde_json::json;

// It has no children.
e2e::shared_checks!(subject();
    edited_equals_created, a_bad_edit_then_its_revert_recovers, converged_is_silent,
        upstreams_objects_are_adopted,
    restored_objects_find_their_data, deleting_the_namespace_finishes, credentials_appear_in_no_output,
    the_fault_sweep_passes);

const ALICE: &str = "User/alice";

fn on(release: &str) -> Subject {
    let server = object("Server", "mesh", json!({"version": release}));
    with_pods(vec![server], object("User", "alice", json!({"server": "mesh"})))
}

fn subject() -> Subject {
    let mut subject = on("0.29.2");
    subject.given.push(object("Server", "other", json!({})));
    let mut upstreams = subject.object.clone();
    upstreams["metadata"]["finalizers"] = json!(["headscale.barpilot.io/finalizer"]);
    Subject {
        edited_spec: json!({"server": "other"}),
        invalid_spec: json!({"server": "Not a name"}),
        left_by_upstream: Some((vec![upstreams], "manager")),
        ..subject
    }
}

fn names(rig: &Rig) -> Vec<String> {
    database(rig, |database| database.users.iter().map(|user| user.name.clone()).collect())
}

async fn delete(rig: &Rig, id: &str) -> Result<()> {
    rig.delete(id).await?;
    rig.wait_gone(id).await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_user_is_deleted_once_it_has_no_nodes_but_never_on_the_release_that_wipes_keys() -> Result<()> {
    for release in RELEASES {
        let rig = Rig::settled(&on(release)).await?;
        database(&rig, |database| {
            database.nodes.push(Node { user: database.users[0].id, online: false, expiry: None })
        });
        rig.delete(ALICE).await?;
        let reason = if release == "0.28.0" { "DeletionUnsafe" } else { "UserHasNodes" };
        assert!(rig.message_for(ALICE, reason).await?.contains("deletion-policy=orphan"));
        database(&rig, |database| database.nodes.clear());
        if release == "0.28.0" {
            rig.reconcile(ALICE).await?;
            assert_eq!(names(&rig), ["alice"]);
            rig.edit(MESH, json!({"spec": {"version": "0.29.2"}})).await?;
        } else {
            rig.annotate(ALICE, "look", Some("again")).await?;
        }
        rig.wait_gone(ALICE).await?;
        assert_eq!(names(&rig), [""; 0]);
        rig.finish()?;
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_user_that_somebody_else_made_outlives_the_object() -> Result<()> {
    let rig = Rig::running(&on("0.29.2")).await?;
    database(&rig, |database| database.create_user("alice", 29).map(drop)).map_err(anyhow::Error::msg)?;
    rig.create(&rig.subject.object).await?;
    assert_eq!(rig.wait_for(ALICE, "Ready").await?["status"]["adopted"], true);
    delete(&rig, ALICE).await?;
    assert_eq!(names(&rig), ["alice"]);

    // Another database, in which a person has made a user of the same name and number.
    rig.create(&object("User", "bob", json!({"server": "mesh"}))).await?;
    assert_eq!(rig.wait_for("User/bob", "Ready").await?["status"]["adopted"], false);
    database(&rig, |database| database.users[1].created_at = Timestamp::UNIX_EPOCH);
    delete(&rig, "User/bob").await?;
    assert_eq!(names(&rig), ["alice", "bob"]);
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn an_oidc_user_of_the_same_name_is_neither_adopted_doubled_nor_deleted() -> Result<()> {
    let rig = Rig::running(&on("0.29.2")).await?;
    database(&rig, |database| database.create_user("alice", 29).map(|user| user.is_oidc = true))
        .map_err(anyhow::Error::msg)?;
    rig.create(&rig.subject.object).await?;
    rig.wait_for(ALICE, "OidcUserExists").await?;
    delete(&rig, ALICE).await?;

    // The login comes second.
    database(&rig, |database| database.users.clear());
    rig.create(&rig.subject.object).await?;
    rig.settle().await?;
    database(&rig, |database| {
        let namesake = headscale_stand_in::User { id: 99, is_oidc: true, ..database.users[0].clone() };
        database.users.insert(0, namesake);
    });
    rig.reconcile(ALICE).await?;
    assert!(
        condition(&rig.wait_for(ALICE, "Ready").await?, "Remarks")["message"].to_string().contains("OIDC")
    );
    delete(&rig, ALICE).await?;
    assert!(database(&rig, |database| matches!(&database.users[..], [user] if user.is_oidc)));
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_user_comes_back_in_a_new_database_and_is_still_ours_after_a_restore_of_the_cluster() -> Result<()>
{
    let rig = Rig::settled(&on("0.29.2")).await?;
    database(&rig, |database| *database = Database::default());
    rig.reconcile(MESH).await?;
    e2e::eventually(async || {
        anyhow::ensure!(names(&rig) == ["alice"], "the user is not back");
        rig.reconcile(ALICE).await
    })
    .await?;
    rig.kubectl(&[
        "patch",
        "hsuser",
        "alice",
        "--subresource=status",
        "--type=merge",
        r#"--patch={"status": null}"#,
    ])?;
    delete(&rig, ALICE).await?;
    assert_eq!(names(&rig), [""; 0]);
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn what_keeps_a_user_from_being_made_or_deleted_is_named() -> Result<()> {
    let rig = Rig::settled(&on("0.29.2")).await?;
    rig.create(&object("User", "x", json!({"server": "mesh"}))).await?;
    assert!(rig.message_for("User/x", "InvalidName").await?.contains("at least 2 characters"));
    delete(&rig, "User/x").await?;

    rig.stand_in::<Tailnets>().stuck.lock().push(("0.29.2", e2e::PodState::Crashed("no".into())));
    rig.wait_for(ALICE, "ServerNotReady").await?;
    rig.delete(ALICE).await?;
    assert!(rig.message_for(ALICE, "ServerNotReady").await?.contains("deletion-policy=orphan"));
    rig.annotate(ALICE, "deckhand.dev/deletion-policy", Some("orphan")).await?;
    rig.wait_gone(ALICE).await?;
    assert_eq!(names(&rig), ["alice"]);
    rig.finish()
}
