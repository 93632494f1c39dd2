//! The messages of a format in which the user and the model take turns, each with a list of blocks.

use crate::json::{Source, Value};

/// The most cache marks that Claude takes in a request, on any host.
pub const CACHE_MARKS: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum TurnRole {
    User,
    Model,
}

pub struct Turns<S>(pub Vec<(TurnRole, Vec<Value<S>>)>);

impl<S: Source> Turns<S> {
    /// Adds blocks to the last turn if it is this role's, or else starts a turn with them.
    pub fn push(&mut self, role: TurnRole, mut blocks: Vec<Value<S>>) {
        match self.0.last_mut() {
            Some((last, earlier)) if *last == role => earlier.append(&mut blocks),
            _ => self.start(role, blocks),
        }
    }

    /// Starts a turn, unless there are no blocks.
    pub fn start(&mut self, role: TurnRole, blocks: Vec<Value<S>>) {
        self.0.extend((!blocks.is_empty()).then_some((role, blocks)));
    }

    /// Puts a turn of the user's with this block before a greeting of the model's.
    pub fn open_with_user(&mut self, filler: Value<S>) {
        if self.0.first().is_some_and(|(role, _)| *role == TurnRole::Model) {
            self.0.insert(0, (TurnRole::User, vec![filler]));
        }
    }

    /// Trims the `text` that ends a last turn of the model's, since a reply to be carried on may not end
    /// in white space.
    pub fn trim_prefill(&mut self) {
        if let Some((TurnRole::Model, blocks)) = self.0.last_mut()
            && let Some(last) = blocks.last_mut().filter(|last| last.get("text").is_set())
        {
            *last = last.with("text", Value::string(last.get("text").str().trim_end()));
        }
    }

    /// Keeps the last `allowed` blocks that have `key`, and takes it from the others. A block that is
    /// then empty goes.
    pub fn keep_last_marks(&mut self, key: &'static str, mut allowed: usize) {
        for (_, blocks) in self.0.iter_mut().rev() {
            for block in blocks.iter_mut().rev().filter(|block| block.get(key).is_set()) {
                match allowed.checked_sub(1) {
                    Some(left) => allowed = left,
                    None => *block = block.with(key, Value::Absent),
                }
            }
            if allowed == 0 {
                blocks.retain(|block| block.entries().next().is_some());
            }
        }
    }

    /// Each turn as `{role, <key>: blocks}`, where the model's role is `model_role`.
    pub fn into_value(self, model_role: &'static str, key: &'static str) -> Value<S> {
        let name = |role| if role == TurnRole::User { "user" } else { model_role };
        let message = |(role, blocks): (_, Vec<_>)| {
            Value::from_iter([("role".into(), name(role).into()), (key.into(), Value::from(blocks))])
        };
        self.0.into_iter().map(message).collect()
    }
}
