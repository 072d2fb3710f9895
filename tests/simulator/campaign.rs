//! Plays many seeds, and shortens the stories that break a law.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use super::laws::{self, Breach, Law};
use super::play::Run;
use super::story::{Story, Way};
use super::{draw, play};

pub fn breach_in(story: &Story) -> Option<Breach> {
    laws::judge(story, &play::with_reselect(story)).err()
}

/// Takes things away for as long as the story breaks the same law in the same way.
pub fn shrink(mut story: Story, mut breach: Breach) -> (Story, Breach) {
    let still_breaks = |simpler: Story, like: &Breach| {
        let found = breach_in(&simpler).filter(|found| (found.law, found.sort) == (like.law, like.sort))?;
        Some((simpler, found))
    };
    while let Some(shorter) = story.simpler().into_iter().find_map(|simpler| still_breaks(simpler, &breach)) {
        (story, breach) = shorter;
    }
    (story, breach)
}

pub fn report(story: &Story, breach: &Breach) -> String {
    format!(
        "{:?}: {}. To repeat it: make simulate SEED={}\n{story}{}\n",
        breach.law, breach.sort, story.seed, breach.text
    )
}

pub fn stories() -> impl Iterator<Item = Story> {
    (0..).map(draw::story)
}

#[test]
fn the_first_stories_keep_the_laws() {
    for story in stories().take(100) {
        if let Some(breach) = breach_in(&story) {
            let (story, breach) = shrink(story, breach);
            panic!("{}", report(&story, &breach));
        }
    }
}

#[test]
fn one_seed_gives_one_trace() {
    let trace = |story: &Story| {
        let run = play::with_reselect(story);
        Vec::from_iter(
            run.log[run.set_up..].iter().map(|change| (change.time - run.began, change.object.to_string())),
        )
    };
    let busy = (0..)
        .map(draw::story)
        .filter(|story| story.workloads.len() > 1 && story.troubles.len() > 1 && !story.acts.is_empty());
    for story in busy.take(8) {
        let first = trace(&story);
        assert!(first == trace(&story), "{story}");
        assert!(first != trace(&Story { seed: story.seed + 1, ..story.clone() }), "{story}");
    }
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name)
        .ok()
        .filter(|text| !text.is_empty())
        .map(|text| text.parse().unwrap_or_else(|_| panic!("{name} is no number")))
}

/// Prints every write of the shortened story.
fn tell(seed: u64) {
    let story = draw::story(seed);
    let Some(breach) = breach_in(&story) else { return println!("{story}It keeps the laws.") };
    let (story, breach) = shrink(story, breach);
    let run = play::with_reselect(&story);
    let print = |run: &Run, margin| {
        run.log[run.set_up..].iter().for_each(|change| println!("{margin}{}", laws::describe(run, change)))
    };
    if breach.law == Law::NeverWorseThanWithout {
        print(&play::without_reselect(&story, &run), "without reselect, ");
    }
    print(&run, "");
    panic!("{:?}, {:?}\n{}", run.outcome, run.refused, report(&story, &breach));
}

#[test]
#[ignore = "`make simulate` runs it"]
fn for_as_long_as_told() {
    if let Some(seed) = setting("SEED") {
        return tell(seed);
    }
    let most = setting("RUNS").unwrap_or(u64::MAX);
    let (first, began) = (setting("FIRST_SEED").unwrap_or_default(), Instant::now());
    let (next, time) =
        (AtomicU64::new(first), Duration::from_secs(setting("DURATION").or(setting("RUNS")).unwrap_or(60)));
    let (found, only) = (Mutex::new(BTreeMap::<_, Vec<_>>::new()), std::env::var("ONLY").unwrap_or_default());
    std::thread::scope(|threads| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            threads.spawn(|| {
                while began.elapsed() < time && next.load(Ordering::Relaxed) - first < most {
                    let story = draw::story(next.fetch_add(1, Ordering::Relaxed));
                    if let Some(breach) =
                        story.to_string().contains(&only).then(|| breach_in(&story)).flatten()
                    {
                        println!("Seed {}: {}", story.seed, breach.sort);
                        let sort = (story.is_automatic, breach.law, breach.sort, story.way == Way::Webhook);
                        found.lock().unwrap().entry(sort).or_default().push((story, breach));
                    }
                }
            });
        }
    });
    let (runs, found) = (next.into_inner() - first, found.into_inner().unwrap());
    println!("{runs} runs in {:.0?}, from seed {first}.", began.elapsed());
    for all in found.values() {
        let seeds = Vec::from_iter(all.iter().take(12).map(|(story, _)| story.seed));
        println!("\n=== {} runs, such as {seeds:?}", all.len());
        for (story, breach) in all.iter().take(setting("EXAMPLES").unwrap_or(1) as usize) {
            let (story, breach) = shrink(story.clone(), breach.clone());
            println!("{}", report(&story, &breach));
        }
    }
    let (uncured, others): (Vec<_>, Vec<_>) =
        found.values().flatten().partition(|(_, breach)| breach.sort == laws::UNATTENDED);
    println!("In {} runs {}.", uncured.len(), laws::UNATTENDED);
    assert!(others.is_empty(), "{} other runs broke a law", others.len());
}
