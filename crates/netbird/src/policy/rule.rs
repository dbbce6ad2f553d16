//! The one rule of a policy, without its groups.

use crate::api::{PortRange, Rule};
use crd_types::netbird::{AccessPolicySpec, Direction, Protocol};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use operator_kit::decode::InvalidField;
use std::{collections::BTreeSet, num::NonZeroU16};

pub fn plan(spec: &AccessPolicySpec) -> Result<Rule, InvalidField> {
    let (protocol, has_ports) = match spec.protocol {
        Protocol::Tcp => ("tcp", true),
        Protocol::Udp => ("udp", true),
        Protocol::Icmp => ("icmp", false),
        Protocol::All => ("all", false),
    };
    if spec.ports.is_some() && !has_ports {
        return Err(InvalidField::new("spec.ports", "only TCP and UDP have ports"));
    }
    let parse = |(index, port)| {
        let why = "expected a port from 1 to 65535, or a range such as 8000-8100";
        range(port).ok_or_else(|| InvalidField::new(format!("spec.ports[{index}]"), why))
    };
    let ranges = spec.ports.iter().flatten().enumerate().map(parse).collect::<Result<BTreeSet<_>, _>>()?;
    let mut rule = Rule {
        enabled: true,
        action: "accept".to_owned(),
        bidirectional: spec.direction == Direction::Bidirectional,
        protocol: protocol.to_owned(),
        ..Rule::default()
    };
    // NetBird takes either ports or ranges.
    if ranges.iter().all(|range| range.start == range.end) {
        rule.ports = ranges.iter().map(|range| range.start.to_string()).collect();
    } else {
        rule.port_ranges = ranges.into_iter().collect();
    }
    Ok(rule)
}

fn range(port: &IntOrString) -> Option<PortRange> {
    let text = match port {
        IntOrString::Int(number) => number.to_string(),
        IntOrString::String(text) => text.clone(),
    };
    let number = |text: &str| text.trim().parse().ok().map(NonZeroU16::get);
    let (start, end) = text.split_once('-').unwrap_or((&text, &text));
    Some(PortRange { start: number(start)?, end: number(end)? }).filter(|range| range.start <= range.end)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn ports(protocol: &str, ports: Value) -> Result<Value, InvalidField> {
        let spec = json!({"sources": [], "destinations": [], "protocol": protocol, "ports": ports});
        plan(&serde_json::from_value(spec).unwrap()).map(|rule| json!([rule.ports, rule.port_ranges]))
    }

    #[test]
    fn ports_become_ranges_when_there_is_one() {
        assert_eq!(ports("TCP", json!([443, "80", 443])), Ok(json!([["80", "443"], []])));
        let ranges = json!([{"start": 53, "end": 53}, {"start": 8000, "end": 8100}]);
        assert_eq!(ports("UDP", json!(["8000 - 8100", 53])), Ok(json!([[], ranges])));
    }

    #[test]
    fn no_mistake_opens_every_port() {
        for port in
            [json!(0), json!(-1), json!(65536), json!("https"), json!(""), json!("90-80"), json!("80,443")]
        {
            assert_eq!(ports("TCP", json!([22, port])).unwrap_err().field, "spec.ports[1]");
        }
        assert_eq!(ports("All", json!([22])).unwrap_err().field, "spec.ports");
    }
}
