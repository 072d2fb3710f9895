//! Each write of a migration in turn meets each mishap. The laws must hold, and the end be the same.

use super::campaign::report;
use super::model::Mishap;
use super::story::*;
use super::twins::{end_of, protocols};
use super::{laws, play};

const DOWNTIME_MS: u64 = 2000;

fn troubles_at(write: usize) -> [Trouble; 5] {
    let fails = |mishap| Trouble::Fails(write, mishap);
    let [conflict, busy, broken] = [409, 429, 500].map(|code| fails(Mishap::Refused(code)));
    [Trouble::Crash(write, DOWNTIME_MS), fails(Mishap::AnswerLost), conflict, busy, broken]
}

/// One workload, and two that share each kind of dependent, by each way in that takes a release.
fn releases() -> Vec<Story> {
    let shared = |way| {
        Story::plain(way, &["Service", "PodDisruptionBudget", "NetworkPolicy"]).with_sibling(Twist::None)
    };
    vec![Story::plain(Way::Webhook, &["Service"]), shared(Way::Webhook), shared(Way::Command)]
}

/// Plays one pair of write and mishap in `stride`.
fn sweep(stories: Vec<Story>, stride: usize) {
    for (first, story) in stories.into_iter().enumerate() {
        let calm = play::with_reselect(&story);
        let writes = calm.log[calm.set_up..].iter().filter(|change| change.writer == "reselect").count();
        let troubles =
            Vec::from_iter((1..=writes).flat_map(troubles_at).skip(first % stride).step_by(stride));
        for trouble in &troubles {
            let story = Story { troubles: vec![trouble.clone()], ..story.clone() };
            let run = play::with_reselect(&story);
            laws::judge(&story, &run).unwrap_or_else(|breach| panic!("{}", report(&story, &breach)));
            assert_eq!(end_of(&run), end_of(&calm), "{story}");
        }
        assert!(!troubles.is_empty(), "{story}");
        println!("{:?}: {} runs over {writes} writes", story.way, troubles.len());
    }
}

#[test]
fn some_writes_fail() {
    sweep([protocols(), releases()].concat(), 103);
}

#[test]
#[ignore = "`make faults` runs it, in an optimised build"]
fn each_write_of_a_protocol_fails_in_each_way() {
    sweep(protocols(), 1);
}

#[test]
#[ignore = "`make faults` runs it, in an optimised build"]
fn each_write_of_a_release_fails_in_each_way() {
    sweep(releases(), 1);
}
