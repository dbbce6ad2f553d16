//! Where the spec leads, and by which next step. No I/O.

use super::step::ladder;
use crate::{
    server::{
        claim::Data,
        plan::Planner,
        refusal::Refusal,
        release::{self, Release},
    },
    version::Version,
};
use kube::ResourceExt;
use operator_kit::{Notes, Problem};

/// Names the release of which the user has a backup of their own.
pub const BACKED_UP: &str = "deckhand.dev/backed-up";

pub struct Goal {
    pub release: Release,
    uses_postgres: bool,
}

#[derive(Debug, PartialEq)]
pub enum Way {
    /// Run this release, with no backup first.
    Straight(Release),
    Step(Release),
    Barred(Refusal),
}

impl Goal {
    /// Refuses a spec that a release on the way cannot run, as a step that fails goes back to that one.
    pub fn of(planner: &Planner, data: &Data, notes: &mut Notes) -> Result<Self, Problem> {
        let spec = &planner.server.spec;
        let release = release::choose(spec, data, notes)?;
        let rehearse = |release: &Release| planner.plan(release, data, &mut Notes::default());
        let goal = Self { uses_postgres: rehearse(&release)?.config.uses_postgres, release };
        if let Data::Used(ran) = data
            && !matches!(goal.way_from(ran, planner), Way::Straight(next) if next == goal.release)
        {
            for version in [ran.clone()].into_iter().chain(ladder(ran, &goal.release.version)) {
                let advice =
                    format!("The upgrade needs the spec to suit {version} too; change this after it.");
                rehearse(&Release::like(spec, &version)).map_err(|problem| problem.with_advice(&advice))?;
            }
        }
        Ok(goal)
    }

    pub fn next_after(&self, ran: &Version, planner: &Planner) -> Option<Release> {
        let next = ladder(ran, &self.release.version).into_iter().next()?;
        Some(if next == self.release.version {
            self.release.clone()
        } else {
            Release::like(&planner.server.spec, &next)
        })
    }

    pub fn way_from(&self, ran: &Version, planner: &Planner) -> Way {
        let Some(next) = self.next_after(ran, planner) else { return Way::Straight(self.release.clone()) };
        let backed_up = planner.server.annotations().get(BACKED_UP).and_then(|text| Version::parse(text));
        if backed_up.as_ref() == Some(ran) || self.uses_postgres && next.version.minor() == ran.minor() {
            Way::Straight(next)
        } else if self.uses_postgres {
            Way::Barred(Refusal::BackupNeeded { ran: ran.clone(), next: next.version })
        } else if planner.own_image.is_none() {
            Way::Barred(Refusal::OwnImageUnknown)
        } else {
            Way::Step(next)
        }
    }
}
