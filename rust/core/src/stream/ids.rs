//! Keeps apart the text and reasoning parts of producers that chose the same id.

use foldhash::{HashMap, HashSet};

use super::Producer;
use crate::chunk::Lane;

#[derive(Default)]
pub(super) struct OpenIds {
    /// Each open id on the wire, and who opened it.
    owners: HashMap<(Lane, String), Producer>,
    /// The id on the wire of each open part that was renamed.
    renamed: HashMap<(Producer, Lane, String), String>,
    /// The values of `renamed`.
    invented: HashSet<(Lane, String)>,
    count: usize,
}

impl OpenIds {
    /// The id on the wire, if it is not the producer's own.
    #[inline]
    pub fn alias(&self, producer: Producer, lane: Lane, id: &str) -> Option<&str> {
        if self.renamed.is_empty() {
            return None;
        }
        self.renamed.get(&(producer, lane, id.to_owned())).map(String::as_str)
    }

    /// The id on the wire for a part that the producer is about to open.
    pub fn free_id(&self, producer: Producer, lane: Lane, id: &str) -> String {
        if let Some(alias) = self.alias(producer, lane, id) {
            return alias.to_owned();
        }
        let (mut key, mut count) = ((lane, id.to_owned()), self.count);
        if self.owners.get(&key).is_some_and(|&owner| owner != producer || self.invented.contains(&key)) {
            while self.owners.contains_key(&key) {
                count += 1;
                key.1 = format!("{id}-{count}");
            }
        }
        key.1
    }

    /// Notes a part as open, under the id that [`free_id`](Self::free_id) gave.
    pub fn open(&mut self, producer: Producer, lane: Lane, id: &str, on_wire: String) {
        if on_wire != id {
            self.count += 1;
            self.renamed.insert((producer, lane, id.to_owned()), on_wire.clone());
            self.invented.insert((lane, on_wire.clone()));
        }
        self.owners.insert((lane, on_wire), producer);
    }

    /// Notes every part of these producers as closed.
    pub fn close_all(&mut self, producers: &[Producer]) {
        self.owners.retain(|_, owner| !producers.contains(owner));
        self.renamed.retain(|(owner, ..), _| !producers.contains(owner));
        self.invented.retain(|key| self.owners.contains_key(key));
    }

    /// Notes a part as closed.
    pub fn close(&mut self, producer: Producer, lane: Lane, id: &str) {
        let alias = self.renamed.remove(&(producer, lane, id.to_owned()));
        let key = (lane, alias.unwrap_or_else(|| id.to_owned()));
        self.invented.remove(&key);
        self.owners.remove(&key);
    }
}
