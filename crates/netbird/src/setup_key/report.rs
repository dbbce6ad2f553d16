//! What a SetupKey shows of its key.

use super::{
    record::{MOST_LOSSES, Next, Record},
    terms::{ROTATE_AT, Terms},
};
use crate::{api, reason::Reason};
use crd_types::netbird::SetupKeyStatus;
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use operator_kit::{Pass, Problem, Progress, metrics::Gauge};

static EXPIRY: Gauge = Gauge {
    name: "deckhand_netbird_setup_key_expiry_timestamp_seconds",
    help: "When the setup key in the Secret expires.",
};
static RENEWAL: Gauge = Gauge {
    name: "deckhand_netbird_setup_key_renewal_timestamp_seconds",
    help: "When the setup key in the Secret is due to be replaced.",
};

/// From the status, so that the alert works while NetBird cannot be reached.
pub fn gauges(pass: &mut Pass, status: &SetupKeyStatus) {
    for (gauge, time) in [(&EXPIRY, &status.expires_at), (&RENEWAL, &status.renews_at)] {
        if let Some(Time(time)) = time {
            pass.gauge(gauge, &[], time.as_second() as f64);
        }
    }
}

pub fn describe(
    status: &mut SetupKeyStatus,
    pass: &mut Pass,
    terms: &Terms,
    record: &Record,
    key: Option<&api::SetupKey>,
    decided: Timestamp,
) {
    let renewal = record.renews_at(terms).filter(|_| !record.revoked);
    status.setup_key_id = record.current.as_ref().map(|known| known.id.clone());
    status.previous_setup_key_id = record.previous.as_ref().map(|previous| previous.key.id.clone());
    status.secret_name = Some(terms.secret_name.clone());
    status.expires_at = key.filter(|key| !key.revoked).and_then(|key| key.expires).map(Time);
    status.renews_at = renewal.map(Time);
    status.used_times = key.map(|key| key.used_times);
    status.last_used_at = key.and_then(|key| key.last_used).map(Time);
    status.last_handled_rotate_at.clone_from(&record.request);
    let events = renewal.into_iter().chain(record.previous.as_ref().map(|previous| previous.until));
    // What has fallen due since the decision still needs its pass.
    events.filter(|time| *time > decided).for_each(|time| wake_at(pass, time));

    let (Some(key), Some(known)) = (key, &record.current) else { return };
    let name = known.mark.as_ref().and_then(|mark| terms.place.unmarked(key, mark)).unwrap_or(&key.name);
    if name != terms.name && !(known.mark.is_none() && name.starts_with(&format!("{} [", terms.name))) {
        pass.notes.ignore(
            "spec.name",
            format!("NetBird cannot rename the key {name:?}, so it shows on the next one"),
        );
    }
}

pub fn outcome(pass: &mut Pass, next: Next, terms: &Terms) -> Result<Progress, Problem> {
    let ask = format!("For a new key, annotate this object with {ROTATE_AT}=<anything new>.");
    match next {
        Next::Keep | Next::Issue(_) => {
            Ok(Progress::Ready(format!("The key is in Secret {}.", terms.secret_name)))
        }
        Next::StayRevoked => Err(Problem::stalled(
            Reason::Revoked,
            format!("The key was revoked in NetBird, and is not replaced unasked. {ask}"),
        )),
        Next::HoldUntil(time) => {
            wake_at(pass, time);
            Err(Problem::waiting(
                Reason::KeyKeepsVanishing,
                format!(
                    "The key or its Secret was deleted or changed over {MOST_LOSSES} times in an hour, so the next key \
                     waits until {time:.0}. Find what does that. {ask}"
                ),
            ))
        }
    }
}

pub fn wake_at(pass: &mut Pass, time: Timestamp) {
    pass.again_within(Timestamp::now().duration_until(time).try_into().unwrap_or_default());
}
