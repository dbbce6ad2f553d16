//! The `Namespace` kind: a Headscale user.

mod origin;

use crate::{
    access::{Session, or_orphan},
    api::{self, Owner},
};
use crd_types::headscale::{Server, User, UserStatus};
use k8s_openapi::{api::core::v1::Secret, jiff::Timestamp};
use kube::ResourceExt;
use operator_kit::{Pass, Problem, Progress, Reconciler, Watch, decode::object_name};
use origin::{Origin, Record};
use std::time::Duration;

/// How often a deletion that waits for the user's nodes looks again.
const NODES_POLL: Duration = Duration::from_secs(30);
/// Deleting any user there deletes the pre-auth keys of all.
const KEY_WIPING_MINOR: u64 = 28;

#[derive(Clone, Copy, Debug, strum::IntoStaticStr)]
enum Trouble {
    InvalidName,
    OidcUserExists,
    UserHasNodes,
    DeletionUnsafe,
}

pub struct Users;

impl Reconciler for Users {
    type Object = User;
    type Status = UserStatus;

    const FINALIZER: Option<&str> = Some("deckhand.dev/headscale-user");
    const UPSTREAM_FINALIZERS: &[&str] = crate::UPSTREAM_FINALIZERS;

    fn watches() -> Vec<Watch> {
        // A new admin key shows in the Server's status, so its Secret need not be among the watched.
        vec![Watch::all::<Server>(), Watch::ours::<Secret>()]
    }

    async fn reconcile(
        &self,
        object: &User,
        status: &mut UserStatus,
        pass: &mut Pass,
    ) -> Result<Progress, Problem> {
        let (name, server) = (object.name_any(), object_name("spec.server", &object.spec.server)?);
        let mut session = Session::with_server(pass, server).await?;
        if pass.record::<Record>().is_some_and(|record| record.server != server) {
            let advice = "That is the Server that spec.server named before, which the user must leave first.";
            delete_if_ours(pass, &name).await.map_err(|problem| problem.with_advice(advice))?;
            note(pass, server, Origin::Other).await?;
        }

        let users = session.users().await?;
        let has_namesake = users.iter().any(|user| user.name == name && !user.is_local(&name));
        let danger = format!("A policy that says {name}@ for two users can keep Headscale from starting.");
        let user = match users.into_iter().find(|user| user.is_local(&name)) {
            Some(user) => user,
            None => {
                (status.created, status.id, status.adopted) = (Some(false), None, None);
                if has_namesake {
                    let message = format!(
                        "An OIDC user is named {name}, so no other is made. {danger} Use another name."
                    );
                    return Err(Problem::waiting(Trouble::OidcUserExists, message));
                }
                create(pass, &mut session, server, &name).await?
            }
        };
        if has_namesake {
            pass.notes
                .remark(format!("An OIDC user is also named {name}. {danger} Remove or rename one of them."));
        }
        let origin = pass.record::<Record>().map_or(Origin::Other, |record| record.origin);
        let is_ours = origin.covers(&user);
        if matches!(origin, Origin::Creating { .. }) {
            note(pass, server, if is_ours { Origin::of(&user) } else { Origin::Other }).await?;
        }
        (status.created, status.id, status.adopted) = (Some(true), Some(user.id), Some(!is_ours));
        Ok(Progress::Ready(match is_ours {
            true => format!("The user {name} exists on {server}."),
            false => format!("The user {name} was on {server} already, and will outlive this object."),
        }))
    }

    async fn clean_up(&self, object: &User, pass: &mut Pass) -> Result<(), Problem> {
        delete_if_ours(pass, &object.name_any()).await.map_err(or_orphan)
    }
}

async fn note(pass: &mut Pass, server: &str, origin: Origin) -> Result<(), Problem> {
    pass.set_record(&Record { server: server.to_owned(), origin }).await
}

async fn create(
    pass: &mut Pass,
    session: &mut Session,
    server: &str,
    name: &str,
) -> Result<api::User, Problem> {
    note(pass, server, Origin::Creating { since: Timestamp::now() }).await?;
    let error = match session.create_user(name).await {
        Ok(user) => {
            tracing::info!("created the user {name} on {server}");
            note(pass, server, Origin::of(&user)).await?;
            return Ok(user);
        }
        Err(error) => error,
    };
    let is_taken = error.says(&["already exists", "UNIQUE constraint", "duplicate key"]);
    let is_invalid = !is_taken && error.says(&["username", "user name", "hostname"]);
    // Any other failure may have come after the user was made.
    if is_taken || is_invalid {
        note(pass, server, Origin::Other).await?;
    }
    Err(match is_invalid {
        true => {
            Problem::stalled(Trouble::InvalidName, format!("{error}. Create this object under another name."))
        }
        false => error.into(),
    })
}

async fn delete_if_ours(pass: &mut Pass, name: &str) -> Result<(), Problem> {
    let Some(Record { server, origin }) =
        pass.record().filter(|record: &Record| record.origin != Origin::Other)
    else {
        return Ok(());
    };
    let Some(mut session) = Session::unless_gone(pass, &server).await? else { return Ok(()) };
    let users = session.users().await?;
    let Some(user) = users.iter().find(|user| user.is_local(name) && origin.covers(user)) else {
        return Ok(());
    };
    if session.version.minor() == KEY_WIPING_MINOR {
        let message = format!(
            "The user is not deleted, as Headscale {} would delete every user's pre-auth keys \
             with it. Upgrade {server} to 0.29.",
            session.version
        );
        return Err(Problem::waiting(Trouble::DeletionUnsafe, message));
    }
    let nodes = session.nodes().await?;
    let count =
        nodes.iter().filter(|node| matches!(&node.user, Some(Owner::User { id }) if *id == user.id)).count();
    let what = match count {
        0 => match session.delete_user(user).await {
            // A tagged node is listed without the user whose key it joined with.
            Err(error) if error.says(&["not empty"]) => "nodes".to_owned(),
            result => return Ok(result.inspect(|()| tracing::info!("deleted the user {name} on {server}"))?),
        },
        1 => "1 node".to_owned(),
        _ => format!("{count} nodes"),
    };
    pass.again_within(NODES_POLL);
    let message = format!("The user still has {what} on {server}, and is deleted only once it has none.");
    Err(Problem::waiting(Trouble::UserHasNodes, message))
}
