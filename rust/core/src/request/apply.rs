//! The history to answer from: the server's copy, changed only as the user's own buttons change it.
//!
//! | the browser sent                                | the stored history is                       |
//! | ----------------------------------------------- | ------------------------------------------- |
//! | a new user message                              | kept, and the message added                 |
//! | a user message, and `messageId` of a stored one | cut before that one, and the message added  |
//! | its copy of the last reply                      | kept, with the answers to its pending calls |
//! | a regenerate                                    | cut back to what the browser still shows    |
//!
//! The two copies differ honestly after Stop, an error or a request that never arrived, so a
//! difference is no fault in itself: whatever is not in the table is passed over. But an old tab or a late
//! duplicate looks like an edit or a regenerate, so what would erase a question or a tool's record, without
//! plainly asking to, is a conflict.

use foldhash::{HashMap, HashSet};

use super::answers::{ClientTools, called_tools, has_run_a_tool, take_answers};
use super::{REGENERATE, Request, confirm_system_messages, is_equal, is_same};
use crate::assemble::is_continued;
use crate::json::{Source, Value};
use crate::{Error, Result};

pub fn apply<S: Source>(request: &Request<S>, stored: &[Value<S>], tools: &ClientTools) -> Result<Value<S>> {
    confirm_system_messages(request, stored)?;
    let ids = stored.iter().enumerate().filter_map(|(at, message)| Some((id_of(message)?, at)));
    let turn = Turn { request, stored, tools, positions: ids.collect() };
    if request.trigger.is(REGENERATE) { turn.regenerate() } else { turn.submit() }.map(Value::from)
}

fn id_of<S: Source>(message: &Value<S>) -> Option<String> {
    message.get("id").text().map(Into::into)
}

struct Turn<'a, S> {
    request: &'a Request<S>,
    stored: &'a [Value<S>],
    tools: &'a ClientTools,
    /// Of each stored id.
    positions: HashMap<String, usize>,
}

impl<S: Source> Turn<'_, S> {
    fn position(&self, id: &Value<S>) -> Option<usize> {
        self.positions.get(&*id.text()?).copied()
    }

    fn last_sent(&self) -> Result<&Value<S>> {
        let missing = || Error::validation("expected a message to answer").at("messages");
        self.request.messages.last().ok_or_else(missing)
    }

    fn refuse_last<T>(&self, reason: &'static str) -> Result<T> {
        Err(self.request.locate(Error::validation(reason).at("id"), self.request.messages.len() - 1))
    }

    fn submit(&self) -> Result<Vec<Value<S>>> {
        let last = self.last_sent()?;
        let (own, named) = (self.position(&last.get("id")), self.position(&self.request.message_id));
        if is_continued(last) {
            return self.continuation(own, named);
        }
        let repeated =
            own.filter(|&at| named.is_none_or(|named| named == at) && is_same(&self.stored[at], last));
        if let Some(at) = repeated {
            if named.is_none() {
                self.keep_questions_after(at)?;
            }
            if self.stored[at + 1..].iter().take_while(|reply| is_continued(reply)).any(has_run_a_tool) {
                return self.conflict("this message has a reply in which a tool ran; reload the chat");
            }
        }
        // A body of one `message` often leaves `messageId` out, and a proxy may send a request twice.
        let implied = own.filter(|_| self.request.single).or(repeated);
        let has_role = |at: usize| self.stored[at].get("role").equals(&last.get("role"));
        match (named.or(implied), own) {
            (None, None) => Ok(self.append()),
            (Some(at), _) if named.is_some() && !has_role(at) => Err(Error::validation(
                "only a user message can be edited, and only the last reply continued; send a new message",
            )
            .at("messageId")),
            (Some(at), own) if has_role(at) && own.is_none_or(|own| own >= at) => {
                Ok([&self.stored[..at], std::slice::from_ref(last)].concat())
            }
            _ => self.refuse_last("a stored message has this id; use a new one, or `messageId` for an edit"),
        }
    }

    fn conflict<T>(&self, reason: &'static str) -> Result<T> {
        Err(self.request.locate(Error::conflict(reason).at("id"), self.request.messages.len() - 1))
    }

    /// Refuses to cut the history after a message, if the user has spoken since.
    fn keep_questions_after(&self, at: usize) -> Result<()> {
        if self.stored[at + 1..].iter().any(|message| message.get("role").is("user")) {
            return self.conflict("the chat has gone on since this message; reload it");
        }
        Ok(())
    }

    fn continuation(&self, own: Option<usize>, named: Option<usize>) -> Result<Vec<Value<S>>> {
        if !own.is_some_and(|at| at + 1 == self.stored.len() && is_continued(&self.stored[at])) {
            return self.refuse_last("not the last stored reply; reload the chat, or send a user message");
        }
        if named.is_some() && named != own {
            let reason = "only the last reply can be continued; send a new message";
            return Err(Error::validation(reason).at("messageId"));
        }
        let history = self.answered(self.tools);
        if let (ClientTools::Unnamed, Some(stored), Some(reply)) =
            (self.tools, self.stored.last(), history.last())
            && is_equal(reply, stored)
            && self.answered(&called_tools(stored)).last().is_some_and(|reply| !is_equal(reply, stored))
        {
            let reason =
                "missing; a result is taken from the browser only for one of `tools` that has no execute";
            return Err(Error::validation(reason).at("tools"));
        }
        Ok(history)
    }

    fn regenerate(&self) -> Result<Vec<Value<S>>> {
        let without_reply =
            |at: usize| self.stored[..at + usize::from(!is_continued(&self.stored[at]))].to_vec();
        let message_id = &self.request.message_id;
        if let Some(at) = self.position(message_id) {
            return Ok(without_reply(at));
        }
        let unknown = || Error::validation("no stored message has this id; reload the chat").at("messageId");
        if self.request.messages.is_empty() && !self.stored.is_empty() {
            return if message_id.is_set() {
                Err(unknown())
            } else {
                Ok(without_reply(self.stored.len() - 1))
            };
        }
        let last = self.last_sent()?;
        match self.position(&last.get("id")) {
            // The named reply may never have been saved, but that is no reason to drop another.
            Some(at) if message_id.is_set() && at + 1 < self.stored.len() => Err(unknown()),
            Some(at) => self.keep_questions_after(at).map(|()| self.stored[..=at].to_vec()),
            None if is_continued(last) => self.refuse_last("no stored reply has this id; reload the chat"),
            // This is how a client retries a request that failed.
            None => Ok(self.append()),
        }
    }

    /// Adds the user's messages after the last stored one that the browser shows. There are several if
    /// earlier requests failed, or their replies were never saved.
    fn append(&self) -> Vec<Value<S>> {
        let mut seen = HashSet::default();
        let unsaved =
            self.request.messages.iter().rev().take_while(|sent| self.position(&sent.get("id")).is_none());
        let new: Vec<_> = unsaved.filter(|sent| !is_continued(sent) && seen.insert(id_of(sent))).collect();
        let mut history = self.answered(self.tools);
        history.extend(new.into_iter().rev().cloned());
        history
    }

    /// The stored history, with the browser's answers on its last reply.
    fn answered(&self, tools: &ClientTools) -> Vec<Value<S>> {
        let mut history = self.stored.to_vec();
        if let Some(reply) = history.last_mut().filter(|last| is_continued(last))
            && let Some(copy) = self.request.messages.iter().rfind(|sent| id_of(sent) == id_of(reply))
        {
            *reply = take_answers(reply, copy, tools);
        }
        history
    }
}
