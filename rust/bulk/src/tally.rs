//! Counts by kind, in bounded memory.

use std::collections::BTreeMap;

/// The most kinds that one topic tells apart.
const KINDS: usize = 1000;
const OTHERS: &str = "(others)";

/// What a count is about.
#[derive(Clone, Copy)]
pub enum Topic {
    /// What the input has and the output lacks.
    LeftOut,
    /// What the output has and the input lacks.
    Invented,
    Roles,
    Parts,
    Tools,
    States,
    Errors,
}

#[derive(Default)]
pub struct Tally([BTreeMap<String, u64>; Topic::Errors as usize + 1]);

impl Tally {
    pub fn counts(&self, topic: Topic) -> &BTreeMap<String, u64> {
        &self.0[topic as usize]
    }

    pub(crate) fn add(&mut self, topic: Topic, kind: &str, number: usize) {
        if number > 0 {
            add(&mut self.0[topic as usize], kind, number as u64);
        }
    }

    pub(crate) fn left_out(&mut self, kind: &str, number: usize) {
        self.add(Topic::LeftOut, kind, number);
    }

    pub(crate) fn invented(&mut self, kind: &str, number: usize) {
        self.add(Topic::Invented, kind, number);
    }

    /// Moves the counts of `other` here.
    pub(crate) fn take(&mut self, other: &mut Self) {
        for (own, theirs) in self.0.iter_mut().zip(&mut other.0).filter(|(_, theirs)| !theirs.is_empty()) {
            std::mem::take(theirs).iter().for_each(|(kind, &number)| add(own, kind, number));
        }
    }
}

fn add(counts: &mut BTreeMap<String, u64>, kind: &str, number: u64) {
    match counts.get_mut(kind) {
        Some(count) => *count += number,
        None => *counts.entry(if counts.len() < KINDS { kind } else { OTHERS }.into()).or_default() += number,
    }
}
