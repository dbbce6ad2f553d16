//! The report's Ready condition: the one thing that a person should know first.

use super::{
    Findings,
    blockers::{Blocker, unreadable},
};
use crate::{object::DoubtSort, plan::Mandate, reason::Reason, survey::Owner, tracker::key::title};
use crd_types::kubevela::{ResourceReport, ResourceState, Role};
use operator_kit::{Cause, Problem, Progress};

impl Findings<'_> {
    pub(super) fn verdict(
        &self,
        resources: &[ResourceReport],
        blockers: &[Blocker],
    ) -> Result<Progress, Problem> {
        let (standing, tracker) = (&self.survey.standing, &self.survey.standing.tracker);
        let application = tracker.group.as_ref().map(ToString::to_string).unwrap_or_default();
        let is_collecting = matches!(self.mandate, Mandate::Collect(_) | Mandate::Release);
        let is_unattended = *self.mandate == Mandate::Watch && standing.veto.is_none();
        if let Err(why) = &tracker.decoded {
            return Err(Problem::stalled(
                Reason::Undecodable,
                format!(
                    "The tracker does not decode: {why}. Nothing of its application is collected meanwhile."
                ),
            ));
        }
        match &standing.owner {
            Owner::Unknown(doubt) => Err(Problem::failed(
                Reason::ApplicationUnreadable,
                format!("The Application {application} cannot be read: {}.", doubt.message),
            )),
            Owner::Replaced if !is_collecting => {
                let message = format!(
                    "It is from an earlier Application {application}, and blocks the present one. {}",
                    self.choices()
                );
                Err(Problem::stalled(Reason::LeftByEarlierApplication, message))
            }
            Owner::Vanished if standing.role == Role::Orphaned && is_unattended => Err(
                match self.may_act
                    && tracker.orders.collect.as_ref().or(tracker.orders.release.as_ref()).is_some()
                {
                    true => Problem::stalled(
                        Reason::PlanChanged,
                        format!(
                            "The plan is not the one that was approved; read it again. {}",
                            self.choices()
                        ),
                    ),
                    false => Problem::stalled(
                        Reason::Orphaned,
                        format!("The Application {application} is gone. {}", self.choices()),
                    ),
                },
            ),
            _ if let Some(veto) = &standing.veto => Err(Problem::waiting(Reason::DeletionBlocked, veto)),
            _ if is_collecting || tracker.orders.is_terminating => going(blockers),
            Owner::Lives(_) if tracker.orders.is_managed => {
                let message = format!(
                    "It is labelled as managed, but is not run while the Application {application} lives. Use another name, or remove the label."
                );
                Err(Problem::stalled(Reason::NotManaged, message))
            }
            _ if standing.is_managed() && !self.may_act => Err(Problem::stalled(
                Reason::NotManaged,
                "It is labelled as managed, but the operator only observes. Set the chart's mode to manage.",
            )),
            _ if standing.role == Role::History && standing.is_managed() => {
                let message =
                    "A later release has the say. This one is collected once that is managed and healthy.";
                Ok(Progress::Underway(Cause::new(Reason::AwaitingSuccessor, message)))
            }
            _ if standing.role == Role::History => {
                Ok(Progress::Ready("It is an earlier release, and KubeVela's to collect.".to_owned()))
            }
            _ => self.health(resources),
        }
    }

    /// What we were never allowed to read makes only a managed tracker unready.
    fn health(&self, resources: &[ResourceReport]) -> Result<Progress, Problem> {
        let unread = self.survey.resources.iter().filter_map(|resource| Some((resource, resource.doubt()?)));
        let mut unread =
            unread.filter(|(_, doubt)| doubt.sort != DoubtSort::NotAllowed || *self.mandate == Mandate::Run);
        if let Some((key, failure)) = self.failures.first_key_value() {
            return Err(Problem::failed(Reason::WriteFailed, format!("{key}: {failure}.")));
        }
        if let Some((resource, doubt)) = unread.next() {
            let cause = Cause::new(
                unreadable(resource),
                format!("{} cannot be read: {}.", resource.key, doubt.message),
            );
            // No watch tells of a new Role.
            return Err(if doubt.sort == DoubtSort::NotAllowed {
                Problem::Failed(cause)
            } else {
                Problem::Waiting(cause)
            });
        }
        let count = |state| resources.iter().filter(|resource| resource.state == state).count();
        let (healthy, unknown) = (count(ResourceState::Healthy), count(ResourceState::Unknown));
        let Some(worst) = resources.first().filter(|_| healthy + unknown < resources.len()) else {
            let unknown = if unknown > 0 { format!(", and {unknown} are unknown") } else { String::new() };
            return Ok(Progress::Ready(format!(
                "{healthy} of {} resources are healthy{unknown}.",
                resources.len()
            )));
        };
        let message = format!("{}: {}.", title(&worst.id), worst.message);
        Err(match worst.state {
            ResourceState::Failed => Problem::waiting(Reason::ResourceFailed, message),
            ResourceState::NotOurs => Problem::waiting(Reason::ResourceNotOurs, message),
            ResourceState::Missing => Problem::waiting(Reason::ResourceMissing, message),
            ResourceState::Drifted => Problem::waiting(Reason::ResourceDrifted, message),
            _ => return Ok(Progress::Underway(Cause::new(Reason::ResourceProgressing, message))),
        })
    }
}

fn going(blockers: &[Blocker]) -> Result<Progress, Problem> {
    let Some(Blocker { reason, message }) = blockers.first() else {
        return Ok(Progress::Underway(Cause::new(Reason::Deleting, "Its plan is being carried out.")));
    };
    let cause = Cause::new(*reason, message);
    match reason {
        Reason::Deleting => Ok(Progress::Underway(cause)),
        Reason::NeedsApproval | Reason::Undecodable => Err(Problem::Stalled(cause)),
        Reason::WriteFailed | Reason::ResourceUnknown => Err(Problem::Failed(cause)),
        _ => Err(Problem::Waiting(cause)),
    }
}
