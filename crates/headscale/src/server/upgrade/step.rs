//! One step of an upgrade, as it is recorded on the claim. No I/O.
//!
//! ```text
//! BackingUp ─▶ Migrating ─▶ done: the claim's release moves, and only then may clients come
//!     │            ▼
//!     │       RollingBack
//!     ▼            │
//!   Failed ◀───────┘
//! ```

use crate::{server::release::Release, version::Version};
use crd_types::headscale::{UpgradePhase as Phase, UpgradeStatus};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

const BACKUP_LIMIT: SignedDuration = SignedDuration::from_mins(15);
/// A little more than the startup probe allows.
const MIGRATION_LIMIT: SignedDuration = SignedDuration::from_mins(70);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub from: Release,
    pub to: Release,
    pub phase: Phase,
    /// When the upgrade's first step began. It groups their backups.
    pub started: Timestamp,
    /// When this phase began.
    pub since: Timestamp,
    /// A digest of the wish that the upgrade began with, which is not tried again if it fails. `None` once
    /// the wish is withdrawn.
    pub attempt: Option<String>,
    pub failure: Option<String>,
}

/// How the pod of the present phase is doing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Pending,
    Succeeded,
    Failed(String),
}

impl Step {
    pub fn first(from: Release, to: Release, attempt: String, now: Timestamp) -> Self {
        Self {
            from,
            to,
            phase: Phase::BackingUp,
            started: now,
            since: now,
            attempt: Some(attempt),
            failure: None,
        }
    }

    pub fn next(self, to: Release, now: Timestamp) -> Self {
        Self { from: self.to, to, phase: Phase::BackingUp, since: now, ..self }
    }

    /// `None` when the step is done. `is_wanted` says whether the spec still leads through it.
    pub fn advance(self, outcome: Outcome, is_wanted: bool, now: Timestamp) -> Option<Self> {
        let (limit, undoing) = match self.phase {
            Phase::BackingUp => (BACKUP_LIMIT, Phase::Failed),
            // Even if the new release seems not to have started: a pod that is gone may have.
            Phase::Migrating => (MIGRATION_LIMIT, Phase::RollingBack),
            Phase::RollingBack if outcome == Outcome::Succeeded => {
                return Some(Self { phase: Phase::Failed, since: now, ..self });
            }
            Phase::RollingBack | Phase::Failed => return Some(self),
        };
        let why = match outcome {
            _ if !is_wanted => "The spec changed meanwhile.".to_owned(),
            Outcome::Succeeded if self.phase == Phase::Migrating => return None,
            Outcome::Succeeded => return Some(Self { phase: Phase::Migrating, since: now, ..self }),
            Outcome::Pending if self.since.duration_until(now) < limit => return Some(self),
            Outcome::Pending => format!("Its pod did not finish within {limit:#}."),
            Outcome::Failed(why) => why,
        };
        let attempt = self.attempt.filter(|_| is_wanted);
        Some(Self { phase: undoing, since: now, attempt, failure: Some(why), ..self })
    }

    pub fn backup(&self) -> String {
        format!("{}-{}", self.started.strftime("%Y%m%dT%H%M%SZ"), self.from.version)
    }

    /// What the pod is meant for. Pods of other phases and attempts say nothing about this one.
    pub fn task(&self) -> String {
        format!("{:?} {}", self.phase, self.backup())
    }

    pub fn release(&self) -> &Release {
        if self.phase == Phase::Migrating { &self.to } else { &self.from }
    }

    pub fn why_it_failed(&self) -> &str {
        self.failure.as_deref().unwrap_or_default()
    }

    pub fn status(&self) -> UpgradeStatus {
        UpgradeStatus {
            from: self.from.version.to_string(),
            to: self.to.version.to_string(),
            phase: self.phase,
            backup: self.backup(),
            failure: self.failure.clone(),
        }
    }
}

/// The releases after `ran` on the way to `wanted`, which is the last of them.
pub fn ladder(ran: &Version, wanted: &Version) -> Vec<Version> {
    let between = (ran.minor().saturating_add(1)..wanted.minor()).map(Version::newest_of);
    between.chain((ran != wanted).then(|| wanted.clone())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn stored() -> Step {
        serde_json::from_value(json!({
            "from": {"version": "0.27.1", "image": "h:0.27.1"},
            "to": {"version": "0.28.0", "image": "h:0.28.0"},
            "started": "2026-01-31T12:00:00.5Z", "since": "2026-01-31T12:00:00.5Z",
            "phase": "BackingUp", "attempt": "a", "failure": null,
        }))
        .unwrap()
    }

    #[test]
    fn the_ladder_has_every_minor_release_at_its_newest_patch() {
        let ladder =
            |ran, wanted| json!(ladder(&Version::parse(ran).unwrap(), &Version::parse(wanted).unwrap()));
        assert_eq!(ladder("0.26.0", "0.29.0"), json!(["0.27.1", "0.28.0", "0.29.0"]));
        assert_eq!(ladder("0.27.1", "0.27.0"), json!(["0.27.0"]));
        assert_eq!(ladder("0.27.1", "0.27.1"), json!([]));
    }

    #[test]
    fn whatever_happens_nothing_migrates_without_a_backup_and_the_old_release_gets_no_migrated_data() {
        assert_eq!(stored().backup(), "20260131T120000Z-0.27.1");
        let mut ends = [0, 0];
        for seed in 0..500 {
            let (mut random, mut step) = (fastrand::Rng::with_seed(seed), stored());
            let (mut now, mut has_backup, mut may_be_migrated) = (step.since, false, false);
            while step.phase != Phase::Failed {
                let outcome = random
                    .choice([Outcome::Pending, Outcome::Succeeded, Outcome::Failed("no".into())])
                    .unwrap();
                let (succeeded, is_wanted) = (outcome == Outcome::Succeeded, random.u8(..8) > 0);
                has_backup |= succeeded && step.phase == Phase::BackingUp;
                may_be_migrated = step.phase == Phase::Migrating || may_be_migrated && !succeeded;
                assert!(has_backup || !may_be_migrated, "seed {seed}");
                now += SignedDuration::from_mins(random.i64(0..40));
                let Some(next) = step.clone().advance(outcome, is_wanted, now) else {
                    assert!(succeeded && is_wanted && step.phase == Phase::Migrating, "seed {seed}");
                    break;
                };
                step = next;
            }
            assert!(step.phase != Phase::Failed || !may_be_migrated && step.failure.is_some(), "seed {seed}");
            ends[usize::from(step.phase == Phase::Failed)] += 1;
        }
        assert!(ends.iter().all(|count| *count > 20), "{ends:?}");
    }

    #[test]
    fn a_phase_that_hangs_fails_but_a_rollback_is_never_given_up() {
        let late = stored().since + SignedDuration::from_hours(2);
        let after = |phase| Step { phase, ..stored() }.advance(Outcome::Pending, true, late).unwrap().phase;
        assert_eq!(
            [Phase::BackingUp, Phase::Migrating, Phase::RollingBack].map(after),
            [Phase::Failed, Phase::RollingBack, Phase::RollingBack]
        );
    }
}
