use super::*;
use crate::hosting::fixtures::{proxy, server, settings};
use operator_kit::{Child, Notes};
use serde_json::{Value, json};

fn plan(spec: Value) -> Result<(Value, Notes), Problem> {
    let (server, proxies, mut notes) = (server("smp", spec), [proxy("edge", json!({}))], Notes::default());
    let (names, secret) =
        (Names::of_server("smp", server.spec.type_), forwarding::secret_of_server(&server, &proxies));
    let plan = Plan::new(&server, &names, secret.as_ref(), &settings(), &mut notes)?;
    let policy = isolation::plan(&names, &plan.template, &proxies, "deckhand")?;
    let objects = [&plan.config_map, &plan.service, &policy].map(Child::object);
    Ok((json!({"objects": objects, "pod": plan.template, "claim": plan.claim}), notes))
}

fn yaml(mut value: Value) -> String {
    value.sort_all_objects();
    serde_saphyr::to_string(&value).unwrap()
}

#[test]
fn the_least_spec_starts_a_server() {
    let (plan, notes) = plan(json!({})).unwrap();
    assert_eq!(notes, Notes::default());
    insta::assert_snapshot!(yaml(plan));
}

#[test]
fn every_field() {
    let (plan, notes) = plan(json!({
        "type": "STATELESS", "jarType": "PAPER", "minecraftVersion": "1.19.4\n", "listenPort": 25000,
        "description": "The lobby", "apiKeySecretRef": "mc-smp-api-key", "nodePort": 30001,
        "properties": {"difficulty": "HARD", "gameMode": "CREATIVE", "maxPlayers": 5, "pvp": false,
            "motd": "$(MINIKURA_API_KEY)\r\nTwo\r\n", "levelSeed": "-1", "levelType": "flat"},
        "resources": {"memoryLimitMB": 4096, "memoryRequestMB": 9999, "cpuLimit": "lots"},
        "jvm": {"heapPercent": 70, "opts": "-Da=b", "useAikarFlags": true},
        "env": [{"name": "EULA", "value": "no"}, {"name": "PVP", "value": "true"}, {"name": "STOP_DURATION", "value": "100"},
            {"name": "OPS", "valueFrom": {"configMapKeyRef": {"name": "a", "key": "b"}}}],
        "extraPorts": [{"port": 25565, "protocol": "UDP"}, {"name": "bedrock", "port": 19132, "protocol": "UDP"}],
        "service": {"annotations": {"a": "b"}},
        "podTemplate": {"spec": {"nodeSelector": {"disk": "ssd"}}},
    }))
    .unwrap();
    insta::assert_snapshot!(yaml(json!([plan, notes.ignored])));
}

#[test]
fn what_would_endanger_the_world_or_the_forwarding_is_refused() {
    let pod = |spec: Value| json!({"podTemplate": {"spec": spec}});
    let game = |field: &str, value: Value| pod(json!({"containers": [{"name": "minecraft", field: value}]}));
    for (spec, named) in [
        (pod(json!({"volumes": [{"name": "data", "emptyDir": {}}]})), "volumes"),
        (pod(json!({"terminationGracePeriodSeconds": 60})), "terminationGracePeriodSeconds"),
        (game("volumeMounts", json!([{"name": "tmp", "mountPath": "/data"}])), "mountPath=/data"),
        (game("command", json!(["/start"])), "command"),
        (game("env", json!([{"name": "ONLINE_MODE", "value": "false"}])), "spec.env"),
        (game("resources", json!({"limits": {"memory": "1Gi"}})), "memoryLimitMB"),
        (json!({"storageSize": "5"}), "storageSize"),
        (json!({"storageSize": "5GB"}), "storageSize"),
        (json!({"env": [{"name": "STOP_DURATION", "value": "2m"}]}), "STOP_DURATION"),
        (json!({"extraPorts": [{"port": 25565}]}), "extraPorts[0]"),
    ] {
        assert!(plan(spec).is_err_and(|problem| problem.to_string().contains(named)), "{named}");
    }
}
