use super::*;
use clap::Parser;
use serde_json::{Value, json};
use std::{fs, path::Path};

#[derive(Parser)]
struct Command {
    #[command(subcommand)]
    task: Task,
    #[command(flatten)]
    reach: Reach,
}

async fn run(line: &str, folder: &Path) -> Result<String, String> {
    let line = line.replace("DIR", folder.to_str().unwrap());
    let command = Command::try_parse_from(["operator"].into_iter().chain(line.split(' ')))
        .map_err(|it| it.to_string())?;
    command.task.text(&command.reach).await.map_err(|error| format!("{error:#}"))
}

fn folder(files: &[(&str, &str)]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

const POD: &str = "---\n# a\n---\napiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec:\n  mode: 0644\n  word: \"on\"\n  text: |\n    a\n    b\n---\n";
const LIST: &str = r#"{"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "b"}}]}"#;

#[tokio::test]
async fn saved_trackers_are_shown_as_a_tree_and_as_a_plan() {
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("samples");
    let application = json!({"apiVersion": "core.oam.dev/v1beta1", "kind": "Application",
        "metadata": {"name": "shop", "namespace": "demo", "generation": 2, "uid": "00000000-0000-4000-8000-000000000001"}});
    let live = json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"banner": "private"}, "metadata": {"name": "settings",
        "namespace": "demo", "labels": {"app.oam.dev/name": "shop", "app.oam.dev/namespace": "demo"}}});
    let saved = folder(&[("a.json", &json!([application, live]).to_string())]);
    let files = ["versioned-zstd", "root-skipgc", "history-namespaced-crd", "component-revision"];
    let files =
        files.map(|name| format!("-f {}/{name}.yaml", samples.display())).join(" ") + " -f DIR/a.json";
    let tree = run(&format!("inspect demo/shop {files}"), saved.path()).await.unwrap();
    insta::assert_snapshot!(tree + &run(&format!("plan shop-v2-demo {files}"), saved.path()).await.unwrap());
    let shown: Value =
        run(&format!("inspect shop -o json {files}"), saved.path()).await.unwrap().parse().unwrap();
    assert_eq!((&shown[2]["role"], &shown[2]["counts"]["drifted"]), (&json!("Current"), &json!(1)));
    assert!(run(&format!("inspect shop -n other {files}"), saved.path()).await.is_err());
}

#[tokio::test]
async fn manifests_are_packed_as_kubectl_reads_them_however_they_were_saved() {
    let clean = folder(&[("a.yaml", POD), ("b/c.json", LIST)]);
    let windows = format!("\u{feff}{}", POD.replace('\n', "\r\n"));
    let untidy = folder(&[
        ("a.YML", &windows),
        ("b/c.json", LIST),
        ("empty.yaml", ""),
        (".git/x.yaml", "["),
        ("README.md", "["),
    ]);
    let line = "pack DIR --name shop -n demo --generation 2";
    let packed = run(line, clean.path()).await.unwrap();
    assert_eq!(run(line, untidy.path()).await.unwrap(), packed);
    let entries = &packed.parse::<Value>().unwrap()["spec"]["managedResources"];
    assert_eq!(entries[0]["raw"]["spec"], json!({"mode": 420, "word": "on", "text": "a\nb\n"}));
    assert_eq!((&entries[0]["namespace"], &entries[1]["namespace"]), (&json!("demo"), &Value::Null));
    for codec in ["none", "gzip", "zstd"] {
        let saved =
            folder(&[("t", &run(&format!("{line} --compression {codec}"), clean.path()).await.unwrap())]);
        let tree = run("inspect -f DIR/t", saved.path()).await.unwrap();
        assert!(tree.contains("shop.demo.v2 (Current, managed)") && tree.contains("Pod demo/a"), "{tree}");
    }
}

#[tokio::test]
async fn what_cannot_be_packed_is_refused_with_the_file_and_no_value() {
    for (files, expected) in [
        (&[("a.yaml", POD), ("b.yaml", POD)][..], "Pod default/a is in both"),
        (&[("values.yaml", "password: private")], "values.yaml: object 1 lacks"),
        (&[("a.yaml", "a: [private")], "a.yaml"),
        (
            &[("a.yaml", &POD.replace("{name: a}", "{name: a, annotations: {helm.sh/hook: pre-delete}}"))],
            "a Helm hook",
        ),
        (&[("a.txt", POD)], "there is no manifest"),
    ] {
        let error = run("pack DIR --name a --generation 1", folder(files).path()).await.unwrap_err();
        assert!(error.contains(expected) && !error.contains("private"), "{error}");
    }
}
