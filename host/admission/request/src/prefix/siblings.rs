//! One line's waiters, by what their prompts share.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Included, Unbounded};

use rustc_hash::FxHashMap;

use super::{Cut, Prefix};

/// A family's cut, ordered so that the longest prefix comes first.
type FamilyKey = (Reverse<u32>, u64);

/// Waiters are known by their arrival numbers. A *family* is those that should follow a prefix which has
/// just been sent, before its replica forgets it. The others are *loose*.
#[derive(Default)]
pub(crate) struct Siblings {
    by_prefix: BTreeMap<Prefix, BTreeSet<u64>>,
    families: BTreeMap<FamilyKey, BTreeSet<u64>>,
    family_of: FxHashMap<u64, FamilyKey>,
    loose: BTreeSet<u64>,
}

impl Siblings {
    pub(crate) fn insert(&mut self, number: u64, prefix: &Prefix, family: Option<Cut>) {
        if !prefix.is_empty() {
            self.by_prefix
                .entry(prefix.clone())
                .or_default()
                .insert(number);
        }
        match family {
            Some(cut) => self.join(number, cut),
            None => drop(self.loose.insert(number)),
        }
    }

    pub(crate) fn remove(&mut self, number: u64, prefix: &Prefix) {
        take_out(&mut self.by_prefix, prefix, number);
        self.leave(number);
    }

    /// Makes families of the waiters that share more than `known` cuts with `sent`.
    pub(crate) fn gather(&mut self, sent: &Prefix, known: usize) {
        let Some(stem) = sent.get(..=known) else {
            return;
        };
        let below = self
            .by_prefix
            .range::<[Cut], _>((Included(stem), Unbounded));
        let mut moves = Vec::new();
        for (prefix, numbers) in below.take_while(|(prefix, _)| prefix.starts_with(stem)) {
            let cut = sent[sent.shared_with(prefix) - 1];
            moves.extend(numbers.iter().map(|&number| (number, cut)));
        }
        for (number, cut) in moves {
            if (self.family_of.get(&number)).is_none_or(|(Reverse(bytes), _)| *bytes < cut.bytes) {
                self.leave(number);
                self.join(number, cut);
            }
        }
    }

    /// Makes loose all the waiters that follow a prefix.
    pub(crate) fn disband(&mut self) {
        let members = self
            .family_of
            .iter()
            .filter(|(_, (Reverse(bytes), _))| *bytes > 0);
        for number in Vec::from_iter(members.map(|(number, _)| *number)) {
            self.leave(number);
            self.loose.insert(number);
        }
    }

    /// The waiters to consider, best first: the oldest of each family, and then the loose ones by age.
    /// It gives at most `most` of each. For a probe the loose come first, as they have not failed.
    pub(crate) fn candidates(&self, most: usize, is_for_probe: bool) -> impl Iterator<Item = u64> {
        let heads = self
            .families
            .values()
            .filter_map(BTreeSet::first)
            .take(most);
        let loose = move |is_wanted: bool| self.loose.iter().take(if is_wanted { most } else { 0 });
        loose(is_for_probe)
            .chain(heads)
            .chain(loose(!is_for_probe))
            .copied()
    }

    /// The numbers of cuts after which waiters part from `prefix`, from the most down.
    pub(crate) fn forks(&self, prefix: &Prefix) -> impl Iterator<Item = usize> {
        // Waiters that share exactly so many cuts lie next to the range of those that share more.
        let below = move |cuts: usize| {
            let stem = &prefix[..cuts.min(prefix.len())];
            let beyond = Cut {
                hash: u64::MAX,
                bytes: u32::MAX,
                is_break: true,
            };
            let end = if cuts > prefix.len() {
                stem.to_vec()
            } else {
                [stem, &[beyond]].concat()
            };
            let mut before = self
                .by_prefix
                .range::<[Cut], _>((Unbounded, Excluded(stem)));
            let mut after = self
                .by_prefix
                .range::<[Cut], _>((Included(&*end), Unbounded));
            let neighbours = before.next_back().into_iter().chain(after.next());
            (neighbours.map(|(other, _)| prefix.shared_with(other)).max()).filter(|&cuts| cuts > 0)
        };
        std::iter::successors(below(usize::MAX), move |&cuts| below(cuts))
    }

    fn join(&mut self, number: u64, cut: Cut) {
        let key = (Reverse(cut.bytes), cut.hash);
        self.families.entry(key).or_default().insert(number);
        self.family_of.insert(number, key);
    }

    fn leave(&mut self, number: u64) {
        match self.family_of.remove(&number) {
            Some(key) => take_out(&mut self.families, &key, number),
            None => drop(self.loose.remove(&number)),
        }
    }
}

fn take_out<K: Ord>(sets: &mut BTreeMap<K, BTreeSet<u64>>, key: &K, number: u64) {
    if (sets.get_mut(key)).is_some_and(|set| set.remove(&number) && set.is_empty()) {
        sets.remove(key);
    }
}
