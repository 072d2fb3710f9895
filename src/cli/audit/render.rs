//! Findings for a terminal, a pull request and a code scanner.

use std::collections::BTreeSet;

use clap::builder::styling::AnsiColor;
use serde::Serialize;
use serde_json::{Value, json};

use crate::audit::{Finding, Rule, Severity};
use crate::cli::output::{one_line, paint};
use crate::cli::release::{counted, escaped};
use crate::object::{digest, escape};

const ADVICE: &str = "Give the manifests the new selectors too, or the next deploy brings the old ones back.";

#[derive(Serialize)]
pub struct Report<'a> {
    pub workloads: usize,
    pub findings: &'a [Finding],
}

fn title(finding: &Finding) -> String {
    let Finding { kind, namespace, name, .. } = finding;
    if namespace.is_empty() { format!("{kind} {name}") } else { format!("{kind} {namespace}/{name}") }
}

fn place(finding: &Finding) -> String {
    finding.file.iter().zip(finding.line).map(|(file, line)| format!(" ({file}:{line})")).collect()
}

fn summary(found: &[Finding], workloads: usize) -> String {
    let counts = found.chunk_by(|one, other| one.severity == other.severity);
    let counts = counts
        .filter_map(|alike| Some(format!("{} {:?}", alike.len(), alike.first()?.severity).to_lowercase()));
    match found.len() {
        0 => format!("Nothing found in {}.", counted(workloads, "workload")),
        all => format!(
            "{} in {}: {}.",
            counted(all, "finding"),
            counted(workloads, "workload"),
            Vec::from_iter(counts).join(", ")
        ),
    }
}

fn advice(found: &[Finding]) -> Option<&'static str> {
    found.iter().any(|finding| finding.selector.is_some()).then_some(ADVICE)
}

pub fn text(found: &[Finding], workloads: usize) -> String {
    let paragraph = |finding: &Finding| {
        let colour = match finding.severity {
            Severity::High => AnsiColor::Red,
            Severity::Medium => AnsiColor::Yellow,
            Severity::Low => AnsiColor::Cyan,
        };
        let severity = paint(colour, &format!("{:?}", finding.severity).to_uppercase());
        let head = one_line(&format!("{}{}: {}", title(finding), place(finding), finding.rule.id()));
        let cure = [("Move to", &finding.selector), ("Run", &finding.command)];
        let cure = cure
            .into_iter()
            .filter_map(|(what, text)| Some(format!("\n  {what}: {}", one_line(text.as_ref()?))));
        format!("{severity} {head}\n  {}{}", one_line(&finding.message), String::from_iter(cure))
    };
    let end = [summary(found, workloads)].into_iter().chain(advice(found).map(Into::into));
    Vec::from_iter(found.iter().map(paragraph).chain([Vec::from_iter(end).join(" ")])).join("\n\n")
}

pub fn markdown(found: &[Finding], workloads: usize) -> String {
    let item = |finding: &Finding| {
        let selector = finding.selector.iter().map(|selector| format!(" Move to {}.", escaped(selector)));
        // An indented block has no fence that a name could close.
        let command = finding.command.iter().map(|command| format!("\n\n      {}", one_line(command)));
        format!(
            "- **{:?}: {}**{} {}{}",
            finding.severity,
            escaped(&title(finding)),
            escaped(&format!("{} ({}).", place(finding), finding.rule.id())),
            escaped(&finding.message),
            String::from_iter(selector.chain(command))
        )
    };
    let head = format!("**{}**", summary(found, workloads));
    Vec::from_iter([head].into_iter().chain(found.iter().map(item)).chain(advice(found).map(Into::into)))
        .join("\n\n")
}

fn result(finding: &Finding) -> Value {
    let level = match finding.severity {
        Severity::High => "error",
        Severity::Medium => "warning",
        Severity::Low => "note",
    };
    let cure = [(" Move to ", &finding.selector), (" Run: ", &finding.command)];
    let cure = String::from_iter(
        cure.into_iter().filter_map(|(what, text)| Some(format!("{what}{}", text.as_ref()?))),
    );
    let mut location =
        json!({"logicalLocations": [{"fullyQualifiedName": title(finding), "kind": "resource"}]});
    if let Some((file, line)) = finding.file.as_ref().zip(finding.line) {
        let parts = file.trim_start_matches("./").split('/').map(|part| escape(part).replace('+', "%20"));
        let physical = json!({"artifactLocation": {"uri": Vec::from_iter(parts).join("/")}, "region": {"startLine": line}});
        crate::object::json::set(&mut location, "/physicalLocation", physical);
    }
    json!({
        "ruleId": finding.rule.id(),
        "level": level,
        "message": {"text": format!("{}: {}{cure}", title(finding), finding.message)},
        "locations": [location],
        "partialFingerprints": {"object/v1": digest(&format!("{}/{}", title(finding), finding.rule.id()), 16)},
    })
}

/// Version 2.1.0. Each result is made text at once, as thousands of them would not fit as a tree.
pub fn sarif(found: &[Finding]) -> String {
    let rules = BTreeSet::<Rule>::from_iter(found.iter().map(|finding| finding.rule)).into_iter();
    let rules = Vec::from_iter(
        rules.map(|rule| json!({"id": rule.id(), "shortDescription": {"text": rule.summary()}})),
    );
    let tool = json!({"driver": {"name": "reselect", "version": env!("CARGO_PKG_VERSION"), "rules": rules}});
    let results = Vec::from_iter(found.iter().map(|finding| result(finding).to_string())).join(",\n");
    format!(
        r#"{{"$schema":"https://json.schemastore.org/sarif-2.1.0.json","version":"2.1.0","runs":[{{"tool":{tool},"results":[{results}]}}]}}"#
    )
}
