//! Servers as the upstream operator leaves them.

use super::{SETTLED, subject};
use anyhow::Result;
use e2e::Rig;
use serde_json::{Value, json};

pub fn objects(version: &str, may_discard: bool) -> Vec<Value> {
    let labels = json!({
        "app.kubernetes.io/name": "headscale", "app.kubernetes.io/instance": "mesh",
        "app.kubernetes.io/managed-by": "headscale-operator", "app.kubernetes.io/component": "server",
    });
    let annotations = may_discard.then(|| json!({"deckhand.dev/upstream-data": "discard"}));
    let health = json!({"httpGet": {"path": "/health", "port": "server", "scheme": "HTTP"}});
    let socket = json!({"name": "run", "mountPath": "/run/headscale/socket"});
    let pod = json!({
        "containers": [
            {"name": "headscale", "image": "headscale/headscale:0.15.0", "command": ["headscale", "serve"],
                "imagePullPolicy": "Always", "livenessProbe": health, "readinessProbe": health,
                "ports": [{"name": "server", "containerPort": 8080}, {"name": "metrics",
                    "containerPort": 8081}],
                "volumeMounts": [{"name": "config", "mountPath": "/etc/headscale/", "readOnly": true},
                    {"name": "data", "mountPath": "/var/lib/headscale"}, socket]},
            {"name": "socat", "image": "alpine/socat:1.7.4.3-r0", "volumeMounts": [socket],
                "ports": [{"name": "grpc-insecure", "containerPort": 8082}]},
        ],
        "volumes": [{"name": "config", "configMap": {"name": "mesh"}}, {"name": "data",
            "emptyDir": {}}, {"name": "run", "emptyDir": {}}],
    });
    let backend = json!({"service": {"name": "mesh-grpc", "port": {"name": "server"}}});
    vec![
        json!({"kind": "Server",
            "metadata": {"name": "mesh", "finalizers": ["headscale.barpilot.io/finalizer"],
                "annotations": annotations},
            "spec": {"version": version, "host": "hs.example.com", "config": {
                "cli": {"timeout": "0s"}, "derp": {"server": {}, "update_frequency": "0s"}, "dns_config": {},
                "ephemeral_node_inactivity_timeout": "0s", "logtail": {}, "oidc": {}}}}),
        json!({"kind": "ConfigMap", "metadata": {"name": "mesh", "labels": labels},
            "data": {"config.json": "{}"}}),
        json!({"kind": "Service", "metadata": {"name": "mesh-grpc", "labels": labels},
            "spec": {"selector": labels, "ports": [
            {"name": "server", "port": 80, "targetPort": "server"},
            {"name": "grpc-insecure", "port": 8082, "targetPort": "grpc-insecure"}]}}),
        json!({"kind": "Deployment", "metadata": {"name": "mesh", "labels": labels}, "spec": {
            "replicas": 1, "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels, "annotations": {"config-version": "1"}},
                "spec": pod}}}),
        json!({"kind": "Ingress", "metadata": {"name": "mesh"}, "spec": {
            "tls": [{"hosts": ["hs.example.com"], "secretName": "mesh-certificats"}],
            "rules": [{"host": "hs.example.com",
                "http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]}}]}}),
    ]
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_pod_with_the_only_copy_of_the_data_is_left_alone_until_the_user_consents() -> Result<()> {
    let mut subject = subject();
    subject.left_by_upstream = Some((objects("0.15.0", false), "manager"));
    let mut rig = Rig::idle(&subject).await?;
    rig.create_upstreams().await?;
    rig.operator.start(&[]).await?;
    let stalled = rig.wait_for(&rig.id, "VersionTooOld").await?;
    assert!(e2e::condition(&stalled, "Remarks")["message"].to_string().contains("port 8082"));
    rig.edit(&rig.id, json!({"spec": {"version": "", "host": null}})).await?;
    rig.wait_for(&rig.id, "DataNotOnClaim").await?;
    // There is no claim that the data could have been rescued to.
    rig.annotate(&rig.id, "deckhand.dev/upstream-data", Some("rescued")).await?;
    rig.reconcile(&rig.id).await?;
    let writes = rig.operator.proxy.take_writes();
    assert!(
        writes.iter().all(|write| write.ends_with("/status") || write.ends_with("/events")),
        "{writes:?}"
    );

    rig.annotate(&rig.id, "deckhand.dev/upstream-data", Some("discard")).await?;
    rig.wait_for(&rig.id, SETTLED).await?;
    assert_eq!(rig.find("Ingress/mesh").await?, None);
    assert!(!rig.get("Service/mesh-grpc").await?["spec"].to_string().contains("grpc-insecure"));
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn rescued_data_is_used_at_the_release_that_the_user_names() -> Result<()> {
    let mut subject = subject();
    subject.left_by_upstream = Some((objects("0.15.0", false), "manager"));
    let mut rig = Rig::idle(&subject).await?;
    rig.create_upstreams().await?;
    rig.create(&super::storage::claim("rescue")).await?;
    rig.operator.start(&[]).await?;
    rig.edit(&rig.id, json!({"spec": {"version": "0.23.0", "storage": {"existingClaim": "rescue"}}})).await?;
    rig.wait_for(&rig.id, "DataNotOnClaim").await?;
    rig.edit(&rig.id, json!({"spec": {"version": "0.29.2"}})).await?;
    rig.annotate(&rig.id, "deckhand.dev/upstream-data", Some("rescued")).await?;
    rig.wait_for(&rig.id, "RescueSkipsReleases").await?;
    rig.edit(&rig.id, json!({"spec": {"version": "0.23.0"}})).await?;
    assert_eq!(rig.wait_for(&rig.id, SETTLED).await?["status"]["claimName"], "rescue");
    let volumes = rig.get("Deployment/mesh").await?["spec"]["template"]["spec"]["volumes"].take();
    assert_eq!(volumes[1], json!({"name": "data", "persistentVolumeClaim": {"claimName": "rescue"}}));
    rig.edit(&rig.id, json!({"spec": {"version": "0.29.2"}})).await?;
    assert_eq!(rig.wait_for(&rig.id, SETTLED).await?["status"]["version"], "0.23.0");
    rig.finish()
}
