//! Files that are generated from others have not drifted. `make generate` rewrites them.

use std::process::Command;

use sandbox::Binaries;
use stage::repository;

use crate::{BINARY, run};

fn output(command: &mut Command) -> String {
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

#[test]
fn the_crd_follows_the_types_and_the_manifest_follows_the_chart() {
    let crd = output(Command::new(BINARY).arg("crd"));
    assert_current("crds/selectormigrations.yaml", &crd);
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
