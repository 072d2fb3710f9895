//! Imports point down the layers, and go in no circle within one.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// From the top.
const LAYERS: [&str; 13] = [
    "cli",
    "webhook",
    "controller",
    "runtime",
    "audit",
    "release",
    "migration",
    "dependents",
    "engine",
    "workload",
    "api",
    "object",
    "labels",
];

type Module = Vec<String>;

fn source(module: &[String]) -> Option<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(module.join("/"));
    [path.join("mod.rs"), path.with_extension("rs")].into_iter().find(|file| file.is_file())
}

/// Without comments and tests.
fn code(module: &[String]) -> String {
    let text = std::fs::read_to_string(source(module).unwrap()).unwrap();
    let code = text.split("#[cfg(test)]\nmod tests").next().unwrap().replace("#[cfg(test)]\n", "//");
    Vec::from_iter(code.lines().filter(|line| !line.trim_start().starts_with("//"))).join("\n")
}

/// The paths that begin so, with `a::{b, c}` as two.
fn paths(code: &str, start: &str) -> Vec<String> {
    let spelled_out = |(at, _)| {
        let path = code[at..].split(|c: char| !c.is_alphanumeric() && !"_:".contains(c)).next().unwrap();
        let group = code[at + path.len()..].strip_prefix('{').and_then(|group| group.split('}').next());
        group.unwrap_or_default().split(',').map(move |name| format!("{path}{}", name.trim()))
    };
    code.match_indices(start).flat_map(spelled_out).collect()
}

/// For each import, the two sibling modules between which it runs.
fn imports(module: Module, found: &mut BTreeMap<Module, BTreeSet<Module>>) {
    let code = code(&module);
    for (start, base) in [("crate::", &module[..0]), ("super::", &module[..module.len() - 1])] {
        for path in paths(&code, start) {
            let to: Module = base.iter().cloned().chain(path.split("::").skip(1).map(String::from)).collect();
            let shared = module.iter().zip(&to).take_while(|(a, b)| a == b).count();
            if let (Some(from), Some(to)) =
                (module.get(..=shared), to.get(..=shared).filter(|to| source(to).is_some()))
            {
                found.entry(from.into()).or_default().insert(to.into());
            }
        }
    }
    for child in code
        .lines()
        .filter_map(|line| line.trim_start_matches("pub ").strip_prefix("mod ")?.strip_suffix(';'))
    {
        imports([&module[..], &[child.into()]].concat(), found);
    }
}

#[test]
fn imports_point_down_and_form_no_cycle() {
    let mut graph = BTreeMap::new();
    LAYERS.iter().for_each(|layer| imports(vec![layer.to_string()], &mut graph));
    assert!(graph[&vec!["migration".to_string(), "decide".into()]].len() > 3, "the imports were not read");
    for (height, layer) in LAYERS.iter().enumerate() {
        for to in graph.get(&vec![layer.to_string()]).into_iter().flatten() {
            assert!(LAYERS[height..].contains(&to[0].as_str()), "{layer} imports {}", to[0]);
        }
    }
    while let Some(leaf) =
        graph.keys().find(|from| !graph[*from].iter().any(|to| graph.contains_key(to))).cloned()
    {
        graph.remove(&leaf);
    }
    assert!(graph.is_empty(), "these lead into a cycle: {graph:?}");
}
