//! Upgrades with the real helper on a real volume.

use super::{
    MESH, call_api, headscale, identity, policy, populate, ready_pod, running, start_client, user_and_key,
};
use anyhow::{Context, Result};
use e2e::{World, eventually};
use serde_json::json;

/// Neither a lost user nor a lost key may hide behind the operator making them again.
async fn keys_and_users(world: &World, admin_key: &str) -> Result<String> {
    let users = eventually(async || call_api(world, admin_key, "user")).await?["users"].take();
    world.reconcile("PreAuthKey/join").await?;
    let status = world.wait_for("PreAuthKey/join", "Ready").await?["status"].take();
    let key = world.secret("join", "authkey").await?;
    Ok(json!([identity(world).await?, users[0]["createdAt"], status["id"], key]).to_string())
}

/// The releases of the backups, as a pod beside the server sees them.
async fn backups(world: &World) -> Result<Vec<String>> {
    let security = json!({"runAsNonRoot": true, "runAsUser": 65532, "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"}});
    let container = json!({"name": "ls", "image": "busybox:1.37.0", "command": ["busybox", "ls",
        "/data/backups"],
        "securityContext": security, "volumeMounts": [{"name": "data", "mountPath": "/data"}]});
    let node = world.get(&format!("Pod/{}", ready_pod(world).await?)).await?["spec"]["nodeName"].take();
    let spec = json!({"containers": [container], "restartPolicy": "Never", "nodeName": node,
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "mesh-data"}}]});
    let pod =
        world.create(&json!({"kind": "Pod", "metadata": {"generateName": "ls-"}, "spec": spec})).await?;
    let pod = format!("pod/{}", pod["metadata"]["name"].as_str().context("the pod has no name")?);
    world.kubectl(&["wait", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=2m", &pod])?;
    Ok(world
        .kubectl(&["logs", &pod])?
        .lines()
        .filter_map(|name| Some(name.split_once('-')?.1.to_owned()))
        .collect())
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn two_steps_keep_users_and_keys_and_old_backups_are_pruned() -> Result<()> {
    let world =
        running(json!({"version": "0.26.1", "keepBackups": 2, "policy": policy("alice@", "*:*")})).await?;
    start_client(&world).await?;
    user_and_key(&world).await?;
    let admin_key = world.secret("mesh-admin-key", "api-key").await?;
    let before = keys_and_users(&world, &admin_key).await?;
    for (version, kept) in [("0.27.1", &["0.26.1"][..]), ("0.29.2", &["0.27.1", "0.28.0"])] {
        world.edit(MESH, json!({"spec": {"version": version}})).await?;
        assert_eq!(world.wait_for(MESH, "Ready").await?["status"]["version"], version);
        assert_eq!(keys_and_users(&world, &admin_key).await?, before);
        assert_eq!(backups(&world).await?, kept);
    }
    world.finish().await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_step_that_fails_after_migrating_is_rolled_back() -> Result<()> {
    // From 0.26 a user in a policy needs an @.
    let world = running(json!({"version": "0.25.1", "policy": policy("alice", "*:*")})).await?;
    start_client(&world).await?;
    user_and_key(&world).await?;
    let admin_key = world.secret("mesh-admin-key", "api-key").await?;
    let before = keys_and_users(&world, &admin_key).await?;
    world.edit(MESH, json!({"spec": {"version": "0.26.1"}})).await?;
    let message = world.message_for(MESH, "UpgradeFailed").await?;
    assert!(message.contains("0.25.1 runs again") && message.contains("alice"), "{message}");
    assert_eq!(keys_and_users(&world, &admin_key).await?, before);

    // The migration drops their table, so only a restored database has it.
    assert_eq!(call_api(&world, &admin_key, "routes")?["routes"], json!([]));

    world.edit(MESH, json!({"spec": {"policy": policy("alice@", "*:*")}})).await?;
    assert_eq!(world.wait_for(MESH, "Ready").await?["status"]["version"], "0.26.1");
    assert_eq!(keys_and_users(&world, &admin_key).await?, before);
    world.finish().await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_release_whose_image_is_missing_is_given_up() -> Result<()> {
    let never_pull = json!({"spec": {"containers": [{"name": "headscale", "imagePullPolicy": "Never"}]}});
    let world = running(json!({"version": "0.28.0"})).await?;
    world.edit(MESH, json!({"spec": {"version": "0.29.999", "podTemplate": never_pull}})).await?;
    assert!(world.message_for(MESH, "UpgradeFailed").await?.contains("cannot pull"));
    world.edit(MESH, json!({"spec": {"version": "0.28.0"}})).await?;
    world.wait_for(MESH, "Ready").await?;
    world.finish().await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn the_manuals_way_back_to_a_backup_works() -> Result<()> {
    let world = running(json!({"version": "0.28.0"})).await?;
    let before = populate(&world).await?;
    world.edit(MESH, json!({"spec": {"version": "0.29.2"}})).await?;
    let backup = world.wait_for(MESH, "Ready").await?["status"]["lastBackup"].take();
    headscale(&world, &["users", "create", "later"]).await?;

    let section = include_str!("../../../../docs/headscale.md").split("### Going back to a backup").nth(1);
    let commands = section.and_then(|section| section.split("```").nth(1)?.strip_prefix("sh"));
    let commands = commands
        .context("the manual has no such commands")?
        .replace("tailnet", "mesh")
        .replace("-n deckhand", "-n deckhand-e2e")
        .replace("20260131T120000Z-0.28.0", backup.as_str().context("there is no backup")?);
    world.shell(&commands)?;
    assert_eq!(world.wait_for(MESH, "Ready").await?["status"]["version"], "0.28.0");
    assert_eq!(identity(&world).await?, before);
    world.finish().await
}
