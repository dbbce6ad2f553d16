use super::{claim::Data, names::Names, plan::Planner, release};
use crate::config::PolicyUse;
use crd_types::headscale::Server;
use operator_kit::{Notes, Problem};
use serde_json::{Value, json};

/// The planned objects by kind, and the notes.
fn planned(name: &str, spec: Value) -> Result<Value, Problem> {
    let server: Server =
        serde_json::from_value(json!({"metadata": {"name": name, "namespace": "team"}, "spec": spec}))?;
    let (names, mut notes) = (Names::of(&server)?, Notes::default());
    let policy = if server.spec.policy.is_some() { PolicyUse::Now } else { PolicyUse::Never };
    let planner = Planner {
        server: &server,
        names: &names,
        referenced: Vec::new(),
        policy,
        own_image: Some("operator:1"),
    };
    let plan =
        planner.plan(&release::choose(&server.spec, &Data::None, &mut notes)?, &Data::None, &mut notes)?;
    let mut all = json!({"claim": plan.claim, "ignored": notes.ignored, "remarks": notes.remarks});
    (all["url"], all["grpcAddress"]) = (json!(plan.config.url), json!(plan.grpc_address()));
    for child in [plan.config_files()?, plan.workload()?].concat() {
        let child = json!(child.object());
        all[format!("{} {}", child["kind"], child["metadata"]["name"]).replace('"', "")] = child.clone();
    }
    if let Some(route) = plan.http_route {
        all["HTTPRoute"] = json!(route);
    }
    Ok(all)
}

fn check_snapshot(name: &str, spec: Value) {
    let plan = serde_saphyr::to_string(&planned("mesh", spec).unwrap()).unwrap();
    insta::assert_snapshot!(name, plan);
}

fn ingress_paths(spec: Value) -> Vec<String> {
    let ingress = &planned("mesh", spec).unwrap()["Ingress mesh"]["spec"];
    assert_eq!(
        ingress["defaultBackend"]["service"]["name"].as_str().filter(|name| *name == "mesh-grpc"),
        None
    );
    let paths = ingress["rules"].as_array().unwrap().iter().flat_map(|rule| {
        let route =
            |path: &Value| format!("{}{} {}", rule["host"], path["path"], path["backend"]["service"]["name"]);
        rule["http"]["paths"].as_array().unwrap().iter().map(move |path| route(path).replace('"', ""))
    });
    paths.collect()
}

fn rule(host: &str, path: &str, service: &str) -> Value {
    let backend = json!({"service": {"name": service, "port": {"number": 80}}});
    json!({"host": host, "http": {"paths": [{"path": path, "pathType": "Prefix", "backend": backend}]}})
}

#[test]
fn an_empty_spec() {
    check_snapshot("an_empty_spec", json!({}));
}

#[test]
fn every_field() {
    check_snapshot(
        "every_field",
        json!({
            "version": "0.28.0", "host": "hs.example.com", "debug": true,
                "image": "mirror.example.com/headscale",
            "issuer": "acme", "issuerKind": "ClusterIssuer", "grpcServiceName": "mesh-admin",
                "exposeAdminAPI": true,
            "ingress": {"metadata": {"name": "other", "annotations": {"a": "b"}},
                "spec": {"ingressClassName": "traefik"}},
            "storage": {"size": "5Gi", "storageClassName": "fast"},
            "service": {"type": "LoadBalancer", "annotations": {"c": "d"}},
            "config": {"log_level": "warn",
                "derp": {"urls": [], "paths": ["/derp/map.yaml"], "server": {"enabled": true}},
                "oidc": {"issuer": "https://id.example.com", "client_id": "mesh", "client_secret": "hunter22"}},
            "podTemplate": {"spec": {
                "containers": [{"name": "headscale", "resources": {"limits": {"cpu": 1}},
                    "volumeMounts": [{"name": "derp", "mountPath": "/derp"}]}],
                "volumes": [{"name": "derp", "configMap": {"name": "derp-map"}}]}},
        }),
    );
}

#[test]
fn a_guarded_server_behind_a_gateway() {
    check_snapshot(
        "a_guarded_server_behind_a_gateway",
        json!({"host": "hs.example.com", "policy": {"inline": "{}"}, "metrics": {"enabled": true},
            "httpRoute": {"parentRefs": [{"name": "edge", "namespace": "infra"}], "labels": {"a": "b"}},
            "stunService": {"loadBalancerClass": "c"}, "config": {"derp": {"server": {"enabled": true}}}}),
    );
}

#[test]
fn what_upstream_stores_for_unset_fields_changes_nothing() {
    let stored = json!({"version": "", "debug": false, "issuer": "", "grpcServiceName": "", "host": "a.example",
        "ingress": {"metadata": {"creationTimestamp": null}, "spec": {}, "status": {"loadBalancer": {}}}});
    assert_eq!(planned("mesh", stored), planned("mesh", json!({"host": "A.example"})));
}

#[test]
fn the_admin_api_is_published_only_when_asked_for() {
    let backend = json!({"service": {"name": "mesh-grpc", "port": {"name": "server"}}});
    for spec in [
        json!({"host": "a.example"}),
        json!({"ingress": {}}),
        json!({"ingress": {"spec": {"rules": [{"host": "a.example"}]}}}),
        json!({"ingress": {"spec": {"rules": [rule("a.example", "/", "mesh-grpc")]}}}),
        json!({"ingress": {"spec": {"defaultBackend": backend}}}),
    ] {
        let paths = ingress_paths(spec);
        assert!(paths.iter().any(|path| path.ends_with("/ts2021 mesh-grpc")), "{paths:?}");
        assert!(!paths.iter().any(|path| path.contains("/ ") || path.contains("/api")), "{paths:?}");
    }
    assert_eq!(ingress_paths(json!({"host": "a.example", "exposeAdminAPI": true})), ["a.example/ mesh-grpc"]);
    let explicit = json!({"host": "a.example",
        "ingress": {"spec": {"rules": [rule("admin.example", "/api", "mesh-grpc")]}}});
    assert_eq!(ingress_paths(explicit)[0], "admin.example/api mesh-grpc");
}

#[test]
fn the_users_rules_and_tls_are_kept() {
    let tls = json!([{"hosts": ["*.example.com"], "secretName": "wildcard"}]);
    let spec = json!({"host": "hs.example.com",
        "ingress": {"spec": {"tls": tls, "rules": [rule("hs.example.com", "/", "ui")]}}});
    assert_eq!(planned("mesh", spec.clone()).unwrap()["Ingress mesh"]["spec"]["tls"], tls);
    let paths = ingress_paths(spec);
    assert_eq!(paths[0], "hs.example.com/ ui");
    assert!(paths.contains(&"hs.example.com/key mesh-grpc".to_owned()));
}

#[test]
fn the_url_comes_from_the_host_then_the_config_then_the_ingress() {
    let ingress = json!({"spec": {"rules": [{"host": "c.example"}], "tls": [{"hosts": ["c.example"]}]}});
    for (spec, url) in [
        (
            json!({"host": "a.example", "config": {"server_url": "http://127.0.0.1:8080"}}),
            "https://a.example",
        ),
        (
            json!({"host": "a.example", "config": {"server_url": "https://a.example:8443"}}),
            "https://a.example:8443",
        ),
        (json!({"ingress": ingress, "config": {"server_url": "https://b.example"}}), "https://b.example"),
        (json!({"ingress": ingress}), "https://c.example"),
    ] {
        assert_eq!(planned("mesh", spec).unwrap()["url"], url);
    }
}

#[test]
fn login_restrictions_are_kept_when_the_issuer_comes_from_a_variable() {
    for environment in [
        json!({"name": "headscale",
            "env": [{"name": "HEADSCALE_OIDC_ISSUER", "value": "https://id.example.com"}]}),
        json!({"name": "headscale", "envFrom": [{"secretRef": {"name": "oidc"}}]}),
    ] {
        let config = json!({"oidc": {"allowed_domains": ["corp.example"]}});
        let plan = planned(
            "mesh",
            json!({"config": config, "podTemplate": {"spec": {"containers": [environment]}}}),
        )
        .unwrap();
        assert!(plan["ConfigMap mesh"].to_string().contains("corp.example"));
    }
}

#[test]
fn postgres_needs_a_version_and_its_outage_fails_no_liveness_probe() {
    let config = json!({"db_type": "postgres", "db_host": "h", "db_name": "n", "db_user": "u"});
    let unset = planned("mesh", json!({"config": config}));
    assert!(matches!(unset, Err(Problem::Stalled(cause)) if cause.is("VersionUnknown")));
    let plan = planned("mesh", json!({"version": "0.28", "config": config})).unwrap();
    let server = &plan["Deployment mesh"]["spec"]["template"]["spec"]["containers"][0];
    assert!(
        server["livenessProbe"]["tcpSocket"].is_object() && server["readinessProbe"]["httpGet"].is_object()
    );
}

#[test]
fn a_low_memory_limit_lowers_the_default_request() {
    let server = json!({"name": "headscale", "resources": {"limits": {"memory": "32Mi"}}});
    let plan = planned("mesh", json!({"podTemplate": {"spec": {"containers": [server]}}})).unwrap();
    let resources = &plan["Deployment mesh"]["spec"]["template"]["spec"]["containers"][0]["resources"];
    assert_eq!(resources["requests"]["memory"], "32Mi");
}

#[test]
fn grpc_may_share_the_main_service() {
    let plan = planned("mesh", json!({"grpcServiceName": "mesh-grpc"})).unwrap();
    assert_eq!(plan["Service mesh-grpc"]["spec"]["ports"][1]["name"], "grpc");
    assert_eq!(plan["grpcAddress"], "mesh-grpc.team.svc:50443");
}

#[test]
fn what_cannot_work_names_its_field() {
    let pod = |spec: Value| json!({"podTemplate": {"spec": spec}});
    for (name, spec, field) in [
        ("1mesh", json!({}), "metadata.name"),
        ("mesh.example", json!({}), "metadata.name"),
        (&"m".repeat(59), json!({}), "metadata.name"),
        ("mesh", json!({"grpcServiceName": "Admin"}), "spec.grpcServiceName"),
        (
            "mesh",
            json!({"grpcServiceName": "mesh-grpc", "service": {"type": "NodePort"}}),
            "spec.grpcServiceName",
        ),
        ("mesh", json!({"storage": {"size": "plenty"}}), "spec.storage.size"),
        ("mesh", json!({"storage": {"size": 5}}), "spec.storage.size"),
        ("mesh", json!({"storage": {"size": "99999999999999999999999999Ei"}}), "spec.storage.size"),
        ("mesh", json!({"storage": {"existingClaim": "../x"}}), "spec.storage.existingClaim"),
        ("mesh", json!({"config": "log_level: info"}), "spec.config"),
        ("mesh", json!({"adminKey": {"lifetime": "5m"}}), "spec.adminKey.lifetime"),
        ("mesh", json!({"adminKey": {"secretName": "mesh-config"}}), "spec.adminKey.secretName"),
        ("mesh", json!({"policy": {}, "config": {"policy": {"mode": "file"}}}), "spec.config.policy.mode"),
        ("mesh", json!({"policy": {}, "config": {"acl_policy_path": "/a"}}), "spec.config.acl_policy_path"),
        (
            "mesh",
            json!({"policy": {}, "podTemplate": {"spec": {"hostNetwork": true}}}),
            "spec.podTemplate.spec.hostNetwork",
        ),
        (
            "mesh",
            json!({"metrics": {"enabled": true}, "grpcServiceName": "mesh-metrics"}),
            "spec.grpcServiceName",
        ),
        (&"m".repeat(58), json!({"metrics": {"enabled": true}}), "spec.metrics.enabled"),
        (
            "mesh",
            json!({"config": {"acl_policy_path": "/etc/headscale/acl.json"}}),
            "spec.config.acl_policy_path",
        ),
        (
            "mesh",
            json!({"config": {"noise": {"private_key_path": "/tmp/key"}}}),
            "spec.config.noise.private_key_path",
        ),
        ("mesh", json!({"config": {"policy": {"path": "/tmp/acl.json"}}}), "spec.config.policy.path"),
        ("mesh", pod(json!({"nodeName": "a"})), "spec.podTemplate.spec.nodeName"),
        ("mesh", json!({"ingress": {"annotations": {}}}), "spec.ingress.annotations"),
        (
            "mesh",
            json!({"ingress": {"spec": {"rules": [rule("a", "/(a|b).*", "mesh-grpc")]}}}),
            "spec.ingress.spec.rules[0]",
        ),
        (
            "mesh",
            pod(json!({"volumes": [{"name": "data", "emptyDir": {}}]})),
            "spec.podTemplate.spec.volumes[name=data]",
        ),
        (
            "mesh",
            pod(json!({"containers": [{"name": "headscale", "image": "x"}]})),
            "spec.podTemplate.spec.containers",
        ),
    ] {
        let outcome = planned(name, spec);
        assert!(
            matches!(&outcome, Err(Problem::Stalled(cause)) if cause.message.starts_with(field)),
            "{field}: {outcome:?}"
        );
    }
    assert!(planned(&"m".repeat(58), json!({})).is_ok());
}
