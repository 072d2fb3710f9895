//! Stories that once broke a law, as the simulator shortened them.

use super::campaign::{breach_in, report};
use super::story::*;

fn story(way: Way, kind: &'static str) -> Story {
    let name = if kind == "Service" { "front" } else { "fence" };
    Story {
        seed: 0,
        way,
        is_automatic: true,
        client: Client { applies: false, workloads_first: false, at_once: false },
        schemes: [0, 1],
        workloads: vec![Workload {
            name: "web",
            kind: "Deployment",
            group: Group::Shop,
            replicas: 2,
            has_history: false,
            twist: Twist::None,
        }],
        dependents: vec![Dependent {
            name,
            kind,
            scope: Scope::All(Group::Shop),
            peer: None,
            is_outside: false,
        }],
        start_ms: 200,
        acts: Vec::new(),
        troubles: Vec::new(),
        rolls_back: false,
    }
}

fn twisted(mut story: Story, twist: Twist) -> Story {
    story.workloads[0].twist = twist;
    story
}

#[track_caller]
fn assert_keeps_the_laws(story: Story) {
    for seed in 0..3 {
        let story = Story { seed, ..story.clone() };
        if let Some(breach) = breach_in(&story) {
            panic!("{}", report(&story, &breach));
        }
    }
}

#[test]
fn a_migration_with_no_bridge_ends_only_when_the_pod_cache_has_its_labels() {
    let troubles = vec![Trouble::Lag("pods", 1500)];
    assert_keeps_the_laws(Story {
        is_automatic: false,
        schemes: [0, 4],
        troubles,
        ..story(Way::InPlace, "Service")
    });
}

#[test]
fn a_workload_that_changes_its_kind_stays_isolated_until_it_has_gone() {
    assert_keeps_the_laws(twisted(
        Story { is_automatic: false, ..story(Way::Command, "NetworkPolicy") },
        Twist::ChangesKind,
    ));
}

#[test]
fn a_pin_does_not_outlive_its_pods() {
    for twist in [Twist::Renamed, Twist::ChangesKind] {
        for kind in ["Service", "NetworkPolicy"] {
            assert_keeps_the_laws(twisted(story(Way::Webhook, kind), twist));
        }
    }
}

#[test]
fn a_policy_keeps_the_old_pods_through_a_long_roll() {
    let acts = vec![(20_000, Act::SendDependents)];
    assert_keeps_the_laws(Story { start_ms: 50_000, acts, ..story(Way::RollingUpdate, "NetworkPolicy") });
}

#[test]
fn a_pod_that_is_not_ready_makes_no_switch() {
    assert_keeps_the_laws(Story {
        acts: vec![(0, Act::StartStuckPod("web", "unready"))],
        ..story(Way::Webhook, "Service")
    });
}

#[test]
fn a_busy_server_gets_no_update_of_a_service_denied() {
    assert_keeps_the_laws(Story {
        troubles: vec![Trouble::Refusals(429, 5)],
        ..story(Way::Webhook, "Service")
    });
}

#[test]
fn a_pin_ends_though_its_migration_was_removed_by_force() {
    for time in [400, 500, 600, 700] {
        assert_keeps_the_laws(Story {
            acts: vec![(time, Act::StripAndDeleteMigrations)],
            ..story(Way::Webhook, "Service")
        });
    }
}
