//! Reads Kubernetes objects from YAML or JSON in UTF-8, with the values that kubectl would see.

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::{fs::File, io::Read, path::Path};

const FILE_LIMIT: u64 = 256 << 20;

/// `-` is the standard input. The items of a List count as documents.
pub fn read(path: &Path) -> Result<Vec<Value>> {
    let objects = || {
        let input: Box<dyn Read> =
            if path == "-" { Box::new(std::io::stdin()) } else { Box::new(File::open(path)?) };
        let text = std::io::read_to_string(input.take(FILE_LIMIT + 1))?;
        ensure!(text.len() as u64 <= FILE_LIMIT, "it is larger than 256 MiB");
        parse(&text)
    };
    objects().with_context(|| format!("could not read {}", path.display()))
}

pub fn parse(text: &str) -> Result<Vec<Value>> {
    let size = FILE_LIMIT as usize;
    let budget = serde_saphyr::budget! { max_events: size, max_nodes: size, max_total_scalar_bytes: size, max_documents: size, max_depth: 120 };
    // A snippet could show a Secret in a pipeline's log.
    let options = serde_saphyr::options! { legacy_octal_numbers: true, with_snippet: false, budget: budget };
    let mut objects = Vec::new();
    for mut document in serde_saphyr::from_multiple_with_options::<Value>(text, options)? {
        match document {
            Value::Null => {}
            Value::Array(items) => objects.extend(items),
            _ if document["kind"].as_str().is_some_and(|kind| kind.ends_with("List"))
                && document["items"].is_array() =>
            {
                objects.extend(document["items"].as_array_mut().into_iter().flat_map(std::mem::take));
            }
            _ => objects.push(document),
        }
    }
    for (place, object) in objects.iter().enumerate() {
        for field in ["/apiVersion", "/kind", "/metadata/name"] {
            let name = field[1..].replace('/', ".");
            ensure!(object.pointer(field).is_some_and(Value::is_string), "object {} lacks {name}", place + 1);
        }
    }
    Ok(objects)
}

/// Of an object that [`parse`] has returned.
pub fn key_of(object: &Value) -> crate::tracker::Key {
    use crate::tracker::{Key, Kind, key::split_api_version};
    let text = |pointer: &str| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let kind = Kind::of("", (split_api_version(text("/apiVersion")).0, text("/kind")));
    let namespace = if kind.is_known_as_cluster_scoped() { "" } else { text("/metadata/namespace") };
    Key::new(kind, namespace, text("/metadata/name"))
}
