//! Reports, with the chart's default rights.

use super::*;
use base64::prelude::*;
use e2e::kubectl;
use std::{
    io::Write,
    time::{Duration, Instant},
};

async fn watches(rig: &Rig, expected: f64) -> Result<()> {
    eventually(async || {
        let found = rig.operator.metric(&["deckhand_tracker_watches"]).await?;
        (found == expected).then_some(()).with_context(|| format!("{found} kinds are watched"))
    })
    .await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn each_state_is_told_apart_follows_changes_and_shows_no_value() -> Result<()> {
    let rig = start(json!({})).await?;
    let secret = object("v1", "Secret", "key", json!({"stringData": {"a": "planted"}}));
    let stranger = merged(config("theirs", "1"), json!({"metadata": {"labels": labels("other")}}));
    let manifests = [config("fine", "planted"), deployment(1), secret, stranger, job("failed", json!({}))];
    create_all(&rig, &manifests).await?;
    let failed = |type_| json!({"type": type_, "status": "True", "reason": "BackoffLimitExceeded", "message": "planted"});
    rig.set_status("Job/failed", json!({"startTime": "2020-01-01T00:00:00Z", "conditions": [failed("FailureTarget"), failed("Failed")]})).await?;
    let mut entries: Vec<_> = manifests.iter().map(entry).collect();
    entries.push(entry_with(
        &config("lost", "1"),
        json!({"component": "web", "trait": "storage", "env": "prod", "creator": "workflow"}),
    ));
    entries.push(entry_with(&config("fine", "1"), json!({"cluster": "edge"})));
    create_all(&rig, &[application(json!([])), kubevelas(1, &entries)]).await?;
    let mut expected = json!({"fine": "Healthy", "web": "Progressing", "key": "Unknown", "theirs": "NotOurs",
        "failed": "Failed", "lost": "Missing", "fine edge": "Unknown"});
    let first = states(&rig, V1, expected.clone()).await?;
    assert_eq!((&first["role"], &first["plan"]["collector"]), (&json!("Current"), &json!("KubeVela")));
    assert_eq!(
        ["component", "trait", "env", "creator"].map(|it| first["resources"][2][it].clone()),
        ["web", "storage", "prod", "workflow"]
    );

    rig.edit("ConfigMap/fine", json!({"data": {"a": "planted too"}})).await?;
    rig.create(&config("lost", "1")).await?;
    (expected["fine"], expected["lost"]) = (json!("Drifted"), json!("Healthy"));
    let second = states(&rig, V1, expected).await?;
    assert_eq!(second["resources"][2]["driftedPaths"], json!(["data.a"]));
    assert_eq!(rig.operator.metric(&["deckhand_tracker_resources", "drifted"]).await?, 1.0);
    let outputs = json!([
        first,
        second,
        rig.whole_events(V1).await?,
        rig.operator.log(),
        rig.operator.fetch("/metrics").await?
    ]);
    assert!(!outputs.to_string().contains("planted") && outputs.to_string().contains("BackoffLimitExceeded"));
    assert_eq!(writes(&rig), [""; 0]);
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn the_default_rights_change_no_workload_and_read_no_secret() -> Result<()> {
    let rig = Rig::idle(&subject(json!({"grants": manage_mode()["grants"]}), kubevelas(1, &[]))).await?;
    let account = format!("--as=system:serviceaccount:{}:operator", rig.namespace);
    let may = |verb, resource| {
        kubectl(&["auth", "can-i", verb, resource, &account, "-n", &rig.namespace], "").is_ok()
    };
    eventually(async || may("watch", "deployments").then_some(()).context("it has no rights yet")).await?;
    for (verb, resource) in [
        ("get", "secrets"),
        ("list", "secrets"),
        ("patch", "deployments"),
        ("delete", "configmaps"),
        ("patch", "resourcetrackers"),
    ] {
        assert!(!may(verb, resource), "{verb} {resource}");
    }
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_kind_is_watched_from_when_its_crd_comes_until_no_tracker_needs_it() -> Result<()> {
    let rig = start(json!({"extraReadable": [{"apiGroups": ["*"], "resources": ["gadgets"]}]})).await?;
    let gadget = object(&format!("{}.test/v1", rig.namespace), "Gadget", "a", json!({"size": 1}));
    create_all(&rig, &[application(json!([])), tracker(1, &[entry(&gadget)], json!({}))]).await?;
    assert!(rig.message_for(V1, "ResourceMissing").await?.contains("no such kind"));
    rig.create(&definition(&format!("{HERE}.test"), "Gadget", "v1")).await?;
    let gadget = gadget.to_string().replace(HERE, &rig.namespace);
    eventually(async || kubectl(&["create", "-f=-", "-n", &rig.namespace], &gadget)).await?;
    rig.wait_for(V1, "Ready").await?;
    watches(&rig, 2.0).await?;

    // With the resync ten minutes off, only the watch can tell of this.
    let changed = Instant::now();
    rig.kubectl(&[
        "patch",
        &format!("gadgets.{}.test/a", rig.namespace),
        "--type=merge",
        r#"-p={"size":2}"#,
    ])?;
    rig.wait_for(V1, "ResourceDrifted").await?;
    assert!(changed.elapsed() < Duration::from_secs(20));
    rig.kubectl(&["delete", &format!("rt/{}-v1", rig.namespace), "--cascade=orphan", "--wait=false"])?;
    watches(&rig, 0.0).await?;
    rig.wait_gone("TrackerReport/the-namespace-v1").await?;
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn rapid_edits_that_leave_no_current_tracker_are_warned_of() -> Result<()> {
    let rig = start(manage_mode()).await?;
    create_all(
        &rig,
        &[
            application(json!([])),
            deployment(0),
            claim(),
            kubevelas(1, &[entry(&deployment(0)), entry(&claim())]),
        ],
    )
    .await?;
    becomes(&rig, "TrackerReport/the-namespace-v1", "/status/role", json!("Current")).await?;
    for components in [json!([{"name": "b"}]), json!([])] {
        rig.edit("Application/shop", json!({"spec": {"components": components}})).await?;
    }
    becomes(&rig, "TrackerReport/the-namespace-v1", "/status/warnings/0/reason", json!("NoCurrentTracker"))
        .await?;
    let warning = report(&rig, V1).await?["warnings"][0].to_string();
    assert!(warning.contains("/web, PersistentVolumeClaim"), "{warning}");
    assert_eq!(rig.operator.metric(&["deckhand_tracker_warning", "NoCurrentTracker"]).await?, 1.0);
    for id in ["Application/shop", V1] {
        rig.annotate(id, "app.oam.dev/publishVersion", Some("a")).await?;
    }
    becomes(&rig, "TrackerReport/the-namespace-v1", "/status/warnings", Value::Null).await?;
    assert_eq!(writes(&rig), [""; 0]);
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn the_applications_policies_say_what_is_no_drift() -> Result<()> {
    let rig = start(json!({})).await?;
    let foreign = json!({"kind": "ConfigMap", "metadata": {"name": "foreign"}});
    let entries = [deployment(1), job("once", json!({})), config("foreign", "1")].each_ref().map(entry);
    let entries = entries.map(|entry| merged(entry, json!({"cluster": "local"})));
    create_all(&rig, &[application(json!([])), deployment(0), foreign, kubevelas(1, &entries)]).await?;
    states(&rig, V1, json!({"web": "Drifted", "once": "Missing", "foreign": "NotOurs"})).await?;
    let rule = |kind, path| json!({"selector": {"resourceTypes": [kind]}, "strategy": {"path": [path]}});
    let policies = json!([
        {"type": "apply-once", "properties": {"enable": true, "rules": [rule("Deployment", "spec.replicas"), rule("Job", "*")]}},
        {"type": "read-only", "properties": {"rules": [{"selector": {"resourceNames": ["foreign"]}}]}},
    ]);
    rig.edit("Application/shop", json!({"spec": {"policies": policies}})).await?;
    rig.edit(V1, json!({"spec": {"applicationGeneration": 2}})).await?;
    states(&rig, V1, json!({"web": "Healthy", "once": "Healthy", "foreign": "Healthy"})).await?;
    rig.finish()
}

fn compressed(generation: u8, codec: &str, payload: &[u8], cut: usize) -> Result<Value> {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    let bytes = if codec == "zstd" {
        zstd::encode_all(payload, 1)?
    } else {
        gzip.write_all(payload).and_then(|()| gzip.finish())?
    };
    let data = BASE64_STANDARD.encode(&bytes[..bytes.len() - cut]);
    Ok(merged(kubevelas(generation, &[]), json!({"spec": {"compression": {"type": codec, "data": data}}})))
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn large_trackers_are_read_and_undecodable_ones_stop_collection_in_their_group() -> Result<()> {
    let rig = start(manage_mode()).await?;
    let entries = |count: usize, size: usize| {
        (0..count).map(|it| entry(&config(&format!("c{it}"), &"x".repeat(size)))).collect::<Vec<_>>()
    };
    let payload = json!(entries(160, 65_536)).to_string().replace(HERE, &rig.namespace).into_bytes();
    let small = kubevelas(6, &[entry(&config("a", "1"))]);
    create_all(
        &rig,
        &[
            kubevelas(1, &entries(20, 65_536)),
            compressed(2, "gzip", &payload, 0)?,
            compressed(3, "zstd", &payload, 0)?,
        ],
    )
    .await?;
    create_all(
        &rig,
        &[
            compressed(4, "gzip", b"[]", 4)?,
            compressed(5, "zstd", &vec![b' '; 65 << 20], 0)?,
            config("a", "1"),
            small,
        ],
    )
    .await?;
    let id = |generation: u8| format!("ResourceTracker/{HERE}-v{generation}");
    assert_eq!(rig.wait_for(V1, "Orphaned").await?["status"]["warnings"][0]["reason"], "NearSizeLimit");
    for generation in [2, 3] {
        let status = &rig.wait_for(&id(generation), "Orphaned").await?["status"];
        assert_eq!(
            (&status["counts"]["missing"], status["resources"].as_array().map(Vec::len)),
            (&json!(160), Some(100))
        );
    }
    assert!(rig.message_for(&id(4), "Undecodable").await?.contains("cut short"));
    assert!(rig.message_for(&id(5), "Undecodable").await?.contains("64 MiB"));
    assert_eq!(writes(&rig), [""; 0]);

    approve(&rig, &id(6), "collect", &plan(&rig, &id(6), json!({"a": "Delete"})).await?).await?;
    rig.wait_for(&id(6), "Undecodable").await?;
    assert_eq!(config_maps(&rig).await?, ["a"]);
    for generation in 1..=5 {
        approve(&rig, &id(generation), "release", &plan(&rig, &id(generation), json!({})).await?).await?;
    }
    rig.wait_gone("ConfigMap/a").await?;
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_change_costs_one_read_and_that_of_an_untracked_object_none() -> Result<()> {
    let (rig, tracked) = (start(json!({})).await?, [config("a", "1"), config("b", "1")]);
    create_all(&rig, &tracked).await?;
    create_all(&rig, &[application(json!([])), kubevelas(1, &tracked.each_ref().map(entry))]).await?;
    rig.wait_for(V1, "Ready").await?;
    rig.operator.proxy.take_log();
    rig.create(&config("untracked", "1")).await?;
    rig.edit("ConfigMap/a", json!({"data": {"a": "2"}})).await?;
    rig.wait_for(V1, "ResourceDrifted").await?;
    let mut reads: Vec<_> = rig.operator.proxy.take_log().into_iter().map(|request| request.path).collect();
    reads.retain(|path| path.contains("/configmaps/"));
    assert_eq!(reads, ["/api/v1/namespaces/NS/configmaps/a"]);
    rig.finish()
}
