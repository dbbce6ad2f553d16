//! The pods that a profile is for.

use crd_types::netbird::{NetworkRouter, SidecarProfile};
use kube::{
    CustomResourceExt, ResourceExt,
    core::{Expression, Selector},
};
use operator_kit::{
    decode::InvalidField,
    names::{OWNER_KIND, is_label_value, is_object_name},
};
use std::collections::BTreeSet;

/// Leaves out routers, which have a client, and the operator's own pods, which must start without the operator.
pub fn selector(profile: &SidecarProfile, own_namespace: &str) -> Result<Selector, InvalidField> {
    let theirs = profile.spec.pod_selector.clone().unwrap_or_default();
    let mut expressions = Vec::new();
    for (key, value) in theirs.match_labels.into_iter().flatten() {
        check("spec.podSelector.matchLabels", &key, [&value])?;
        expressions.push(Expression::Equal(key, value));
    }
    for (index, condition) in theirs.match_expressions.into_iter().flatten().enumerate() {
        let (field, values) = (
            format!("spec.podSelector.matchExpressions[{index}]"),
            BTreeSet::from_iter(condition.values.unwrap_or_default()),
        );
        check(&field, &condition.key, &values)?;
        expressions.push(match (&*condition.operator, values.is_empty()) {
            ("In", false) => Expression::In(condition.key, values),
            ("NotIn", false) => Expression::NotIn(condition.key, values),
            ("Exists", true) => Expression::Exists(condition.key),
            ("DoesNotExist", true) => Expression::DoesNotExist(condition.key),
            _ => {
                return Err(InvalidField::new(
                    field,
                    "expected In or NotIn with values, or Exists or DoesNotExist without",
                ));
            }
        });
    }
    expressions.push(Expression::NotEqual(OWNER_KIND.to_owned(), NetworkRouter::crd_name().to_owned()));
    if profile.namespace().as_deref() == Some(own_namespace) {
        expressions.push(Expression::NotEqual("app.kubernetes.io/name".to_owned(), crate::NAME.to_owned()));
    }
    Ok(expressions.into_iter().collect())
}

/// They become part of a query.
fn check<'a>(
    field: &str,
    key: &str,
    values: impl IntoIterator<Item = &'a String>,
) -> Result<(), InvalidField> {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    if !prefix.is_none_or(is_object_name) || name.is_empty() || !is_label_value(name) {
        return Err(InvalidField::new(field, format!("{key:?} cannot be the name of a label")));
    }
    match values.into_iter().find(|value| !is_label_value(value)) {
        Some(value) => Err(InvalidField::new(field, format!("{value:?} cannot be the value of a label"))),
        None => Ok(()),
    }
}
