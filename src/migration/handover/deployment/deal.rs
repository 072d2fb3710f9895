//! Deals running pods out to shards, so that each gets its share of every zone and node.

use crate::object::Pod;

/// Each pod with the index of its shard. One that has a shard already leaves it only if that is over its quota
/// and another has room.
pub fn redeal<'a>(
    pods: Vec<(&'a Pod, Option<usize>)>,
    quotas: &[i64],
    zone: &impl Fn(&Pod) -> String,
) -> Vec<(&'a Pod, usize)> {
    let live_in =
        |home| Vec::from_iter(pods.iter().filter(|(p, h)| p.is_live && *h == home).map(|(p, _)| *p));
    let shards =
        Vec::from_iter(quotas.iter().enumerate().map(|(shard, quota)| (live_in(Some(shard)), *quota)));
    let free: i64 = shards.iter().map(|(own, quota)| (quota - own.len() as i64).max(0)).sum();
    let mut room = (free - live_in(None).len() as i64).max(0);
    let mut leaving = Vec::from_iter(pods.iter().filter(|(_, home)| home.is_none()).map(|(pod, _)| *pod));
    let mut staying = Vec::new();
    for (shard, (own, quota)) in shards.into_iter().enumerate() {
        let excess = (own.len() as i64 - quota).clamp(0, room);
        room -= excess;
        let (kept, given) = part_with(own, excess, zone);
        staying.extend(kept.into_iter().map(|pod| (pod, shard)));
        leaving.extend(given);
    }
    let ending = pods.iter().filter_map(|(pod, home)| Some((*pod, home.filter(|_| !pod.is_live)?)));
    deal(leaving, &staying, quotas, zone).into_iter().chain(staying.iter().copied()).chain(ending).collect()
}

/// The pods that stay and those that go. The unready go first, so that the shard's own Service keeps the most.
fn part_with<'a>(
    pods: Vec<&'a Pod>,
    count: i64,
    zone: &impl Fn(&Pod) -> String,
) -> (Vec<&'a Pod>, Vec<&'a Pod>) {
    let (ready, mut given): (Vec<_>, Vec<_>) = pods.into_iter().partition(|pod| pod.is_ready);
    let mut kept = given.split_off(given.len().min(usize::try_from(count).unwrap_or_default()));
    let more = count - given.len() as i64;
    let quotas = [ready.len() as i64 - more, more];
    for (pod, hand) in deal(ready, &[], &quotas, zone) {
        if hand == 0 { kept.push(pod) } else { given.push(pod) }
    }
    (kept, given)
}

/// Each of `pods` with the index of its shard. Pods beyond the quotas go where they do least harm:
/// their new ReplicaSet removes them, as the old one would have.
///
/// Pods that are already `placed` keep their turn, so a deal that was cut short ends as it would have.
fn deal<'a>(
    pods: Vec<&'a Pod>,
    placed: &[(&'a Pod, usize)],
    quotas: &[i64],
    zone: impl Fn(&Pod) -> String,
) -> Vec<(&'a Pod, usize)> {
    let taken = |shard| placed.iter().filter(|(_, s)| *s == shard).count() as i64;
    let hand = |(shard, &quota)| Hand { quota, dealt: 0, room: quota - taken(shard) };
    let mut hands: Vec<_> = quotas.iter().enumerate().map(hand).collect();
    let total: i64 = quotas.iter().sum();

    let placed = placed.iter().map(|(pod, shard)| (*pod, Some(*shard)));
    let mut deck: Vec<_> = pods.into_iter().map(|pod| (pod, None)).chain(placed).collect();
    // Neighbours in this order share a node, then a zone, and neighbours go to different shards.
    deck.sort_by_cached_key(|(pod, _)| {
        (!pod.is_live, !pod.is_ready, zone(pod), pod.node.clone(), pod.name.clone())
    });
    let next = |((pod, place), turn): ((&'a Pod, Option<usize>), i64)| {
        if let Some(shard) = place {
            hands.get_mut(shard)?.dealt += 1;
            return None;
        }
        let behind = |hand: &Hand| (hand.room > 0, hand.quota * turn - hand.dealt * total);
        let (shard, hand) = hands.iter_mut().enumerate().rev().max_by_key(|(_, hand)| behind(hand))?;
        hand.dealt += 1;
        hand.room -= 1;
        Some((pod, shard))
    };
    deck.into_iter().zip(1..).filter_map(next).collect()
}

struct Hand {
    quota: i64,
    /// The pods that it got in the turns so far.
    dealt: i64,
    /// What is left of the quota, counting the placed pods of later turns too.
    room: i64,
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn pod(number: usize, node: usize) -> Pod {
        Pod {
            name: number.to_string(),
            node: node.to_string(),
            is_live: true,
            is_ready: true,
            ..Pod::default()
        }
    }

    fn pods_on(nodes: &[usize], quotas: &[i64]) -> Vec<Pod> {
        let count = quotas.iter().sum::<i64>() as usize;
        nodes.iter().take(count).enumerate().map(|(number, node)| pod(number, *node)).collect()
    }

    /// Nodes alternate between zones, so sorting by node alone would not do.
    fn zone(pod: &Pod) -> String {
        (pod.node.parse::<u8>().unwrap() % 2).to_string()
    }

    #[test]
    fn two_shards_of_two_each_get_both_zones() {
        let pods: Vec<_> = (0..4).map(|n| pod(n, n)).collect();
        let dealt = deal(pods.iter().collect(), &[], &[2, 2], zone);
        let zones =
            |shard| dealt.iter().filter(|(_, s)| *s == shard).map(|(p, _)| zone(p)).collect::<Vec<_>>();
        assert_eq!((zones(0), zones(1)), (vec!["0".into(), "1".into()], vec!["0".into(), "1".into()]));
    }

    #[test]
    fn a_new_shard_takes_from_each_zone_and_leaves_each_in_both() {
        let pods: Vec<_> = (0..12).map(|n| pod(n, n % 6)).collect();
        let dealt =
            redeal(pods.iter().zip(0..).map(|(pod, n)| (pod, Some(n / 6))).collect(), &[4, 4, 4], &zone);
        let in_first_zone = |shard| dealt.iter().filter(|(pod, s)| *s == shard && zone(pod) == "0").count();
        assert_eq!([0, 1, 2].map(in_first_zone), [2, 2, 2]);
    }

    #[test]
    fn pods_beyond_all_quotas_stay_where_they_are() {
        let pods: Vec<_> = (0..6).map(|n| pod(n, n)).collect();
        let dealt = redeal(pods.iter().zip(0..).map(|(pod, n)| (pod, Some(n / 4))).collect(), &[2, 2], &zone);
        assert_eq!(dealt.iter().filter(|(_, shard)| *shard == 0).count(), 4);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn quotas_are_met_exactly_and_zones_in_proportion(
            quotas in prop::collection::vec(0..12i64, 1..6), nodes in prop::collection::vec(0..6usize, 60),
        ) {
            let total = quotas.iter().sum::<i64>();
            let pods = pods_on(&nodes, &quotas);
            let dealt = deal(pods.iter().collect(), &[], &quotas, zone);
            let in_zone = pods.iter().filter(|p| zone(p) == "0").count() as i64;
            for (shard, quota) in quotas.iter().enumerate() {
                let own: Vec<_> = dealt.iter().filter(|(_, s)| *s == shard).collect();
                prop_assert_eq!(own.len() as i64, *quota);
                let own_in_zone = own.iter().filter(|(p, _)| zone(p) == "0").count() as i64;
                prop_assert!((own_in_zone * total - quota * in_zone).abs() <= total * 3 / 2);
            }
        }

        #[test]
        fn a_deal_that_was_cut_short_ends_as_it_would_have(
            quotas in prop::collection::vec(0..12i64, 1..6), nodes in prop::collection::vec(0..6usize, 60),
            landed in prop::collection::vec(any::<bool>(), 60),
        ) {
            let pods = pods_on(&nodes, &quotas);
            let whole = deal(pods.iter().collect(), &[], &quotas, zone);
            let mut landed = landed.into_iter();
            let (placed, rest): (Vec<_>, Vec<_>) = whole.into_iter().partition(|_| landed.next().unwrap());
            let resumed = deal(rest.iter().map(|(pod, _)| *pod).collect(), &placed, &quotas, zone);
            let names = |dealt: &[(&Pod, usize)]| Vec::from_iter(dealt.iter().map(|(p, s)| (p.name.clone(), *s)));
            prop_assert_eq!(names(&resumed), names(&rest));
        }

        #[test]
        fn new_quotas_are_met_with_the_fewest_moves_even_if_the_deal_is_cut_short(
            homes in prop::collection::vec((0..6usize, 0..6usize, prop::bool::weighted(0.9), any::<bool>()), 0..60),
            weights in prop::collection::vec(1..6i64, 1..6),
        ) {
            let quotas = crate::migration::budget::split(homes.len() as i64, &weights);
            let pods = Vec::from_iter(homes.iter().enumerate().map(|(n, (_, node, is_ready, _))| Pod { is_ready: *is_ready, ..pod(n, *node) }));
            let number = |pod: &Pod| pod.name.parse::<usize>().unwrap();
            // A shard past the last has gone away.
            let home = |pod: &Pod| Some(homes[number(pod)].0).filter(|shard| *shard < quotas.len());
            let first = redeal(pods.iter().map(|pod| (pod, home(pod))).collect(), &quotas, &zone);
            let cut_short = first.iter().map(|(pod, shard)| (*pod, if homes[number(pod)].3 { Some(*shard) } else { home(pod) }));
            let second = redeal(cut_short.collect(), &quotas, &zone);
            for dealt in [first, second] {
                prop_assert_eq!(dealt.len(), pods.len());
                for (shard, quota) in quotas.iter().enumerate() {
                    let own = || dealt.iter().filter(|(_, s)| *s == shard);
                    let had = pods.iter().filter(|pod| home(pod) == Some(shard));
                    let stayed = || own().filter(|(pod, _)| home(pod) == Some(shard));
                    prop_assert_eq!(own().count() as i64, *quota);
                    prop_assert_eq!(stayed().count(), had.clone().count().min(*quota as usize));
                    prop_assert_eq!(stayed().filter(|(pod, _)| pod.is_ready).count(), had.filter(|pod| pod.is_ready).count().min(*quota as usize));
                }
            }
        }

        /// A pod's readiness may change between two passes, and with it the order of the turns.
        #[test]
        fn quotas_are_met_wherever_earlier_pods_were_placed(
            quotas in prop::collection::vec(0..12i64, 1..6), nodes in prop::collection::vec(0..6usize, 60),
            landed in prop::collection::vec(any::<bool>(), 60),
        ) {
            let pods = pods_on(&nodes, &quotas);
            let seats = quotas.iter().enumerate().flat_map(|(shard, quota)| vec![shard; *quota as usize]);
            let mut landed = landed.into_iter();
            let (placed, rest): (Vec<_>, Vec<_>) = pods.iter().zip(seats).partition(|_| landed.next().unwrap());
            let resumed = deal(rest.iter().map(|(pod, _)| *pod).collect(), &placed, &quotas, zone);
            let size = |shard| placed.iter().chain(&resumed).filter(|(_, s)| *s == shard).count() as i64;
            prop_assert_eq!(Vec::from_iter((0..quotas.len()).map(size)), quotas);
        }
    }
}
