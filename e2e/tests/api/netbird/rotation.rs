//! Replacing a key before it expires.

use super::{
    empty, group,
    keys::{KEY, SECRET, held, key, replaced, subject, the_only_key},
    local, netbird, reach, status, text,
};
use anyhow::{Context, Result, ensure};
use e2e::{Fault, Rig, eventually};
use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use std::collections::BTreeSet;

/// Watches until the Secret has held `count` keys, and returns the most that NetBird had at once.
async fn watch_rotations(rig: &Rig, count: usize) -> Result<usize> {
    let (mut seen, mut most) = (BTreeSet::new(), 0);
    eventually(async || {
        let (before, keys) = (held(rig).await?, netbird(rig).list("setup-keys").await?);
        let is_live =
            keys.iter().any(|key| key["valid"] == true && before.starts_with(&text(&key["key"])[..5]));
        assert!(is_live || held(rig).await? != before, "the Secret holds a dead key: {keys:?}");
        most = most.max(keys.len());
        seen.insert(before);
        ensure!(seen.len() >= count, "too few rotations");
        Ok(most)
    })
    .await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn the_secret_never_holds_a_dead_key() -> Result<()> {
    let rig = empty().await?;
    reach(&rig, &key(json!({"duration": "16s", "renewBefore": "8s", "overlap": "3s"})), "Ready").await?;
    assert_eq!(watch_rotations(&rig, 3).await?, 2);
    the_only_key(&rig).await?;
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_broken_reference_does_not_let_the_key_lapse() -> Result<()> {
    let rig = empty().await?;
    let id = reach(&rig, &group("a"), "Ready").await?["groupID"].take();
    reach(&rig, &key(json!({"duration": "16s", "renewBefore": "8s", "autoGroups": local("a")})), "Ready")
        .await?;
    rig.edit(KEY, json!({"spec": {"autoGroups": [{"name": "misspelt"}]}})).await?;
    rig.wait_for(KEY, "NotInNetBird").await?;
    watch_rotations(&rig, 3).await?;
    assert!(netbird(&rig).list("setup-keys").await?.iter().all(|key| key["auto_groups"] == json!([id])));
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn the_old_key_lasts_for_the_overlap_across_a_restart_and_goes_with_the_object() -> Result<()> {
    let mut rig = Rig::settled(&subject()).await?;
    let old = the_only_key(&rig).await?;
    rig.annotate(KEY, "deckhand.dev/rotate-at", Some("1")).await?;
    rig.reconcile(KEY).await?;
    rig.operator.start(&[]).await?;
    rig.reconcile(KEY).await?;
    assert_eq!(status(&rig, KEY, "previousSetupKeyID").await?, text(&old["id"]));
    assert_eq!(netbird(&rig).list("setup-keys").await?.iter().filter(|key| key["valid"] == true).count(), 2);
    rig.delete(KEY).await?;
    rig.wait_gone(KEY).await?;
    assert_eq!(netbird(&rig).list("setup-keys").await?.len(), 0);
    rig.finish()
}

/// The shared sweep covers edits of the spec, and neither of these is one.
#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_fault_at_any_write_of_a_rotation_or_a_healing_leaves_one_key() -> Result<()> {
    for is_healing in [false, true] {
        let begin = async |rig: &Rig| match is_healing {
            true => rig.delete(SECRET).await,
            false => rig.annotate(KEY, "deckhand.dev/rotate-at", Some("1")).await.map(drop),
        };
        let start = async || {
            let rig = empty().await?;
            reach(&rig, &key(json!({"overlap": "0"})), "Ready").await?;
            rig.reconcile(KEY).await?;
            rig.operator.proxy.take_log();
            the_only_key(&rig).await.map(|key| (rig, key))
        };
        let (rig, old) = start().await?;
        begin(&rig).await?;
        replaced(&rig, &old).await?;
        let mut writes = rig.operator.proxy.take_writes();
        writes.retain(|write| !write.ends_with("/events"));
        assert!(writes.len() >= 6, "{writes:?}");
        rig.finish()?;
        for (index, write) in writes.iter().enumerate() {
            for fault in [Fault::Refuse, Fault::LoseReply, Fault::CutAfter] {
                let (mut rig, old) = start().await?;
                rig.operator.proxy.arm(
                    write,
                    writes[..index].iter().filter(|other| *other == write).count(),
                    fault,
                );
                begin(&rig).await?;
                if fault == Fault::CutAfter {
                    eventually(async || rig.operator.proxy.is_cut().then_some(()).context("not cut")).await?;
                    rig.operator.start(&[]).await?;
                }
                let new =
                    replaced(&rig, &old).await.with_context(|| format!("{fault:?} at {index} {write}"))?;
                rig.reconcile(KEY).await?;
                assert!(
                    rig.operator.proxy.disarm() && the_only_key(&rig).await? == new,
                    "{fault:?} at {write}"
                );
                rig.finish()?;
            }
        }
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn the_gauges_show_the_expiry_through_an_outage_and_go_with_the_object() -> Result<()> {
    let rig = Rig::settled(&subject()).await?;
    let gauge =
        async |name: &str| rig.operator.metric(&[&format!("setup_key_{name}_timestamp_seconds")]).await;
    let expiry: Timestamp = text(&the_only_key(&rig).await?["expires"]).parse()?;
    netbird(&rig).gate.lock().outage = Some(("", 503, "down"));
    super::recheck(&rig, KEY, "NetBirdUnreachable").await?;
    assert_eq!(gauge("expiry").await?, expiry.as_second() as f64);
    assert_eq!(((gauge("expiry").await? - gauge("renewal").await?) / 3600.0).round(), 240.0);
    netbird(&rig).gate.lock().outage = None;
    rig.delete(KEY).await?;
    eventually(async || (gauge("expiry").await? == 0.0).then_some(()).context("still shown")).await?;
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn replacing_the_object_loses_neither_a_request_nor_the_old_key() -> Result<()> {
    let rig = Rig::settled(&subject()).await?;
    let replace = async |request: &str| {
        let annotations = json!({"deckhand.dev/record": null, "deckhand.dev/rotate-at": request});
        rig.edit(KEY, json!({"metadata": {"annotations": annotations}})).await?;
        rig.reconcile(KEY).await?;
        status(&rig, KEY, "previousSetupKeyID").await
    };
    let old = the_only_key(&rig).await?;
    for _ in 0..2 {
        assert_eq!(replace("1").await?, text(&old["id"]));
    }
    super::delete_together(&rig, &[KEY]).await?;
    assert_eq!(netbird(&rig).list("setup-keys").await?.len(), 0);
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn an_overlap_that_is_under_way_can_be_cut_short() -> Result<()> {
    let rig = empty().await?;
    reach(&rig, &key(json!({})), "Ready").await?;
    rig.annotate(KEY, "deckhand.dev/rotate-at", Some("now")).await?;
    eventually(async || {
        (netbird(&rig).list("setup-keys").await?.len() == 2).then_some(()).context("no overlap")
    })
    .await?;
    rig.edit(KEY, json!({"spec": {"overlap": "0"}})).await?;
    eventually(async || {
        (netbird(&rig).list("setup-keys").await?.len() == 1).then_some(()).context("it goes on")
    })
    .await?;
    the_only_key(&rig).await?;
    rig.finish()
}
