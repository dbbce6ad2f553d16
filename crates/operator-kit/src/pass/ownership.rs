//! Whose an existing object is.

use super::Pass;
use crate::{Problem, Reason, controller::Target};
use kube::api::ObjectMeta;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Tie {
    Child,
    /// The child of an earlier object of our kind and name, as after a restore from a backup.
    Predecessor,
    /// Marked as ours but without an owner: a claim, or a child whose owner reference was stripped.
    Marked,
    None,
}

impl Pass {
    /// Whether an object was made for the one being reconciled, by us or by an upstream operator.
    pub fn is_ours(&self, meta: &ObjectMeta) -> bool {
        self.tie(meta) != Tie::None
    }

    pub(super) fn tie(&self, meta: &ObjectMeta) -> Tie {
        let controller = meta.owner_references.iter().flatten().find(|owner| owner.controller == Some(true));
        match controller {
            Some(owner) if owner.uid == self.owner.uid => Tie::Child,
            Some(_) if self.kind.parent(meta) == Some(&self.key.name) => Tie::Predecessor,
            None if self.kind.marked_owner(meta) == Some(&self.key.name) => Tie::Marked,
            _ => Tie::None,
        }
    }

    /// Retried rather than waited for, as no watch of ours need see the stranger go.
    pub(super) fn name_taken(&self, target: &Target) -> Problem {
        let (title, kind) = (self.title(target), &self.owner.kind);
        let message = format!(
            "{title} exists and does not belong to this {kind}, so it is left alone. Remove it, or use another name."
        );
        Problem::failed(Reason::NameTaken, message)
    }
}
