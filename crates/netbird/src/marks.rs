//! Telling what an object made in NetBird from what people, other namespaces and other clusters made.

use crate::{
    account::{Account, Session},
    api::Entity,
};
use kube::{Resource, ResourceExt};
use operator_kit::{Pass, Problem};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

#[derive(Serialize, Deserialize)]
struct Placed<T> {
    /// The account is one for all namespaces, so a copy in another must have no claim.
    namespace: String,
    #[serde(flatten)]
    content: T,
}

pub fn load<T: DeserializeOwned>(pass: &Pass) -> Option<T> {
    pass.record::<Placed<T>>()
        .filter(|placed| placed.namespace == pass.namespace())
        .map(|placed| placed.content)
}

/// Writes only if that changes something.
pub async fn store<T: Serialize + DeserializeOwned + PartialEq>(
    pass: &mut Pass,
    content: &T,
) -> Result<(), Problem> {
    if load::<T>(pass).as_ref() == Some(content) {
        return Ok(());
    }
    pass.set_record(&Placed { namespace: pass.namespace().to_owned(), content }).await
}

/// Unique, and no secret.
pub fn new_mark() -> String {
    format!("{:012x}", fastrand::u64(..1 << 48))
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Marked {
    mark: String,
}

/// The description for something whose name is not unique, recorded before anything is made with it. It names
/// the object, so a forged record cannot claim what another made.
pub async fn claim_description<K: Resource<DynamicType = ()>>(
    pass: &mut Pass,
    object: &K,
) -> Result<String, Problem> {
    let marked = load(pass).unwrap_or_else(|| Marked { mark: new_mark() });
    store(pass, &marked).await?;
    Ok(describe(pass, object, &marked))
}

fn describe<K: Resource<DynamicType = ()>>(pass: &Pass, object: &K, marked: &Marked) -> String {
    format!(
        "Managed by the Kubernetes {} {}/{} [{}]",
        K::kind(&()),
        pass.namespace(),
        object.name_any(),
        marked.mark
    )
}

/// Finds the one that is the object's, preferring `id`, and deletes any twin that a slow reply caused.
pub async fn only_one<T: Entity>(
    session: &Session<'_>,
    parent: &str,
    id: Option<&str>,
    is_marked: impl Fn(&T) -> bool,
    is_as_wanted: impl Fn(&T) -> bool,
) -> Result<Option<T>, Problem> {
    let is_ours = |item: &T| Some(item.id()) == id || is_marked(item);
    let is_settled = |found: &[T]| matches!(found, [one] if is_as_wanted(one));
    let mut found = session.observe(parent, is_ours, is_settled).await?;
    found.sort_by_key(|item| Some(item.id()) != id);
    for twin in found.iter().skip(1) {
        session.within::<T>(parent).delete(twin.id()).await?;
    }
    Ok(found.into_iter().next())
}

/// Deletes what has the object's description, or this ID.
pub async fn delete_all<K: Resource<DynamicType = ()>, T: Entity>(
    account: &Account,
    pass: &Pass,
    object: &K,
    id: Option<&str>,
    description_of: fn(&T) -> &String,
) -> Result<(), Problem> {
    let (session, description) =
        (account.session(pass), load(pass).map(|marked| describe(pass, object, &marked)));
    if id.is_none() && description.is_none() {
        return Ok(());
    }
    let is_ours = |item: &T| Some(item.id()) == id || Some(description_of(item)) == description.as_ref();
    for item in session.afresh("", is_ours).await? {
        session.all::<T>().delete(item.id()).await?;
    }
    Ok(())
}
