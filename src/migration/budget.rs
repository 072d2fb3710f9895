//! The arithmetic of shares and of a roll that stays inside maxSurge and maxUnavailable.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::Deserialize;

use crate::api::{Reason, Spec};
use crate::engine::Blocker;
use crate::object::Object;

/// Splits by largest remainder, with ties going to the earlier entry.
pub fn split(total: i64, weights: &[i64]) -> Vec<i64> {
    let sum = weights.iter().sum::<i64>().max(1);
    let exact = |weight: &i64| total.saturating_mul(*weight);
    let mut shares: Vec<_> = weights.iter().map(|w| (exact(w) / sum, exact(w) % sum)).collect();
    let left = total - shares.iter().map(|(whole, _)| whole).sum::<i64>();
    let mut by_remainder: Vec<_> = shares.iter_mut().filter(|(_, remainder)| *remainder > 0).collect();
    by_remainder.sort_by_key(|(_, remainder)| -*remainder);
    for (whole, _) in by_remainder.into_iter().take(usize::try_from(left).unwrap_or_default()) {
        *whole += 1;
    }
    shares.into_iter().map(|(whole, _)| whole).collect()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Budget {
    pub total: i64,
    pub surge: i64,
    pub unavailable: i64,
}

/// One Deployment in a roll.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Group {
    pub goal: i64,
    pub scale: i64,
    /// Pods that exist or that a ReplicaSet has been told to make.
    pub live: i64,
    pub available: i64,
}

impl Group {
    /// What stays available once the last scale-down has been carried out.
    fn serving(&self) -> i64 {
        self.available.min(self.scale)
    }
}

/// Two groups that are one shard, before and after. Its own Service has no other pods to fall back on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pair {
    pub groups: [usize; 2],
    /// The smaller of its two sizes.
    pub size: i64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    /// Unready old pods may yet recover, so they go only as new ones become available.
    Forward,
    /// Unready replacement pods are often why the user aborts, so they go at once.
    Back,
}

impl Budget {
    pub fn resolve(spec: &Spec, source: &Object, total: i64) -> Result<Self, Blocker> {
        let asked = spec.strategy.as_ref().and_then(|s| s.rolling_update.clone()).unwrap_or_default();
        let or_own = |asked: Option<IntOrString>, field: &str| {
            let own = source.at(&format!("/spec/strategy/rollingUpdate/{field}"));
            asked.or(IntOrString::deserialize(own).ok()).unwrap_or(IntOrString::String("25%".into()))
        };
        let (surge, unavailable) =
            (or_own(asked.max_surge, "maxSurge"), or_own(asked.max_unavailable, "maxUnavailable"));
        let scaled = |value: &IntOrString, total: i64, round: i64| match value {
            IntOrString::Int(count) => i64::from(*count),
            IntOrString::String(text) => {
                let percent = text.trim_end_matches('%').parse::<i64>().unwrap_or_default();
                percent.saturating_mul(total).saturating_add(round) / 100
            }
        };
        if scaled(&surge, 100, 0) == 0 && scaled(&unavailable, 100, 0) == 0 {
            return Err(Reason::InvalidBudget.because(format!(
                "with the budget of {source} filled in, maxSurge and maxUnavailable are both 0. Set both in spec.strategy.rollingUpdate."
            )));
        }
        let (surge, unavailable) = (scaled(&surge, total, 99), scaled(&unavailable, total, 0));
        // Kubernetes too allows one unavailable pod when rounding leaves no room at all.
        Ok(Self { total, surge, unavailable: if surge == 0 { unavailable.max(1) } else { unavailable } })
    }

    /// The next scale of each group.
    pub fn step(&self, groups: &[Group], pairs: &[Pair], direction: Direction) -> Vec<i64> {
        let sum = |f: fn(&Group) -> i64| groups.iter().map(f).sum::<i64>();
        let deficits: Vec<_> = groups.iter().map(|g| (g.goal - g.scale).max(0)).collect();
        let room = self.total + self.surge - sum(|g| g.scale.max(g.live));
        let growth = split(room.clamp(0, deficits.iter().sum()), &deficits);

        let floor = self.total - self.unavailable;
        let mut spare_serving = (sum(Group::serving) - floor).max(0);
        let mut spare = match direction {
            Direction::Forward => {
                (sum(|g| if g.scale > g.goal { g.scale } else { g.serving() }) - floor).max(0)
            }
            Direction::Back => i64::MAX,
        };
        let spare_in_shard = |index| {
            let pair = pairs.iter().find(|pair| pair.groups.contains(&index))?;
            let serving: i64 =
                pair.groups.iter().filter_map(|member| groups.get(*member)).map(Group::serving).sum();
            // With no surge, some pod has to go first.
            Some((serving - pair.size + i64::from(self.surge == 0)).max(0))
        };
        let next = |(index, (group, growth)): (usize, (&Group, i64))| {
            let excess = (group.scale - group.goal).clamp(0, spare);
            // A ReplicaSet removes its unready pods first.
            let unready = excess.min(group.scale - group.serving());
            let serving =
                (excess - unready).min(spare_serving).min(spare_in_shard(index).unwrap_or(i64::MAX));
            spare -= unready + serving;
            spare_serving -= serving;
            group.scale + growth - unready - serving
        };
        groups.iter().zip(growth).enumerate().map(next).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::object::Kind;
    use crate::testing::seeded;

    #[test]
    fn splits_by_largest_remainder_with_ties_in_order() {
        assert_eq!(split(10, &[5, 3, 2]), [5, 3, 2]);
        assert_eq!(split(10, &[1, 1, 1]), [4, 3, 3]);
        assert_eq!(split(2, &[1, 1, 1]), [1, 1, 0]);
        assert_eq!(split(5, &[1, 3]), [1, 4]);
        assert_eq!(split(0, &[1, 2]), [0, 0]);
    }

    #[test]
    fn rounds_as_kubernetes_does() {
        let resolve = |surge: serde_json::Value, unavailable: serde_json::Value, total| {
            let own = json!({"spec": {"strategy": {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}}});
            let budget = Budget::resolve(&Spec::default(), &Object::new(Kind::Deployment, own), total);
            budget.map(|b| (b.surge, b.unavailable)).map_err(|b| b.reason)
        };
        assert_eq!(resolve(json!("25%"), json!("25%"), 10), Ok((3, 2)));
        assert_eq!(resolve(json!("25%"), json!("25%"), 1), Ok((1, 0)));
        assert_eq!(resolve(json!(0), json!("10%"), 3), Ok((0, 1)));
        assert_eq!(resolve(json!(2), json!(0), 3), Ok((2, 0)));
        assert_eq!(resolve(json!("0%"), json!(0), 3), Err(Reason::InvalidBudget));
    }

    /// Lets one group's pods move one step towards its scale, as a slow cluster would.
    fn settle(group: &mut Group) {
        if group.live > group.scale {
            group.live -= 1;
            group.available = group.available.min(group.live);
        } else if group.live < group.scale {
            group.live += 1;
        } else {
            group.available = (group.available + 1).min(group.live);
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn shares_add_up_and_are_within_one_of_exact(
            total in 0..=i64::from(i32::MAX), weights in prop::collection::vec(1..=i64::from(i32::MAX), 1..=64),
        ) {
            let shares = split(total, &weights);
            prop_assert_eq!(shares.iter().sum::<i64>(), total);
            let sum: i64 = weights.iter().sum();
            for (share, weight) in shares.iter().zip(&weights) {
                prop_assert!((0..=1).contains(&(share - total * weight / sum)));
            }
        }

        #[test]
        fn a_roll_stays_in_budget_and_ends_whenever_it_is_aborted(
            sizes in prop::collection::vec(0..10i64, 1..4), surge in 0..5i64, unavailable in 0..5i64,
            weights in prop::collection::vec(1..5i64, 1..5),
            schedule in prop::collection::vec(0..7usize, 0..200), abort_at in 0..400usize,
        ) {
            prop_assume!(surge + unavailable > 0);
            let total = sizes.iter().sum();
            let (budget, shares) = (Budget { total, surge, unavailable }, split(total, &weights));
            let mut groups = Vec::from_iter(sizes.iter().map(|&size| Group { goal: 0, scale: size, live: size, available: size }));
            groups.extend(shares.iter().map(|&goal| Group { goal, ..Group::default() }));
            let pair = |(n, (size, share)): (usize, (&i64, &i64))| Pair { groups: [n, sizes.len() + n], size: *size.min(share) };
            let pairs = Vec::from_iter(sizes.iter().zip(&shares).enumerate().filter(|_| sizes.len() > 1).map(pair));
            let (mut direction, mut started) = (Direction::Forward, 0);
            for (turn, pick) in schedule.into_iter().chain(0..2500).enumerate() {
                if turn == abort_at {
                    direction = Direction::Back;
                    groups.iter_mut().enumerate().for_each(|(i, g)| g.goal = sizes.get(i).copied().unwrap_or(0));
                }
                for (scale, group) in budget.step(&groups, &pairs, direction).into_iter().zip(&mut groups) {
                    started += if direction == Direction::Forward { (scale - group.scale).max(0) } else { 0 };
                    group.scale = scale;
                }
                let count = groups.len();
                settle(&mut groups[pick % count]);
                prop_assert!(groups.iter().map(|g| g.live).sum::<i64>() <= total + surge);
                prop_assert!(groups.iter().map(|g| g.available).sum::<i64>() >= total - unavailable);
                for Pair { groups: [old, new], size } in &pairs {
                    prop_assert!(groups[*old].available + groups[*new].available >= size - i64::from(surge == 0));
                }
            }
            prop_assert!(started <= total);
            prop_assert!(groups.iter().all(|g| (g.scale, g.live, g.available) == (g.goal, g.goal, g.goal)));
        }
    }
}
