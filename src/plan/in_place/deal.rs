//! Deals running pods out to shards, so that each gets its share of every zone and node.

use crate::object::Pod;

/// Each pod with the index of its shard. Pods beyond the quotas go where they do least harm: their
/// new ReplicaSet removes them, as the old one would have.
pub fn deal<'a>(
    mut pods: Vec<&'a Pod>,
    quotas: &[i64],
    zone: impl Fn(&Pod) -> String,
) -> Vec<(&'a Pod, usize)> {
    // Neighbours in this order share a node, then a zone, and neighbours go to different shards.
    pods.sort_by_cached_key(|pod| {
        (!pod.is_live, !pod.is_ready, zone(pod), pod.node.clone(), pod.name.clone())
    });
    let total: i64 = quotas.iter().sum();
    let mut dealt = vec![0; quotas.len()];
    let next = |(pod, turn): (&'a Pod, i64)| {
        let behind = quotas.iter().zip(&mut dealt).enumerate().rev();
        let pick =
            behind.max_by_key(|(_, (quota, dealt))| (**dealt < **quota, **quota * turn - **dealt * total));
        let (index, (_, dealt)) = pick?;
        *dealt += 1;
        Some((pod, index))
    };
    pods.into_iter().zip(1..).filter_map(next).collect()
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

    /// Nodes alternate between zones, so sorting by node alone would not do.
    fn zone(pod: &Pod) -> String {
        (pod.node.parse::<u8>().unwrap() % 2).to_string()
    }

    #[test]
    fn two_shards_of_two_each_get_both_zones() {
        let pods: Vec<_> = (0..4).map(|n| pod(n, n)).collect();
        let dealt = deal(pods.iter().collect(), &[2, 2], zone);
        let zones =
            |shard| dealt.iter().filter(|(_, s)| *s == shard).map(|(p, _)| zone(p)).collect::<Vec<_>>();
        assert_eq!((zones(0), zones(1)), (vec!["0".into(), "1".into()], vec!["0".into(), "1".into()]));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn quotas_are_met_exactly_and_zones_in_proportion(
            quotas in prop::collection::vec(0..12i64, 1..6), nodes in prop::collection::vec(0..6usize, 60),
        ) {
            let total = quotas.iter().sum::<i64>();
            let pods: Vec<_> = nodes.iter().take(total as usize).enumerate().map(|(n, node)| pod(n, *node)).collect();
            let dealt = deal(pods.iter().collect(), &quotas, zone);
            let in_zone = pods.iter().filter(|p| zone(p) == "0").count() as i64;
            for (shard, quota) in quotas.iter().enumerate() {
                let own: Vec<_> = dealt.iter().filter(|(_, s)| *s == shard).collect();
                prop_assert_eq!(own.len() as i64, *quota);
                let own_in_zone = own.iter().filter(|(p, _)| zone(p) == "0").count() as i64;
                prop_assert!((own_in_zone * total - quota * in_zone).abs() <= total * 3 / 2);
            }
        }
    }
}
