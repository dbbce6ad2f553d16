use super::{
    config::{self, Reload},
    *,
};
use crate::hosting::fixtures::{proxy, server, settings};
use operator_kit::Notes;
use serde_json::Value;

/// The configuration for Paper servers of these names. Each has the IP that its name's length gives.
fn file(spec: Value, names: &[&str]) -> Result<(String, Notes), Problem> {
    let paper = json!({"jarType": "PAPER", "properties": {"onlineMode": false}});
    let (proxies, mut notes) = ([proxy("edge", spec)], Notes::default());
    let servers: Vec<_> = names.iter().map(|name| server(name, paper.clone())).collect();
    let ips =
        names.iter().map(|name| ((*name).to_owned(), IpAddr::from([10, 0, 0, name.len() as u8]))).collect();
    let routing = Routing::plan(&proxies[0], &servers, &proxies, &ips, &mut notes)?;
    Ok((config::render(&proxies[0].spec, &routing).unwrap(), notes))
}

fn routes(type_: &str) -> Value {
    json!({"type": type_, "listenPort": 25577, "motd": "\"A\" ${CFG_X}\r\nB\u{7f}", "proxyProtocol": true,
        "tryOrder": ["try", "gone", "Far"], "forcedHosts": {"SMP.example.com.": ["1.20", "try"], "old.example.com": ["gone"]},
        "externalBackends": [{"name": "far", "address": "Metal.example.com"}, {"name": "try", "address": "[::1]:2"}]})
}

#[test]
fn velocitys_file() {
    let (file, notes) = file(routes("VELOCITY"), &["1.20", "try"]).unwrap();
    insta::assert_snapshot!(format!("{file}\n{notes:#?}"));
}

#[test]
fn bungee_cords_file() {
    insta::assert_snapshot!(file(routes("BUNGEECORD"), &["1.20", "try"]).unwrap().0);
}

#[test]
fn the_pod_of_a_proxy_with_minikuras_plugin() {
    let spec = json!({"backendURL": "https://backend/api//", "pluginURL": "https://a/1.jar,\r\n https://a/2.jar\r\n",
        "apiKeySecretRef": "rp-edge-api-key", "jvm": {"useAikarFlags": true}, "env": [{"name": "PLUGINS", "value": "x"}]});
    let (proxies, names, mut notes) =
        ([proxy("edge", spec)], Names::of_proxy("edge", ProxyType::Velocity), Notes::default());
    let servers = [server("lobby", json!({"jarType": "PAPER"}))];
    let routing = Routing::plan(&proxies[0], &servers, &proxies, &BTreeMap::new(), &mut notes).unwrap();
    let secret = forwarding::secret_of_proxy(&proxies[0]);
    let plan =
        Plan::new(&proxies[0], &names, &names.base, &routing, secret.as_ref(), &settings(), &mut notes)
            .unwrap();
    let mut all = json!([plan.config_map.object(), plan.service.object(), plan.template, notes.ignored]);
    all.sort_all_objects();
    insta::assert_snapshot!(serde_saphyr::to_string(&all).unwrap());
}

#[test]
fn an_address_that_would_stop_the_proxy_is_refused() {
    for address in
        ["", "a b", "a:0", "a:99999", "a:", "u@a", "::1", "10.0.0.256", "my_host", "tcp://a", "a/b"]
    {
        assert!(
            file(json!({"externalBackends": [{"name": "a", "address": address}]}), &[]).is_err(),
            "{address}"
        );
    }
}

/// Whatever comes and goes, each file names only registered servers, and no reload drops one.
#[test]
fn any_series_of_backends_gives_files_that_the_proxies_take() {
    const NAMES: [&str; 7] = ["lobby", "try", "1", "no", "a.b", "null", "1e3"];
    let mut random = fastrand::Rng::with_seed(7);
    for (type_, order, hosts) in [
        (ProxyType::Velocity, "/servers/try", "/forced-hosts"),
        (ProxyType::BungeeCord, "/listeners/0/priorities", "/listeners/0/forced_hosts"),
    ] {
        let mut running = file(json!({"type": type_}), &[]).unwrap().0;
        for _ in 0..200 {
            let mut some = || NAMES.into_iter().filter(|_| random.u8(..3) == 0).collect::<Vec<_>>();
            let spec = json!({"type": type_, "tryOrder": some(), "forcedHosts": {"a.example": some()}});
            let (wanted, before) = (file(spec, &some()).unwrap().0, config::decode(type_, &running).unwrap());
            running = Reload::plan(type_, &running, &wanted).unwrap().file;
            let [wanted, after] = [&wanted, &running].map(|text| config::decode(type_, text).unwrap());
            assert_eq!(
                [order, hosts].map(|path| after.pointer(path)),
                [order, hosts].map(|path| wanted.pointer(path))
            );
            let order = wanted.pointer(order).unwrap().as_array().unwrap();
            let forced = wanted.pointer(hosts).unwrap().as_object().unwrap().values();
            let forced =
                forced.flat_map(|names| names.as_array().cloned().unwrap_or_else(|| vec![names.clone()]));
            for name in order.iter().cloned().chain(forced) {
                assert!(
                    wanted["servers"].get(name.as_str().unwrap()).is_some_and(|server| !server.is_array()),
                    "{name}"
                );
            }
            assert!(type_ == ProxyType::Velocity || !order.is_empty());
            assert!(
                before["servers"]
                    .as_object()
                    .unwrap()
                    .keys()
                    .all(|name| after["servers"].get(name).is_some())
            );
        }
    }
}

#[test]
fn a_reload_keeps_what_others_wrote_and_lets_no_removed_name_lead_to_an_old_ip() {
    let wanted = file(json!({"type": "BUNGEECORD"}), &["new"]).unwrap().0;
    let running = "stats: abc\nservers:\n  '123':\n    address: 10.0.0.3:25565\nlisteners:\n- host: 0.0.0.0:1\n  priorities:\n  - '123'\n";
    let reload = Reload::plan(ProxyType::BungeeCord, running, &wanted).unwrap();
    let after: Value = reload.file.parse().unwrap();
    assert_eq!([&after["stats"], &after["listeners"][0]["host"]], ["abc", "0.0.0.0:1"]);
    assert_eq!(
        [&after["servers"]["123"]["address"], &after["servers"]["new"]["address"]],
        ["127.0.0.2:2", "10.0.0.3:25565"]
    );
    assert_eq!(reload.commands, "greload\ngreload\n");
}

#[test]
fn the_games_colour_codes_work_on_both_proxies() {
    let file = |type_| file(json!({"type": type_, "motd": "§Aa§lb §"}), &[]).unwrap().0;
    assert!(file("VELOCITY").contains("\"<reset><green>a<bold>b §\""));
    assert!(file("BUNGEECORD").contains("§Aa§lb §"));
}

#[test]
fn a_try_order_that_names_no_backend_falls_back_to_the_usual_one() {
    assert!(file(json!({"tryOrder": ["loby"]}), &["lobby"]).unwrap().0.contains("try = [\"lobby\"]"));
}
