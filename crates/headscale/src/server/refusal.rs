//! Why a Server can be stalled, beyond an invalid field.

use super::{
    claim::VERSION,
    consent::{DATA_LOCATION, UPSTREAM_DATA},
    upgrade::{BACKED_UP, RETRY_AT},
};
use crate::version::{SUPPORTED_MINORS, Version};
use operator_kit::{Problem, names::OWNER, pod::IMAGE_VARIABLE};

/// Each variant's name is the reason in the status.
#[derive(Debug, PartialEq, Eq, thiserror::Error, strum::IntoStaticStr)]
pub enum Refusal {
    #[error(
        "metadata.name must start with a letter, have no dot, and be at most 58 characters long, as it \
         becomes the name of the Service {service}. Create the Server under another name."
    )]
    InvalidName { service: String },
    #[error(
        "spec.version: today's Tailscale clients cannot use Headscale {0}. Use 0.{oldest} to 0.{newest}. \
         Nothing is changed meanwhile.",
        oldest = SUPPORTED_MINORS.start(), newest = SUPPORTED_MINORS.end()
    )]
    VersionTooOld(Version),
    #[error(
        "spec.version: this operator knows Headscale up to 0.{newest}, not {0}. Upgrade the operator first.",
        newest = SUPPORTED_MINORS.end()
    )]
    VersionTooNew(Version),
    #[error(
        "spec.version: the data is of unknown age. Set it to the release that last used it, \
         or for an empty database to any."
    )]
    VersionUnknown,
    #[error(
        "spec.version: Headscale {ran} has used the data, which {wanted} cannot open. Go back to {ran}, or \
         follow \"Going back to a backup\" in the manual."
    )]
    DowngradeRefused { ran: Version, wanted: Version },
    #[error(
        "The claim's annotation {VERSION} says that its data is of Headscale {0}. Upgrade it to 0.{oldest} by \
         hand, and correct the annotation.", oldest = SUPPORTED_MINORS.start()
    )]
    DataTooOld(Version),
    #[error(
        "The server stays at {ran}, as the operator cannot back up PostgreSQL, and so could not undo the step \
         to {next}. See that the policy suits {next} (from 0.26 users are written alice@), dump the database, \
         and annotate this Server with {BACKED_UP}={ran}."
    )]
    BackupNeeded { ran: Version, next: Version },
    #[error(
        "The step to {to} failed, and {from} runs again on the data as it was before. To try again, change the \
         spec or the policy, or annotate this Server with a new {RETRY_AT}. {why}"
    )]
    UpgradeFailed { from: Version, to: Version, why: String },
    #[error(
        "The annotation {annotation} of the claim {claim} cannot be read, so the state of the database is not \
         known. Restore a backup by hand, and remove the annotation."
    )]
    UpgradeUnreadable { claim: String, annotation: &'static str },
    #[error(
        "Backups and the metrics sidecar run from the operator's image. Give the operator its name in the \
         variable {IMAGE_VARIABLE}, as the chart does."
    )]
    OwnImageUnknown,
    #[error(
        "The claim {0}, which held the database and keys, is gone. Restore it under that name. To start with \
         an empty tailnet instead, delete this Server and create it again."
    )]
    ClaimLost(String),
    #[error(
        "The claim {0} is being deleted, and will go when its pod does, so the pod is left as it is. Copy the \
         data or set its volume's reclaim policy to Retain now."
    )]
    ClaimDeleting(String),
    #[error(
        "The claim {claim} holds the data of {owner}. If that is gone for good, remove the claim's \
         annotation {OWNER} to hand the data over."
    )]
    ClaimInUse { claim: String, owner: String },
    #[error(
        "The claim {0} was not made for this Server. To use it, set spec.storage.existingClaim to its name."
    )]
    ClaimNotOurs(String),
    #[error(
        "The upstream operator's pod holds the only copy of the tailnet, so nothing is changed; its port 8082 \
         is open without a credential meanwhile. Bring a copy of the data to 0.22 and onto a claim, set \
         spec.storage.existingClaim and version 0.23.0, and annotate this Server with \
         {UPSTREAM_DATA}=rescued; or with discard, to start empty."
    )]
    DataNotOnClaim,
    #[error(
        "spec.version: data from upstream's pod must start on 0.23.0, and can be upgraded from there. If you \
         have taken it further yourself, annotate the claim with {VERSION}=<its release>."
    )]
    RescueSkipsReleases,
    #[error(
        "The spec changes where the server looks for its data, from {from} to {to}, and \
         nothing is copied. Undo \
         the change; or annotate this Server with {DATA_LOCATION}={to} once the data is there or not needed."
    )]
    DataWouldMove { from: String, to: String },
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        Self::stalled(&refusal, refusal.to_string())
    }
}
