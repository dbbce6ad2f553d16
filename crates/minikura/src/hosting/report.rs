//! What a server or a proxy shows of its game.

use super::{Probing, Workload, service::endpoint};
use crate::{Settings, ping, reason::Reason};
use crd_types::minikura::GameStatus;
use k8s_openapi::{
    api::core::v1::{Pod, Service},
    apimachinery::pkg::apis::meta::v1::Time,
    jiff::{SignedDuration, Timestamp},
};
use kube::ResourceExt;
use operator_kit::{Cause, Pass, Problem, Progress, Reason as KitReason, metrics::Gauge};
use std::{net::SocketAddr, time::Duration};

const PING_PERIOD: Duration = Duration::from_secs(30);
/// Each write of the status wakes all who watch the object, so joins and leaves are bundled.
const COUNT_PERIOD: SignedDuration = SignedDuration::from_mins(1);

static ONLINE: Gauge = Gauge { name: "deckhand_minikura_players_online", help: "Players who are on it." };
static CAPACITY: Gauge = Gauge { name: "deckhand_minikura_players_max", help: "Players who may be on it." };
static VERSION: Gauge =
    Gauge { name: "deckhand_minikura_game_info", help: "1, with the version that the game reports." };
static ANSWERS: Gauge =
    Gauge { name: "deckhand_minikura_ping_success", help: "Whether it answered the operator's ping." };

#[derive(Clone, Copy, strum::Display)]
enum Phase {
    Running,
    Pending,
    Stopped,
    Failed,
}

/// What runs, and how to ask it.
pub struct Sighting<'a> {
    pub workload: &'a Workload,
    pub service: &'a str,
    pub port: i32,
    pub probing: Probing,
    pub is_running: bool,
}

impl Sighting<'_> {
    /// It is told however the rest of the pass went, as a server may run on with a spec that is refused.
    pub async fn describe(
        &self,
        pass: &mut Pass,
        settings: &Settings,
        status: &mut GameStatus,
    ) -> Result<(), Problem> {
        let (pods, ready) = (self.workload.pods(), self.workload.ready_pods().next());
        let service =
            pass.get::<Service>(self.service).await?.filter(|service| pass.is_ours(&service.metadata));
        status.endpoint =
            service.and_then(|service| endpoint(&service, ready.or(pods.first()), &settings.cluster_domain));
        status.replicas = pods.len().try_into().ok();
        status.ready_replicas = self.workload.ready_pods().count().try_into().ok();

        let address = ready.and_then(|pod| self.address(pod)).filter(|_| self.probing != Probing::Connect);
        let mut reply = None;
        if let Some(address) = address {
            pass.again_within(PING_PERIOD);
            let answer = ping::ping(address, self.probing == Probing::PingWithProxyHeader).await;
            reply = answer.inspect_err(|error| tracing::debug!("no answer to a ping: {error}")).ok();
            if reply.is_none() {
                pass.notes.remark("The operator's own ping gets no answer, so players are not counted. A NetworkPolicy may be in the way.");
            }
        }
        pass.gauge(&ANSWERS, &[], u8::from(reply.is_some()).into());
        let reply = reply.unwrap_or_default();
        for (gauge, count) in [(&ONLINE, reply.online), (&CAPACITY, reply.max)] {
            count.into_iter().for_each(|count| pass.gauge(gauge, &[], count as f64));
        }
        if let Some(version) = reply.version {
            pass.gauge(&VERSION, &[("version", &version)], 1.0);
            status.version = Some(version);
        }
        count_players(status, reply.online, Timestamp::now());
        Ok(())
    }

    pub fn progress(&self, ready: String) -> Result<Progress, Problem> {
        let pods = self.workload.pods();
        if !self.is_running && pods.is_empty() {
            return Ok(Progress::Stopped("It is stopped, as spec.running is false.".to_owned()));
        }
        let is_booting = |pod: &&Pod| {
            let mut containers =
                pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
            pod.metadata.deletion_timestamp.is_none()
                && containers
                    .any(|it| !it.ready && it.state.as_ref().is_some_and(|state| state.running.is_some()))
        };
        let underway =
            |reason: &'static str, message: String| Ok(Progress::Underway(Cause::new(reason, message)));
        match (self.workload.progress(ready), pods.iter().find(is_booting)) {
            _ if !self.is_running => {
                underway(KitReason::RollingOut.into(), "Waiting for the server to save and stop.".to_owned())
            }
            (Ok(Progress::Underway(_)), Some(pod)) => underway(
                Reason::Starting.into(),
                format!(
                    "Pod {} answers no ping yet. A first start can take ten minutes; its log tells more.",
                    pod.name_any()
                ),
            ),
            (progress, _) => progress,
        }
    }

    fn address(&self, pod: &Pod) -> Option<SocketAddr> {
        Some(SocketAddr::new(pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok()?, self.port.try_into().ok()?))
    }
}

fn count_players(status: &mut GameStatus, online: Option<i64>, now: Timestamp) {
    let is_recent =
        status.players_counted_at.as_ref().is_some_and(|at| at.0.duration_until(now).abs() < COUNT_PERIOD);
    if online != status.players_online && !(is_recent && online.is_some()) {
        (status.players_online, status.players_counted_at) = (online, online.map(|_| Time(now)));
    }
}

/// Fills in the fields by which upstream tells the outcome.
pub fn conclude(
    pass: &Pass,
    status: &mut GameStatus,
    outcome: Result<Progress, Problem>,
) -> Result<Progress, Problem> {
    let has_crashed = |cause: &Cause| cause.is(KitReason::Crashing) || cause.is(KitReason::OutOfMemory);
    let (phase, cause) = match &outcome {
        Err(Problem::Raced(_)) => return outcome,
        Err(Problem::Stalled(cause) | Problem::Failed(cause)) => (Phase::Failed, Some(cause)),
        Ok(Progress::Stopped(_)) => (Phase::Stopped, None),
        _ if status.ready_replicas > Some(0) => (Phase::Running, None),
        Err(Problem::Waiting(cause)) if has_crashed(cause) => (Phase::Failed, Some(cause)),
        _ => (Phase::Pending, None),
    };
    (status.phase, status.message) =
        (Some(phase.to_string()), cause.map(|cause| pass.redact(&cause.message)));
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_count_changes_at_most_once_a_minute_and_is_never_stale_for_a_silent_server() {
        let mut status = GameStatus::default();
        for (second, online, shown) in [
            (0, Some(0), Some(0)),
            (30, Some(1), Some(0)),
            (60, Some(2), Some(2)),
            (61, None, None),
            (62, Some(5), Some(5)),
        ] {
            count_players(&mut status, online, Timestamp::from_second(second).unwrap());
            assert_eq!(status.players_online, shown, "at {second}");
        }
    }
}
