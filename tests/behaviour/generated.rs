//! Files that are generated from others have not drifted. `make generate` rewrites them.

use std::process::Command;

use sandbox::Binaries;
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

const TABLE_HEAD: &str = "| Kind | Resource | Policy | With `Update` |\n|---|---|---|---|\n";

fn table_rows(catalogue: &str) -> String {
    let row = |rule: serde_json::Value| {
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
    let page = std::fs::read_to_string(repository("docs/dependents.md")).unwrap();
    let (text, _) = page.split_once(TABLE_HEAD).unwrap();
    assert_current("docs/dependents.md", &format!("{text}{TABLE_HEAD}{}", table_rows(&catalogue)));
    assert_current("config/chart/files/crd.yaml", &crd);

    let helm = run(Binaries::locate()).unwrap().path("helm");
    let flags = ["--namespace", "reselect-system", "--set", "createNamespace=true"];
    let manifest =
        output(Command::new(helm).args(["template", "reselect"]).arg(repository("config/chart")).args(flags));
    assert_current(
        "config/install.yaml",
        &format!("# Rendered from config/chart by `make generate`.\n{manifest}"),
    );
}
