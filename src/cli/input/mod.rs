//! Reads manifests as kubectl does.

mod helm;
mod size;
mod source;

use std::io::Read;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Spanned};

use self::helm::Printed;
use self::size::{DEEPEST, MOST_BYTES, MOST_NODES, MOST_OBJECTS, Size, over};
pub use self::source::Reading;
use crate::object::json;
use crate::release::Manifest;

/// What a command has read, which counts towards the limits as a whole.
#[derive(Default)]
struct Input {
    manifests: Vec<Manifest>,
    bytes: usize,
    total: Size,
}

/// All of it, unless it and the `earlier` bytes are over the limit.
pub fn bytes_of(source: impl Read, earlier: usize) -> Result<Vec<u8>, String> {
    let (mut bytes, allowance) = (Vec::new(), MOST_BYTES.saturating_sub(earlier));
    match source.take(allowance as u64 + 1).read_to_end(&mut bytes) {
        Ok(length) if length > allowance => {
            Err(format!("the input is over the limit of {} MiB", MOST_BYTES >> 20))
        }
        Ok(_) => Ok(bytes),
        Err(error) => Err(error.to_string()),
    }
}

impl Input {
    fn add(&mut self, name: &str, source: impl Read) -> Result<(), String> {
        let bytes = bytes_of(source, self.bytes).map_err(|e| format!("{name}: {e}"))?;
        self.bytes += bytes.len();
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        self.add_printed(name, helm::from_text(&text).map_err(|e| format!("{name}: {e}"))?)
    }

    fn add_printed(&mut self, name: &str, Printed { manifest, namespace }: Printed) -> Result<(), String> {
        let first = self.manifests.len();
        for (line, document) in documents(&manifest, &mut self.total).map_err(|e| format!("{name}: {e}"))? {
            match helm::from_document(&document) {
                Some(release) => self.add_printed(&format!("{name} (manifest)"), release)?,
                None => flatten(document, &format!("{name}:{line}"), &mut self.manifests)?,
            }
        }
        for manifest in self.manifests.iter_mut().skip(first).filter(|_| namespace.is_some()) {
            let own = manifest.namespace(namespace.unwrap_or_default()).to_string();
            json::set(&mut manifest.json, "/metadata/namespace", own);
        }
        Ok(())
    }
}

/// What a program has printed, which may have no objects.
pub fn parse(name: &str, printed: &[u8]) -> Result<Vec<Manifest>, String> {
    let mut input = Input::default();
    input.add(name, printed).map(|()| input.manifests)
}

/// Passing on empty input would hide a failed `helm template` upstream in the pipe.
fn unless_empty(manifests: Vec<Manifest>) -> Result<Vec<Manifest>, String> {
    if manifests.is_empty() { Err("the input has no objects".into()) } else { Ok(manifests) }
}

/// What the command has read already counts towards the limits.
pub(super) fn read(
    paths: &[PathBuf],
    recursive: bool,
    earlier: &[Manifest],
) -> Result<Vec<Manifest>, String> {
    let (mut files, mut input) = (Vec::new(), Input::default());
    for path in paths {
        collect(path, recursive, &mut files).map_err(|e| format!("{}: {e}", path.display()))?;
    }
    for manifest in earlier {
        input.total =
            input.total.and(Size::deserialize(&manifest.json).map_err(|limit| limit.to_string())?)?;
    }
    for file in files {
        let name = file.display().to_string();
        match name.as_str() {
            "-" => input.add("<stdin>", std::io::stdin())?,
            _ => input.add(&name, std::fs::File::open(&file).map_err(|e| format!("{name}: {e}"))?)?,
        }
    }
    unless_empty(input.manifests)
}

fn collect(path: &Path, recursive: bool, files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    if path == Path::new("-") || !path.is_dir() {
        files.push(path.into());
        return Ok(());
    }
    let mut entries = std::fs::read_dir(path)?.collect::<Result<Vec<_>, _>>()?;
    entries.sort_by_key(std::fs::DirEntry::path);
    for entry in entries {
        match entry.file_type()?.is_dir() {
            true if recursive => collect(&entry.path(), true, files)?,
            false if entry.path().extension().is_some_and(|e| e == "yaml" || e == "yml" || e == "json") => {
                files.push(entry.path())
            }
            _ => {}
        }
    }
    Ok(())
}

fn yaml<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, String> {
    // kubectl reads YAML 1.1, where 0644 is octal, and lets the last of two equal keys win.
    let options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_depth: DEEPEST + 1,
            max_nodes: MOST_NODES,
            max_events: 2 * MOST_NODES,
            max_documents: MOST_OBJECTS,
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| match error.to_string() {
        text if text.contains("budget breached") => {
            format!("the input is past a limit on nesting, size or aliases: {text}")
        }
        text => text,
    })
}

/// Objects that simply follow one another, as jq prints them, are JSON but not YAML. `None` for any other text.
fn size_as_json(text: &str, mut total: Size) -> Result<Option<Size>, String> {
    if !text.trim_start().starts_with('{') {
        return Ok(None);
    }
    for size in serde_json::Deserializer::from_str(text).into_iter() {
        match size {
            Ok(size) => total = total.and(size)?,
            Err(limit) if limit.is_data() => return Err(limit.to_string()),
            Err(_) => return Ok(None),
        }
    }
    Ok(Some(total))
}

/// Each document with the line that it starts on. `total` is the size of all input so far.
fn documents(text: &str, total: &mut Size) -> Result<Vec<(u64, Value)>, String> {
    let Some(size) = size_as_json(text, *total)? else {
        *total = yaml(text)?.into_iter().try_fold(*total, Size::and)?;
        let parsed: Vec<Spanned<Value>> = yaml(text)?;
        return Ok(parsed.into_iter().map(|document| (document.referenced.line(), document.value)).collect());
    };
    *total = size;
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let (mut values, mut rest, mut line) = (Vec::new(), text, 1);
    while let Some(value) = stream.next() {
        let (own, after) = rest.split_at(stream.byte_offset() - (text.len() - rest.len()));
        let lines = |text: &str| text.matches('\n').count() as u64;
        values.push((line + lines(own) - lines(own.trim_start()), value.map_err(|error| error.to_string())?));
        (rest, line) = (after, line + lines(own));
    }
    Ok(values)
}

fn flatten(mut json: Value, origin: &str, manifests: &mut Vec<Manifest>) -> Result<(), String> {
    if json.is_null() {
        return Ok(());
    }
    if manifests.len() == MOST_OBJECTS {
        return Err(format!("{origin}: {}", over(MOST_OBJECTS, "objects")));
    }
    let item_kind = json["kind"].as_str().and_then(|kind| kind.strip_suffix("List")).map(String::from);
    if let Some((item_kind, items)) = item_kind.and_then(|kind| Some((kind, json.get_mut("items")?.take()))) {
        let Value::Array(items) = items else { return Ok(()) };
        for mut item in items {
            // The items of a typed list, as the API serves it, don't say what they are.
            for (field, value) in
                [("/apiVersion", json["apiVersion"].clone()), ("/kind", item_kind.as_str().into())]
            {
                if json::at(&item, field).is_null() {
                    json::set(&mut item, field, value);
                }
            }
            flatten(item, origin, manifests)?;
        }
        return Ok(());
    }
    // What `kubectl get -o yaml` adds describes the object as it was, and is no part of what is asked for.
    json::set(&mut json, "/status", Value::Null);
    let assigned = ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"];
    json::retain_keys(&mut json, "/metadata", |key| !assigned.contains(&key));
    let manifest = Manifest { origin: origin.into(), json };
    let named = if manifest.text("/metadata/generateName").is_empty() { "/metadata/name" } else { "/kind" };
    match ["/apiVersion", "/kind", named].into_iter().find(|field| manifest.text(field).is_empty()) {
        Some(_) if origin.contains("kustomization.y") => Err(format!(
            "{origin}: a kustomization has to be built first. Pass its folder to -k, or the output of `kubectl kustomize` to -f or --from"
        )),
        Some(field) => Err(format!(
            "{origin}: not a Kubernetes object: it has no {}",
            field.trim_start_matches('/').replace('/', ".")
        )),
        None => {
            manifests.push(manifest);
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::testing::seeded;

    const CLEAN: &str =
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  text: |\n    one\n    two\n";

    fn read_bytes(bytes: &[u8]) -> Result<Vec<Value>, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        let manifests = read(&[file.path().into()], false, &[])
            .map_err(|e| e.replace(&file.path().display().to_string(), "FILE"))?;
        Ok(manifests.into_iter().map(|manifest| manifest.json).collect())
    }

    #[test]
    fn every_way_of_saving_a_file_reads_the_same() {
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"text": "one\ntwo\n"}});
        let mut served = object.clone();
        json_patch::merge(
            &mut served,
            &json!({"status": {"x": 1}, "metadata": {"uid": "1", "resourceVersion": "2"}}),
        );
        let utf16 = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let texts = [
            CLEAN.into(),
            CLEAN.replace('\n', "\r\n"),
            format!("\u{feff}{CLEAN}"),
            format!("# top\n---\n---\n# Source: nothing\n---\n{CLEAN}---\nnull\n---\n"),
            CLEAN.replace("{name: a}", "{<<: &base {name: a}}"),
            CLEAN.replace("kind: ConfigMap", "kind: Secret\nkind: ConfigMap"),
            format!("{object:#}").replace("  ", "\t"),
            format!("---\n{object}\n"),
            json!({"apiVersion": "v1", "kind": "List", "items": [served]}).to_string(),
            json!({"apiVersion": "v1", "kind": "ConfigMapList", "items": [{"metadata": {"name": "a"}, "data": object["data"]}]}).to_string(),
        ];
        for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
            assert_eq!(read_bytes(&bytes), Ok(vec![object.clone()]), "{}", String::from_utf8_lossy(&bytes));
        }
        assert_eq!(read_bytes(format!("{object}\n{object}").as_bytes()), Ok(vec![object.clone(), object]));
    }

    #[test]
    fn what_helm_prints_around_a_manifest_is_left_out() {
        let plain = read_bytes(CLEAN.as_bytes()).unwrap();
        let mut placed = plain.clone();
        placed[0]["metadata"]["namespace"] = "shop".into();
        let pulled = "Pulled: example.com/shop:1\nDigest: sha256:0\n";
        let head = "Release \"a\" has been upgraded.\nNAME: a\nNAMESPACE: shop\nSTATUS: pending-upgrade\nREVISION: 2\n";
        let report = format!(
            "{head}HOOKS:\n---\nkind: Job\nMANIFEST:\n---\n{CLEAN}\nNOTES:\n1. Visit: [\nMANIFEST:\n"
        );
        let release =
            json!({"name": "a", "namespace": "shop", "manifest": format!("---\n{CLEAN}"), "config": {}});
        for (text, expected) in [
            (format!("{pulled}---\n{CLEAN}"), &plain),
            (format!("{pulled}{report}"), &placed),
            (report.replace('\n', "\r\n"), &placed),
            (format!("{pulled}{release}"), &placed),
            (serde_saphyr::to_string(&release).unwrap(), &placed),
        ] {
            assert_eq!(read_bytes(text.as_bytes()).as_ref(), Ok(expected), "{text}");
        }
        assert!(read_bytes(head.as_bytes()).unwrap_err().contains("has no MANIFEST"));
        assert!(
            read_bytes(report.replace("apiVersion", "version").as_bytes())
                .unwrap_err()
                .starts_with("FILE:11:")
        );
    }

    #[test]
    fn scalars_mean_what_they_mean_to_kubectl() {
        let text = format!(
            "{CLEAN}spec: {{mode: 0644, flag: yes, quoted: 'no', 80: x, date: 2020-01-01, version: 1.2.3, hex: 0x10}}\n"
        );
        let expected = json!({"mode": 420, "flag": true, "quoted": "no", "80": "x", "date": "2020-01-01", "version": "1.2.3", "hex": 16});
        assert_eq!(read_bytes(text.as_bytes()).unwrap()[0]["spec"], expected);
    }

    #[test]
    fn a_broken_file_is_named_with_its_line_and_without_its_content() {
        let broken =
            read_bytes(format!("{CLEAN}---\npassword: hunter2\n  indented: [\n").as_bytes()).unwrap_err();
        assert!(
            broken.starts_with("FILE: ") && broken.contains("line 10") && !broken.contains("hunter2"),
            "{broken}"
        );
        assert_eq!(
            read_bytes(format!("{CLEAN}---\nkind: Pod\n").as_bytes()).unwrap_err(),
            "FILE:9: not a Kubernetes object: it has no apiVersion"
        );
        assert!(
            parse("old/kustomization.yaml", b"resources: [web.yaml]")
                .unwrap_err()
                .contains("`kubectl kustomize`")
        );
        assert_eq!(read_bytes(b"# nothing\n").unwrap_err(), "the input has no objects");
    }

    fn any_value() -> impl Strategy<Value = Value> {
        let text = || "[a-c01 :#'\"\n{}é-]{0,6}";
        let leaf = prop_oneof![
            any::<bool>().prop_map(Value::from),
            any::<i32>().prop_map(Value::from),
            text().prop_map(Value::from)
        ];
        leaf.prop_recursive(3, 12, 3, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                prop::collection::btree_map(text(), inner, 0..3).prop_map(|map| json!(map)),
            ]
        })
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_same_objects_read_and_measure_the_same_in_every_format(specs in prop::collection::vec(any_value(), 1..3)) {
            let objects = Vec::from_iter(specs.iter().map(|spec| json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": spec})));
            let stream = String::from_iter(objects.iter().map(|object| format!("{object:#}\n")));
            let flow = String::from_iter(objects.iter().map(|object| format!("---\n{object}\n")));
            let [mut as_json, mut as_yaml] = [Size::default(); 2];
            documents(&stream, &mut as_json).unwrap();
            documents(&flow, &mut as_yaml).unwrap();
            prop_assert_eq!(as_json, as_yaml);
            for text in [stream, flow, json!({"kind": "List", "items": objects}).to_string()] {
                prop_assert_eq!(&read_bytes(text.as_bytes()).unwrap(), &objects);
            }
        }

        #[test]
        fn a_damaged_file_is_read_or_refused_by_name(place in 0..CLEAN.len(), damage in prop::collection::vec(any::<u8>(), 0..4), as_json: bool) {
            let text = if as_json { json!(read_bytes(CLEAN.as_bytes()).unwrap()[0]).to_string() } else { CLEAN.into() };
            let bytes = [&text.as_bytes()[..place], &damage, &text.as_bytes()[place + 1..]].concat();
            match read_bytes(&bytes) {
                Ok(objects) => prop_assert!(objects.iter().all(|object| object["metadata"]["name"].is_string())),
                Err(refusal) => prop_assert!(refusal.starts_with("FILE") || refusal.ends_with("no objects"), "{}", refusal),
            }
        }
    }

    #[test]
    fn input_past_a_limit_is_refused() {
        let laughs = (1..30).fold("a0: &a0 [x, x]\n".to_string(), |text, n| {
            format!("{text}a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)
        });
        let deep = format!("{CLEAN}spec: {}{}", "[".repeat(DEEPEST + 1), "]".repeat(DEEPEST + 1));
        let object = r#"{"apiVersion":"v1","kind":"Pod","metadata":{"name":"a"}"#;
        let with = |value: String| format!(r#"{object},"spec":{value}}}"#);
        let many = |item: &str, count| format!("[{}]", vec![item; count].join(","));
        let json = [
            with(format!("{}{}", "[".repeat(DEEPEST + 1), "]".repeat(DEEPEST + 1))),
            with(many("1", MOST_NODES)),
            with(many("{}", size::MOST_MAPS)),
            format!("{object}}}").repeat(MOST_OBJECTS + 1),
            format!(r#"{{"kind":"List","items":{}}}"#, many(&format!("{object}}}"), MOST_OBJECTS + 1)),
        ];
        let long_alias = format!("{CLEAN}a: &a {}\nb: {}\n", "x".repeat(1 << 20), many("*a", 65));
        for text in [format!("{CLEAN}{laughs}"), deep, long_alias].into_iter().chain(json) {
            let refusal = read_bytes(text.as_bytes()).unwrap_err();
            assert!(refusal.contains("limit"), "{refusal}");
        }
        let (half, file) = (with(many("{}", size::MOST_MAPS / 2)), tempfile::NamedTempFile::new().unwrap());
        std::fs::write(&file, half).unwrap();
        let first = read(&[file.path().into()], false, &[]).unwrap();
        assert!(read(&[file.path().into()], false, &first).unwrap_err().contains("limit of 150000 maps"));
        assert_eq!(
            read(&["/dev/zero".into()], false, &[]).unwrap_err(),
            "/dev/zero: the input is over the limit of 64 MiB"
        );
    }
}
