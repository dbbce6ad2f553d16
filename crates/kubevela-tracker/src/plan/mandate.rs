//! What we have been asked to do with a tracker, if anything. No I/O.

use super::Plan;
use crate::{
    names::{FINALIZER, KUBEVELA_FINALIZER},
    survey::{Owner, Standing},
    tracker::{Approval, Index, Tracker, Type},
};
use operator_kit::Wishes;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mandate {
    /// Write nothing.
    Watch,
    /// Keep its resources as its manifests say.
    Run,
    /// Carry out the plan, and then remove the tracker. An orphan's must stay within what was approved.
    Collect(Option<Approval>),
    /// Remove the tracker, and nothing else.
    Release,
    /// It is no longer managed, so remove our finalizer.
    LetGo,
}

impl Mandate {
    pub fn of(standing: &Standing, plan: &Plan, wishes: Wishes) -> Self {
        let (tracker, orders) = (&*standing.tracker, &standing.tracker.orders);
        let is_let_go = orders.is_terminating
            && ![FINALIZER, KUBEVELA_FINALIZER].iter().any(|name| tracker.has_finalizer(name));
        if wishes.is_suspended || is_let_go || standing.veto.is_some() || tracker.type_ == Type::Other {
            return Self::Watch;
        }
        let approval = plan.approval(tracker, orders.collect.as_ref());
        let approval = approval.filter(|approval| plan.steps.iter().all(|step| step.is_within(approval)));
        match standing.owner {
            Owner::Lives(_) | Owner::Unknown(_) => Self::Watch,
            _ if !orders.is_managed && tracker.has_finalizer(FINALIZER) => Self::LetGo,
            Owner::Nobody if !orders.is_managed => Self::Watch,
            _ if orders.release.as_ref() == Some(&plan.hash) => Self::Release,
            Owner::Replaced => Self::Watch,
            _ if orders.is_terminating && tracker.is_held_for_collection() => match wishes.keeps_everything {
                true => Self::Release,
                false => Self::Collect(None),
            },
            _ if approval.is_some() && wishes.keeps_everything => Self::Release,
            _ if approval.is_some() => Self::Collect(approval),
            _ if orders.is_managed && !orders.is_terminating => Self::Run,
            _ => Self::Watch,
        }
    }
}

impl Standing {
    /// The siblings that are being collected, and spare something only because this tracker lists it.
    pub fn would_unleash(&self, index: &Index) -> Vec<Arc<Tracker>> {
        let tracker = &*self.tracker;
        let shares_a_name = |sibling: &Tracker| {
            let mut keys = sibling.entries().iter().map(|entry| entry.key.without_namespace());
            keys.any(|key| index.listings(&key).any(|(lister, _)| lister.name == tracker.name))
        };
        let is_held_back = |sibling: &&Arc<Tracker>| {
            sibling.orders.is_terminating
                && sibling.is_held_for_collection()
                && !sibling.orders.keeps_everything
                && (!tracker.orders.is_terminating
                    || !tracker.is_held_for_collection()
                    || tracker.rank() > sibling.rank())
                && shares_a_name(sibling)
        };
        index.siblings(tracker).filter(is_held_back).cloned().collect()
    }

    /// A tracker of the group that does not decode, and so may list anything.
    pub fn undecodable<'a>(&'a self, index: &'a Index) -> Option<&'a str> {
        let mut group = [&self.tracker].into_iter().chain(index.siblings(&self.tracker));
        group.find(|tracker| tracker.decoded.is_err()).map(|tracker| &*tracker.name)
    }
}
