//! The ConfigMap and the Secret that carry the configuration to the pod.

use super::names::Names;
use crate::config::Config;
use k8s_openapi::{
    ByteString,
    api::core::v1::{ConfigMap, Secret},
};

pub fn config_map(names: &Names, config: &Config) -> ConfigMap {
    let mut file = config.file.clone();
    file.sort_all_objects();
    ConfigMap {
        metadata: names.metadata(&names.server),
        data: Some([("config.json".to_owned(), format!("{file:#}\n"))].into()),
        ..ConfigMap::default()
    }
}

pub fn secret(names: &Names, config: &Config) -> Option<Secret> {
    let data =
        config.credentials.iter().map(|(name, value)| ((*name).to_owned(), ByteString(value.clone().into())));
    let secret =
        Secret { metadata: names.metadata(&names.secret), data: Some(data.collect()), ..Secret::default() };
    (!config.credentials.is_empty()).then_some(secret)
}
