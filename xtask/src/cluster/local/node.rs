//! containerd, the kubelet, the scheduler, kube-proxy and CoreDNS.

use super::daemons::Daemons;
use crate::tools::{self, BUSYBOX, CNI_BRIDGE, CONTAINERD, COREDNS, KUBE_PROXY, KUBELET, RUNC, SCHEDULER};
use anyhow::Result;
use serde_json::json;
use std::{fs, path::Path};

pub const NODE_NAME: &str = "local";
pub const NODE_ADDRESS: &str = "10.200.0.1";
pub const PAUSE_IMAGE: &str = "deckhand.invalid/pause:1";
const POD_RANGE: &str = "10.244.0.0/22";

pub fn install_tools() -> Result<()> {
    tools::require_system(&[
        ("unshare", "util-linux"),
        ("ip", "iproute2"),
        ("iptables", "iptables"),
        ("conntrack", "conntrack"),
    ])?;
    [CONTAINERD, RUNC, CNI_BRIDGE, COREDNS, BUSYBOX].into_iter().try_for_each(|tool| tool.path().map(drop))
}

pub fn start(daemons: &mut Daemons, state: &Path) -> Result<()> {
    fs::create_dir(state.join("cni"))?;
    for (file, content) in [
        ("cni/10-local.conflist", network().to_string()),
        ("containerd.toml", containerd(state)?),
        ("kubelet.json", kubelet(state).to_string()),
        ("Corefile", corefile()),
    ] {
        fs::write(state.join(file), content)?;
    }
    let path = tools::path_with(&[CONTAINERD, RUNC])?;
    daemons.start_command(CONTAINERD.command()?.arg("--config=containerd.toml").env("PATH", path))?;
    daemons.start(SCHEDULER, "--kubeconfig=kubeconfig --leader-elect=false --secure-port=0")?;
    daemons.start(COREDNS, "-conf=Corefile")?;
    // The kubelet gives up if the socket is not there.
    crate::shell::wait_for("containerd", std::time::Duration::from_secs(60), || {
        daemons.check()?;
        Ok(Path::new("/run/containerd/containerd.sock").exists().then_some(()))
    })?;
    daemons
        .start(KUBELET, &format!("--config=kubelet.json --kubeconfig=kubeconfig --node-ip={NODE_ADDRESS}"))?;
    // The conntrack settings are the whole machine's, so they are left alone.
    daemons.start(
        KUBE_PROXY,
        &format!(
            "--kubeconfig=kubeconfig --cluster-cidr={POD_RANGE} --oom-score-adj=0 --conntrack-max-per-core=0
            --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0"
        ),
    )?;
    daemons.wait_until(&format!("wait --for=condition=Ready node/{NODE_NAME} --timeout=1s"))
}

fn network() -> serde_json::Value {
    json!({"cniVersion": "0.4.0", "name": "local", "plugins": [{
        "type": "bridge", "bridge": "cni0", "isGateway": true, "hairpinMode": true,
        "ipam": {"type": "host-local", "subnet": POD_RANGE, "routes": [{"dst": "0.0.0.0/0"}]},
    }]})
}

fn containerd(state: &Path) -> Result<String> {
    // A JSON string is a TOML string too.
    let [root, plugins, networks] =
        [state.join("containerd"), CNI_BRIDGE.path()?.with_file_name(""), state.join("cni")]
            .map(|path| json!(path));
    Ok(format!(
        r#"version = 2
root = {root}
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE_IMAGE}"
# Without CAP_SYS_RESOURCE no pod starts otherwise.
restrict_oom_score_adj = true
disable_apparmor = true
cni = {{ bin_dir = {plugins}, conf_dir = {networks} }}
"#
    ))
}

fn kubelet(state: &Path) -> serde_json::Value {
    json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "authentication": {"x509": {"clientCAFile": state.join("ca.crt")}},
        "volumePluginDir": state.join("flex"),
        "cgroupDriver": "cgroupfs",
        "clusterDNS": [NODE_ADDRESS],
        "clusterDomain": "cluster.local",
        "resolvConf": "",
        "oomScoreAdj": 0,
        "failSwapOn": false,
        // Loaded images cannot be pulled again, so a full disk must not cost any.
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"nodefs.available": "0%", "imagefs.available": "0%"},
        "syncFrequency": "5s",
        // Makes it tolerate the limits that it may not raise.
        "featureGates": {"KubeletInUserNamespace": true},
    })
}

fn corefile() -> String {
    format!(
        ".:53 {{
  bind {NODE_ADDRESS}
  kubernetes cluster.local in-addr.arpa {{
    kubeconfig kubeconfig local
    pods insecure
    ttl 1
  }}
}}
"
    )
}
