//! Paths to fields, as KubeVela's `apply-once` policy writes them: `spec.containers[0].image`, `data[app.conf]`.

use serde::Serialize;
use std::fmt;

const ANY: &str = "*";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Path(pub Vec<String>);

impl Path {
    pub fn everything() -> Self {
        Self(vec![ANY.to_owned()])
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (mut steps, mut rest) = (Vec::new(), text.trim());
        while !rest.is_empty() {
            let (step, after) = match rest.strip_prefix('[') {
                Some(inside) => {
                    inside.split_once(']').map(|(step, after)| (step.trim_matches(['"', '\'']), after))?
                }
                None => {
                    let rest = rest.strip_prefix('.').unwrap_or(rest);
                    let (step, after) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
                    (!step.contains([']', ' ', '/'])).then_some((step, after))?
                }
            };
            steps.push(Some(step).filter(|step| !step.is_empty())?.to_owned());
            rest = after;
        }
        (!steps.is_empty()).then_some(Self(steps))
    }

    /// Separated by commas or lines.
    pub fn parse_list(text: &str) -> Option<Vec<Self>> {
        text.split([',', '\n']).filter(|path| !path.trim().is_empty()).map(Self::parse).collect()
    }

    /// Whether the other is this field, or lies within it.
    pub fn covers(&self, other: &Self) -> bool {
        self.0.len() <= other.0.len()
            && self.0.iter().zip(&other.0).all(|(step, theirs)| step_matches(step, theirs))
    }
}

pub(super) fn step_matches(step: &str, name: &str) -> bool {
    step == ANY || step == name
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (place, step) in self.0.iter().enumerate() {
            let is_word = step.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
            match is_word && step.parse::<usize>().is_err() {
                true => write!(f, "{}{step}", if place == 0 { "" } else { "." })?,
                false => write!(f, "[{step}]")?,
            }
        }
        Ok(())
    }
}
