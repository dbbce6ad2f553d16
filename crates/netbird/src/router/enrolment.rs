//! The Group that a router's pods are in, and the SetupKey with which they join it.

use super::PREFIX;
use crate::{account::Session, api, reason::Reason};
use crd_types::{
    netbird::{Group, GroupRef, GroupSpec, NetworkRouter, SetupKey, SetupKeySpec},
    status::{CommonStatus, ConditionStatus, READY},
};
use kube::{ResourceExt, api::ObjectMeta};
use operator_kit::{Child, Pass, Problem, decode::given, names::DELETION_POLICY};
use sha2::{Digest, Sha256};

pub struct Enrolment {
    pub children: Vec<Child>,
    pub group_id: String,
    pub key_trouble: Option<Problem>,
}

pub async fn keep_up(
    pass: &Pass,
    router: &NetworkRouter,
    name: &str,
    network: &str,
) -> Result<Enrolment, Problem> {
    // An orphaned network keeps its group from being deleted.
    let policy = router
        .annotations()
        .get_key_value(DELETION_POLICY)
        .map(|(key, value)| [(key.clone(), value.clone())].into());
    let metadata = ObjectMeta { name: Some(name.to_owned()), annotations: policy, ..ObjectMeta::default() };
    let found = pass.child::<Group>(name).await?;
    let remote_name = remote_name(router, network, found.as_ref());

    let group = Child::new(&Group {
        metadata: metadata.clone(),
        spec: GroupSpec { name: remote_name.clone() },
        status: None,
    })?;
    pass.put(&group).await?;
    let status = found.and_then(|group| group.status).unwrap_or_default();
    let group_id =
        given(status.group_id.as_ref()).ok_or_else(|| waiting("Group", name, &status.common))?.to_owned();

    let spec = SetupKeySpec {
        name: Some(remote_name),
        // NetBird then drops the machine of a pod that is gone.
        ephemeral: true,
        auto_groups: Some(vec![GroupRef { id: Some(group_id.clone()), ..GroupRef::default() }]),
        ..SetupKeySpec::default()
    };
    let key = Child::new(&SetupKey { metadata, spec, status: None })?;
    pass.put(&key).await?;
    let status = pass.get::<SetupKey>(name).await?.and_then(|key| key.status).unwrap_or_default().common;
    let is_ready = status.condition(READY).is_some_and(|ready| ready.status == ConditionStatus::True);
    Ok(Enrolment {
        children: vec![group, key],
        group_id,
        key_trouble: (!is_ready).then(|| waiting("SetupKey", name, &status)),
    })
}

/// A Group that is deleted before its router leaves the group in NetBird, for the router to make the object again.
/// In a namespace that is being deleted, that cannot happen.
pub async fn delete_stranded_group(
    session: &Session<'_>,
    pass: &mut Pass,
    router: &NetworkRouter,
    network: &str,
) -> Result<(), Problem> {
    let name = format!("{PREFIX}{}", router.name_any());
    let stays = |group: Group| pass.is_ours(&group.metadata) && group.metadata.deletion_timestamp.is_none();
    if pass.get::<Group>(&name).await?.is_some_and(stays) {
        return Ok(());
    }
    // Its key would keep the group from being deleted.
    pass.remove::<SetupKey>(&name).await?;
    let start = format!("{PREFIX}{network}-");
    for group in session.afresh("", |group: &api::Group| group.name.starts_with(&start)).await? {
        crate::group::delete(session, &group.id).await?;
    }
    Ok(())
}

/// Upstream's formula. A name that is there already is kept, as a restored router has another UID.
fn remote_name(router: &NetworkRouter, network: &str, group: Option<&Group>) -> String {
    let start = format!("{PREFIX}{network}-");
    let fresh = || format!("{start}{}", hex::encode(&Sha256::digest(router.uid().unwrap_or_default())[..4]));
    group.map(|group| group.spec.name.clone()).filter(|name| name.starts_with(&start)).unwrap_or_else(fresh)
}

fn waiting(kind: &str, name: &str, status: &CommonStatus) -> Problem {
    let why = status.condition(READY).map(|ready| &*ready.message).unwrap_or_default();
    Problem::waiting(Reason::WaitingForChild, format!("{kind} {name} is not Ready.")).with_advice(why)
}
