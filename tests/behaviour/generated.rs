//! Files that are generated from others have not drifted. `make generate` rewrites them.

use std::process::Command;

use sandbox::Binaries;
use serde_json::Value;
use stage::repository;

use crate::{BINARY, run};

pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn assert_current(path: &str, generated: &str) {
    if std::env::var_os("RESELECT_REGENERATE").is_some() {
        std::fs::write(repository(path), generated).unwrap();
    }
    assert!(
        std::fs::read_to_string(repository(path)).unwrap() == generated,
        "{path} is out of date; run `make generate`"
    );
}

fn read(path: &str) -> String {
    std::fs::read_to_string(repository(path)).unwrap()
}

/// For the table that a page ends with.
fn assert_last_table(page: &str, rows: &str) {
    let text = read(page);
    let (start, _) = text.rsplit_once("---|\n").unwrap();
    assert_current(page, &format!("{start}---|\n{rows}"));
}

fn field_rows(path: &str, schema: &Value) -> String {
    let row = |(name, field): (&String, &Value)| {
        let (path, is_list) = (format!("{path}{name}"), field["items"].is_object());
        let default = field.get("default").filter(|default| !default.is_object());
        let default =
            default.map_or(String::new(), |default| format!("`{}`", default.to_string().trim_matches('"')));
        let own =
            format!("| `{path}` | {default} | {} |\n", field["description"].as_str().unwrap_or_default());
        match name.as_str() {
            "from" | "selector" | "release" => own,
            _ if is_list => own + &field_rows(&format!("{path}[]."), &field["items"]),
            _ => own + &field_rows(&format!("{path}."), field),
        }
    };
    schema["properties"].as_object().into_iter().flatten().map(row).collect()
}

fn value_rows(values: &str) -> String {
    let (mut path, mut comment, mut rows) = (Vec::new(), Vec::new(), String::new());
    for line in values.lines().filter(|line| !line.is_empty()) {
        if let Some(text) = line.trim().strip_prefix("# ") {
            comment.push(text);
            continue;
        }
        let (key, default) = line.trim().split_once(':').unwrap();
        path.truncate((line.len() - line.trim_start().len()) / 2);
        path.push(key);
        if !default.is_empty() {
            rows += &format!(
                "| `{}` | `{}` | {} |\n",
                path.join("."),
                default.trim(),
                std::mem::take(&mut comment).join(" ")
            );
        }
    }
    rows
}

fn commands_page() -> String {
    let help = |words: &[&str]| output(Command::new(BINARY).args(words).arg("--help")).trim().to_string();
    let overview = help(&[]);
    let block = |title: &str| overview.split("\n\n").find(|block| block.starts_with(title)).unwrap();
    let names = block("Commands:").lines().skip(1).filter_map(|line| line.split_whitespace().next());
    let sections = names.filter(|name| *name != "help").map(|name| {
        let own = help(&[name]);
        let blocks = Vec::from_iter(own.split("\n\n").filter(|block| !block.starts_with("Cluster:")));
        format!("\n## reselect {name}\n\n```text\n{}\n```\n", blocks.join("\n\n"))
    });
    format!(
        "# Commands\n\nThis page is generated from `--help`.\n\n```text\n{overview}\n```\n{}",
        String::from_iter(sections)
    )
}

#[test]
fn the_reference_follows_the_program_and_the_chart() {
    assert_current("docs/reference/commands.md", &commands_page());
    assert_last_table("docs/reference/chart.md", &value_rows(&read("config/chart/values.yaml")));
    assert_last_table(
        "docs/reference/dependents.md",
        &kind_rows(&read("src/dependents/kinds/catalogue.yaml")),
    );
    let crds: Vec<Value> = serde_saphyr::from_multiple(&output(Command::new(BINARY).arg("crd"))).unwrap();
    let spec = &crds[0]["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    assert_last_table("docs/reference/resource.md", &field_rows("", spec));
}

fn kind_rows(catalogue: &str) -> String {
    let row = |rule: Value| {
        let text =
            |pointer, default| rule.pointer(pointer).and_then(|value| value.as_str()).unwrap_or(default);
        let (kind, name) = (text("/spec/kind", ""), text("/metadata/name", ""));
        match text("/spec/handling", "Follow") {
            "Warn" => format!("| {kind} | `{name}` | | `reselect plan` warns |\n"),
            handling => {
                format!("| {kind} | `{name}` | `{}` | {handling}s |\n", text("/spec/policy", "others"))
            }
        }
    };
    serde_saphyr::from_multiple(catalogue).unwrap().into_iter().map(row).collect()
}

#[test]
fn the_crd_follows_the_types_and_the_manifest_follows_the_chart() {
    let crd = output(Command::new(BINARY).arg("crd"));
    for (name, one) in
        ["selectormigrations", "dependentrules", "selectorguards"].iter().zip(crd.split("---\n"))
    {
        assert_current(&format!("crds/{name}.yaml"), one);
    }
    let catalogue = std::fs::read_to_string(repository("src/dependents/kinds/catalogue.yaml")).unwrap();
    assert_current("config/chart/files/catalogue.yaml", &catalogue);
    assert_current(
        "config/chart/files/alerts.yaml",
        &std::fs::read_to_string(repository("config/alerts.yaml")).unwrap(),
    );
    assert_current("config/chart/files/crd.yaml", &crd);

    let helm = run(Binaries::locate()).unwrap().path("helm");
    let for_pods = [
        "--api-versions=admissionregistration.k8s.io/v1/MutatingAdmissionPolicy",
        "--show-only=templates/pod-policy.yaml",
    ];
    for (name, flags) in
        [("install", ["--namespace=reselect-system", "--set=createNamespace=true"]), ("pod-policy", for_pods)]
    {
        let chart = repository("config/chart");
        let manifest = output(Command::new(&helm).args(["template", "reselect"]).arg(chart).args(flags));
        assert_current(
            &format!("config/{name}.yaml"),
            &format!("# Rendered from config/chart by `make generate`.\n{manifest}"),
        );
    }
}
