//! The DNS zone that a router names.

use crate::{account::Session, api::Zone, reason::Reason};
use crd_types::netbird::NetworkRouter;
use kube::ResourceExt;
use operator_kit::Problem;

pub async fn of_router(session: &Session<'_>, router: &NetworkRouter) -> Result<Option<Zone>, Problem> {
    let Some(wanted) = router.spec.dns_zone_ref.as_ref().map(|zone| zone.name.trim()) else {
        return Ok(None);
    };
    let has_domain = |zone: &Zone| zone.domain.eq_ignore_ascii_case(wanted.trim_end_matches('.'));
    let mut found = session.look_up(|zone: &Zone| zone.name == wanted || has_domain(zone)).await?;
    // The name comes first, as upstream goes by that alone. Domains are unique, and settle a tie.
    let rank = |zone: &Zone| (zone.name == wanted, has_domain(zone));
    let best = found.iter().map(rank).max();
    found.retain(|zone| Some(rank(zone)) == best);
    let field = format!("spec.dnsZoneRef of NetworkRouter {}", router.name_any());
    match found.len() {
        1 => Ok(found.pop()),
        0 => Err(Problem::failed(
            Reason::NotInNetBird,
            format!("{field}: NetBird has no DNS zone with the name or domain {wanted:?}. Create it there."),
        )),
        _ => Err(Problem::failed(
            Reason::Ambiguous,
            format!("{field}: NetBird has several DNS zones named {wanted:?}. Give the domain instead."),
        )),
    }
}
