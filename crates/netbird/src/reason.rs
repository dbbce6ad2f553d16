//! The reasons that are NetBird's own, and what to do about a failed call.

use crate::api::Error;
use operator_kit::Problem;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
pub enum Reason {
    NoToken,
    TokenRejected,
    TokenForbidden,
    RateLimited,
    NetBirdUnreachable,
    NetBirdRefused,
    NotInNetBird,
    Ambiguous,
    NotEnabled,
    GroupNotAllowed,
    GroupInUse,
    RenameRefused,
    Revoked,
    KeyReplaced,
    KeyLeftBehind,
    KeyKeepsVanishing,
    WaitingForChild,
    NotAttachable,
    NoClusterIP,
    WebhookUnavailable,
}

const TOKEN_PLACE: &str = "the Secret that the chart's netbirdAPI.keyFromSecret names; no restart is needed";

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let (reason, message) = match &error {
            Error::NoToken(why) => (
                Reason::NoToken,
                format!(
                    "There is no API token ({why}). Put one into {TOKEN_PLACE}. If it is there, check that value's name and key."
                ),
            ),
            Error::Unauthorized(_) => (
                Reason::TokenRejected,
                format!("{error}. It may have expired: put a new one into {TOKEN_PLACE}."),
            ),
            Error::Forbidden(_) => (
                Reason::TokenForbidden,
                format!("{error}. Use the token of a service user with the Admin role."),
            ),
            Error::RateLimited => (
                Reason::RateLimited,
                format!(
                    "{error}, so the operator has slowed down. If it lasts, raise the limit or the chart's resync."
                ),
            ),
            Error::NotFound(_) | Error::Refused { .. } => {
                (Reason::NetBirdRefused, format!("NetBird refused a change: {error}."))
            }
            Error::Broken { .. } | Error::Foreign { .. } | Error::Unreachable(_) => (
                Reason::NetBirdUnreachable,
                format!(
                    "A call to NetBird failed: {error}. Check the server, any proxy before it, and the chart's \
                     managementURL and managementCA."
                ),
            ),
        };
        Self::failed(reason, message)
    }
}

/// For a failed clean-up.
pub fn or_orphan(problem: Problem) -> Problem {
    problem.with_advice("To delete only this object, annotate it with deckhand.dev/deletion-policy=orphan.")
}
