//! Writes the outcome of a pass to the status, with an Event for each transition.

use crate::{Cause, Notes, Pass, Problem, Progress, Reason, names, pass::clip};
use crd_types::status::{
    CommonStatus, Condition, ConditionStatus, IGNORED_FIELDS, READY, RECONCILING, REMARKS, STALLED,
};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use kube::{
    Api, ResourceExt,
    api::{DynamicObject, Patch, PatchParams},
};
use serde::Deserialize;
use serde_json::{Value, json};

const MESSAGE_LIMIT: usize = 4096;

pub(super) enum Verdict {
    Progress(Progress),
    Problem(Problem),
    Suspended,
    /// The object is being deleted and needs nothing more from us.
    Released,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum State {
    Ready,
    Progressing,
    Waiting,
    Failing,
    Stalled,
    Stopped,
    Suspended,
}

#[derive(Clone, Copy)]
pub(crate) struct Standing {
    pub state: State,
    pub reason: &'static str,
}

impl Verdict {
    pub fn standing(&self) -> Standing {
        let (state, cause) = self.explain();
        Standing { state, reason: cause.reason }
    }

    fn explain(&self) -> (State, Cause) {
        match self {
            Self::Progress(Progress::Ready(message)) => (State::Ready, Cause::new(Reason::Ready, message)),
            Self::Progress(Progress::Underway(cause)) => (State::Progressing, cause.clone()),
            Self::Progress(Progress::Stopped(message)) => {
                (State::Stopped, Cause::new(Reason::Stopped, message))
            }
            Self::Problem(Problem::Waiting(cause)) => (State::Waiting, cause.clone()),
            Self::Problem(Problem::Failed(cause) | Problem::Raced(cause)) => (State::Failing, cause.clone()),
            Self::Problem(Problem::Stalled(cause)) => (State::Stalled, cause.clone()),
            Self::Suspended | Self::Released => {
                let message =
                    format!("Nothing is changed or cleaned up until {} is removed.", names::SUSPEND);
                (State::Suspended, Cause::new(Reason::Suspended, message))
            }
        }
    }
}

/// `status` is what the reconciler made of its own fields, if it ran. Returns the version that it wrote.
pub(super) async fn publish(
    objects: &Api<DynamicObject>,
    object: &DynamicObject,
    status: Option<Value>,
    verdict: &Verdict,
    pass: &Pass,
) -> Result<Option<String>, Problem> {
    let stored = &object.data["status"];
    let before = CommonStatus::deserialize(stored).unwrap_or_default();
    let (state, cause) = verdict.explain();
    let mut conditions = conditions(&before, state, cause, &pass.notes, object.metadata.generation);
    for condition in &mut conditions {
        condition.message = clip(&pass.redact(&condition.message), MESSAGE_LIMIT);
    }
    let after = CommonStatus {
        observed_generation: object.metadata.generation,
        last_handled_reconcile_at: object.annotations().get(names::RECONCILE_AT).cloned(),
        conditions,
    };
    let Value::Object(common) = serde_json::to_value(&after)? else { unreachable!("a struct is an object") };
    let mut status = status.unwrap_or_else(|| stored.clone()).as_object().cloned().unwrap_or_default();
    status.remove("lastHandledReconcileAt");
    status.extend(common);
    let status = without_nulls(status.into());
    if status == *stored {
        return Ok(None);
    }
    // The test keeps this status off a new object of the same name.
    let patch = serde_json::from_value(json!([
        {"op": "test", "path": "/metadata/uid", "value": object.uid()},
        {"op": "add", "path": "/status", "value": status},
    ]))?;
    let written = match objects
        .patch_status(&object.name_any(), &PatchParams::default(), &Patch::Json::<()>(patch))
        .await
    {
        Err(kube::Error::Api(status)) if status.is_not_found() => return Ok(None),
        result => result.map_err(|error| Problem::from_api("write the status", &error))?,
    };
    for condition in transitions(&before, &after) {
        let is_trouble = matches!(state, State::Waiting | State::Failing | State::Stalled);
        let warn = condition.type_ == IGNORED_FIELDS || condition.type_ == READY && is_trouble;
        pass.announce(&condition.reason, &condition.message, warn).await;
    }
    Ok(written.metadata.resource_version)
}

fn conditions(
    before: &CommonStatus,
    state: State,
    cause: Cause,
    notes: &Notes,
    generation: Option<i64>,
) -> Vec<Condition> {
    let condition = |type_: &str, status, reason: &str, message: &str| Condition {
        type_: type_.to_owned(),
        status,
        reason: reason.to_owned(),
        message: message.to_owned(),
        last_transition_time: (before.condition(type_).filter(|earlier| earlier.status == status))
            .map_or_else(|| Time(Timestamp::now()), |earlier| earlier.last_transition_time.clone()),
        observed_generation: generation,
    };
    let (ready, companion) = match state {
        State::Ready => (ConditionStatus::True, None),
        State::Stopped => (ConditionStatus::False, None),
        State::Suspended => (ConditionStatus::Unknown, None),
        State::Stalled => (ConditionStatus::False, Some(STALLED)),
        State::Progressing | State::Waiting | State::Failing => (ConditionStatus::False, Some(RECONCILING)),
    };
    let mut all = vec![condition(READY, ready, cause.reason, &cause.message)];
    all.extend(companion.map(|type_| condition(type_, ConditionStatus::True, cause.reason, &cause.message)));
    let may_have_ended_early = matches!(state, State::Failing | State::Suspended);
    for (type_, sentences) in [(IGNORED_FIELDS, &notes.ignored), (REMARKS, &notes.remarks)] {
        if !sentences.is_empty() {
            all.push(condition(type_, ConditionStatus::True, type_, &sentences.join(" ")));
        } else if may_have_ended_early {
            all.extend(
                before.condition(type_).filter(|earlier| earlier.observed_generation == generation).cloned(),
            );
        }
    }
    let ours = [READY, RECONCILING, STALLED, IGNORED_FIELDS, REMARKS];
    all.extend(before.conditions.iter().filter(|other| !ours.contains(&&*other.type_)).cloned());
    all
}

/// A message that changes under the same reason is news only if the spec changed with it.
fn transitions<'a>(before: &CommonStatus, after: &'a CommonStatus) -> Vec<&'a Condition> {
    let is_news = |now: &&Condition| {
        before.condition(&now.type_).is_none_or(|earlier| {
            let reworded = earlier.message != now.message;
            earlier.reason != now.reason
                || reworded && (now.type_ != READY || earlier.observed_generation != now.observed_generation)
        })
    };
    [READY, IGNORED_FIELDS, REMARKS]
        .iter()
        .filter_map(|type_| after.condition(type_))
        .filter(is_news)
        .collect()
}

/// An unset field is left out, so that a status reads back as it was written.
pub(super) fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .into_iter()
            .filter(|(_, v)| !v.is_null())
            .map(|(name, v)| (name, without_nulls(v)))
            .collect(),
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(
        before: &CommonStatus,
        state: State,
        message: &str,
        notes: &Notes,
        generation: i64,
    ) -> CommonStatus {
        let conditions = conditions(before, state, Cause::new(state, message), notes, Some(generation));
        CommonStatus { conditions, ..CommonStatus::default() }
    }

    fn types(status: &CommonStatus) -> Vec<&str> {
        status.conditions.iter().map(|condition| &*condition.type_).collect()
    }

    #[test]
    fn reconciling_and_stalled_appear_only_while_true() {
        let (none, notes) = (CommonStatus::default(), Notes::default());
        let stalled = after(&none, State::Stalled, "", &notes, 1);
        assert_eq!(types(&stalled), [READY, STALLED]);
        let waiting = after(&stalled, State::Waiting, "", &notes, 1);
        assert_eq!(types(&waiting), [READY, RECONCILING]);
        assert_eq!(waiting.conditions[0].last_transition_time, stalled.conditions[0].last_transition_time);
        assert_eq!(types(&after(&waiting, State::Ready, "", &notes, 1)), [READY]);
    }

    #[test]
    fn a_passing_failure_does_not_clear_the_notes() {
        let (mut notes, silent) = (Notes::default(), Notes::default());
        notes.ignore("spec.a", "no reason");
        let ready = after(&CommonStatus::default(), State::Ready, "", &notes, 1);
        assert_eq!(
            types(&after(&ready, State::Failing, "", &silent, 1)),
            [READY, RECONCILING, IGNORED_FIELDS]
        );
        assert_eq!(types(&after(&ready, State::Failing, "", &silent, 2)), [READY, RECONCILING]);
    }

    #[test]
    fn a_new_message_is_an_event_only_with_a_new_spec() {
        let notes = Notes::default();
        let first = after(&CommonStatus::default(), State::Stalled, "a", &notes, 1);
        assert!(transitions(&first, &after(&first, State::Stalled, "b", &notes, 1)).is_empty());
        assert_eq!(transitions(&first, &after(&first, State::Stalled, "b", &notes, 2)).len(), 1);
    }

    #[test]
    fn clipping_keeps_characters_whole() {
        assert_eq!(clip("ééééé", 8), "éé…");
    }
}
