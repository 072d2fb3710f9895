//! The table in the docs, row by row.

use super::super::entry::{Entry, Stay};
use super::super::next::{Facts, Transition, next};
use super::*;

type Row = (&'static str, Entry, Facts, Transition);

fn stay(awaits: &str, for_good: bool) -> Stay {
    Stay { awaits: awaits.into(), for_good }
}

/// Each row's facts also fit later rows, so that the order counts.
fn rows() -> Vec<Row> {
    use Transition::*;
    let [had, wish, shared] = ["had", "wish", "shared"].map(selector);
    let entry = |goal| Entry { carrier: Carrier::Hash, ..Entry::new(&had, goal, clock(0)) };
    let (written, planned, follow) =
        (entry(Goal::Written(wish.clone())), entry(Goal::Planned(wish.clone())), entry(Goal::Follow));
    let stuck = Entry { stay: Some(stay("a refusal", true)), ..written.clone() };
    let late = Facts { is_overdue: true, ..Facts::default() };
    let translated = Facts { translation: Some(shared.clone()), ..late.clone() };
    let awaited = Facts { reason: Some(stay("a rollout", false)), ..translated.clone() };
    let at_home = Facts { old_fits: true, ..awaited.clone() };
    let short = Facts { is_short: true, ..at_home.clone() };
    let fitting = Facts { wish_fits: true, ..short.clone() };
    let unfit = stay("a selector that fits all its pods, which now have different labels", false);
    vec![
        (
            "The object has the annotation",
            written.clone(),
            Facts { is_opted_out: true, ..fitting.clone() },
            GiveUp(wish.clone()),
        ),
        ("Its wish would lose no pod", written.clone(), fitting.clone(), Release(wish.clone())),
        ("Its release broke off", planned.clone(), Facts { is_early: true, ..fitting }, Release(had.clone())),
        ("It has no wish", follow.clone(), short.clone(), Release(had.clone())),
        ("It lacks a pod", stuck.clone(), short, Label),
        ("It stays for good", stuck, at_home.clone(), Rest),
        (
            "Its time is up, and a workload may yet follow",
            written.clone(),
            at_home,
            Stay(stay("a rollout", false)),
        ),
        ("Its time is up, and you wrote the wish", written.clone(), translated.clone(), Expire(wish)),
        ("Its time is not up", written, Facts::default(), Wait),
        ("Its wish is from a migration that has gone", planned, translated.clone(), DropWish),
        ("What its workloads' selectors share", follow.clone(), translated, Release(shared)),
        ("Its pods have different labels", follow, late, Stay(unfit)),
    ]
}

#[test]
fn each_row_of_the_docs_is_what_happens() {
    let docs = include_str!("../../../../docs/internals/pins.md");
    let documented = docs.lines().filter_map(|line| line.strip_prefix("| ")?.split_once(" | "));
    let documented = Vec::from_iter(documented.filter(|(number, _)| number.parse::<u8>().is_ok()));
    assert_eq!(documented.len(), rows().len());
    for ((when, entry, facts, then), (_, text)) in rows().into_iter().zip(documented) {
        assert!(text.starts_with(when), "{text}");
        assert_eq!(next(&entry, &facts), then, "{when}");
    }
}

#[test]
fn during_a_migration_only_an_opt_out_or_a_policys_time_ends_a_pin() {
    for is_policy in [false, true] {
        let is_unchanged = |(_, entry, facts, then): Row| {
            next(&entry, &Facts { is_migrating: true, is_policy, ..facts }) == then
        };
        let waiting = Vec::from_iter(
            (1..).zip(rows()).filter_map(|(number, row)| (!is_unchanged(row)).then_some(number)),
        );
        let expected = [2, 3, 4, 6, 8, 10, 11, 12].into_iter().filter(|number| *number != 8 || !is_policy);
        assert_eq!(waiting, Vec::from_iter(expected));
    }
}
