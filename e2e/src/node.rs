//! Stands in for a kubelet where there is none, so that faults can be swept over kinds that need a pod.
//!
//! It reports pods' status to the real API server, whose controllers do the rest, and answers `exec` and
//! `portforward` in its place.

use anyhow::{Context, Result};
use axum::{
    Router,
    extract::ws::{Message, WebSocket},
};
use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, Patch, PatchParams},
    runtime::{
        WatchStreamExt,
        watcher::{self, Event, watcher},
    },
};
use serde_json::{Value, json};
use std::{collections::HashMap, pin::pin, sync::Arc, time::Duration};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

const PROBE_PERIOD: Duration = Duration::from_millis(100);

/// What runs in the pods.
pub trait Programs: Send + Sync {
    /// Asked again and again. The first time starts the pod.
    fn probe(&self, pod: &Value) -> PodState;

    fn exec(&self, _pod: &str, _command: &[String]) -> Result<String, String> {
        Err("nothing runs there".to_owned())
    }

    /// `None` if nothing listens.
    fn listener(&self, _pod: &str) -> Option<Router> {
        None
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PodState {
    Pending,
    /// Its init containers have ended well, and the others run.
    Running {
        ready: bool,
    },
    /// Its first container, which may be an init container, has exited with these last words.
    Crashed(String),
    ImageMissing,
}

pub(crate) async fn run(client: Client, namespace: String, programs: Arc<dyn Programs>) {
    let resource = ApiResource::erase::<Pod>(&());
    let api = Api::<DynamicObject>::namespaced_with(client, &namespace, &resource);
    let mut events = pin!(watcher(api.clone(), watcher::Config::default()).default_backoff());
    let (mut pods, mut reported, mut period) =
        (HashMap::new(), HashMap::new(), tokio::time::interval(PROBE_PERIOD));
    loop {
        tokio::select! {
            Some(Ok(event)) = events.next() => match event {
                Event::Apply(pod) | Event::InitApply(pod) => drop(pods.insert(pod.name_any(), json!(pod))),
                Event::Delete(pod) => drop(pods.remove(&pod.name_any())),
                Event::Init => pods.clear(),
                Event::InitDone => {}
            },
            _ = period.tick() => {}
        }
        for (name, pod) in &pods {
            let state = programs.probe(pod);
            // A StatefulSet's next pod has the same name.
            let uid = pod["metadata"]["uid"].to_string();
            if reported.get(&uid) != Some(&state) {
                let patch = Patch::Merge(
                    json!({"metadata": {"uid": pod["metadata"]["uid"]}, "status": status(&pod["spec"], &state)}),
                );
                if api.patch_status(name, &PatchParams::default(), &patch).await.is_ok() {
                    reported.insert(uid, state);
                }
            }
        }
    }
}

fn status(spec: &Value, state: &PodState) -> Value {
    let is_ready = *state == PodState::Running { ready: true };
    let has_init = spec["initContainers"][0].is_object();
    let statuses = |list: &str| -> Value {
        let is_init = list == "initContainers";
        let describe = |(index, container): (usize, &Value)| {
            let is_first = index == 0 && is_init == has_init;
            let state = match state {
                PodState::Running { .. } if is_init => json!({"terminated": {"exitCode": 0}}),
                PodState::Running { .. } => json!({"running": {}}),
                PodState::Crashed(words) if is_first => {
                    json!({"terminated": {"exitCode": 1, "message": words}})
                }
                PodState::ImageMissing if is_first => json!({"waiting": {"reason": "ErrImagePull"}}),
                _ => json!({"waiting": {"reason": "PodInitializing"}}),
            };
            json!({"name": container["name"], "image": container["image"], "imageID": "", "restartCount": 0,
                "containerID": state["waiting"].is_null().then_some("stand-in://1"),
                "ready": is_ready || state["terminated"]["exitCode"] == 0, "state": state})
        };
        spec[list].as_array().into_iter().flatten().enumerate().map(describe).collect()
    };
    let serves = is_ready && spec["readinessGates"].is_null();
    json!({"phase": "Running", "initContainerStatuses": statuses("initContainers"),
        "containerStatuses": statuses("containers"),
        "conditions": [{"type": "Ready", "status": if serves { "True" } else { "False" }}]})
}

/// Each message starts with the number of its channel.
async fn send(socket: &mut WebSocket, channel: u8, bytes: &[u8]) -> Result<()> {
    Ok(socket.send(Message::binary([&[channel], bytes].concat())).await?)
}

pub(crate) async fn tell_result(mut socket: WebSocket, result: Result<String, String>) -> Result<()> {
    let (channel, text, status) = match &result {
        Ok(output) => (1, output, "Success"),
        Err(error) => (2, error, "Failure"),
    };
    send(&mut socket, channel, format!("{text}\n").as_bytes()).await?;
    send(&mut socket, 3, json!({"status": status}).to_string().as_bytes()).await?;
    Ok(socket.send(Message::Close(None)).await?)
}

pub(crate) async fn forward(mut socket: WebSocket, port: u16, router: Option<Router>) -> Result<()> {
    for channel in [0, 1] {
        send(&mut socket, channel, &port.to_le_bytes()).await?;
    }
    if let Some(router) = router {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let stream = TcpStream::connect(listener.local_addr()?).await?;
        tokio::select! {
            served = axum::serve(listener, router).into_future() => served?,
            carried = carry(&mut socket, stream) => carried?,
        }
    }
    Ok(socket.send(Message::Close(None)).await?)
}

async fn carry(socket: &mut WebSocket, mut stream: TcpStream) -> Result<()> {
    let mut buffer = vec![0; 1 << 16];
    loop {
        tokio::select! {
            message = socket.recv() => match message.context("the tunnel broke")?? {
                Message::Binary(bytes) => stream.write_all(&bytes[1..]).await?,
                _ => return Ok(()),
            },
            count = stream.read(&mut buffer) => match count? {
                0 => return Ok(()),
                count => send(socket, 0, &buffer[..count]).await?,
            },
        }
    }
}
