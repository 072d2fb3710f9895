//! Finds the manifest in what Helm prints around it.

use std::borrow::Cow;

use serde_json::Value;

/// Helm 4 prints these before the manifest of an OCI chart.
const CHATTER: [&str; 2] = ["Pulled: ", "Digest: "];

pub struct Printed<'a> {
    /// On the lines that it had, so that a message can name them.
    pub manifest: Cow<'a, str>,
    /// The release's, if Helm has named it.
    pub namespace: Option<&'a str>,
}

/// Any other text comes back as it is.
pub fn from_text(text: &str) -> Result<Printed<'_>, &'static str> {
    let lines = || text.split_inclusive('\n');
    let head = || lines().map(str::trim_end).take_while(|line| !["---", "MANIFEST:"].contains(line));
    let field = |name| head().find_map(|line| line.strip_prefix(name));
    let is_a_report = field("NAME: ").and(field("REVISION: ")).is_some();
    let skipped = if is_a_report {
        1 + lines().position(|line| line.trim_end() == "MANIFEST:").ok_or(
            "this is Helm's report of a release, but has no MANIFEST. Run Helm with --dry-run=server -o json",
        )?
    } else {
        lines().take_while(|line| CHATTER.iter().any(|start| line.starts_with(start))).count()
    };
    if skipped == 0 {
        return Ok(Printed { manifest: text.into(), namespace: None });
    }
    let manifest = lines().skip(skipped).take_while(|line| !is_a_report || line.trim_end() != "NOTES:");
    Ok(Printed {
        manifest: std::iter::repeat_n("\n", skipped).chain(manifest).collect::<String>().into(),
        namespace: field("NAMESPACE: ").filter(|_| is_a_report),
    })
}

/// For a release as `-o json` and `-o yaml` print it.
pub fn from_document(document: &Value) -> Option<Printed<'_>> {
    let manifest = document["manifest"].as_str().filter(|_| document["kind"].is_null())?;
    Some(Printed { manifest: manifest.into(), namespace: document["namespace"].as_str() })
}
