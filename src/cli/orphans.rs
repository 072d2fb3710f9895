//! `reselect orphans`: who owns what. A selector only says what a controller may adopt; the
//! ownerReference says what it has.

use std::collections::BTreeMap;

use clap::builder::styling::AnsiColor;
use serde::Serialize;
use serde_json::json;

use super::output::{Format, paint, print};
use super::{Connection, Error, Exit};
use crate::audit::ownership::{Node, explain_orphan};
use crate::engine::cluster::Cluster;
use crate::labels::Selector;
use crate::object::{Kind, Pod};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  reselect orphans -n shop
  reselect orphans -A -o json")]
pub struct Args {
    /// Look in all namespaces
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    #[arg(short, long)]
    output: Option<Format>,
}

#[derive(Serialize)]
struct Report {
    namespace: String,
    tree: Vec<Branch>,
    orphans: Vec<Finding>,
    overlaps: Vec<Finding>,
}

#[derive(Serialize)]
struct Branch {
    object: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    selector: Option<String>,
    /// Set on a root whose controller is of a kind that is not listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    controller: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    owns: Vec<Branch>,
}

#[derive(Serialize)]
struct Finding {
    object: String,
    explanation: String,
}

async fn read(cluster: &Cluster, namespace: Option<&str>) -> Result<BTreeMap<String, Vec<Node>>, Error> {
    let mut namespaces = BTreeMap::<_, Vec<_>>::new();
    let owner = |o: &k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference| {
        (o.uid.clone(), format!("{}/{}", o.kind, o.name))
    };
    for kind in [Kind::Deployment, Kind::StatefulSet, Kind::DaemonSet, Kind::ReplicaSet] {
        for o in cluster.outlines(kind, namespace).await? {
            let (selector, controller) = (Some(o.selector()), o.controller().as_ref().map(owner));
            let node = Node {
                kind,
                name: o.name().into(),
                uid: o.uid().into(),
                labels: o.labels(),
                selector,
                controller,
            };
            namespaces.entry(o.namespace().into()).or_default().push(node);
        }
    }
    for pod in cluster
        .pages::<Pod>(Kind::Pod, namespace, &Selector::everything())
        .await?
        .into_iter()
        .filter(|pod| pod.is_live)
    {
        let controller = pod.controller().map(owner);
        let node = Node {
            kind: Kind::Pod,
            name: pod.name,
            uid: pod.uid,
            labels: pod.labels,
            selector: None,
            controller,
        };
        namespaces.entry(pod.namespace).or_default().push(node);
    }
    Ok(namespaces)
}

/// Owner references can form a cycle, but a root is never part of one.
fn branch(node: &Node, nodes: &[Node]) -> Branch {
    let children = nodes.iter().filter(|other| node.kind != Kind::Pod && node.controls(other));
    Branch {
        object: node.title(),
        selector: node.selector.as_ref().map(Selector::to_string),
        controller: None,
        owns: children.map(|child| branch(child, nodes)).collect(),
    }
}

fn overlaps(nodes: &[Node]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for selecting in nodes.iter().filter(|node| node.kind != Kind::Pod) {
        let mut by_owner = BTreeMap::<_, Vec<_>>::new();
        for other in nodes.iter().filter(|other| selecting.selects(other) && !selecting.controls(other)) {
            other.controller.iter().for_each(|(_, owner)| by_owner.entry(owner).or_default().push(other));
        }
        findings.extend(by_owner.into_iter().filter_map(|(owner, owned)| {
            let more = if owned.len() > 1 { format!(" and {} more", owned.len() - 1) } else { String::new() };
            let explanation = format!(
                "its selector also matches {}{more}, which it ignores because the ownerReference names {owner}. Without that reference it would adopt it",
                owned.first()?.title()
            );
            Some(Finding { object: selecting.title(), explanation })
        }));
    }
    findings
}

fn report(namespace: String, nodes: &[Node]) -> Report {
    let is_root = |node: &&Node| !nodes.iter().any(|other| other.kind != Kind::Pod && other.controls(node));
    let root = |node: &Node| Branch {
        controller: node.controller.as_ref().map(|(_, title)| title.clone()),
        ..branch(node, nodes)
    };
    let orphans = nodes
        .iter()
        .filter(|node| node.controller.is_none() && matches!(node.kind, Kind::ReplicaSet | Kind::Pod));
    Report {
        namespace,
        tree: nodes.iter().filter(is_root).map(root).collect(),
        orphans: orphans
            .map(|node| Finding { object: node.title(), explanation: explain_orphan(node, nodes) })
            .collect(),
        overlaps: overlaps(nodes),
    }
}

fn draw(branches: &[Branch], indent: &str, lines: &mut Vec<String>) {
    for (index, branch) in branches.iter().enumerate() {
        let (twig, trunk) =
            if index + 1 == branches.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        let selector = branch.selector.as_ref().map(|selector| format!("  [{selector}]")).unwrap_or_default();
        let controller =
            branch.controller.as_ref().map(|owner| format!("  controlled by {owner}")).unwrap_or_default();
        lines
            .push(super::output::one_line(&format!("{indent}{twig}{}{selector}{controller}", branch.object)));
        draw(&branch.owns, &format!("{indent}{trunk}"), lines);
    }
}

/// The findings of all namespaces come first, as the trees can be long.
fn render(reports: &[Report], with_namespace: bool) -> String {
    let section = |title: &str, findings_of: fn(&Report) -> &Vec<Finding>| {
        let rows = reports.iter().flat_map(|report| {
            let place = if with_namespace { format!(" in {}", report.namespace) } else { String::new() };
            let row = move |f: &Finding| {
                super::output::one_line(&format!("  {}{place}: {}", f.object, f.explanation))
            };
            findings_of(report).iter().map(row)
        });
        let rows = String::from_iter(rows.map(|row| format!("\n{row}")));
        format!("{}{}", paint(AnsiColor::Yellow, title), if rows.is_empty() { ": none" } else { &rows })
    };
    let trees = reports.iter().map(|report| {
        let mut lines = vec![paint(AnsiColor::Cyan, &format!("Namespace {}", report.namespace))];
        draw(&report.tree, "", &mut lines);
        lines.join("\n")
    });
    let findings = [section("Orphans", |r| &r.orphans), section("Overlapping selectors", |r| &r.overlaps)];
    Vec::from_iter(findings.into_iter().chain(trees)).join("\n\n")
}

pub async fn run(args: Args, connection: &Connection) -> Result<Exit, Error> {
    let cluster = connection.connect().await?;
    let namespaces = read(&cluster, (!args.all_namespaces).then_some(&cluster.namespace)).await?;
    let reports: Vec<_> =
        namespaces.into_iter().map(|(namespace, nodes)| report(namespace, &nodes)).collect();
    match args.output {
        Some(format) => format.print(&json!({"namespaces": reports}))?,
        None if reports.is_empty() => eprintln!("No workloads or pods found."),
        None => print(&render(&reports, args.all_namespaces))?,
    }
    Ok(Exit::Success)
}
