//! Health by kstatus rules, except that a Job must have completed and a failed Pod has failed.
//!
//! Only conditions' reasons are passed on, as their messages may quote the object.

use crate::tracker::Kind;
use operator_kit::clip;
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    Healthy,
    Progressing(String),
    Failed(String),
}

struct Object<'a>(&'a Value);

impl Health {
    pub fn of(kind: &Kind, object: &Value) -> Self {
        let (it, metadata) = (Object(object), &object["metadata"]);
        let observed = object["status"]["observedGeneration"].as_i64();
        let is_workload = kind.group == "apps" && kind.name != "ControllerRevision";
        if metadata["deletionTimestamp"].is_string() {
            return waits("it is being deleted");
        }
        if observed.map_or(is_workload, |observed| Some(observed) < metadata["generation"].as_i64()) {
            return waits("its controller has not seen the latest change");
        }
        if let Some(reason) = it.reason("Reconciling", "True") {
            return Self::Progressing(reason);
        }
        if let Some(reason) = it.reason("Stalled", "True") {
            return Self::Failed(reason);
        }
        let replicas = object["spec"]["replicas"].as_i64().unwrap_or(1);
        match (&*kind.group, &*kind.name) {
            ("apps", "Deployment") => match it.reason("Progressing", "False") {
                Some(reason) => Self::Failed(reason),
                None => {
                    it.pods(replicas, "replicas", &["updatedReplicas", "readyReplicas", "availableReplicas"])
                }
            },
            ("apps", "ReplicaSet") => it.pods(replicas, "replicas", &["readyReplicas", "availableReplicas"]),
            ("apps", "DaemonSet") => it.pods(
                it.count("desiredNumberScheduled"),
                "currentNumberScheduled",
                &["updatedNumberScheduled", "numberReady", "numberAvailable"],
            ),
            ("apps", "StatefulSet") => it.stateful_set(replicas),
            ("batch", "Job") => match (it.reason("Failed", "True"), it.reason("Complete", "True")) {
                (Some(reason), _) => Self::Failed(reason),
                (_, Some(_)) => Self::Healthy,
                _ => waits("it has not completed"),
            },
            ("", "Pod") => it.pod(),
            ("", "PersistentVolumeClaim") if object["status"]["phase"] != "Bound" => waits("it is not bound"),
            ("apiextensions.k8s.io", "CustomResourceDefinition") => match it.reason("NamesAccepted", "False")
            {
                Some(reason) => Self::Failed(reason),
                None if it.reason("Established", "True").is_none() => waits("it is not established"),
                None => Self::Healthy,
            },
            _ => it
                .reason("Ready", "False")
                .or(it.reason("Ready", "Unknown"))
                .map_or(Self::Healthy, Self::Progressing),
        }
    }
}

fn waits(why: &str) -> Health {
    Health::Progressing(why.to_owned())
}

impl Object<'_> {
    fn reason(&self, type_: &str, status: &str) -> Option<String> {
        let mut conditions = self.0["status"]["conditions"].as_array()?.iter();
        let found =
            conditions.find(|condition| condition["type"] == type_ && condition["status"] == status)?;
        let reason = found["reason"].as_str().map(|reason| format!(" ({})", clip(reason, 80)));
        Some(format!("its condition {type_} is {status}{}", reason.unwrap_or_default()))
    }

    fn count(&self, field: &str) -> i64 {
        self.0["status"][field].as_i64().unwrap_or_default()
    }

    fn pods(&self, wanted: i64, all: &str, done: &[&str]) -> Health {
        match done.iter().map(|field| self.count(field)).min().unwrap_or_default() {
            done if done < wanted => {
                Health::Progressing(format!("{done} of {wanted} pods are up to date and ready"))
            }
            _ if self.count(all) > wanted => {
                waits("new pods are not ready, or old ones have not stopped; see its pods")
            }
            _ => Health::Healthy,
        }
    }

    fn stateful_set(&self, replicas: i64) -> Health {
        let strategy = &self.0["spec"]["updateStrategy"];
        let held_back = strategy["rollingUpdate"]["partition"].as_i64().unwrap_or_default();
        match self.pods(replicas, "replicas", &["readyReplicas"]) {
            _ if strategy["type"] == "OnDelete" => Health::Healthy,
            Health::Healthy if self.count("updatedReplicas") < replicas.saturating_sub(held_back) => {
                waits("its pods are being updated")
            }
            health => health,
        }
    }

    fn pod(&self) -> Health {
        let mut containers = self.0["status"]["containerStatuses"].as_array().into_iter().flatten();
        match self.0["status"]["phase"].as_str() {
            Some("Succeeded") => Health::Healthy,
            Some("Failed") => Health::Failed("it has failed".to_owned()),
            _ if containers
                .any(|container| container["state"]["waiting"]["reason"] == "CrashLoopBackOff") =>
            {
                Health::Failed("a container keeps crashing".to_owned())
            }
            _ if self.reason("Ready", "True").is_some() => Health::Healthy,
            _ => self
                .reason("PodScheduled", "False")
                .map_or_else(|| waits("it is not ready"), Health::Progressing),
        }
    }
}
