//! Checks against programs that are not ours: real JVMs, and mcstatus.

use super::{PROXY, SERVER, proxy, running, server, shows};
use anyhow::{Context, Result, ensure};
use e2e::{Rig, eventually};
use minecraft_stand_in::{Listing, greet};
use serde_json::{Value, json};
use std::{
    env,
    net::{SocketAddr, TcpListener},
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

/// Answers pings on a loopback address of its own, with the count that it is given.
fn game(needs_proxy_header: bool) -> Result<(SocketAddr, Arc<AtomicUsize>)> {
    let ip = [127, fastrand::u8(1..), fastrand::u8(..), fastrand::u8(1..255)];
    let (listener, online) =
        (TcpListener::bind(SocketAddr::from((ip, 25565)))?, Arc::<AtomicUsize>::default());
    let (address, count) = (listener.local_addr()?, online.clone());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let online = count.load(Ordering::Relaxed);
            let _ = greet(
                &mut stream,
                Listing {
                    version: "Paper 1.21.8",
                    motd: &"A".repeat(200),
                    online,
                    max: 20,
                    needs_proxy_header,
                },
            );
        }
    });
    Ok((address, online))
}

async fn place_pod(rig: &Rig, ip: String) -> Result<()> {
    let name = rig.list("Pod").await?.pop().context("no pod")?["metadata"]["name"].take();
    rig.set_status(
        &format!("Pod/{}", name.as_str().unwrap_or_default()),
        json!({"podIP": ip, "podIPs": [{"ip": ip}]}),
    )
    .await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn the_operator_reads_what_mcstatus_reads_and_a_join_costs_no_write() -> Result<()> {
    let (rig, (address, online)) = (running(&[server("lobby", json!({}))]).await?, game(false)?);
    let said =
        Command::new(env::var("DECKHAND_TEST_MCSTATUS")?).args([&address.to_string(), "status"]).output()?;
    let said = String::from_utf8(said.stdout)?;
    assert!(said.contains("Paper 1.21.8") && said.contains("0/20"), "{said}");
    place_pod(&rig, address.ip().to_string()).await?;
    shows(&rig, SERVER, "/status/version", "Paper 1.21.8", true).await?;
    assert_eq!(rig.get(SERVER).await?["status"]["playersOnline"], 0);

    rig.operator.proxy.take_log();
    online.store(3, Ordering::Relaxed);
    eventually(async || {
        ensure!(rig.operator.metric(&["deckhand_minikura_players_online"]).await? == 3.0, "not counted");
        Ok(())
    })
    .await?;
    let writes = rig.operator.proxy.take_writes();
    assert_eq!(writes, [""; 0]);

    // Neither an empty server nor a silent one is put to sleep.
    place_pod(&rig, "127.0.0.3".to_owned()).await?;
    shows(&rig, SERVER, "/status/conditions", "gets no answer", true).await?;
    assert_eq!(rig.get(SERVER).await?["status"]["playersOnline"], Value::Null);
    assert_eq!(rig.get("StatefulSet/minecraft-lobby").await?["spec"]["replicas"], 1);
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn pings_have_a_proxy_header_when_the_proxy_wants_one() -> Result<()> {
    let rig = running(&[proxy("edge", json!({"proxyProtocol": true}))]).await?;
    place_pod(&rig, game(true)?.0.ip().to_string()).await?;
    shows(&rig, PROXY, "/status/version", "Paper", true).await?;
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn java_17_21_and_25_take_the_proxys_flags() -> Result<()> {
    let rig = running(&[proxy("edge", json!({}))]).await?;
    let javas: Vec<_> = env::split_paths(&env::var_os("DECKHAND_TEST_JAVAS").context("no Java")?).collect();
    assert_eq!(javas.len(), 3);
    for (switch, limit, region) in
        [("useAikarFlags", 448, 8), ("useAikarFlags", 20480, 16), ("useMeowIceFlags", 704, 16)]
    {
        rig.set_spec(
            PROXY,
            &proxy("edge", json!({"jvm": {switch: true}, "resources": {"memoryLimitMB": limit}}))["spec"],
        )
        .await?;
        rig.wait_for(PROXY, "Ready").await?;
        let env =
            rig.get("Deployment/velocity-edge").await?["spec"]["template"]["spec"]["containers"][0]["env"]
                .take();
        let value = |name: &str| env.as_array()?.iter().find(|it| it["name"] == name)?["value"].as_str();
        let (flags, heap) = value("JVM_XX_OPTS").zip(value("MEMORY")).context("a variable is missing")?;
        for java in &javas {
            // The image sets the initial heap too, which the large one would have to find here.
            let heap = [format!("-Xmx{heap}"), "-Xms128M".to_owned()];
            let output = Command::new(java)
                .args(flags.split(' '))
                .args(heap)
                .args(["-XX:+PrintFlagsFinal", "-version"])
                .output()?;
            let (printed, complaints) =
                (String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?);
            assert!(
                output.status.success() && !complaints.contains("Ignoring option"),
                "{java:?} {switch}: {complaints}"
            );
            let size =
                printed.lines().find(|line| line.contains(" G1HeapRegionSize ")).context("no flags")?;
            assert!(size.contains(&format!("= {} ", region << 20)), "{size}");
        }
    }
    rig.edit(PROXY, json!({"spec": {"resources": {"memoryLimitMB": 703}}})).await?;
    shows(&rig, PROXY, "/status/conditions", "a heap of 512 MiB or more", true).await?;
    shows(&rig, "Deployment/velocity-edge", "/spec", "JVM_XX_OPTS", false).await?;
    rig.finish()
}
