//! From a spec's references to the IDs of groups.

mod limits;

pub use limits::{Allowance, Limits};

use crate::{account::Session, api, reason::Reason};
use crd_types::netbird::{Group, GroupRef};
use operator_kit::{
    Pass, Problem, Reason as KitReason,
    decode::{InvalidField, given, object_name},
};
use std::time::Duration;

/// It may be mended in NetBird, which no watch tells of.
const BROKEN_REFERENCE_POLL: Duration = Duration::from_secs(30);

pub struct Resolver<'a> {
    pub session: &'a Session<'a>,
    pub allowance: Allowance,
}

/// The groups to use, by their sorted IDs.
pub struct Choice {
    pub ids: Vec<String>,
    /// Why they are not the spec's, but what is still allowed of those in use.
    pub problem: Option<Problem>,
}

impl Resolver<'_> {
    /// What exists already is kept up with `in_use` while a reference is broken. `veto` may refuse a group.
    pub async fn choose(
        &self,
        pass: &mut Pass,
        field: &str,
        references: &[GroupRef],
        in_use: &[String],
        veto: fn(&api::Group) -> Option<&'static str>,
    ) -> Result<Choice, Problem> {
        let mut choice = Choice { ids: Vec::new(), problem: None };
        for (index, reference) in references.iter().enumerate() {
            let field = format!("{field}[{index}]");
            let usable = |group: api::Group| match veto(&group) {
                Some(why) => Err(InvalidField::new(&field, why).into()),
                None => self.allowance.check(&field, &group.name).map(|()| group.id),
            };
            match self.resolve(pass, &field, reference, in_use).await.and_then(usable) {
                Ok(id) => choice.ids.push(id),
                Err(problem) => {
                    pass.again_within(BROKEN_REFERENCE_POLL);
                    choice = Choice { ids: self.still_allowed(in_use).await?, problem: Some(problem) };
                    break;
                }
            }
        }
        choice.ids.sort();
        choice.ids.dedup();
        Ok(choice)
    }

    pub async fn still_allowed(&self, in_use: &[String]) -> Result<Vec<String>, Problem> {
        let mut ids = Vec::new();
        for id in in_use {
            let group = self.session.by_id::<api::Group>(id).await?;
            ids.extend(group.filter(|group| self.allowance.admits(&group.name)).map(|group| group.id));
        }
        Ok(ids)
    }

    async fn resolve(
        &self,
        pass: &Pass,
        field: &str,
        reference: &GroupRef,
        in_use: &[String],
    ) -> Result<api::Group, Problem> {
        let (mut found, wanted) =
            match (given(reference.id.as_ref()), given(reference.name.as_ref()), &reference.local_ref) {
                (Some(id), ..) => (self.with_id(id).await?, format!("with the ID {id:?}")),
                (_, Some(name), _) => (
                    self.session.look_up(|group: &api::Group| group.name == name).await?,
                    format!("named {name:?}"),
                ),
                (.., Some(local)) => {
                    let name = object_name(&format!("{field}.localRef.name"), &local.name)?;
                    (
                        self.with_id(&id_of_object(pass, field, name).await?).await?,
                        format!("for Group {name}"),
                    )
                }
                _ => return Err(InvalidField::new(field, "the reference is empty").into()),
            };
        if found.len() > 1 {
            found.retain(|group| in_use.contains(&group.id));
            if found.len() != 1 {
                let message =
                    format!("{field}: NetBird has several groups {wanted}. Refer to one by its id.");
                return Err(Problem::waiting(Reason::Ambiguous, message));
            }
        }
        let message = format!("{field}: NetBird has no group {wanted}.");
        found.pop().ok_or_else(|| Problem::waiting(Reason::NotInNetBird, message))
    }

    async fn with_id(&self, id: &str) -> Result<Vec<api::Group>, api::Error> {
        self.session.look_up(|group: &api::Group| group.id == id).await
    }
}

async fn id_of_object(pass: &Pass, field: &str, name: &str) -> Result<String, Problem> {
    let why = match pass.get::<Group>(name).await? {
        None => "does not exist",
        Some(group) if group.metadata.deletion_timestamp.is_some() => "is being deleted",
        Some(group) => match group.status.and_then(|status| status.group_id).filter(|id| !id.is_empty()) {
            Some(id) => return Ok(id),
            None => "is not Ready; its status says why",
        },
    };
    Err(Problem::waiting(KitReason::MissingReference, format!("{field}: Group {name} {why}.")))
}
