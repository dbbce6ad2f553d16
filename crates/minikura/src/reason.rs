//! The reasons that are Minikura's own.

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
pub enum Reason {
    Starting,
    ClaimDeleting,
    WorldReplaced,
    OwnImageUnknown,
}
