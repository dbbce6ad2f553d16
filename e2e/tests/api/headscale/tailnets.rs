//! The stand-in for Headscale, and for the helper beside it, in pods that no kubelet runs.

use axum::Router;
use e2e::{Outside, PodState, Programs, Rig};
use futures::future::{self, BoxFuture};
use headscale_stand_in::{Database, Instance, Storage};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

#[derive(Default)]
pub struct Tailnets {
    volumes: Mutex<BTreeMap<String, Arc<Volume>>>,
    pods: Mutex<BTreeMap<String, Process>>,
    /// Pods whose image or arguments contain one of these get no further than this.
    pub stuck: Mutex<Vec<(&'static str, PodState)>>,
}

#[derive(Default)]
pub struct Volume {
    pub database: Mutex<Database>,
    pub backups: Mutex<BTreeMap<String, Database>>,
}

#[derive(Clone)]
enum Process {
    Server(Instance),
    Ended(Result<(), String>),
}

pub fn start() -> Arc<dyn Outside> {
    Arc::new(Tailnets::default())
}

/// Reads or changes the database of the Server `mesh`, as a person or a client might.
pub fn database<T>(rig: &Rig, work: impl FnOnce(&mut Database) -> T) -> T {
    work(&mut rig.stand_in::<Tailnets>().volume("mesh-data").database.lock())
}

impl Storage for Volume {
    fn change(&self, change: &mut dyn FnMut(&mut Database)) {
        change(&mut self.database.lock());
    }
}

impl Tailnets {
    pub fn volume(&self, claim: &str) -> Arc<Volume> {
        self.volumes.lock().entry(claim.to_owned()).or_default().clone()
    }

    fn launch(&self, claim: &str, pod: &Value, container: &Value) -> Process {
        let volume = self.volume(claim);
        let backup = container["args"][2].as_str().unwrap_or_default().to_owned();
        match container["args"][1].as_str() {
            Some("backup") => {
                volume.backups.lock().entry(backup).or_insert_with(|| volume.database.lock().clone());
            }
            Some("restore") => *volume.database.lock() = volume.backups.lock()[&backup].clone(),
            _ => {
                let minor =
                    container["image"].as_str().and_then(|image| image.rsplit('.').nth(1)?.parse().ok());
                let policy_in_database =
                    pod["metadata"]["annotations"]["deckhand.dev/headscale-policy"] == "true";
                let instance =
                    Instance { minor: minor.unwrap_or_default(), policy_in_database, storage: volume };
                return instance
                    .start()
                    .map_or_else(|why| Process::Ended(Err(why)), |()| Process::Server(instance));
            }
        }
        Process::Ended(Ok(()))
    }

    fn server(&self, pod: &str) -> Option<Instance> {
        let Process::Server(instance) = self.pods.lock().get(pod)?.clone() else { return None };
        Some(instance)
    }
}

impl Programs for Tailnets {
    fn probe(&self, pod: &Value) -> PodState {
        let spec = &pod["spec"];
        let container = spec.pointer("/initContainers/0").unwrap_or(&spec["containers"][0]);
        let mut volumes = spec["volumes"].as_array().into_iter().flatten();
        let claim = volumes.find_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str());
        let Some(claim) = claim.filter(|_| container["name"] != "other") else { return PodState::Pending };
        let what = json!([container["image"], container["args"]]).to_string();
        if let Some((_, state)) = self.stuck.lock().iter().find(|(part, _)| what.contains(part)) {
            return state.clone();
        }
        let name = pod["metadata"]["name"].as_str().unwrap_or_default();
        let process = self
            .pods
            .lock()
            .entry(name.to_owned())
            .or_insert_with(|| self.launch(claim, pod, container))
            .clone();
        match process {
            Process::Ended(result) => {
                result.map_or_else(PodState::Crashed, |()| PodState::Running { ready: true })
            }
            Process::Server(_) => {
                let probe = serde_json::from_value::<Vec<String>>(
                    container["startupProbe"]["exec"]["command"].clone(),
                );
                PodState::Running {
                    ready: probe.ok().is_none_or(|command| self.exec(name, &command).is_ok()),
                }
            }
        }
    }

    fn exec(&self, pod: &str, command: &[String]) -> Result<String, String> {
        self.server(pod).ok_or("no server runs there")?.command(&command[1..])
    }

    fn listener(&self, pod: &str) -> Option<Router> {
        self.server(pod).map(|instance| instance.router())
    }
}

/// Leaves out a key that a crash left behind if nobody has it and it runs out within minutes.
pub fn lasting_api_keys(database: &Database) -> Vec<String> {
    let soon = Timestamp::now() + SignedDuration::from_mins(2);
    database.api_keys.iter().filter(|key| key.expiration > soon).map(|key| key.key.clone()).collect()
}

impl Outside for Tailnets {
    fn programs(self: Arc<Self>) -> Option<Arc<dyn Programs>> {
        Some(self)
    }

    fn state(&self) -> BoxFuture<'_, anyhow::Result<Value>> {
        let describe = |volume: &Volume| {
            let backups: Vec<_> = volume.backups.lock().values().map(|backup| backup.minor).collect();
            let database = volume.database.lock();
            let keys = database.pre_auth_keys.iter().filter(|key| key.is_usable()).map(|key| {
                let user = database.users.iter().find(|user| user.id == key.user).map(|user| &user.name);
                json!({"user": user, "reusable": key.reusable, "ephemeral": key.ephemeral, "tags": key.tags})
            });
            json!({
                "minor": database.minor, "backups": backups, "apiKeys": lasting_api_keys(&database).len(),
                "users": database.users.iter().map(|user| &user.name).collect::<BTreeSet<_>>(),
                    "keys": keys.collect::<Value>(),
                "policy": database.policies.last(), "inForce": database.policy_in_force,
            })
        };
        Box::pin(future::ok(
            self.volumes.lock().iter().map(|(claim, volume)| (claim.clone(), describe(volume))).collect(),
        ))
    }
}
