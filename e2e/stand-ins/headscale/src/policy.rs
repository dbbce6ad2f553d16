//! Some of the reasons for which a release refuses a policy.

use serde_json::Value;

pub fn parse(text: &str, minor: u32) -> Result<Value, String> {
    if text.rsplit('\n').next().is_some_and(|last_line| last_line.contains("//")) {
        return Err("hujson: parsing comment: unexpected EOF".to_owned());
    }
    let policy: Value = serde_json_lenient::from_str(text)
        .map_err(|error| format!("hujson: line {}: {error}", error.line()))?;
    if minor < 26 && policy["acls"].is_null() {
        return Err("empty policy".to_owned());
    }
    if (27..29).contains(&minor) && !policy["grants"].is_null() {
        return Err("unknown field \"grants\"".to_owned());
    }
    let rules = policy["acls"].as_array().into_iter().flatten();
    let mut sources =
        rules.flat_map(|rule| rule["src"].as_array().into_iter().flatten()).filter_map(Value::as_str);
    match sources.find(|source| !source.contains(['@', ':', '*', '.'])) {
        Some(name) if minor >= 26 => Err(format!("Host \"{name}\" is not defined in the Policy")),
        _ => Ok(policy),
    }
}

/// From 0.24 this is checked only once the policy is in force.
pub fn verify_ssh(policy: &Value) -> Result<(), String> {
    let is_known = |rule: &Value| rule["action"] == "accept" || rule["action"] == "check";
    let all_known = policy["ssh"].as_array().into_iter().flatten().all(is_known);
    all_known.then_some(()).ok_or_else(|| "verifying SSH rules: unknown action".to_owned())
}
