//! Gauges about a tailnet.

use crate::api::Client;
use k8s_openapi::jiff::Timestamp;
use operator_kit::{Pass, Problem, metrics::Gauge};

static USERS: Gauge = Gauge { name: "deckhand_headscale_users", help: "Users of a Server." };
static NODES: Gauge = Gauge { name: "deckhand_headscale_nodes", help: "Nodes of a Server." };
static ONLINE: Gauge =
    Gauge { name: "deckhand_headscale_nodes_online", help: "Nodes that are connected to a Server." };
static NODE_EXPIRY: Gauge = Gauge {
    name: "deckhand_headscale_next_node_expiry_timestamp_seconds",
    help: "When the next node's key expires, if any will.",
};

/// What the validity of a policy can depend on.
#[derive(Debug, serde::Serialize)]
pub struct Census {
    user_ids: Vec<String>,
    nodes: usize,
}

pub async fn take(pass: &mut Pass, client: &mut Client) -> Result<Census, Problem> {
    let (users, nodes, now) = (client.users().await?, client.nodes().await?, Timestamp::now());
    pass.gauge(&USERS, &[], users.len() as f64);
    pass.gauge(&NODES, &[], nodes.len() as f64);
    pass.gauge(&ONLINE, &[], nodes.iter().filter(|node| node.online).count() as f64);
    if let Some(next) = nodes.iter().filter_map(|node| node.expiry).filter(|expiry| *expiry > now).min() {
        pass.gauge(&NODE_EXPIRY, &[], next.as_second() as f64);
    }
    Ok(Census { user_ids: users.into_iter().map(|user| user.id).collect(), nodes: nodes.len() })
}
