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

    /// Notes a part as open, and gives its id on the wire.
    pub fn open(&mut self, producer: Producer, lane: Lane, id: &str) -> String {
        if let Some(alias) = self.alias(producer, lane, id) {
            return alias.to_owned();
        }
        let mut key = (lane, id.to_owned());
        if self.owners.get(&key).is_some_and(|&owner| owner != producer || self.invented.contains(&key)) {
            while self.owners.contains_key(&key) {
                self.count += 1;
                key.1 = format!("{id}-{}", self.count);
            }
            self.renamed.insert((producer, lane, id.to_owned()), key.1.clone());
            self.invented.insert(key.clone());
        }
        self.owners.insert(key.clone(), producer);
        key.1
    }

    /// Notes a part as closed, and gives its id on the wire.
    pub fn close(&mut self, producer: Producer, lane: Lane, id: &str) -> String {
        let alias = self.renamed.remove(&(producer, lane, id.to_owned()));
        let key = (lane, alias.unwrap_or_else(|| id.to_owned()));
        self.invented.remove(&key);
        self.owners.remove(&key);
        key.1
    }
}
