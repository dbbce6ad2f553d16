//! Each shared check fails, and for the right reason, on a reconciler with the bug that it is for.

use anyhow::{Result, bail, ensure};
use e2e::{Subject, checks};
use std::time::Duration;

async fn finds(
    flaw: &'static str,
    check: impl AsyncFn(&Subject) -> Result<()>,
    evidence: &str,
) -> Result<()> {
    let mut subject = super::subject();
    subject.operator.env.push(("WIDGET_FLAW", flaw));
    subject.patience = Duration::from_secs(8);
    let Err(error) = check(&subject).await else { bail!("the check passed in spite of {flaw}") };
    ensure!(format!("{error:#}").contains(evidence), "the check failed for another reason: {error:#}");
    Ok(())
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn the_sweep_finds_a_duplicate_made_after_a_fault() -> Result<()> {
    finds("TrustsStatus", checks::the_fault_sweep_passes, "+    \"gadget says one\"").await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_restore_finds_state_that_is_kept_only_in_the_status() -> Result<()> {
    finds("TrustsStatus", checks::restored_objects_find_their_data, "+    \"gadget says one\"").await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn an_edit_that_is_not_followed_is_found() -> Result<()> {
    finds("NeverUpdates", checks::edited_equals_created, "-    \"gadget says two\"").await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_needless_write_is_found() -> Result<()> {
    finds("AlwaysWrites", checks::converged_is_silent, "PUT /entries/0").await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_missing_repair_is_found() -> Result<()> {
    finds("NeverRepairs", checks::children_are_repaired, "+      \"text\": \"ZWRpdA==\"").await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_failure_to_recover_is_found() -> Result<()> {
    finds("StaysStalled", checks::a_bad_edit_then_its_revert_recovers, "+          \"type\": \"Stalled\"")
        .await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_logged_credential_is_found() -> Result<()> {
    finds("LogsCredential", checks::credentials_appear_in_no_output, "a credential is in the log").await?;
    finds("LogsSecret", checks::credentials_appear_in_no_output, "a credential is in the log").await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_stuck_deletion_is_found() -> Result<()> {
    finds("CleanUpNeedsSecret", checks::deleting_the_namespace_finishes, "the deletion is stuck").await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn upstreams_leftover_fields_are_found() -> Result<()> {
    finds("IgnoresUpstream", checks::upstreams_objects_are_adopted, "+      \"leftover\"").await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn an_unreported_conflict_is_found() -> Result<()> {
    finds("HidesConflicts", checks::strangers_objects_are_left_alone, "has not reached NameTaken").await
}
