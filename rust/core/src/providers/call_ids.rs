//! Call ids that a provider accepts, whichever provider made them.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, PoisonError};

use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};

use crate::json::{Source, Value};
use crate::model::Part;

/// An id for a call that came with none.
pub fn new_call_id() -> String {
    format!("call_{:016x}", RandomState::new().hash_one(()))
}

/// Nine hexadecimal digits that depend only on the arguments.
pub fn digest(text: &str, salt: usize) -> String {
    format!("{:09x}", FixedState::default().hash_one((text, salt)) >> 28)
}

/// Whether an id is one or more letters, digits, `_` and `-`.
pub fn is_word(id: &str) -> bool {
    !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

/// Whether an id is nine letters and digits, as Mistral's models need.
pub fn is_nine(id: &str) -> bool {
    id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

/// The ids of the calls that all the models of one reply have made.
#[derive(Clone, Default)]
pub struct SharedCallIds(Arc<Mutex<HashSet<String>>>);

/// Keeps one model's calls apart from those of the other models in its reply.
///
/// Some servers number their calls from `call_0`, and a client takes calls with one id for one call. The id is
/// changed as the call is made, so its tool, its approval's signature and the next request all have the new one.
#[derive(Default)]
pub struct ClaimedCallIds {
    shared: SharedCallIds,
    /// The provider's ids that this model has used.
    claimed: HashSet<String>,
    /// What stands for each of those that another model had used first.
    renamed: HashMap<String, String>,
}

impl ClaimedCallIds {
    pub fn new(shared: SharedCallIds) -> Self {
        Self { shared, ..Self::default() }
    }

    /// Takes a provider's id for this model, or a new id in its place if another model has it.
    pub fn claim(&mut self, id: &str) {
        if self.claimed.insert(id.into())
            && !self.shared.0.lock().unwrap_or_else(PoisonError::into_inner).insert(id.into())
        {
            self.renamed.insert(id.into(), new_call_id());
        }
    }

    /// The id in the reply of the call that the provider gave this id.
    #[inline]
    pub fn get<'a>(&'a self, id: &'a str) -> &'a str {
        self.renamed.get(id).map_or(id, String::as_str)
    }
}

/// Gives out the call ids of one request.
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
            id = digest(&id, self.used.len());
        }
        self.used.insert(id.clone());
        id.into()
    }
}
