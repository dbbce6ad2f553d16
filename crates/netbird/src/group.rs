//! The `Group` kind.

use crate::{
    account::{Account, Session},
    api,
    groups::Allowance,
    marks,
    reason::{Reason, or_orphan},
    router,
};
use crd_types::netbird::{Group, GroupStatus, NetworkRouter};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Resource, ResourceExt};
use operator_kit::{
    Pass, Problem, Progress, Reconciler, Watch,
    decode::{InvalidField, given},
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::sync::Arc;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Record {
    /// Unset from when NetBird was seen to have no group of this name until ours is known.
    id: Option<String>,
    /// The name that was last asked for and given.
    name: String,
    adopted: bool,
}

pub struct Groups(pub Arc<Account>);

impl Reconciler for Groups {
    type Object = Group;
    type Status = GroupStatus;

    const FINALIZER: Option<&str> = Some("deckhand.dev/netbird-group");
    const UPSTREAM_FINALIZERS: &[&str] =
        &["finalizers.netbird.io/group", "netbird.io/setupkey", crate::BARE_FINALIZER];

    fn watches() -> Vec<Watch> {
        vec![Watch::all::<NetworkRouter>()]
    }

    async fn reconcile(
        &self,
        object: &Group,
        status: &mut GroupStatus,
        pass: &mut Pass,
    ) -> Result<Progress, Problem> {
        let name =
            given(Some(&object.spec.name)).ok_or_else(|| InvalidField::new("spec.name", "it is blank"))?;
        let allowance = self.0.limits.of_object(pass, &object.name_any()).await?;
        allowance.check("spec.name", name)?;
        let session = self.0.session(pass);
        let (mut group, mut record) = match find(&session, pass, status, &allowance).await? {
            Some(found) => found,
            None => {
                status.group_id = None;
                create_or_adopt(
                    &session,
                    pass,
                    name,
                    router_of(object).is_some() && name.starts_with(router::PREFIX),
                )
                .await?
            }
        };
        (status.group_id, status.adopted) = (Some(group.id.clone()), Some(record.adopted));
        // An adopted group may be another object's too, and the two must not take turns renaming it.
        if group.name != name && (!record.adopted || record.name != name) {
            may_rename(&allowance, &group, &record)?;
            group = rename(&session, &group, name).await?;
        }
        name.clone_into(&mut record.name);
        marks::store(pass, &record).await?;
        if group.name != name {
            pass.notes
                .remark(format!("The adopted group has been renamed to {:?}, and is left so.", group.name));
        }
        Ok(Progress::Ready(match record.adopted {
            true => "The group was adopted, and outlives this object.".to_owned(),
            false => "The group is in NetBird.".to_owned(),
        }))
    }

    async fn clean_up(&self, object: &Group, pass: &mut Pass) -> Result<(), Problem> {
        let (session, status) = (self.0.session(pass), object.status.clone().unwrap_or_default());
        let is_same = |record: Record| record.adopted || record.id == status.group_id;
        if status.adopted == Some(true) && marks::load(pass).is_none_or(is_same) {
            return Ok(());
        }
        if let Some(owner) = router_of(object)
            && let Some(router) = pass.get::<NetworkRouter>(&owner.name).await?
            && router.metadata.uid.as_ref() == Some(&owner.uid)
            && router.metadata.deletion_timestamp.is_none()
        {
            // The router still uses the group, and makes this object again.
            return Ok(());
        }
        let allowance = self.0.limits.of_object(pass, &object.name_any()).await?;
        let found = find(&session, pass, &status, &allowance).await.map_err(or_orphan)?;
        let Some((group, _)) = found.filter(|(_, record)| !record.adopted) else { return Ok(()) };
        delete(&session, &group.id).await.map_err(or_orphan)
    }
}

pub async fn delete(session: &Session<'_>, id: &str) -> Result<(), Problem> {
    session.all::<api::Group>().delete(id).await.map_err(|error| match error {
        api::Error::Refused { code: 400, message } => Problem::failed(
            Reason::GroupInUse,
            format!("NetBird will not delete the group: {message}. Take the group out of that."),
        ),
        error => error.into(),
    })
}

fn router_of(object: &Group) -> Option<&OwnerReference> {
    object.owner_references().iter().find(|owner| owner.kind == NetworkRouter::kind(&()))
}

/// The group that this object has made or adopted, if it is still there.
async fn find(
    session: &Session<'_>,
    pass: &Pass,
    status: &GroupStatus,
    allowance: &Allowance,
) -> Result<Option<(api::Group, Record)>, Problem> {
    let recorded = marks::load::<Record>(pass);
    // The upstream operator never adopts, and keeps no record.
    if let Some(id) = given(status.group_id.as_ref())
        && let Some(group) = session.by_id::<api::Group>(id).await?
    {
        let record = recorded.filter(|record| record.id.as_deref() == Some(id)).unwrap_or_else(|| Record {
            id: Some(id.to_owned()),
            name: group.name.clone(),
            adopted: false,
        });
        return Ok(Some((
            group,
            Record { adopted: record.adopted || status.adopted == Some(true), ..record },
        )));
    }
    let Some(record) = recorded else { return Ok(None) };
    let group = match &record.id {
        Some(id) => session.by_id::<api::Group>(id).await?,
        // The reply to our request was lost. A group that has members by now is taken for somebody else's.
        None => session
            .afresh("", |group: &api::Group| {
                group.name == record.name && group.is_empty() && !group.is_provided()
            })
            .await?
            .pop(),
    };
    // Unlike the status, a record can be written by users. So under limits it does not prove who made a group.
    let Some(group) = group.filter(|group| allowance.admits(&group.name)) else { return Ok(None) };
    let is_doubtful =
        allowance.is_limited() && record.id.is_some() && !group.name.starts_with(router::PREFIX);
    let record = Record { id: Some(group.id.clone()), adopted: record.adopted || is_doubtful, ..record };
    Ok(Some((group, record)))
}

async fn create_or_adopt(
    session: &Session<'_>,
    pass: &mut Pass,
    name: &str,
    is_routers: bool,
) -> Result<(api::Group, Record), Problem> {
    let mut namesakes = session.afresh("", |group: &api::Group| group.name == name).await?;
    if namesakes.len() > 1 {
        let message = format!(
            "NetBird has several groups named {name:?}, so none is adopted. Refer to one by its id instead."
        );
        return Err(Problem::failed(Reason::Ambiguous, message));
    }
    // The name of a router's group is unique to that router.
    let mut record =
        Record { id: None, name: name.to_owned(), adopted: !namesakes.is_empty() && !is_routers };
    let group = match namesakes.pop() {
        Some(group) => group,
        None => {
            marks::store(pass, &record).await?;
            match session.all::<api::Group>().save(None, &json!({"name": name})).await {
                Err(error @ api::Error::Refused { code: 409, .. }) => {
                    marks::store(pass, &Record { adopted: true, ..record }).await?;
                    return Err(error.into());
                }
                created => created?,
            }
        }
    };
    record.id = Some(group.id.clone());
    Ok((group, record))
}

/// Limits go by names, so a rename could bring a group within them, or take a shared one out of other namespaces'.
fn may_rename(allowance: &Allowance, group: &api::Group, record: &Record) -> Result<(), Problem> {
    let is_own = !record.adopted && (allowance.admits(&group.name) || group.name.starts_with(router::PREFIX));
    let message = format!(
        "The group is still {:?}: under allowedGroups, a namespace renames only allowed groups that it has made. \
         Set spec.name back, or make another Group.",
        group.name
    );
    (is_own || !allowance.is_limited())
        .then_some(())
        .ok_or_else(|| Problem::stalled(Reason::RenameRefused, message))
}

async fn rename(session: &Session<'_>, group: &api::Group, name: &str) -> Result<api::Group, Problem> {
    if group.is_provided() {
        let message = format!(
            "The name of the group {:?} is not ours to change. Set spec.name back, or make another Group.",
            group.name
        );
        return Err(Problem::stalled(Reason::RenameRefused, message));
    }
    // NetBird does not check this, and references by name would become ambiguous.
    match session.afresh("", |other: &api::Group| other.name == name).await?.pop() {
        None => Ok(session.all::<api::Group>().rename(&group.id, name).await?),
        Some(renamed) if renamed.id == group.id => Ok(renamed),
        Some(_) => Err(Problem::failed(
            Reason::RenameRefused,
            format!(
                "The group is still {:?}, as NetBird has another named {name:?}. Choose another name.",
                group.name
            ),
        )),
    }
}
