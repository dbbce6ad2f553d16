//! With a second real API server: as a spoke, and as a hub whose CRDs can be deleted.

use super::*;
use e2e::{kubectl, plain_client, second_kubeconfig};
use kube::{Client, client::Body};
use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

const EDGE: &str = "Secret/edge";

fn on_edge(manifest: &Value) -> Value {
    entry_with(manifest, json!({"cluster": "edge"}))
}

fn in_second(arguments: &[&str], input: &str) -> Result<String> {
    kubectl(&[&["--kubeconfig", &second_kubeconfig()?.to_string_lossy()], arguments].concat(), input)
}

/// As `vela cluster join` writes it.
fn credentials() -> Result<Value> {
    let config: Value = in_second(&["config", "view", "--flatten", "--output=json"], "")?.parse()?;
    let (cluster, user) = (&config["clusters"][0]["cluster"], &config["users"][0]["user"]);
    let labels = json!({"cluster.core.oam.dev/cluster-credential-type": "X509Certificate"});
    Ok(json!({"kind": "Secret", "metadata": {"name": "edge", "labels": labels},
        "stringData": {"endpoint": format!("{}\n", cluster["server"].as_str().unwrap_or_default())},
        "data": {"ca.crt": cluster["certificate-authority-data"], "tls.crt": user["client-certificate-data"], "tls.key": user["client-key-data"]}}))
}

async fn hub_and_edge(via: &str) -> Result<(Rig, World)> {
    let values =
        merged(manage_mode(), json!({"clusters": {"via": via, "namespace": HERE, "fullAccess": true}}));
    let mut rig = Rig::idle(&subject(values, kubevelas(1, &[]))).await?;
    let namespace = rig.namespace.clone();
    rig.operator.set_variable("DECKHAND_CLUSTERS", via);
    rig.operator.set_variable("DECKHAND_CLUSTERS_NAMESPACE", namespace);
    let edge = rig.twin().await?;
    Ok((rig, edge))
}

async fn says(rig: &Rig, part: &str) -> Result<()> {
    eventually(async || {
        let report = report(rig, V1).await?.to_string();
        report.find(part).map(drop).with_context(|| format!("{part} is not in {report}"))
    })
    .await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn an_orphan_is_released_or_collected_in_each_cluster() -> Result<()> {
    for (what, left) in [("release", 1), ("collect", 0)] {
        let (mut rig, edge) = hub_and_edge("secrets").await?;
        edge.create(&config("far", "1")).await?;
        create_all(
            &rig,
            &[
                credentials()?,
                config("near", "1"),
                kubevelas(1, &[on_edge(&config("far", "1")), entry(&config("near", "1"))]),
            ],
        )
        .await?;
        rig.delete(V1).await?;
        rig.operator.start(&["--clusters-full-access"]).await?;
        approve(&rig, V1, what, &plan(&rig, V1, json!({"far edge": "Delete", "near": "Delete"})).await?)
            .await?;
        rig.wait_gone(V1).await?;
        assert_eq!([config_maps(&rig).await?.len(), config_maps(&edge).await?.len()], [left; 2]);
        rig.finish()?;
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn an_unreachable_cluster_holds_its_own_entries_and_is_never_the_hub() -> Result<()> {
    let (mut rig, edge) = hub_and_edge("secrets").await?;
    let silent = std::net::TcpListener::bind("127.0.0.1:0")?;
    let astray = merged(
        credentials()?,
        json!({"stringData": {"endpoint": format!("https://{}", silent.local_addr()?)}}),
    );
    edge.create(&config("namesake", "1")).await?;
    let entries = [on_edge(&config("namesake", "1")), entry(&config("near", "1"))];
    create_all(&rig, &[astray, config("namesake", "1"), config("near", "1"), kubevelas(1, &entries)]).await?;
    rig.operator.start(&["--clusters-full-access"]).await?;
    approve(
        &rig,
        V1,
        "collect",
        &plan(&rig, V1, json!({"namesake edge": "Unknown", "near": "Delete"})).await?,
    )
    .await?;
    rig.wait_gone("ConfigMap/near").await?;
    assert!(rig.message_for(V1, "ClusterUnreachable").await?.contains("in cluster edge"));
    rig.edit(EDGE, credentials()?).await?;
    rig.wait_gone(V1).await?;
    assert_eq!(
        (config_maps(&rig).await?, config_maps(&edge).await?),
        (vec!["namesake".to_owned()], Vec::new())
    );
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn certificates_are_verified_tokens_work_and_writing_takes_consent() -> Result<()> {
    let (mut rig, edge) = hub_and_edge("secrets").await?;
    let foreign = rcgen::generate_simple_self_signed(["other".to_owned()])?.cert.pem();
    let secret = object("v1", "Secret", "key", json!({}));
    create_all(
        &rig,
        &[
            merged(credentials()?, json!({"stringData": {"ca.crt": foreign}})),
            managed(1, &[on_edge(&config("a", "1")), on_edge(&secret)]),
        ],
    )
    .await?;
    let kind = |type_: &str| json!({"metadata": {"labels": {"cluster.core.oam.dev/cluster-credential-type": type_}}});
    in_second(
        &[
            "create",
            "rolebinding",
            "a",
            "--clusterrole=admin",
            "-n",
            &rig.namespace,
            &format!("--serviceaccount={}:default", rig.namespace),
        ],
        "",
    )?;
    let token = in_second(&["create", "token", "default", "-n", &rig.namespace], "")?;
    let by_token = merged(
        merged(credentials()?, kind("ServiceAccountToken")),
        json!({"stringData": {"token": format!("{token}\n")}}),
    );
    for (edit, expected) in [
        (json!({}), "invalid peer certificate"),
        (kind("Dynamic"), "never run"),
        (
            json!({"metadata": credentials()?["metadata"], "data": {"ca.crt": null}}),
            "invalid peer certificate",
        ),
        (by_token, "other clusters are only read"),
    ] {
        rig.edit(EDGE, edit).await?;
        rig.operator.start(&[]).await?;
        says(&rig, expected).await?;
    }
    says(&rig, "Secrets in other clusters are not read").await?;
    rig.operator.start(&["--clusters-full-access"]).await?;
    rig.wait_for(V1, "Ready").await?;
    edge.edit("ConfigMap/a", json!({"data": {"a": "2"}})).await?;
    becomes(&edge, "ConfigMap/a", "/data/a", json!("1")).await?;
    assert!(config_maps(&rig).await?.is_empty() && !rig.operator.log().contains(token.trim()));
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn the_gateway_leads_there_and_the_hubs_404_for_it_is_not_believed() -> Result<()> {
    const PREFIX: &str = "/apis/cluster.core.oam.dev/v1alpha1/clustergateways/edge/proxy";
    let (mut rig, edge) = hub_and_edge("gateway").await?;
    let (hub, spoke, is_installed) =
        (plain_client(&rig.operator.server)?, edge.client.clone(), Arc::new(AtomicBool::new(false)));
    let switch = is_installed.clone();
    let aggregator = tower::service_fn(move |mut request: http::Request<Body>| {
        let inner = request.uri().to_string().strip_prefix(PREFIX).and_then(|path| path.parse().ok());
        let client = match inner.filter(|_| switch.load(Ordering::Relaxed)) {
            Some(path) => {
                *request.uri_mut() = path;
                spoke.clone()
            }
            None => hub.clone(),
        };
        async move { client.send(request).await }
    });
    let server = rig.operator.proxy.route_to(Client::new(aggregator, "default"), None).await?;
    let kubeconfig = json!({"current-context": "a", "contexts": [{"name": "a", "context": {"cluster": "a"}}], "clusters": [{"name": "a", "cluster": {"server": server}}]});
    rig.operator.write_file("kubeconfig", &kubeconfig.to_string())?;
    edge.create(&config("far", "1")).await?;
    rig.create(&kubevelas(1, &[on_edge(&config("far", "1"))])).await?;
    rig.operator.start(&["--clusters-full-access"]).await?;
    approve(&rig, V1, "collect", &plan(&rig, V1, json!({"far edge": "Unknown"})).await?).await?;
    // Anything but 404 would mean that the chart has not granted the gateway.
    assert!(rig.message_for(V1, "ClusterUnreachable").await?.contains("(404)"));
    is_installed.store(true, Ordering::Relaxed);
    rig.wait_gone(V1).await?;
    assert_eq!(config_maps(&edge).await?, [""; 0]);
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn without_kubevela_a_release_runs_and_deleting_the_tracker_crd_collects_nothing() -> Result<()> {
    let (mut rig, hub) = hub_and_edge("none").await?;
    let crds = std::process::Command::new(rig.subject.operator.binary()?).arg("crds").output()?.stdout;
    let install = || in_second(&["apply", "--server-side", "--filename=-"], str::from_utf8(&crds)?);
    install()?;
    rig.operator.set_variable("KUBECONFIG", second_kubeconfig()?);
    rig.operator.start(&[]).await?;
    eventually(async || hub.create(&managed(1, &[entry(&config("a", "1"))])).await).await?;
    hub.wait_for(V1, "Ready").await?;
    hub.delete("CustomResourceDefinition/resourcetrackers.core.oam.dev").await?;
    eventually(async || {
        hub.get(V1).await?["metadata"].get("deletionTimestamp").map(drop).context("it is not going")
    })
    .await?;
    hub.reconcile(V1).await?;
    assert!(hub.message_for(V1, "DeletionBlocked").await?.contains("CRD is being deleted"));

    // Forcing it through leaves the trackers in etcd, and they come back with the CRD.
    let crd = "CustomResourceDefinition/resourcetrackers.core.oam.dev";
    hub.edit(crd, json!({"metadata": {"finalizers": null}})).await?;
    hub.wait_gone(crd).await?;
    install()?;
    eventually(async || hub.message_for(V1, "DeletionBlocked").await?.find("earlier CRD").context("not yet"))
        .await?;
    assert_eq!(config_maps(&hub).await?, ["a"]);
    rig.finish()
}
