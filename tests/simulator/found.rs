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
    for seed in story.seed..story.seed + 3 {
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
    for time in (450..600).step_by(20) {
        assert_keeps_the_laws(Story {
            acts: vec![(time, Act::PatchTerm("front", "version", "2"))],
            ..story.clone()
        });
    }
}

#[test]
fn a_service_that_was_just_widened_is_seen_so_before_its_pods_lose_a_label() {
    let troubles = vec![Trouble::Lag("services", 1500)];
    assert_keeps_the_laws(Story { schemes: [5, 0], troubles, ..story(Way::Webhook, "Service") });
}

#[test]
fn a_service_that_is_widened_after_the_plan_to_bridge_it_keeps_its_pods() {
    let client = Client { applies: true, workloads_first: true, at_once: false, habit: Habit::None };
    for at in [120, 170, 220] {
        assert_keeps_the_laws(Story {
            schemes: [4, 0],
            client,
            acts: vec![(at, Act::SendDependents)],
            troubles: vec![Trouble::Lag("services", 600)],
            ..story(Way::Webhook, "Service")
        });
    }
}

#[test]
fn a_service_that_is_widened_after_the_probe_for_the_bridge_label_gets_a_probe_of_its_own() {
    let client = Client { applies: true, workloads_first: true, at_once: false, habit: Habit::None };
    let mut story = Story {
        schemes: [4, 0],
        client,
        acts: vec![(7750, Act::SendDependents)],
        troubles: vec![Trouble::Lag("services", 1500)],
        ..Story::plain(Way::Webhook, &["Service", "NetworkPolicy"])
    };
    story.workloads[0].kind = "StatefulSet";
    assert_keeps_the_laws(story);
}

#[test]
fn a_selector_that_is_merged_into_the_bridge_while_the_operator_is_down_ends_without_our_term() {
    let client = Client { applies: false, workloads_first: false, at_once: false, habit: Habit::None };
    for write in 18..24 {
        let story = Story {
            schemes: [0, 3],
            client,
            acts: vec![(1000, Act::SendDependents)],
            troubles: vec![Trouble::Crash(write, 2000)],
            ..story(Way::RollingUpdate, "Service")
        };
        assert_keeps_the_laws(story);
    }
}

#[test]
fn an_abort_waits_for_a_bridge_that_kubernetes_has_yet_to_see() {
    assert_keeps_the_laws(Story {
        is_automatic: false,
        acts: vec![(2300, Act::AbortMigrations)],
        troubles: vec![Trouble::Lag("services", 1500)],
        ..story(Way::RollingUpdate, "Service")
    });
}

#[test]
fn a_pin_ends_where_no_probe_can_be_made() {
    let troubles = vec![Trouble::Quota("services", 0)];
    assert_keeps_the_laws(twisted(Story { troubles, ..story(Way::Webhook, "Service") }, Twist::NewImage));
}

#[test]
fn a_stray_pod_with_the_new_labels_keeps_no_pin_after_a_rollback() {
    let acts = vec![(0, Act::StartStuckPod("web", "unready"))];
    let mut story = Story { schemes: [2, 5], acts, rolls_back: true, ..story(Way::Webhook, "Service") };
    story.dependents[0].is_outside = true;
    assert_keeps_the_laws(story);
}

#[test]
fn two_hand_overs_end_in_the_room_that_their_own_revisions_leave() {
    let mut story = Story::plain(Way::Webhook, &[]).with_sibling(Twist::None);
    story.workloads.iter_mut().for_each(|workload| workload.kind = "DaemonSet");
    (story.schemes, story.client.at_once) = ([4, 0], true);
    assert_keeps_the_laws(Story { troubles: vec![Trouble::QuotaFills("controllerrevisions")], ..story });
}

#[test]
fn labels_that_go_and_come_back_at_once_are_not_taken_for_seen() {
    let troubles = vec![Trouble::Lag("pods", 1500)];
    let mut story = Story { schemes: [6, 0], rolls_back: true, troubles, ..Story::plain(Way::Command, &[]) };
    story.workloads[0].kind = "DaemonSet";
    assert_keeps_the_laws(Story { is_automatic: false, ..story });
}

#[test]
fn a_term_that_is_patched_into_a_following_service_selects_no_strangers() {
    let mut story = Story::plain(Way::Webhook, &["Service", "NetworkPolicy"]).with_sibling(Twist::None);
    story.workloads.push(Workload { name: "db", group: Group::Back, ..story.workloads[0].clone() });
    story.dependents[1].scope = Scope::One(Group::Shop, "api");
    (story.schemes, story.client.workloads_first) = ([4, 2], true);
    assert_keeps_the_laws(Story { acts: vec![(10_000, Act::PatchTerm("front", "version", "1"))], ..story });
}

#[test]
fn a_policy_with_no_pods_stays_pinned_through_a_roll_that_will_make_old_ones() {
    let acts = vec![(28, Act::Evict("web")), (573, Act::SendDependents)];
    let mut story =
        Story { acts, troubles: vec![Trouble::PodsRefused], ..story(Way::RollingUpdate, "NetworkPolicy") };
    story.workloads[0].replicas = 1;
    assert_keeps_the_laws(story);
}

#[test]
fn a_budget_holds_while_another_stateful_set_replaces_its_only_pod() {
    let mut story =
        Story::plain(Way::Command, &["PodDisruptionBudget", "NetworkPolicy"]).with_sibling(Twist::None);
    story.workloads.iter_mut().for_each(|workload| (workload.kind, workload.replicas) = ("StatefulSet", 1));
    story.dependents[1].scope = Scope::One(Group::Shop, "web");
    (story.schemes, story.is_automatic, story.start_ms) = ([2, 4], false, 40_000);
    assert_keeps_the_laws(Story { acts: vec![(246, Act::Drain)], ..story });
}

#[test]
fn a_pod_that_is_made_while_its_service_is_being_pinned_is_covered() {
    for time in (262..290).step_by(4) {
        let (acts, troubles) = (vec![(time, Act::Deploy("web"))], vec![Trouble::MirrorLag(None, 200)]);
        assert_keeps_the_laws(Story { acts, troubles, ..story(Way::Webhook, "Service") });
    }
}

#[test]
fn a_policy_stays_pinned_through_a_roll_whose_first_pod_is_a_new_one() {
    let (acts, troubles) =
        (vec![(28, Act::Evict("web")), (573, Act::SendDependents)], vec![Trouble::PodsRefused]);
    let mut story =
        Story { seed: 20626, schemes: [3, 2], acts, troubles, ..story(Way::RollingUpdate, "NetworkPolicy") };
    story.dependents[0].scope = Scope::One(Group::Shop, "web");
    (story.workloads[0].replicas, story.client.applies) = (1, true);
    assert_keeps_the_laws(story);
}

#[test]
fn a_renamed_workload_may_be_deployed_while_its_service_waits_for_another() {
    let mut story = Story::plain(Way::Command, &["Service", "NetworkPolicy"]).with_sibling(Twist::Renamed);
    story.dependents[1].scope = Scope::One(Group::Shop, "web");
    assert_keeps_the_laws(Story { schemes: [0, 2], acts: vec![(5000, Act::Deploy("api"))], ..story });
}

#[test]
fn a_pin_that_is_overtaken_in_its_admission_leaves_no_label() {
    let mut story = Story::plain(Way::Webhook, &["Service", "NetworkPolicy"]).with_sibling(Twist::None);
    story.workloads.iter_mut().for_each(|workload| workload.replicas = 1);
    (story.workloads[0].kind, story.client.at_once) = ("DaemonSet", true);
    story.dependents[1].scope = Scope::One(Group::Shop, "api");
    let troubles = vec![Trouble::MirrorLag(Some("controllerrevisions"), 200)];
    assert_keeps_the_laws(Story { seed: 32614, schemes: [5, 6], troubles, ..story });
}

#[test]
fn an_apply_that_a_whole_migration_overtakes_leaves_no_term_of_ours_in_a_policy() {
    let mut story = twisted(story(Way::Webhook, "NetworkPolicy"), Twist::Added).with_sibling(Twist::None);
    story.workloads.iter_mut().for_each(|workload| workload.replicas = 1);
    (story.dependents[0].peer, story.client.at_once) = (Some(Scope::All(Group::Shop)), true);
    assert_keeps_the_laws(Story { seed: 43037, troubles: vec![Trouble::PodsRefused], ..story });
}

#[test]
fn a_policy_that_goes_over_to_a_label_isolates_an_added_workload_from_its_first_pod() {
    let mut story = story(Way::Webhook, "NetworkPolicy").with_sibling(Twist::None);
    story.workloads.push(Workload { name: "db", twist: Twist::Added, ..story.workloads[0].clone() });
    (story.client.applies, story.client.at_once) = (true, true);
    assert_keeps_the_laws(Story {
        seed: 26360,
        schemes: [1, 6],
        acts: vec![(234, Act::SendDependents)],
        ..story
    });
}

#[test]
fn a_service_that_the_operator_died_in_pinning_gets_the_pods_of_its_release() {
    for twist in [Twist::ForgetsItsSelector, Twist::Renamed] {
        let troubles = vec![Trouble::Crash(2, 45_000)];
        assert_keeps_the_laws(Story {
            schemes: [0, 4],
            troubles,
            ..twisted(story(Way::Webhook, "Service"), twist)
        });
    }
}

#[test]
fn a_migration_that_is_stripped_at_any_moment_leaves_its_workload_standing() {
    for time in (100..1500).step_by(100) {
        let acts = vec![(time, Act::StripAndDeleteMigrations), (10_000, Act::Evict("web"))];
        let mut story = Story { acts, is_automatic: false, ..story(Way::InPlace, "Service") };
        (story.workloads[0].kind, story.workloads[0].replicas) = ("StatefulSet", 1);
        assert_keeps_the_laws(story);
    }
}

#[test]
fn a_peer_that_a_release_widens_never_gets_a_port_that_it_closes() {
    let mut story = story(Way::Command, "NetworkPolicy").with_sibling(Twist::None);
    story.dependents[0].peer = Some(Scope::All(Group::Shop));
    story.workloads.iter_mut().for_each(|workload| workload.replicas = 1);
    (story.workloads[1].kind, story.client.applies) = ("DaemonSet", true);
    let acts = vec![(50, Act::ChangePeer("fence", Scope::One(Group::Shop, "api")))];
    let troubles = vec![Trouble::Lag("services", 300)];
    assert_keeps_the_laws(Story { seed: 39860, schemes: [5, 0], acts, troubles, ..story });
}

#[test]
fn a_patch_of_helms_that_crosses_a_pin_keeps_the_hidden_terms_that_the_pods_keep() {
    let mut story = story(Way::Webhook, "Service").with_sibling(Twist::None);
    story.dependents[0].scope = Scope::One(Group::Shop, "web");
    for (schemes, version) in [([6, 4], "1"), ([4, 5], "2")] {
        for time in [41, 44, 47] {
            let acts = vec![(time, Act::PatchTerm("front", "version", version))];
            assert_keeps_the_laws(Story { schemes, acts, ..story.clone() });
        }
    }
}

#[test]
fn a_patch_does_not_bring_a_plans_selector_to_pods_that_never_get_its_labels() {
    let mut story = Story::plain(Way::Command, &["Service", "NetworkPolicy"]).with_sibling(Twist::None);
    story.dependents[1].peer = Some(Scope::All(Group::Shop));
    let patch = |version| Act::PatchTerm("front", "version", version);
    let acts = vec![(600, patch("1")), (800, Act::DeleteMigrations), (3500, patch("2"))];
    assert_keeps_the_laws(Story { schemes: [6, 4], acts, ..story });
}

#[test]
fn pods_do_not_wait_for_the_network_once_their_policy_has_the_new_labels() {
    let mut story = Story::plain(Way::Webhook, &["NetworkPolicy"]).with_sibling(Twist::Added);
    (story.schemes, story.client.applies, story.client.at_once) = ([0, 2], true, true);
    story.workloads.iter_mut().for_each(|workload| workload.replicas = 1);
    story.acts = vec![(278, Act::Delete("web"))];
    for write in 20..40 {
        assert_keeps_the_laws(Story { troubles: vec![Trouble::Crash(write, 100)], ..story.clone() });
    }
}

#[test]
fn a_pin_by_label_has_a_pod_that_is_made_while_the_operator_is_down() {
    for kind in ["Deployment", "StatefulSet", "DaemonSet"] {
        for act in [Act::Evict("api"), Act::Deploy("api")] {
            let mut story = story(Way::Command, "Service").with_sibling(Twist::None);
            (story.is_automatic, story.has_pod_policy, story.workloads[1].kind) = (false, true, kind);
            let troubles = vec![Trouble::Crash(33, 15_000)];
            assert_keeps_the_laws(Story { acts: vec![(3000, act)], troubles, ..story });
        }
    }
}

#[test]
fn a_policy_that_has_none_of_its_pods_does_not_wait_for_the_network() {
    let mut story = twisted(story(Way::Webhook, "NetworkPolicy"), Twist::ChangesKind);
    (story.schemes, story.client.applies) = ([3, 6], true);
    for write in 6..14 {
        assert_keeps_the_laws(Story { troubles: vec![Trouble::Crash(write, 100)], ..story.clone() });
    }
}

#[test]
fn a_term_that_is_merged_into_the_bridge_while_the_operator_is_down_selects_no_strangers() {
    let mut story =
        Story { schemes: [2, 5], ..story(Way::RollingUpdate, "Service") }.with_sibling(Twist::None);
    (story.workloads[1].group, story.client.applies) = (Group::Back, true);
    story.acts = vec![(1000, Act::PatchTerm("front", "version", "1"))];
    for write in 20..30 {
        assert_keeps_the_laws(Story { troubles: vec![Trouble::Crash(write, 2000)], ..story.clone() });
    }
}

#[test]
fn a_pod_that_waits_in_the_webhook_keeps_no_label_of_a_pin_that_has_ended_meanwhile() {
    let mut story =
        Story::plain(Way::Webhook, &["Service", "Service", "NetworkPolicy"]).with_sibling(Twist::None);
    story.workloads.push(Workload { name: "db", twist: Twist::Renamed, ..story.workloads[0].clone() });
    (story.workloads[0].has_history, story.workloads[1].replicas, story.dependents[1].name) =
        (true, 1, "side");
    let client = Client { applies: true, workloads_first: true, at_once: true, habit: Habit::None };
    let troubles = vec![Trouble::Lag("pods", 300)];
    assert_keeps_the_laws(Story {
        seed: 18811,
        has_pod_policy: true,
        schemes: [5, 6],
        client,
        troubles,
        ..story
    });
}

#[test]
fn an_admission_that_is_overtaken_does_not_make_its_record_again_and_again() {
    let mut story = Story::plain(Way::Webhook, &["Service", "NetworkPolicy"]).with_sibling(Twist::None);
    story.workloads.iter_mut().for_each(|workload| workload.replicas = 1);
    (story.dependents[1].scope, story.dependents[1].peer) =
        (Scope::One(Group::Shop, "web"), Some(Scope::All(Group::Shop)));
    story.acts = vec![(604, Act::SendDependents), (840, Act::PatchTerm("front", "version", "2"))];
    story.troubles = vec![Trouble::Quota("replicasets", 5), Trouble::MirrorLag(None, 200)];
    assert_keeps_the_laws(Story { seed: 21852, has_pod_policy: true, schemes: [0, 6], ..story });
}

#[test]
fn a_stray_pod_of_an_earlier_wish_keeps_no_pin() {
    let mut story = Story { schemes: [5, 6], rolls_back: true, ..story(Way::Webhook, "Service") }
        .with_sibling(Twist::Dropped);
    story.workloads[0] =
        Workload { kind: "StatefulSet", has_history: true, replicas: 1, ..story.workloads[0].clone() };
    (story.workloads[1].name, story.workloads[1].replicas) = ("db", 1);
    let (acts, troubles) =
        (vec![(0, Act::StartStuckPod("db", "unready"))], vec![Trouble::QuotaFills("controllerrevisions")]);
    assert_keeps_the_laws(Story { seed: 38329, acts, troubles, ..story });
}
