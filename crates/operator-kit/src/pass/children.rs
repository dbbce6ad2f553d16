//! Applying the wanted children, and pruning the rest.

use super::{Namespaced, Pass, fields, ownership::Tie};
use crate::{
    Cause, Problem, Reason,
    controller::{Target, Verified},
    names,
};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, ObjectMeta, Patch, PatchParams, Preconditions},
};
use serde_json::json;

/// An object that lives and dies with the one being reconciled. For a claim, see [`Pass::keep`].
#[derive(Clone, Debug)]
pub struct Child {
    resource: ApiResource,
    object: DynamicObject,
}

impl Child {
    pub fn new<K: Namespaced>(object: &K) -> Result<Self, Problem> {
        let object = serde_json::from_value(serde_json::to_value(object)?)?;
        Ok(Self { resource: ApiResource::erase::<K>(&()), object })
    }

    pub fn object(&self) -> &DynamicObject {
        &self.object
    }

    fn is_pod_input(&self) -> bool {
        ["ConfigMap", "Secret"].contains(&&*self.resource.kind)
    }

    fn makes_pods(&self) -> bool {
        self.object.data.pointer("/spec/template").is_some()
    }
}

struct Write {
    object: DynamicObject,
    digest: String,
}

impl Pass {
    /// Makes `children`, in their order, the whole set of this object's children. Returns whether that
    /// took a write.
    pub async fn apply(&mut self, children: Vec<Child>) -> Result<bool, Problem> {
        let targets = children.iter().map(|child| self.target(&child.resource, &child.object.name_any()));
        let wanted = targets.collect::<Result<Vec<_>, _>>()?;
        let (mut wrote, mut rehearsed) = (false, false);
        let mut rest = wanted.iter().zip(&children);
        while let Some((target, child)) = rest.next() {
            let Some(write) = self.inspect(target, child).await? else { continue };
            // A running pod must not be left with the files of a successor that will be refused.
            if child.is_pod_input() && write.object.metadata.uid.is_some() && !rehearsed {
                for (_, child) in rest.clone().filter(|(_, child)| child.makes_pods()) {
                    self.rehearse(child).await?;
                }
                rehearsed = true;
            }
            self.commit(target, write).await?;
            wrote = true;
        }
        let unwanted: Vec<_> = {
            let ledger = self.kind.ledger.lock();
            let is_wanted = |target: &Target| wanted.contains(target) || self.spared.contains(target);
            ledger.owned(&self.key).into_iter().filter(|target| !is_wanted(target)).cloned().collect()
        };
        for target in unwanted {
            wrote |= self.prune(&target).await?;
        }
        Ok(wrote)
    }

    /// Keeps [`Pass::apply`] from pruning a child that is made by [`Pass::put`], or cannot be planned now.
    pub fn spare<K: Namespaced>(&mut self, name: &str) -> Result<(), Problem> {
        self.spared.push(self.target(&ApiResource::erase::<K>(&()), name)?);
        Ok(())
    }

    /// Reads a child whose content cannot be planned, such as a Secret with a generated key.
    pub async fn child<K: Namespaced>(&self, name: &str) -> Result<Option<K>, Problem> {
        match self.get::<K>(name).await? {
            Some(stranger) if !self.is_ours(stranger.meta()) => {
                Err(self.name_taken(&self.target(&ApiResource::erase::<K>(&()), name)?))
            }
            found => Ok(found),
        }
    }

    /// Applies one child, and prunes nothing.
    pub async fn put(&self, child: &Child) -> Result<(), Problem> {
        let target = self.target(&child.resource, &child.object.name_any())?;
        match self.inspect(&target, child).await? {
            Some(write) => self.commit(&target, write).await,
            None => Ok(()),
        }
    }

    /// Finds out whether a child would be admitted, before something is done that depends on that.
    pub async fn rehearse(&self, child: &Child) -> Result<(), Problem> {
        let target = self.target(&child.resource, &child.object.name_any())?;
        if let Some(write) = self.inspect(&target, child).await? {
            self.send(&target, &write, PatchParams::apply(self.kind.operator).dry_run()).await?;
        }
        Ok(())
    }

    /// Deletes a child that [`Pass::apply`] cannot know of, as an upstream operator made it.
    pub async fn remove<K: Namespaced>(&mut self, name: &str) -> Result<(), Problem> {
        self.prune(&self.target(&ApiResource::erase::<K>(&()), name)?).await.map(drop)
    }

    /// Deletes a pod of one of the children, and no successor of the same name.
    pub async fn stop_pod(&self, pod: &Pod, grace_seconds: Option<u32>) -> Result<(), Problem> {
        let target = self.target(&ApiResource::erase::<Pod>(&()), &pod.name_any())?;
        let params = DeleteParams { grace_period_seconds: grace_seconds, ..DeleteParams::default() };
        let params = params.preconditions(Preconditions { uid: pod.uid(), resource_version: None });
        let deleted = self.untyped(&target).delete_opt(&target.name, &params).await;
        deleted.map(drop).map_err(|error| self.refusal("delete", &target, &error))
    }

    /// Creates the child if there is none, and leaves an existing one for [`Pass::apply`].
    pub(crate) async fn uid_of(&self, child: &Child) -> Result<String, Problem> {
        let target = self.target(&child.resource, &child.object.name_any())?;
        let mut live = self.metadata(&target).await?;
        if live.is_none() {
            self.remember(&target, None);
            self.put(child).await?;
            live = self.metadata(&target).await?;
        }
        let message = format!("{} was deleted as soon as it was made.", self.title(&target));
        live.and_then(|live| live.uid).ok_or_else(|| Problem::Raced(Cause::new(Reason::Conflict, message)))
    }

    async fn commit(&self, target: &Target, write: Write) -> Result<(), Problem> {
        let version = self.send(target, &write, PatchParams::apply(self.kind.operator)).await?;
        tracing::info!("applied {}", self.title(target));
        self.remember(target, Some(Verified { digest: write.digest, version, written: true }));
        Ok(())
    }

    /// The write that a child needs, if any.
    async fn inspect(&self, target: &Target, child: &Child) -> Result<Option<Write>, Problem> {
        let mut object = child.object.clone();
        self.mark(&mut object.metadata);
        object.metadata.owner_references = Some(vec![self.owner.clone()]);
        let digest = names::digest(&object);
        if self.kind.ledger.lock().is_verified(&self.key, target, &digest) {
            return Ok(None);
        }
        self.remember(target, None);
        object.annotations_mut().insert(names::APPLIED.to_owned(), digest.clone());
        if let Some(live) = self.metadata(target).await? {
            let last_applied = live.annotations.as_ref().and_then(|all| all.get(names::APPLIED));
            if !self.take_over(target, &live).await?
                && last_applied == Some(&digest)
                && fields::all_managed(&live, self.kind.operator, &serde_json::to_value(&object)?)
            {
                let version = live.resource_version.unwrap_or_default();
                self.remember(target, Some(Verified { digest, version, written: false }));
                return Ok(None);
            }
            // A precondition: what is applied to must be what was just looked at.
            object.metadata.uid = live.uid;
        }
        Ok(Some(Write { object, digest }))
    }

    /// Returns the child's new version.
    async fn send(&self, target: &Target, write: &Write, params: PatchParams) -> Result<String, Problem> {
        let applied = self
            .untyped(target)
            .patch_metadata(&target.name, &params.force(), &Patch::Apply(&write.object))
            .await;
        Ok(applied
            .map_err(|error| self.refusal("apply", target, &error))?
            .resource_version()
            .unwrap_or_default())
    }

    fn remember(&self, target: &Target, verified: Option<Verified>) {
        self.kind.ledger.lock().set_verified(&self.key, target, verified);
    }

    /// Readies an existing object for our apply, unless it is somebody else's. Returns whether that took
    /// a write.
    async fn take_over(&self, target: &Target, live: &ObjectMeta) -> Result<bool, Problem> {
        let tie = self.tie(live);
        if tie == Tie::None {
            return Err(self.name_taken(target));
        }
        if live.deletion_timestamp.is_some() {
            let message =
                format!("{} is being deleted; it will be made again once it is gone.", self.title(target));
            return Err(Problem::failed(Reason::ChildTerminating, message));
        }
        let mut changes = serde_json::Map::new();
        if let Some(entries) = fields::take_over(live, self.kind.operator, self.kind.upstream_managers) {
            changes.insert("managedFields".to_owned(), json!(entries));
        }
        if tie == Tie::Predecessor {
            let others =
                live.owner_references.iter().flatten().filter(|owner| owner.controller != Some(true));
            changes.insert(
                "ownerReferences".to_owned(),
                others.chain([&self.owner]).map(|o| json!(o)).collect(),
            );
        }
        if changes.is_empty() {
            return Ok(false);
        }
        changes.insert("resourceVersion".to_owned(), json!(live.resource_version));
        let patch = Patch::Merge(json!({"metadata": changes}));
        let patched =
            self.untyped(target).patch_metadata(&target.name, &PatchParams::default(), &patch).await;
        patched.map(|_| true).map_err(|error| self.refusal("take over", target, &error))
    }

    async fn prune(&self, target: &Target) -> Result<bool, Problem> {
        let is_child = |live: &ObjectMeta| matches!(self.tie(live), Tie::Child | Tie::Predecessor);
        let live = self.metadata(target).await?;
        let Some(live) = live.filter(|live| is_child(live) && live.deletion_timestamp.is_none()) else {
            self.remember(target, None);
            return Ok(false);
        };
        let unchanged = Preconditions { uid: live.uid, resource_version: live.resource_version };
        let deleted = self
            .untyped(target)
            .delete_opt(&target.name, &DeleteParams::background().preconditions(unchanged))
            .await;
        deleted.map_err(|error| self.refusal("delete", target, &error))?;
        self.remember(target, None);
        tracing::info!("deleted {}, which is no longer wanted", self.title(target));
        Ok(true)
    }

    async fn metadata(&self, target: &Target) -> Result<Option<ObjectMeta>, Problem> {
        let found = self.untyped(target).get_metadata_opt(&target.name).await;
        Ok(found.map_err(|error| self.refusal("read", target, &error))?.map(|object| object.metadata))
    }
}
