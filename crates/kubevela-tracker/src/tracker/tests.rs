use super::*;
use base64::prelude::*;
use serde_json::json;

fn sample(name: &str) -> Value {
    let path = format!("{}/samples/{name}.yaml", env!("CARGO_MANIFEST_DIR"));
    serde_saphyr::from_str(&std::fs::read_to_string(path).unwrap()).unwrap()
}

fn keys(spec: &Value) -> Result<Vec<String>, Undecodable> {
    Ok(Tracker::read(&json!({}), spec).decoded?.iter().map(|entry| entry.key.to_string()).collect())
}

fn zstd(payload: &[u8]) -> Value {
    json!({"compression": {"type": "zstd", "data": BASE64_STANDARD.encode(zstd::encode_all(payload, 1).unwrap())}})
}

#[test]
fn every_codec_gives_the_same_entries_and_manifests() {
    let expected = [
        "ConfigMap demo/settings",
        "ConfigMap demo/settings in cluster edge-1",
        "Deployment demo/web",
        "ConfigMap demo/retired",
    ];
    for codec in ["plain", "gzip", "zstd"] {
        let mut spec = sample(&format!("versioned-{codec}"))["spec"].take();
        if let Some(data) = spec["compression"]["data"].as_str() {
            spec["compression"]["data"] = json!(format!("{}\r\n{}\n", &data[..60], &data[60..]));
            spec["managedResources"] = json!([{"kind": "NotRead"}]);
        }
        assert_eq!(keys(&spec).unwrap(), expected);
        let banner = |raw: &Option<Box<RawValue>>| {
            Some(raw.as_ref()?.get().parse::<Value>().ok()?["data"]["banner"].take())
        };
        let banners: Value = manifests(&spec).iter().map(banner).collect();
        assert_eq!(banners, json!(["<b>a & b</b>", "<b>a & b</b>", null, null]));
    }
}

#[test]
fn empty_and_kindless_trackers_decode() {
    for spec in [&sample("empty-zstd-null")["spec"], &zstd(b"[]"), &json!({"compression": {"data": "x"}})] {
        assert_eq!(keys(spec), Ok(Vec::new()));
    }
    assert_eq!(keys(&sample("component-revision")["spec"]).unwrap(), ["ControllerRevision demo/web-v1"]);
    assert_eq!(keys(&zstd(br#"[{"kind":"A","name":"b","env":null,"new":1}]"#)).unwrap(), ["A b"]);
}

#[test]
fn what_does_not_decode_is_never_empty() {
    let cut = |codec: &str| {
        let mut spec = sample(&format!("versioned-{codec}"))["spec"].take();
        spec["compression"]["data"] = json!(spec["compression"]["data"].as_str().unwrap()[..200]);
        spec
    };
    for (spec, why) in [
        (cut("gzip"), Undecodable::Damaged),
        (cut("zstd"), Undecodable::Damaged),
        (json!({"compression": {"type": "gzip"}}), Undecodable::Damaged),
        (json!({"compression": {"type": "zstd"}}), Undecodable::Damaged),
        (json!({"compression": {"type": "lz4"}}), Undecodable::UnknownCodec),
        (json!({"compression": {"type": "zstd", "data": "!"}}), Undecodable::NotBase64),
        (zstd(b"{}"), Undecodable::NotEntries),
        (zstd(b"[] []"), Undecodable::NotEntries),
        (zstd(br#"[{"skipGC":"true"}]"#), Undecodable::NotEntries),
        (zstd(format!("[{}{{}}]", "{},".repeat(50_000)).as_bytes()), Undecodable::NotEntries),
        (zstd(&vec![b' '; (64 << 20) + 1]), Undecodable::TooLarge),
    ] {
        assert_eq!(keys(&spec), Err(why));
    }
}

#[test]
fn no_part_of_a_key_can_steer_a_url() {
    let key = |cluster, group, namespace, name| Key::new(Kind::of(cluster, (group, "A")), namespace, name);
    assert_eq!(key("edge-1", "a.b", "c", "system:d e").flaw(), None);
    for bad in [
        key("..", "", "", "a"),
        key("", "a?b", "", "a"),
        key("", "", "a/b", "a"),
        key("", "", "", ".."),
        key("", "", "", "a/b"),
    ] {
        assert!(bad.flaw().is_some(), "{bad:?}");
    }
}

#[test]
fn the_index_finds_a_cluster_scoped_object_however_it_was_recorded() {
    let (old, new) = (sample("history-namespaced-crd"), sample("versioned-plain"));
    let mut index: Index = [old, new].iter().map(|it| Tracker::read(&it["metadata"], &it["spec"])).collect();
    let crd = Key::new(Kind::of("local", key::CRD), "", "widgets.example.com");
    assert_eq!(index.listings(&crd).map(|(it, _)| &*it.name).collect::<Vec<_>>(), ["shop-v1-demo"]);
    assert_eq!(Vec::from_iter(index.set("shop-v1-demo", None)), ["shop-v2-demo"]);
    assert_eq!(index.listings(&crd).count(), 0);
}

#[test]
fn a_tracker_concerns_those_that_list_its_namespace() {
    use crate::fixtures::{entry, tracker};
    let mut index = Index::from_iter([
        tracker("base", 1, &[entry("Namespace", "ns")]),
        tracker("other", 1, &[entry("A", "b")]),
    ]);
    let inner = tracker("shop", 1, &vec![entry("A", "a"); 5000]);
    assert_eq!(Vec::from_iter(index.set("shop-1", Some(inner.into()))), ["base-1"]);
}
