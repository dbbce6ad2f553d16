//! All that writes to trackers and their resources.

mod apply;
mod collect;
mod hands;
mod release;

pub use hands::Hands;

use crate::{
    names::FINALIZER,
    plan::{Mandate, Plan},
    reason::Reason,
    survey::{Owner, Survey},
};
use operator_kit::{Pass, Problem};

/// Carries out a mandate, and leaves `survey` as it is afterwards. Returns whether the tracker has gone.
pub async fn act(
    hands: &mut Hands<'_>,
    mandate: &Mandate,
    survey: &mut Survey,
    plan: &Plan,
    pass: &mut Pass,
) -> Result<bool, Problem> {
    let tracker = survey.standing.tracker.clone();
    // An Application may be on its way back, as in a restore. A release that never had one need not wait.
    if let (Owner::Vanished, Some(group)) = (&survey.standing.owner, &tracker.group)
        && *mandate != Mandate::Watch
        && (tracker.application_uid.is_some()
            || !tracker.orders.is_managed && !tracker.has_finalizer(FINALIZER))
        && let Some(left) = hands.grace.checked_sub(hands.reader.absent_for(&group.application()))
    {
        pass.again_within(left);
        let message = format!("Waiting until the Application {group} has been gone for {:?}.", hands.grace);
        return Err(Problem::waiting(Reason::AwaitingGrace, message));
    }
    match mandate {
        Mandate::Watch => Ok(false),
        Mandate::Run => release::run(hands, survey, pass).await.map(|()| false),
        Mandate::Collect(_) => collect::run(hands, survey, plan, pass).await,
        Mandate::Release => collect::release(hands, survey, plan, pass).await,
        Mandate::LetGo => {
            hands.restrain_siblings().await?;
            hands.set_finalizers(|name| name != FINALIZER, None).await?;
            Ok(tracker.orders.is_terminating && hands.latest.finalizers.is_empty())
        }
    }
}
