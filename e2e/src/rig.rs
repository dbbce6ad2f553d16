//! A namespace with an operator process of its own.

use crate::{HERE, Outside, Process, Subject, World, cluster, node, snapshot::Snapshot, within};
use anyhow::{Context, Result};
use serde_json::{Value, json};
use std::{any::Any, ops::Deref, sync::Arc, time::Duration};
use tokio::task::JoinSet;

pub struct Rig {
    pub operator: Process,
    pub outside: Option<Arc<dyn Outside>>,
    pub subject: Subject,
    /// The subject's object.
    pub id: String,
    world: World,
    _node: JoinSet<()>,
}

impl Rig {
    /// Nothing is running or created yet.
    pub async fn idle(subject: &Subject) -> Result<Self> {
        let (world, outside) = (World::new().await?, subject.operator.outside.map(|start| start()));
        for object in subject.operator.install()? {
            world.create(&object).await?;
        }
        let operator = Process::new(&subject.operator, &world.namespace, outside.clone()).await?;
        let mut node = JoinSet::new();
        if let Some(programs) = outside.clone().and_then(Outside::programs) {
            node.spawn(node::run(cluster::client(None).await?, world.namespace.clone(), programs));
        }
        let mut subject = subject.clone();
        subject.object = subject.object.to_string().replace(HERE, &world.namespace).parse()?;
        let mut rig = Self { operator, outside, id: subject.id(), subject, world, _node: node };
        if let Some(prepare) = rig.subject.operator.prepare {
            prepare(&mut rig).await?;
        }
        Ok(rig)
    }

    /// The operator runs and the given objects exist and are Ready, but not the subject's own.
    pub async fn running(subject: &Subject) -> Result<Self> {
        let mut rig = Self::idle(subject).await?;
        rig.create_given().await?;
        rig.operator.start(&[]).await?;
        crate::eventually(async || rig.operator.fetch("/readyz").await).await?;
        for id in subject.reconciled_given() {
            rig.wait_for(&id, "Ready").await?;
            rig.operator.proxy.take_log();
        }
        Ok(rig)
    }

    pub async fn settled(subject: &Subject) -> Result<Self> {
        let rig = Self::running(subject).await?;
        rig.create(&subject.object).await?;
        rig.settle().await?;
        Ok(rig)
    }

    /// Another process for the same namespace and outside service, not yet started.
    pub async fn replica(&self) -> Result<Process> {
        Process::new(&self.subject.operator, &self.namespace, self.outside.clone()).await
    }

    pub fn stand_in<T: Outside>(&self) -> &T {
        let outside = self.outside.as_deref().and_then(|outside| (outside as &dyn Any).downcast_ref());
        outside.expect("the operator has a stand-in of this type")
    }

    /// `null` if there is nothing outside.
    pub async fn outside_state(&self) -> Result<Value> {
        let Some(outside) = &self.outside else { return Ok(Value::Null) };
        outside.state().await
    }

    pub async fn create_given(&self) -> Result<()> {
        for object in &self.subject.given {
            self.create(object).await?;
        }
        Ok(())
    }

    /// Creates what the upstream operator leaves, and returns the manifest of the object itself.
    pub async fn create_upstreams(&self) -> Result<Value> {
        let (left, manager) = self.subject.left_by_upstream.as_ref().context("this kind has no upstream")?;
        let (object, children) = left.split_first().context("upstream left nothing")?;
        let owner = self.create(object).await?;
        for mut child in children.iter().cloned() {
            child["metadata"]["ownerReferences"] = json!([{
                "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner["metadata"]["name"],
                "uid": owner["metadata"]["uid"], "controller": true, "blockOwnerDeletion": true,
            }]);
            // Upstreams that have our name as their field manager use server-side apply.
            match *manager == self.subject.operator.name {
                true => self.apply_as(manager, &child).await?,
                false => self.create_as(manager, &child).await?,
            };
        }
        Ok(object.clone())
    }

    pub async fn settle(&self) -> Result<()> {
        self.wait_for(&self.id, self.subject.settled).await.map(drop)
    }

    /// The given objects may follow the subject's own, as a proxy follows its servers.
    pub(crate) async fn catch_up(&self) -> Result<()> {
        for id in self.subject.reconciled_given() {
            self.reconcile(&id).await?;
        }
        Ok(())
    }

    /// Waits until all is as in `expected`, and checks that a further pass leaves it so.
    pub(crate) async fn converge_to(&self, expected: &Snapshot) -> Result<()> {
        within(self.subject.patience, async || Snapshot::take(self).await?.must_equal(expected)).await?;
        if self.find(&self.id).await?.is_some() {
            self.reconcile(&self.id).await?;
        }
        // A pod may still be on its way, for a change of a value that snapshots leave out.
        let has_pods = self.outside.clone().and_then(Outside::programs).is_some();
        let patience = if has_pods { self.subject.patience } else { Duration::ZERO };
        within(patience, async || Snapshot::take(self).await?.must_equal(expected)).await
    }

    /// Ends a test that has passed. The namespace stays, as deleting it costs more than a test does.
    pub fn finish(mut self) -> Result<()> {
        self.world.passed = true;
        Ok(())
    }
}

impl Deref for Rig {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if !self.world.passed {
            println!("---- the operator's log\n{}", self.operator.log());
        }
    }
}
