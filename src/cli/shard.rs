//! `reselect shard`: finds the shards that there are, and takes them to the weights that are asked for.

use tokio::time::Instant;

use super::change::Change;
use super::migrate::{EXIT_CODES, Submit, submit};
use super::output::{Format, one_line, print, table};
use super::{Connection, Error, Exit};
use crate::api::{Plan, Spec, Status, TargetSpec, keys};
use crate::engine::Driver;
use crate::engine::cluster::Cluster;
use crate::labels::{Labels, Selector};
use crate::migration::outcome;
use crate::migration::preflight::{Assessment, DryRuns, assess};
use crate::migration::state::Input;
use crate::object::{Kind, Object, derived_name};

#[derive(clap::Args)]
#[command(after_help = format!("Examples:
  reselect shard deploy/web --by shard --count 3        # web, web-2 and web-3, with shard=1, 2 and 3
  reselect shard deploy/web --by shard --weights 5,3,2 --strategy InPlace
  reselect shard deploy/web --by shard --weights 2,1 --dry-run     # web-3 would go
  reselect shard deploy/web --by shard --weights 2,1 --manifests > web.yaml

{EXIT_CODES}"))]
pub struct Args {
    #[command(flatten)]
    change: Change,
    /// The label whose value, from 1 up, tells the shards apart
    #[arg(long, value_name = "KEY")]
    by: String,
    /// How many equal shards
    #[arg(long, required_unless_present = "weights", conflicts_with = "weights", value_parser = clap::value_parser!(u8).range(1..=64))]
    count: Option<u8>,
    /// One weight for each shard
    #[arg(long, value_name = "N,...", value_delimiter = ',', value_parser = clap::value_parser!(i32).range(1..))]
    weights: Vec<i32>,
    /// Print the Deployments and autoscalers as they would end, and change nothing
    #[arg(long, conflicts_with_all = ["dry_run", "no_wait", "local"])]
    manifests: bool,
    #[command(flatten)]
    submit: Submit,
}

/// The named Deployment, and those whose selectors differ from its own in that key's value alone.
fn present<'a>(deployments: &'a [Object], name: &str, key: &str) -> Vec<&'a Object> {
    let Some(named) = deployments.iter().find(|deployment| deployment.name() == name) else {
        return Vec::new();
    };
    let rest = |d: &Object| d.selector().match_labels.contains_key(key).then(|| d.selector().without(key));
    let is_a_shard =
        |d: &&Object| rest(d).is_some() && rest(d) == rest(named) && d.label(keys::MIGRATION).is_none();
    deployments.iter().filter(|d| d.name() == name || is_a_shard(d)).collect()
}

/// The shards keep their names and values, in the order of those. New ones take the free numbers, and the last go.
fn targets(all: &[Object], name: &str, key: &str, weights: &[i32]) -> Vec<TargetSpec> {
    let present = present(all, name, key);
    let order = |(value, _): &(String, String)| (value.parse::<u64>().unwrap_or(u64::MAX), value.clone());
    let mut shards = Vec::from_iter(
        present.iter().filter_map(|d| Some((d.selector().match_labels.remove(key)?, d.name().into()))),
    );
    shards.sort_by_key(order);
    let stem = shards
        .first()
        .map_or(name, |(value, name)| name.strip_suffix(&format!("-{value}")).unwrap_or(name))
        .to_string();
    if shards.is_empty() {
        shards.push(("1".into(), name.into()));
    }
    let free = (1..)
        .map(|number: u64| number.to_string())
        .filter(|number| shards.iter().all(|(value, _)| value != number));
    let new = Vec::from_iter(free.take(weights.len().saturating_sub(shards.len())));
    let is_taken = |name: &String| all.iter().any(|other| other.name() == name);
    let word = key.rsplit(|c: char| !c.is_ascii_alphanumeric()).next().unwrap_or_default().to_lowercase();
    let name_for = |number: &str| {
        Some(derived_name(&stem, number))
            .filter(|name| !is_taken(name))
            .unwrap_or(derived_name(&stem, &format!("{word}-{number}")))
    };
    shards.extend(new.into_iter().map(|number| (number.clone(), name_for(&number))));
    shards.sort_by_key(order);
    let target = |((value, name), weight): (_, &i32)| TargetSpec {
        name,
        match_labels: Labels::from([(key.into(), value)]),
        weight: *weight,
    };
    shards.into_iter().zip(weights).map(target).collect()
}

fn before_and_after(present: &[&Object], plan: &Plan) -> String {
    let before = |name: &str| {
        present.iter().find(|d| d.name() == name).map_or("-".into(), |d| d.replicas().to_string())
    };
    let staying = plan
        .targets
        .iter()
        .map(|t| vec![t.name.clone(), before(&t.name), t.replicas.to_string(), t.selector.clone()]);
    let going = present.iter().filter(|d| plan.targets.iter().all(|target| target.name != d.name()));
    let going = going.map(|d| vec![d.name().into(), before(d.name()), "-".into(), d.selector().to_string()]);
    table(&["DEPLOYMENT", "BEFORE", "AFTER", "SELECTOR"], staying.chain(going))
}

async fn deployments(connection: &Connection) -> Result<(Cluster, Vec<Object>), Error> {
    let cluster = connection.connect().await?;
    let all = cluster.list(Kind::Deployment, Some(&cluster.namespace), &Selector::everything()).await?;
    Ok((cluster, all))
}

async fn print_manifests(
    cluster: &Cluster,
    input: &Input<'_>,
    assessment: &Assessment,
    format: Format,
) -> Result<Exit, Error> {
    let Some(snapshot) = assessment.snapshot.as_ref().filter(|_| assessment.blockers.is_empty()) else {
        return Ok(Exit::No);
    };
    let objects =
        Driver::new(cluster).finish(Instant::now(), |view| outcome::manifests(input, view, snapshot)).await?;
    format.print_each(objects.iter().map(|object| object.json())).map(|()| Exit::Success)
}

pub async fn run(args: Args, connection: &Connection) -> Result<Exit, Error> {
    let (spec, status) = (args.change.spec(), Status::default());
    let (name, weights) =
        (spec.workload_ref.name.clone(), args.count.map_or(args.weights, |count| vec![1; count.into()]));
    let (cluster, all) = match deployments(connection).await {
        Err(error) if args.submit.dry_run => {
            eprintln!("warning: {}; {name} is taken to have no shards yet", one_line(&error.to_string()));
            return submit(
                Spec { targets: targets(&[], &name, &args.by, &weights), ..spec },
                args.submit,
                connection,
            )
            .await;
        }
        found => found?,
    };
    let present = present(&all, &name, &args.by);
    let merge_from =
        present.iter().map(|shard| shard.name().to_string()).filter(|other| *other != name).collect();
    let spec = Spec { targets: targets(&all, &name, &args.by, &weights), merge_from, ..spec };

    let input = Input::preview(&cluster.namespace, &spec, &status);
    let assessment =
        Driver::new(&cluster).finish(Instant::now(), |view| assess(&input, view, DryRuns::Skip)).await?;
    let only_looks = args.manifests || args.submit.dry_run;
    let is_for_people = !only_looks && args.submit.output.is_none();
    let is_done = assessment.snapshot.as_ref().is_some_and(|snapshot| snapshot.strategy.is_none());
    let sizes = Vec::from_iter(
        spec.targets
            .iter()
            .filter_map(|t| Some(present.iter().find(|d| d.name() == t.name)?.replicas().to_string())),
    );
    let mut lines = Vec::from_iter(
        (!assessment.plan.targets.is_empty()).then(|| before_and_after(&present, &assessment.plan) + "\n"),
    );
    lines.extend(
        (is_done && !args.manifests)
            .then(|| format!("Nothing to change: the shards have {} pods.", sizes.join("/"))),
    );
    lines.extend(
        assessment
            .blockers
            .iter()
            .filter(|_| only_looks)
            .map(|blocker| format!("{}: {}", blocker.reason.as_str(), one_line(&blocker.message))),
    );
    for line in lines {
        if is_for_people { print(&line)? } else { eprintln!("{line}") }
    }
    if args.manifests {
        return print_manifests(&cluster, &input, &assessment, args.submit.output.unwrap_or(Format::Yaml))
            .await;
    }
    // A script may go on to read the migration that it named.
    if is_done && is_for_people && args.submit.name.is_none() {
        return Ok(Exit::Success);
    }
    submit(spec, args.submit, connection).await
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::engine::memory::object;
    use crate::labels::parse;

    #[test]
    fn the_shards_that_there_are_keep_their_names_and_values() {
        for (cluster, named, count, expected) in [
            ("web app=web", "web", 2, "web:1 web-2:2"),
            ("web app=web; old app=web,s=2", "web", 2, "web:1 web-2:2"),
            ("web app=web,s=1; web-2 app=web,s=2; api app=api,s=3", "web-2", 3, "web:1 web-2:2 web-3:3"),
            ("web app=web,s=1; web-10 app=web,s=10; web-2 app=web,s=2", "web", 2, "web:1 web-2:2"),
            ("web app=web,s=1; web-3 app=web,s=3", "web", 3, "web:1 web-2:2 web-3:3"),
            ("web-0 app=web,s=0; web-1 app=web,s=1", "web-0", 3, "web-0:0 web-1:1 web-2:2"),
            ("web app=web,t=1; web-2 app=web,t=2", "web", 2, "web:1 web-s-2:2"),
            ("web-eu app=web,s=eu; web-us app=web,s=us", "web-us", 2, "web-eu:eu web-us:us"),
        ] {
            let deployment = |(name, labels)| {
                object(
                    Kind::Deployment,
                    name,
                    "",
                    json!({"spec": {"selector": {"matchLabels": parse(labels)}}}),
                )
            };
            let all =
                Vec::from_iter(cluster.split("; ").filter_map(|entry| entry.split_once(' ')).map(deployment));
            let found = targets(&all, named, "s", &vec![1; count]);
            assert_eq!(
                Vec::from_iter(found.iter().map(|t| format!("{}:{}", t.name, t.match_labels["s"]))).join(" "),
                expected
            );
        }
    }
}
