//! The one answer to "would this selector lose or gain pods?".

use std::slice;

use super::{Labels, Selector};

/// What a selector field can express.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// A plain map, as on a Service.
    Map,
    /// `matchLabels` and `matchExpressions`.
    Full,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    Before,
    /// The migrations are done, and the release is not yet applied.
    Migrated,
    /// The release is applied, and its rollouts are over.
    End,
}

/// What the release does to a cohort once it is migrated.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Fate {
    #[default]
    Stays,
    /// A rollout replaces its pods by pods with these labels.
    Becomes(Labels),
    /// It has no pod until the release is applied, and no ready one for some time after.
    Arrives,
    /// It serves until the release removes it.
    Goes,
}

/// Pods that have the same labels and change them together, or those that a template will make.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cohort {
    /// The kind and name of what makes them.
    pub maker: String,
    pub pods: i64,
    pub ready: i64,
    pub before: Labels,
    /// Once migrated, under each target that they may end up in.
    pub after: Vec<Labels>,
    pub fate: Fate,
}

/// What becomes of one cohort when a selector is replaced by another.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Outcome {
    Kept,
    Lost,
    Gained,
    Gone,
    Arriving,
}

impl Cohort {
    /// One that nothing happens to.
    pub fn of(maker: impl ToString, labels: Labels) -> Self {
        Self { maker: maker.to_string(), after: vec![labels.clone()], before: labels, ..Self::default() }
    }

    pub fn relabelled(before: Labels, after: Vec<Labels>) -> Self {
        Self { before, after, ..Self::default() }
    }

    /// Empty while it doesn't exist.
    pub fn labels(&self, stage: Stage) -> &[Labels] {
        match (stage, &self.fate) {
            (Stage::Before | Stage::Migrated, Fate::Arrives) | (Stage::End, Fate::Goes) => &[],
            (Stage::Before, _) => slice::from_ref(&self.before),
            (Stage::End, Fate::Becomes(labels)) => slice::from_ref(labels),
            _ => &self.after,
        }
    }

    pub fn is_in(&self, selector: &Selector, stage: Stage) -> bool {
        self.labels(stage).iter().any(|labels| selector.matches(labels))
    }

    /// Whether it exists then, and one of the selectors has it in whichever target it is.
    pub fn is_covered(&self, selectors: &[Selector], stage: Stage) -> bool {
        let labels = self.labels(stage);
        !labels.is_empty() && labels.iter().all(|labels| selectors.iter().any(|s| s.matches(labels)))
    }

    /// Whether it has other labels by then, or has come or gone.
    pub fn changes_by(&self, stage: Stage) -> bool {
        self.labels(stage) != self.labels(Stage::Before)
    }

    fn outcome(&self, from: &Selector, to: &Selector, stage: Stage) -> Option<Outcome> {
        Some(match self.is_in(from, Stage::Before) {
            true if self.labels(stage).is_empty() => Outcome::Gone,
            true if self.is_covered(slice::from_ref(to), stage) => Outcome::Kept,
            true => Outcome::Lost,
            false if !self.is_in(to, stage) => return None,
            false if self.fate == Fate::Arrives => Outcome::Arriving,
            false => Outcome::Gained,
        })
    }

    /// Whether its migration takes it out of a selector that stays as it is.
    pub fn leaves(&self, selector: &Selector) -> bool {
        self.outcome(selector, selector, Stage::Migrated) == Some(Outcome::Lost)
    }

    pub fn joins(&self, selector: &Selector) -> bool {
        self.outcome(selector, selector, Stage::Migrated) == Some(Outcome::Gained)
    }
}

#[derive(Debug, Default)]
pub struct Effect<'a> {
    pub kept: Vec<&'a Cohort>,
    /// They still run, and are no longer selected.
    pub lost: Vec<&'a Cohort>,
    /// They ran before, and were not selected.
    pub gained: Vec<&'a Cohort>,
    /// They were selected, and have been removed.
    pub gone: Vec<&'a Cohort>,
    /// They are selected, and did not exist before.
    pub arriving: Vec<&'a Cohort>,
}

impl Effect<'_> {
    pub fn is_exact(&self) -> bool {
        self.lost.is_empty() && self.gained.is_empty()
    }
}

/// What `to` selects at this stage, against what `from` selected before.
pub fn effect<'a>(
    cohorts: impl IntoIterator<Item = &'a Cohort>,
    from: &Selector,
    to: &Selector,
    stage: Stage,
) -> Effect<'a> {
    let mut effect = Effect::default();
    for cohort in cohorts {
        match cohort.outcome(from, to, stage) {
            Some(Outcome::Kept) => effect.kept.push(cohort),
            Some(Outcome::Lost) => effect.lost.push(cohort),
            Some(Outcome::Gained) => effect.gained.push(cohort),
            Some(Outcome::Gone) => effect.gone.push(cohort),
            Some(Outcome::Arriving) => effect.arriving.push(cohort),
            None => {}
        }
    }
    effect
}

/// The widest selector that, at this stage, has the cohorts that `from` had and no others, and gains none
/// later. Each candidate is the one before it, narrowed by the next of `terms`.
pub fn exact<'a>(
    cohorts: impl IntoIterator<Item = &'a Cohort> + Clone,
    from: &Selector,
    (form, stage): (Form, Stage),
    terms: impl IntoIterator<Item = Selector>,
) -> Option<Selector> {
    let mut candidates = terms.into_iter().scan(Selector::everything(), |candidate, terms| {
        *candidate = candidate.completed_by(&terms);
        Some(candidate.clone())
    });
    candidates.find(|candidate| {
        let at = |stage| effect(cohorts.clone(), from, candidate, stage);
        let fits = form == Form::Full || candidate.match_expressions.is_empty();
        fits && !candidate.is_empty() && at(stage).is_exact() && at(Stage::End).gained.is_empty()
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::labels::parse;
    use crate::testing::{any_labels, any_selector, seeded};

    #[test]
    fn each_fate_has_its_outcome_at_each_stage() {
        use Outcome::*;
        let becomes = |labels| Fate::Becomes(parse(labels));
        for (before, after, fate, expected) in [
            ("a=old", "a=new", Fate::Stays, [Some(Lost), Some(Kept), Some(Kept)]),
            ("a=old", "a=old", Fate::Stays, [Some(Lost), Some(Lost), Some(Lost)]),
            ("a=old", "a=old", becomes("a=new"), [Some(Lost), Some(Lost), Some(Kept)]),
            ("a=old", "a=new;a=other", Fate::Stays, [Some(Lost), Some(Lost), Some(Lost)]),
            ("a=old", "a=old", Fate::Goes, [Some(Lost), Some(Lost), Some(Gone)]),
            ("a=old", "a=new", Fate::Goes, [Some(Lost), Some(Kept), Some(Gone)]),
            ("a=new", "a=new", Fate::Arrives, [None, None, Some(Arriving)]),
            ("a=old", "a=old", Fate::Arrives, [None, None, None]),
            ("a=other", "a=new;a=other", Fate::Stays, [None, Some(Gained), Some(Gained)]),
            ("a=new", "a=new", Fate::Goes, [Some(Gained), Some(Gained), None]),
        ] {
            let cohort =
                Cohort { fate, ..Cohort::relabelled(parse(before), after.split(';').map(parse).collect()) };
            let (from, to) = (Selector::label("a", "old"), Selector::label("a", "new"));
            let outcomes =
                [Stage::Before, Stage::Migrated, Stage::End].map(|stage| cohort.outcome(&from, &to, stage));
            assert_eq!(outcomes, expected, "{cohort:?}");
        }
    }

    #[test]
    fn a_selector_is_narrowed_no_further_than_it_must_be() {
        let own = Cohort::relabelled(parse("app=web"), vec![parse("name=shop,part=web,v=1")]);
        let later = Cohort { fate: Fate::Becomes(parse("name=shop")), ..Cohort::of("", parse("app=db")) };
        for (neighbour, expected) in [
            (Cohort::of("", parse("app=db")), Some("name=shop")),
            (Cohort::of("", parse("name=shop,part=db")), Some("name=shop,part=web")),
            (later, Some("name=shop,part=web")),
            (Cohort::of("", parse("name=shop,part=web,v=1")), None),
            (Cohort::of("", parse("app=web")), None),
        ] {
            let terms = ["", "name=shop", "part=web", "v=1"].map(|terms| parse(terms).into());
            let found = exact(
                [&own, &neighbour],
                &Selector::label("app", "web"),
                (Form::Map, Stage::Migrated),
                terms,
            );
            assert_eq!(found.map(|found| found.to_string()).as_deref(), expected, "{neighbour:?}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn an_exact_selector_has_the_same_pods(
            pods in prop::collection::vec((any_labels(), any_labels()), 1..4),
            from in any_selector(), terms in prop::collection::vec(any_selector(), 1..4),
        ) {
            let cohorts = Vec::from_iter(pods.iter().map(|(old, new)| Cohort::relabelled(old.clone(), vec![new.clone()])));
            if let Some(found) = exact(&cohorts, &from, (Form::Full, Stage::Migrated), terms) {
                for (old, new) in &pods {
                    prop_assert_eq!(from.matches(old), found.matches(new));
                }
            }
        }
    }
}
