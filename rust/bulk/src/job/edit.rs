//! Goes over a record's parts once: takes out those that the options drop, and refuses those that would be lost.

use std::num::NonZeroUsize;

use uimessage_core::error::excerpt;
use uimessage_core::json::Kind;
use uimessage_core::messages::WRAPPED_CUSTOM;
use uimessage_core::schema::message::is_tool;
use uimessage_core::{Error, Place, Result};

use super::locate::Stored;
use super::stored::unknown_part;
use super::survey::Shape;
use super::{Job, Node, Outcome, Task};
use crate::Tally;

/// What the options drop from each record.
#[derive(Default)]
pub struct Edits {
    pub drop_reasoning: bool,
    pub drop_files: bool,
    /// A turn starts at a user message. System messages stay.
    pub last_turns: Option<NonZeroUsize>,
}

/// What a conversion has to look at again.
#[derive(Default)]
pub struct Found {
    pub has_data_parts: bool,
    pub has_open_calls: bool,
    pub has_failed_calls: bool,
    /// The calls that end a training example, and were given a result only to be converted.
    pub closed_calls: usize,
}

pub fn apply(
    job: &Job,
    shape: Shape,
    stored: &Stored<'_>,
    messages: &mut Vec<Node<'_>>,
    tally: &mut Tally,
) -> Outcome<Found> {
    if let Some(turns) = job.edits.last_turns {
        keep_last_turns(turns, messages, tally);
    }
    if shape == Shape::Usual && !job.edits.drop_reasoning {
        return Ok(Found::default());
    }
    let mut editor = Editor { job, tally, found: Found::default() };
    let mut emptied = Vec::new();
    for (index, message) in messages.iter_mut().enumerate() {
        let kept = editor.parts(message).map_err(|error| stored.fault_in(index, message, error))?;
        if let Some(parts) = kept {
            if parts.iter().all(|part| part.get("type").is("step-start")) {
                emptied.push(index);
            }
            *message = message.with("parts", parts);
        }
    }
    if !emptied.is_empty() {
        editor.tally.left_out("messages that had no part left", emptied.len());
        let mut indexes = 0..;
        messages.retain(|_| indexes.next().is_some_and(|index| emptied.binary_search(&index).is_err()));
    }
    Ok(editor.found)
}

fn keep_last_turns(turns: NonZeroUsize, messages: &mut Vec<Node<'_>>, tally: &mut Tally) {
    let has_role =
        |index: usize, role| messages.get(index).is_some_and(|message| message.get("role").is(role));
    let starts_turn = |&index: &usize| has_role(index, "user") && !has_role(index.wrapping_sub(1), "user");
    let mut starts = (0..messages.len()).rev().filter(starts_turn).skip(turns.get() - 1);
    // What comes before the first turn, such as a greeting, is part of it.
    let (Some(first), Some(_)) = (starts.next(), starts.next()) else { return };
    let (before, mut indexes) = (messages.len(), 0..);
    messages.retain(|message| indexes.next() >= Some(first) || message.get("role").is("system"));
    tally.left_out("messages of earlier turns", before - messages.len());
}

struct Editor<'e> {
    job: &'e Job,
    tally: &'e mut Tally,
    found: Found,
}

impl Editor<'_> {
    /// The parts that stay; `None` if all do, as they are.
    #[inline]
    fn parts<'a>(&mut self, message: &Node<'a>) -> Result<Option<Vec<Node<'a>>>> {
        let (parts, role) = (message.get("parts"), message.get("role"));
        let mut kept: Option<Vec<_>> = None;
        for (index, part) in parts.items().enumerate() {
            // `type` nearly always comes first, and `get` would read on to the last key.
            let kind =
                part.entries().find(|(key, _)| key.is("type")).map(|(_, kind)| kind).unwrap_or_default();
            let stays =
                kind.is("text") || self.stays(&role, &kind, &part).at("type").at(index).at("parts")?;
            let inner = if stays && kind.is("steering-message") {
                self.parts(&part).at(index).at("parts")?
            } else {
                None
            };
            if !stays || inner.is_some() {
                let kept = kept.get_or_insert_with(|| parts.items().take(index).collect());
                kept.extend(inner.filter(|inner| !inner.is_empty()).map(|inner| part.with("parts", inner)));
            } else if let Some(kept) = &mut kept {
                kept.push(part);
            }
        }
        Ok(kept)
    }

    fn stays(&mut self, role: &Node<'_>, kind: &Node<'_>, part: &Node<'_>) -> Result<bool> {
        let (edits, converts) = (&self.job.edits, matches!(self.job.task, Task::Convert(_)));
        let (has_type, kind) = (kind.kind() == Kind::String, &*kind.str());
        let reaches_model = match kind {
            // A part with no type is left for the task to name.
            _ if !has_type => return Ok(true),
            "step-start" => return Ok(true),
            "reasoning" | "reasoning-file" if edits.drop_reasoning => return self.drop("reasoning parts"),
            "file" | "reasoning-file" if edits.drop_files => return self.drop("files"),
            "file" => !role.is("system"),
            "reasoning" | "reasoning-file" | "custom" | WRAPPED_CUSTOM | "steering-message" => {
                !is_prompt(role)
            }
            "source-url" | "source-document" => {
                self.tally.left_out("sources", usize::from(converts));
                return Ok(true);
            }
            _ if kind.starts_with("data-") => {
                self.found.has_data_parts = true;
                return Ok(true);
            }
            _ if is_tool(kind) => {
                let state = part.get("state");
                self.found.has_open_calls |= !(state.is("output-available") || state.is("output-error"))
                    || part.get("preliminary").is_true();
                self.found.has_failed_calls |= state.is("output-error");
                !is_prompt(role)
            }
            _ => return unknown_part(kind, self.job.skip_unknown_parts, self.tally).map(|()| false),
        };
        if reaches_model || !converts {
            return Ok(true);
        }
        let what = format!("`{}` parts of {} messages", excerpt(kind), role.str());
        if self.job.skip_unknown_parts {
            return self.drop(&what);
        }
        Err(Error::validation(format!("{what} reach no model; leave them out with --skip-unknown-parts")))
    }

    fn drop(&mut self, kind: &str) -> Result<bool> {
        self.tally.left_out(kind, 1);
        Ok(false)
    }
}

fn is_prompt(role: &Node<'_>) -> bool {
    role.is("user") || role.is("system")
}
