//! Call ids that a provider accepts, whichever provider made them.

use std::hash::BuildHasher;

use foldhash::HashSet;
use foldhash::quality::FixedState;

use crate::json::{Source, Value};
use crate::model::Part;

pub struct CallIds {
    fits: fn(&str) -> bool,
    used: HashSet<String>,
}

impl CallIds {
    pub fn new(fits: fn(&str) -> bool) -> Self {
        Self { fits, used: HashSet::default() }
    }

    /// The call's own id if it fits and is new, or else nine hexadecimal digits, which fit everywhere.
    ///
    /// They depend only on the history so far, so the provider's prompt cache still matches next time.
    pub fn assign<S: Source>(&mut self, call: &Part<S>) -> Value<S> {
        let mut id = call.call_id();
        while !(self.fits)(&id) || self.used.contains(&id) {
            id = format!("{:09x}", FixedState::default().hash_one((id, self.used.len())) >> 28);
        }
        self.used.insert(id.clone());
        id.into()
    }
}
