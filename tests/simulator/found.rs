//! Stories that once broke a law, as the simulator shortened them.

use super::campaign::{breach_in, report};
use super::story::*;

fn story(way: Way, kind: &'static str) -> Story {
    Story::plain(way, &[kind])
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

#[test]
fn a_patch_there_and_back_takes_no_other_pods() {
    let mut shop = Story { schemes: [5, 1], ..story(Way::Webhook, "Service") }.with_sibling(Twist::None);
    shop.workloads[1].group = Group::Back;
    for way in [Way::Webhook, Way::InPlace, Way::RollingUpdate] {
        for time in [0, 400, 2000] {
            let acts = vec![
                (time, Act::PatchTerm("front", "version", "2")),
                (time + 30, Act::PatchTerm("front", "version", "1")),
            ];
            assert_keeps_the_laws(Story { way, acts, ..shop.clone() });
        }
    }
}

#[test]
fn a_dependent_may_be_replaced_by_force_at_any_moment() {
    for (way, time) in
        [(Way::Webhook, 55), (Way::Webhook, 650), (Way::Command, 500), (Way::RollingUpdate, 600)]
    {
        let acts = vec![(time, Act::Recreate("front"))];
        let shared = story(way, "Service");
        assert_keeps_the_laws(Story {
            acts,
            ..if way == Way::RollingUpdate { shared } else { shared.with_sibling(Twist::None) }
        });
    }
}

#[test]
fn a_workload_that_the_release_adds_is_isolated_from_its_first_moment() {
    for at_once in [false, true] {
        let mut story = story(Way::Webhook, "NetworkPolicy").with_sibling(Twist::Added);
        story.client.at_once = at_once;
        assert_keeps_the_laws(story);
    }
}

#[test]
fn a_pod_that_is_not_ready_makes_no_narrowing() {
    let acts = vec![(0, Act::StartStuckPod("web", "pending"))];
    assert_keeps_the_laws(Story { schemes: [0, 5], acts, ..story(Way::Webhook, "Service") });
}

#[test]
fn a_refusal_counts_where_a_quota_has_no_room_for_its_record() {
    assert_keeps_the_laws(Story {
        troubles: vec![Trouble::Quota("controllerrevisions", 1)],
        ..story(Way::Webhook, "Service")
    });
}

#[test]
fn a_stateful_set_is_not_held_while_its_rollout_replaces_a_pod() {
    let mut story = Story {
        acts: vec![(60, Act::Deploy("web"))],
        ..Story::plain(Way::InPlace, &["Service", "NetworkPolicy"])
    };
    story.workloads[0] = Workload { kind: "StatefulSet", replicas: 1, ..story.workloads[0].clone() };
    assert_keeps_the_laws(story);
}

#[test]
fn a_patch_of_helms_that_crosses_somebody_elses_keeps_the_terms_that_neither_changes() {
    let mut story = Story { is_automatic: true, schemes: [0, 5], ..story(Way::Command, "Service") };
    let web = Workload { kind: "DaemonSet", replicas: 1, ..story.workloads[0].clone() };
    story.workloads =
        vec![web.clone(), Workload { name: "api", kind: "Deployment", group: Group::Back, ..web }];
    story.client = Client { applies: false, workloads_first: false, at_once: false };
    for time in (450..600).step_by(20) {
        assert_keeps_the_laws(Story {
            acts: vec![(time, Act::PatchTerm("front", "version", "2"))],
            ..story.clone()
        });
    }
}
