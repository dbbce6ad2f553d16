use super::*;
use crate::hosting::fixtures::{proxy, server};
use serde_json::{Value, json};

/// The mode, and for each server whether it is set up and whether it can be joined.
fn outcome(spec: Value, servers: &[Value]) -> (ForwardingMode, Vec<(bool, bool)>) {
    let (proxies, servers) =
        ([proxy("p", spec)], Vec::from_iter(servers.iter().map(|spec| server("s", spec.clone()))));
    let mode = mode(&proxies[0], &servers, &proxies);
    let each = |server| {
        (
            secret_of_server(server, &proxies).is_some(),
            obstacle(&proxies[0], mode, server, &proxies).is_none(),
        )
    };
    (mode, servers.iter().map(each).collect())
}

fn offline(jar: &str) -> Value {
    json!({"jarType": jar, "properties": {"onlineMode": false}})
}

#[test]
fn only_paper_inside_the_cluster_is_set_up() {
    let servers = [
        json!({"jarType": "PAPER"}),
        json!({"env": [{"name": "TYPE", "value": "folia"}]}),
        json!({"jarType": "PAPER", "serviceType": "NodePort"}),
        json!({"jarType": "PAPER", "minecraftVersion": "1.12.2"}),
        json!({"jarType": "PAPER", "env": [{"name": "MODPACK_PLATFORM", "value": "MODRINTH"}]}),
        json!({"jarType": "SPIGOT"}),
        offline("VANILLA"),
        offline("FABRIC"),
    ];
    let expected = [[(true, true); 2].as_slice(), &[(false, false); 6]].concat();
    assert_eq!(outcome(json!({}), &servers), (ForwardingMode::Modern, expected));
}

#[test]
fn other_pairs_work_once_the_user_turns_authentication_off() {
    let servers = [offline("VANILLA"), json!({})];
    for spec in [json!({}), json!({"type": "BUNGEECORD"})] {
        assert_eq!(outcome(spec, &servers), (ForwardingMode::None, vec![(false, true), (false, false)]));
    }
    assert_eq!(outcome(json!({"type": "BUNGEECORD"}), &[json!({"jarType": "PAPER"})]).1, [(false, false)]);
    let with_mod = json!({"forwarding": {"secretRef": {"name": "a", "key": "b"}}});
    assert_eq!(outcome(with_mod, &[offline("FABRIC")]), (ForwardingMode::Modern, vec![(false, true)]));
}

#[test]
fn proxies_share_a_backend_if_they_share_the_secret() {
    let own = json!({"forwarding": {"secretRef": {"name": "a", "key": "b"}}});
    let proxies = [
        proxy("a", json!({})),
        proxy("b", json!({})),
        proxy("c", own),
        proxy("d", json!({"type": "BUNGEECORD"})),
    ];
    let servers = [server("s", json!({"jarType": "PURPUR"}))];
    let can_join = |proxy| obstacle(proxy, mode(proxy, &servers, &proxies), &servers[0], &proxies).is_none();
    assert_eq!(proxies.each_ref().map(can_join), [true, true, false, false]);
}

#[test]
fn a_new_server_does_not_lock_players_out_of_older_ones() {
    let (proxies, paper) = ([proxy("p", json!({}))], json!({"jarType": "PAPER"}));
    for (older, newer, expected) in [
        (offline("VANILLA"), paper.clone(), ForwardingMode::None),
        (paper, offline("VANILLA"), ForwardingMode::Modern),
    ] {
        let mut servers = [server("a", newer), server("b", older)];
        for (server, year) in servers.iter_mut().zip([2021, 2020]) {
            server.metadata.creation_timestamp =
                serde_json::from_value(json!(format!("{year}-01-01T00:00:00Z"))).unwrap();
        }
        assert_eq!(mode(&proxies[0], &servers, &proxies), expected);
        assert_eq!(
            servers.each_ref().map(|it| obstacle(&proxies[0], expected, it, &proxies).is_none()),
            [false, true]
        );
    }
}

#[test]
fn a_proxy_keeps_its_mode_while_a_server_needs_it() {
    let servers = [server("a", offline("VANILLA")), server("b", json!({"jarType": "PAPER"}))];
    for (present, servers, expected) in [
        ("None", &servers[..], ForwardingMode::None),
        ("Modern", &servers, ForwardingMode::Modern),
        ("Modern", &servers[..1], ForwardingMode::None),
    ] {
        let mut proxies = [proxy("p", json!({}))];
        proxies[0].status = serde_json::from_value(json!({"forwarding": present})).unwrap();
        assert_eq!(mode(&proxies[0], servers, &proxies), expected);
    }
}
