//! The output of `inspect` and `plan`.

use super::source::Found;
use crate::tracker::key::title;
use anyhow::{Context, Result, ensure};
use crd_types::kubevela::{Collector, ResourceReport};
use serde_json::json;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

pub fn trees(found: &[Found], format: Format) -> String {
    if format == Format::Json {
        return format!("{:#}\n", json!(found));
    }
    let mut lines = Vec::new();
    for trackers in found.chunk_by(|a, b| a.status.application == b.status.application) {
        lines.push(trackers[0].status.application.clone().unwrap_or_else(|| "(no application)".to_owned()));
        lines.extend(branches(trackers.iter().map(tracker).collect()));
    }
    printable(if lines.is_empty() { vec!["There are no trackers.".to_owned()] } else { lines })
}

fn tracker(found: &Found) -> Vec<String> {
    let role = found.status.role.map(|role| format!("{role:?}")).unwrap_or_default();
    let managed = if found.status.managed == Some(true) { ", managed" } else { "" };
    let warnings = found.status.warnings.iter().map(|warning| format!("Warning: {}", warning.message));
    let leaves = warnings.chain(found.status.resources.iter().map(resource)).map(|line| vec![line]);
    [format!("{} ({role}{managed}): {}", found.name, found.message)]
        .into_iter()
        .chain(branches(leaves.collect()))
        .collect()
}

fn resource(it: &ResourceReport) -> String {
    let origins =
        [("component", &it.component), ("trait", &it.trait_), ("env", &it.env), ("creator", &it.creator)];
    let origins: Vec<_> = origins
        .iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(name, value)| format!("{name} {value}"))
        .collect();
    let origins = if origins.is_empty() { String::new() } else { format!(" ({})", origins.join(", ")) };
    let colon = if it.message.is_empty() { "" } else { ": " };
    format!("{:<11} {}{origins}{colon}{}", format!("{:?}", it.state), title(&it.id), it.message)
}

/// Each child is its own line, and those below it.
fn branches(children: Vec<Vec<String>>) -> Vec<String> {
    let count = children.len();
    let indented = children.into_iter().enumerate().flat_map(|(place, lines)| {
        let (first, rest) = if place + 1 == count { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        lines
            .into_iter()
            .enumerate()
            .map(move |(depth, line)| format!("{}{line}", if depth == 0 { first } else { rest }))
    });
    indented.collect()
}

pub fn plan(found: &Found, format: Format) -> Result<String> {
    ensure!(found.decodes, "{}", found.message);
    let plan = found.status.plan.as_ref().context("there is no plan")?;
    if format == Format::Json {
        let mut shown = json!(plan);
        shown["blockers"] = json!(found.status.blockers);
        return Ok(format!("{shown:#}\n"));
    }
    let collector = if plan.collector == Collector::KubeVela { "KubeVela" } else { "the operator" };
    let mut lines = vec![format!(
        "Plan {} for {}, by {collector}: {} to delete, {} to keep, {} unknown.",
        plan.hash, found.name, plan.delete, plan.keep, plan.unknown
    )];
    lines.extend(
        plan.steps
            .iter()
            .map(|step| format!("  {:<7} {}: {}", format!("{:?}", step.action), title(&step.id), step.why)),
    );
    lines.extend(found.status.blockers.iter().map(|blocker| format!("Blocked: {blocker}")));
    Ok(printable(lines))
}

/// A tracker's text must not become the terminal's syntax.
fn printable(lines: Vec<String>) -> String {
    lines.iter().map(|line| line.replace(char::is_control, "\u{fffd}") + "\n").collect()
}
