//! A verdict for a terminal, and for a pull request.

use clap::builder::styling::AnsiColor;

use crate::cli::output::{one_line, paint, table};
use crate::release::{Dependent, Obstacle, Pods, Verdict, Workload};

/// So that a large release still fits a screen.
const MOST_ROWS: usize = 12;
const WORKLOAD_HEAD: [&str; 4] = ["WORKLOAD", "CHANGE", "STRATEGY", "PODS"];
const DEPENDENT_HEAD: [&str; 4] = ["DEPENDENT", "PODS BEFORE", "PODS AFTER", "SELECTOR"];

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// With its namespace, if the release has several.
fn named(verdict: &Verdict, namespace: &str, kind: &str, name: &str) -> String {
    let is_usual = namespace.is_empty() || verdict.namespaces == [namespace];
    if is_usual { format!("{kind} {name}") } else { format!("{kind} {namespace}/{name}") }
}

fn workload_row(verdict: &Verdict, workload: &Workload) -> Option<Vec<String>> {
    let set = workload.set_labels.iter().map(|(key, value)| format!("+{key}={value}"));
    let labels =
        Vec::from_iter(set.chain(workload.remove_labels.iter().map(|key| format!("-{key}")))).join(" ");
    let change = match (&workload.old_selector, &workload.new_selector) {
        (None, _) => "new".into(),
        (_, None) => "removed".into(),
        (Some(old), Some(new)) if old != new => format!("selector {old} -> {new}"),
        _ if !labels.is_empty() => format!("labels {labels}"),
        _ if workload.strategy.is_some() => String::new(),
        _ if workload.restarts => "template".into(),
        _ => return None,
    };
    let renamed = workload.new_name.as_ref().map(|name| format!("renamed to {name}"));
    let fields = workload.stateful_set.iter().flat_map(|fields| {
        let named =
            [("serviceName", &fields.service_name), ("podManagementPolicy", &fields.pod_management_policy)];
        let named =
            named.into_iter().filter_map(|(field, value)| Some(format!("{field} {}", value.as_ref()?)));
        named.chain(
            fields
                .claim_templates
                .iter()
                .map(|one| format!("claims {} {}", one.name, one.storage.as_deref().unwrap_or("metadata"))),
        )
    });
    let change =
        Vec::from_iter(renamed.into_iter().chain([change]).filter(|change| !change.is_empty()).chain(fields))
            .join("; ");
    let pods = match (&workload.old_selector, workload.restarts) {
        (None, _) => "started by the upgrade",
        _ if workload.new_selector.is_none() => "stopped by the upgrade",
        (_, true) => "restarted by the upgrade",
        (_, false) => "keep running",
    };
    let title = named(
        verdict,
        &workload.namespace,
        &format!("{:?}", workload.reference.kind),
        &workload.reference.name,
    );
    Some(vec![
        title,
        change,
        workload.strategy.map_or("none".into(), |strategy| format!("{strategy:?}")),
        pods.into(),
    ])
}

fn pods(all: &[Pods]) -> String {
    let name =
        |pods: &Pods| format!("{} of {}", pods.count, pods.of.split_once(' ').map_or("", |(_, name)| name));
    match all {
        [] => "none".into(),
        [_, _, _, _, ..] => {
            format!("{} of {} workloads", all.iter().map(|pods| pods.count).sum::<i64>(), all.len())
        }
        _ => Vec::from_iter(all.iter().map(name)).join(", "),
    }
}

fn dependent_row(verdict: &Verdict, dependent: &Dependent) -> Vec<String> {
    let mut title = named(verdict, &dependent.namespace, dependent.kind, &dependent.name);
    if dependent.field.contains('[') {
        title +=
            &format!(" {}", dependent.field.trim_start_matches("spec.").trim_end_matches(".podSelector"));
    }
    let selector = match (&dependent.old_selector, &dependent.new_selector) {
        (None, _) => "new".into(),
        (_, None) => "removed by the upgrade".into(),
        (old, new) if old == new => "not changed".into(),
        _ if dependent.in_release => "as in the manifests".into(),
        (_, Some(new)) => format!("follows to {new}; not in the release"),
    };
    vec![title, pods(&dependent.before), pods(&dependent.after), selector]
}

fn tables(verdict: &Verdict) -> [(&'static [&'static str], Vec<Vec<String>>); 2] {
    let workloads = verdict.workloads.iter().filter_map(|workload| workload_row(verdict, workload));
    let dependents = verdict.dependents.iter().map(|dependent| dependent_row(verdict, dependent));
    [(&WORKLOAD_HEAD, workloads.collect()), (&DEPENDENT_HEAD, dependents.collect())]
}

fn lists(verdict: &Verdict, is_verbose: bool) -> [(&'static str, AnsiColor, Vec<String>); 6] {
    let place = |namespace: &str| {
        if namespace.is_empty() || verdict.namespaces == [namespace] {
            String::new()
        } else {
            format!(" in namespace {namespace}")
        }
    };
    let told = |all: &[Obstacle]| {
        all.iter().map(|b| format!("{}{}: {}", b.reason, place(&b.namespace), b.message)).collect()
    };
    let each = |lines: fn(&Workload) -> &Vec<String>| {
        verdict.workloads.iter().flat_map(move |w| {
            lines(w).iter().map(move |line| format!("{}{}: {line}", w.reference, place(&w.namespace)))
        })
    };
    [
        ("Steps", AnsiColor::Cyan, each(|w| &w.steps).filter(|_| is_verbose).collect()),
        ("Notes", AnsiColor::Cyan, each(|w| &w.notes).chain(verdict.notes.clone()).collect()),
        ("Not known", AnsiColor::Cyan, verdict.unknown.clone()),
        ("Warnings", AnsiColor::Yellow, verdict.warnings.clone()),
        ("Accepted", AnsiColor::Magenta, told(&verdict.accepted)),
        ("Blockers", AnsiColor::Red, told(&verdict.blockers)),
    ]
}

/// A forgotten `-n` looks like a first install, so that comes before all else.
fn heading(verdict: &Verdict) -> String {
    let listed = |all: &[String]| match all.split_at_checked(MOST_ROWS).filter(|(_, more)| !more.is_empty()) {
        Some((first, more)) => format!("s {} and {} more", first.join(", "), more.len()),
        None => format!("{} {}", if all.len() == 1 { "" } else { "s" }, all.join(", ")),
    };
    match verdict.not_installed.as_slice() {
        [] => format!("Namespace{}", listed(&verdict.namespaces)),
        empty => format!(
            "None of the release's objects exist in namespace{}. If it is installed elsewhere, pass -n.",
            listed(empty)
        ),
    }
}

fn conclusion(verdict: &Verdict) -> String {
    let migrations = match verdict.migrations().count() {
        0 => "no workload needs a migration".into(),
        count => format!(
            "`reselect migrate -f` changes {} while the pods keep running",
            counted(count, "workload")
        ),
    };
    match (verdict.blockers.len(), verdict.accepted.len()) {
        (count @ 1.., _) => format!("Not safe: {}.", counted(count, "blocker")),
        _ if verdict.not_installed == verdict.namespaces => {
            "Nothing to migrate: this would be a first install.".into()
        }
        (_, count @ 1..) => format!("Passes with {} accepted: {migrations}.", counted(count, "blocker")),
        _ if verdict.moves_anything() && !verdict.needs_migration() => {
            format!(
                "Safe: the release brings the migrations of {}.",
                counted(verdict.migrations().count(), "workload")
            )
        }
        _ if verdict.migrations().next().is_none() => format!("Safe: {migrations}."),
        _ => format!("Safe once migrated: {migrations}."),
    }
}

/// For a command that goes on to migrate. It has a conclusion only if that stops it.
pub fn preamble(verdict: &Verdict, may_colour: bool) -> String {
    let mut parts = paragraphs(verdict, false, may_colour);
    parts.pop_if(|_| verdict.blockers.is_empty() && verdict.migrations().next().is_some());
    parts.join("\n\n")
}

pub fn json(verdict: &Verdict) -> serde_json::Value {
    let mut whole = serde_json::json!(verdict);
    crate::object::json::set(&mut whole, "/safe", verdict.blockers.is_empty());
    crate::object::json::set(&mut whole, "/needsMigration", verdict.needs_migration());
    whole
}

pub fn text(verdict: &Verdict, is_verbose: bool) -> String {
    paragraphs(verdict, is_verbose, true).join("\n\n")
}

fn paragraphs(verdict: &Verdict, is_verbose: bool, may_colour: bool) -> Vec<String> {
    let paint = |colour, text: &str| if may_colour { paint(colour, text) } else { text.into() };
    let most = if is_verbose { usize::MAX } else { MOST_ROWS };
    let rest = |count: usize, most| {
        (count > most).then(|| format!("and {} more; `plan --verbose` shows all", count - most))
    };
    let mut parts = vec![one_line(&heading(verdict))];
    for (head, rows) in tables(verdict).into_iter().filter(|(_, rows)| !rows.is_empty()) {
        let shown = rows.iter().take(most).map(|row| row.iter().map(|cell| one_line(cell)).collect());
        parts.push(Vec::from_iter([table(head, shown)].into_iter().chain(rest(rows.len(), most))).join("\n"));
    }
    for (title, colour, lines) in
        lists(verdict, is_verbose).into_iter().filter(|(.., lines)| !lines.is_empty())
    {
        let most = if matches!(colour, AnsiColor::Red | AnsiColor::Magenta) { usize::MAX } else { most };
        let shown = lines.iter().take(most).map(|line| one_line(line)).chain(rest(lines.len(), most));
        parts.push(format!("{}\n  {}", paint(colour, title), Vec::from_iter(shown).join("\n  ")));
    }
    parts.push(paint(
        if verdict.blockers.is_empty() { AnsiColor::Green } else { AnsiColor::Red },
        &conclusion(verdict),
    ));
    parts
}

/// Text from a manifest must not become markup, or mention anyone.
pub fn escaped(text: &str) -> String {
    let escape = |c: char| match c {
        '@' => "@&#8203;".into(),
        _ if "\\`*_[]<>|~&#!".contains(c) => format!("\\{c}"),
        _ => c.to_string(),
    };
    one_line(text).chars().map(escape).collect()
}

pub fn markdown(verdict: &Verdict, is_verbose: bool) -> String {
    let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
    let mut parts = vec![format!("**{}**", conclusion(verdict))];
    parts.insert(verdict.not_installed.is_empty().into(), escaped(&heading(verdict)));
    let section = |(title, _, lines): (&str, _, Vec<String>)| {
        let items: String = lines.iter().map(|text| format!("\n- {}", escaped(text))).collect();
        (!lines.is_empty()).then(|| format!("#### {title}\n{items}"))
    };
    let [steps, notes, unknown, warnings, accepted, blockers] = lists(verdict, is_verbose).map(section);
    parts.extend([blockers, accepted, warnings].into_iter().flatten());
    for (head, rows) in tables(verdict).into_iter().filter(|(_, rows)| !rows.is_empty()) {
        let heading = [
            line(head.iter().map(|cell| cell.to_lowercase()).collect()),
            line(vec!["---".into(); head.len()]),
        ];
        let rows = rows.iter().map(|row| line(row.iter().map(|cell| escaped(cell)).collect()));
        parts.push(Vec::from_iter(heading.into_iter().chain(rows)).join("\n"));
    }
    parts.extend([notes, unknown, steps].into_iter().flatten());
    parts.join("\n\n")
}
