//! What one step has read, from the API server or from a mirror. All but the Namespace and the absence of
//! quotas is dropped after every write.

use std::collections::HashMap;

use super::cluster::Debt;
use super::directory::Directory;
use super::halt::{Blocker, Halt, Progress};
use super::request::{Answer, Query, Reading, Refusal, Stamp};
use super::store::Store;
use super::write::Write;
use crate::labels::Selector;
use crate::object::{Identity, Kind, Object, Pod};

#[derive(Debug, Default)]
pub struct View {
    pub store: Store,
    answers: HashMap<Query, Answer>,
    /// The read that was made after all others, unless several were made at once.
    latest: Option<Query>,
    /// That read, from the step before.
    inherited: Option<(Query, Answer)>,
    /// Every read since a mirror first answered one, with whether it was fresh. Those made at once are together.
    unconfirmed: Vec<Vec<(Query, bool)>>,
}

impl View {
    pub(super) fn of(store: Store) -> Self {
        Self { store, ..Self::default() }
    }

    /// The kind of our own records.
    pub fn records(&self) -> Kind {
        self.store.records()
    }

    pub(super) fn insert(&mut self, query: Query, answer: Answer) {
        self.answers.insert(query, answer);
    }

    pub(super) fn take_in(&mut self, wave: Vec<Reading>) {
        if !self.unconfirmed.is_empty() || wave.iter().any(|reading| !reading.is_fresh) {
            let reads = wave.iter().filter(|reading| reading.query.kind().is_some());
            self.unconfirmed.push(reads.map(|reading| (reading.query.clone(), reading.is_fresh)).collect());
        }
        self.answers.extend(wave.into_iter().map(|reading| (reading.query, reading.answer)));
    }

    /// Passes once all that has been read so far is as good as if each read had gone to the API server in its turn.
    /// That takes one more wave of reads, unless something has changed.
    pub fn confirm(&self, place: &str) -> Progress {
        #[cfg(test)]
        if crate::testing::skips_confirming(place) {
            return Ok(());
        }
        if self.unconfirmed.is_empty() {
            return Ok(());
        }
        tracing::debug!("confirming the reads of {place}");
        Err(Halt::Confirm)
    }

    pub(super) fn mirrored(&self) -> Vec<Query> {
        let reads = self.unconfirmed.iter().flatten();
        reads.filter(|(_, is_fresh)| !is_fresh).map(|(query, _)| query.clone()).collect()
    }

    /// Takes in the fresh answers to [`View::mirrored`], and returns what the mirrors have turned out to lack.
    /// What was read after something that has changed has to be read after it again.
    pub(super) fn take_in_confirmation(&mut self, fresh: Vec<Reading>) -> Vec<(Kind, Debt)> {
        let (mut debts, mut changed) = (Vec::new(), Vec::new());
        for Reading { query, answer, .. } in fresh {
            let Some((earlier, kind)) = self.answers.get(&query).zip(query.kind()) else { continue };
            if earlier.stamp() != answer.stamp() || matches!(answer, Answer::Refused(_)) {
                debts.extend(Debt::between(earlier, &answer).into_iter().map(|debt| (kind, debt)));
                // An outline has no status, so no later read can have waited for what it shows.
                let may_be_evidence = !matches!(query, Query::Outlines(_) | Query::OutlinesEverywhere(_));
                changed.extend(may_be_evidence.then(|| query.clone()));
                self.answers.insert(query, answer);
            }
        }
        let is_unchanged = |wave: &Vec<(Query, bool)>| wave.iter().all(|(query, _)| !changed.contains(query));
        for (query, _) in self.unconfirmed.drain(..).skip_while(is_unchanged).skip(1).flatten() {
            self.answers.remove(&query);
        }
        self.latest = None;
        debts
    }

    /// Of all that a step could be waiting on. `None` unless the mirrors have answered it all.
    pub(super) fn stamps(&self) -> Option<Vec<(&Query, Stamp)>> {
        let mirrored = self.mirrored();
        let answers =
            self.answers.iter().filter(|(query, answer)| query.kind().is_some() && !lasts(query, answer));
        answers.map(|(query, answer)| mirrored.contains(query).then(|| (query, answer.stamp()))).collect()
    }

    /// Returns those of the queries that are left to read. A step that begins with the very read that the one
    /// before ended with has all its reads in order without making it again.
    pub(super) fn begin_reading(&mut self, queries: Vec<Query>) -> Vec<Query> {
        self.latest = queries.first().filter(|_| queries.len() == 1).cloned();
        match self.inherited.take() {
            Some((query, answer)) if self.latest.as_ref() == Some(&query) => {
                self.insert(query, answer);
                Vec::new()
            }
            _ => queries,
        }
    }

    /// No write of ours changes the Namespace or gives it a quota, and no step waits for either.
    pub(super) fn keep_only_what_lasts(&mut self) {
        self.drop_what_is_mirrored();
        self.answers.retain(|query, answer| lasts(query, answer));
        (self.latest, self.inherited) = (None, None);
    }

    fn drop_what_is_mirrored(&mut self) {
        for query in self.mirrored() {
            self.answers.remove(&query);
        }
        self.unconfirmed.clear();
    }

    /// For the next step, when this one has ended with no write.
    pub(super) fn hand_on(&mut self) {
        self.drop_what_is_mirrored();
        let latest = self
            .latest
            .take()
            .filter(|query| self.answers.get(query).is_none_or(|answer| !lasts(query, answer)));
        let inherited = self.inherited.take().or_else(|| self.answers.remove_entry(&latest?));
        self.keep_only_what_lasts();
        self.inherited = inherited;
    }

    pub(super) fn answers(&self) -> impl Iterator<Item = &Answer> {
        self.answers.values()
    }

    /// Has several queries read at once, where the order of the reads doesn't matter.
    pub fn prefetch(&self, queries: impl IntoIterator<Item = Query>) -> Progress {
        let missing: Vec<_> = queries.into_iter().filter(|q| !self.answers.contains_key(q)).collect();
        if missing.is_empty() { Ok(()) } else { Err(Halt::Read(missing)) }
    }

    fn answer(&self, query: Query) -> Progress<&Answer> {
        self.answers.get(&query).ok_or_else(|| Halt::Read(vec![query]))
    }

    fn objects(&self, kind: Kind, query: Query) -> Progress<&[Object]> {
        match self.answer(query)? {
            Answer::Objects(objects) => Ok(objects),
            other => Err(unreadable(kind, other)),
        }
    }

    pub fn get(&self, kind: Kind, name: &str) -> Progress<Option<&Object>> {
        Ok(self.objects(kind, Query::Get(kind, name.into()))?.first())
    }

    /// `None` too if the name now belongs to another object.
    pub fn get_same(&self, kind: Kind, name: &str, uid: &str) -> Progress<Option<&Object>> {
        Ok(self.get(kind, name)?.filter(|object| object.uid() == uid))
    }

    pub fn find(&self, identity: &Identity) -> Progress<Option<&Object>> {
        self.get_same(identity.kind, &identity.name, &identity.uid)
    }

    /// Those that still exist, read all at once.
    pub fn find_all<'i>(
        &self,
        identities: impl Iterator<Item = &'i Identity> + Clone,
    ) -> Progress<Vec<&Object>> {
        self.prefetch(identities.clone().map(|i| Query::Get(i.kind, i.name.clone())))?;
        identities.filter_map(|identity| self.find(identity).transpose()).collect()
    }

    pub fn namespace(&self, name: &str) -> Progress<&Object> {
        self.get(Kind::Namespace, name)?.ok_or_else(|| Halt::Wait(format!("Namespace {name}")))
    }

    pub fn list(&self, kind: Kind, selector: Selector) -> Progress<&[Object]> {
        self.objects(kind, Query::List(kind, selector))
    }

    pub fn unfolded(&self, kind: Kind) -> Progress<&[Object]> {
        self.objects(kind, Query::Unfolded(kind))
    }

    pub fn outlines(&self, kind: Kind) -> Progress<&[Object]> {
        self.objects(kind, Query::Outlines(kind))
    }

    /// `None` if our rights don't reach that far.
    pub fn if_allowed(&self, query: Query) -> Progress<Option<&[Object]>> {
        Ok(match self.answer(query)? {
            Answer::Objects(objects) => Some(objects),
            _ => None,
        })
    }

    pub fn pods(&self, selector: Selector) -> Progress<&[Pod]> {
        self.pods_for(Query::Pods(selector))
    }

    pub fn pods_with_affinity(&self) -> Progress<&[Pod]> {
        self.pods_for(Query::PodsWithAffinity)
    }

    fn pods_for(&self, query: Query) -> Progress<&[Pod]> {
        match self.answer(query)? {
            Answer::Pods(pods) => Ok(pods),
            other => Err(unreadable(Kind::Pod, other)),
        }
    }

    /// `None` if our rights don't reach that far.
    pub fn pods_everywhere(&self, selector: Selector) -> Progress<Option<&[Pod]>> {
        Ok(match self.answer(Query::PodsEverywhere(selector))? {
            Answer::Pods(pods) => Some(pods),
            _ => None,
        })
    }

    pub fn directory(&self) -> Progress<&Directory> {
        match self.answer(Query::Directory)? {
            Answer::Directory(directory) => Ok(directory),
            other => Err(unreadable(Kind::CustomResourceDefinition, other)),
        }
    }

    /// Why the server would refuse this write, if it would.
    pub fn dry_run(&self, write: &Write) -> Progress<Option<&Refusal>> {
        Ok(match self.answer(Query::DryRun(write.clone()))? {
            Answer::Refused(refusal) => Some(refusal),
            _ => None,
        })
    }

    /// What the server would store for a creation or a ReplicaSet's patch, once admission has had its say. `None` if
    /// it would refuse.
    pub fn as_admitted(&self, write: Write) -> Progress<Option<&Object>> {
        Ok(match self.answer(Query::DryRun(write))? {
            Answer::Accepted(stored) => stored.as_ref(),
            _ => None,
        })
    }

    /// Dry-runs them all, and returns what a policy or validation has against them.
    pub fn objections(&self, writes: &[Write]) -> Progress<Vec<Blocker>> {
        self.prefetch(writes.iter().cloned().map(Query::DryRun))?;
        let mut blockers = Vec::new();
        for write in writes {
            // Only an object that passed admission and validation gets as far as a conflict over its
            // name, and an object that has changed or gone since we read it says nothing about policy.
            let harmless = |code| code == 409 || code == 404 && !write.is_creation();
            let refusal = self.dry_run(write)?.filter(|refusal| !harmless(refusal.code));
            blockers.extend(refusal.map(|refusal| refusal.of(write)));
        }
        Ok(blockers)
    }
}

fn lasts(query: &Query, answer: &Answer) -> bool {
    match (query, answer) {
        (Query::List(Kind::ResourceQuota, _), Answer::Objects(quotas)) => quotas.is_empty(),
        _ => matches!(query, Query::Get(Kind::Namespace, _) | Query::List(Kind::ResourceQuota, _)),
    }
}

fn unreadable(kind: Kind, answer: &Answer) -> Halt {
    match answer {
        Answer::Refused(refusal) => refusal.blocker(&format!("show {}", kind.plural())).into(),
        _ => Halt::Wait(format!("a usable list of {}", kind.plural())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn query(name: &str) -> Query {
        Query::Get(if name == "namespace" { Kind::Namespace } else { Kind::Service }, name.into())
    }

    #[test]
    fn what_was_read_after_an_answer_that_has_changed_is_read_again() {
        let reading = |name: &str, version: u64, is_fresh| {
            let mut object = Object::named(Kind::Service, name);
            object.set(crate::object::RESOURCE_VERSION, version.to_string());
            Reading { query: query(name), answer: Answer::Objects(vec![object]), is_fresh }
        };
        // A capital is read from the API server at once.
        for (waves, changed, asked, left) in [
            ("a b+c d", "", "a b c d", "a b c d"),
            ("a b+c d", "b", "a b c d", "a b c"),
            ("a b+c d", "a d", "a b c d", "a"),
            ("a b+c d", "d", "a b c d", "a b c d"),
            ("A b C", "b", "b", "A b"),
            ("A b C", "", "b", "A b C"),
        ] {
            let mut view = View::default();
            for wave in waves.split(' ') {
                view.take_in(
                    wave.split('+').map(|name| reading(name, 1, name.to_uppercase() == name)).collect(),
                );
            }
            assert!(matches!(view.confirm(""), Err(Halt::Confirm)));
            assert_eq!(view.mirrored(), Vec::from_iter(asked.split(' ').map(query)));
            let fresh =
                asked.split(' ').map(|name| reading(name, 1 + u64::from(changed.contains(name)), true));
            let debts = view.take_in_confirmation(fresh.collect());
            let owed = [Debt::After(1), Debt::Version(2)].map(|debt| (Kind::Service, debt));
            assert_eq!(debts, owed.repeat(changed.split_whitespace().count()));
            let known = waves.split([' ', '+']).filter(|name| view.get(Kind::Service, name).is_ok());
            assert_eq!(Vec::from_iter(known).join(" "), left, "{waves}, of which {changed} changed");
            assert!(view.confirm("").is_ok());
        }
    }

    #[test]
    fn a_read_is_spared_only_where_that_keeps_the_reads_in_order() {
        for (story, sent) in [
            ("a b step b a", "a b a"),
            ("a b step a b", "a b a b"),
            ("a step step a step a", "a"),
            ("a+b step b", "a b b"),
            ("a step a+b", "a a b"),
            ("a write a", "a a"),
            ("a step write a", "a a"),
            ("a step b step a", "a b a"),
            ("namespace step a write namespace", "namespace a"),
        ] {
            let (mut view, mut reads) = (View::default(), Vec::new());
            for event in story.split(' ') {
                match event {
                    "step" => view.hand_on(),
                    "write" => view.keep_only_what_lasts(),
                    names => {
                        let Err(Halt::Read(asked)) = view.prefetch(names.split('+').map(query)) else {
                            continue;
                        };
                        for left in view.begin_reading(asked) {
                            reads.push(left.clone());
                            view.insert(left, Answer::Objects(Vec::new()));
                        }
                    }
                }
            }
            assert_eq!(reads, Vec::from_iter(sent.split(' ').map(query)), "{story}");
        }
    }
}
