//! What a request means for a stored chat: a repeat of the last turn, or the rows that a new one writes.
//!
//! | the browser sent                            | it is a repeat                                           |
//! | ------------------------------------------- | -------------------------------------------------------- |
//! | the last stored user message, unchanged     | unless no tool ran, and it failed or this is a new edit  |
//! | the last turn's regenerate                  | while the reply is live, or if it names the replaced one |
//! | its copy of the last reply, with no answers | if it is the last turn's request, and live or now behind |
//!
//! A second press of Regenerate has the same body as the first, so only time tells the two apart. Nothing
//! tells a late copy of an edit from the same edit made again, so that is a conflict once it has been replaced.

use foldhash::HashSet;

use super::{ClientTools, REGENERATE, Request, apply, confirm_system_messages, is_equal, is_same};
use crate::assemble::is_continued;
use crate::json::{Source, Value};
use crate::schema::message::is_tool;
use crate::{Error, Result, object};

const TITLE_CHARS: usize = 100;

/// How the last reply stands.
#[derive(Clone, Copy, PartialEq)]
pub enum Status {
    Streaming,
    Completed,
    Aborted,
    Failed,
}

pub struct Chat<'a, S> {
    pub messages: &'a [Value<S>],
    /// The user messages that earlier turns have replaced.
    pub set_aside: &'a [Value<S>],
    /// The ids of the user messages that were erased with an earlier chat of this id.
    pub deleted: &'a [String],
    pub status: Status,
    /// The request has the [`key`] of the one that began the last turn.
    pub has_same_key: bool,
    /// The request is an edit, and has the key of the one that began any turn.
    pub is_known_edit: bool,
}

pub enum Plan<S> {
    /// The request gets the last turn's reply.
    Repeat,
    Answer(Changes<S>),
}

pub struct Changes<S> {
    /// The history to answer from.
    pub history: Vec<Value<S>>,
    /// How many stored messages stay. The others are set aside, and the rest of `history` is added.
    pub kept: usize,
    /// The last kept message is a reply that has taken answers from the browser.
    pub is_answered: bool,
}

/// What two requests share if one is a copy of the other. `extra` is the rest of the body.
pub fn key<S: Source>(request: &Request<S>, extra: &Value<S>) -> Value<S> {
    let last = request.messages.last().cloned().unwrap_or_default();
    let progress = |part: Value<S>| Value::from(vec![part.get("state"), decision(&part)]);
    object! {
        "trigger": &request.trigger,
        "messageId": request.message_id.or(Value::Null),
        "id": last.get("id"),
        "parts": if is_continued(&last) { last.get("parts").items().map(progress).collect() } else { last.get("parts") },
        "extra": extra,
    }
}

pub fn plan<S: Source>(request: &Request<S>, chat: &Chat<'_, S>, tools: &ClientTools) -> Result<Plan<S>> {
    confirm_system_messages(request, chat.messages)?;
    let planner = Planner { request, chat, tools };
    let is_live = chat.status == Status::Streaming;
    match request.messages.last() {
        _ if request.trigger.is(REGENERATE) => {
            let names_replaced =
                request.message_id.is_set() && planner.position(&request.message_id).is_none();
            if chat.has_same_key && (is_live || names_replaced) { Ok(Plan::Repeat) } else { planner.answer() }
        }
        Some(last) if is_continued(last) => planner.continuation(last),
        Some(last) => planner.submit(last),
        None => planner.answer(),
    }
}

struct Planner<'a, S> {
    request: &'a Request<S>,
    chat: &'a Chat<'a, S>,
    tools: &'a ClientTools,
}

impl<S: Source> Planner<'_, S> {
    fn position(&self, id: &Value<S>) -> Option<usize> {
        let id = id.text()?;
        self.chat.messages.iter().rposition(|message| message.get("id").is(&id))
    }

    /// Where the chat has this very message.
    fn stored_at(&self, message: &Value<S>) -> Option<usize> {
        self.position(&message.get("id")).filter(|&at| is_same(&self.chat.messages[at], message))
    }

    fn conflict<T>(&self, reason: &'static str) -> Result<T> {
        Err(self.request.locate(Error::conflict(reason), self.request.messages.len() - 1))
    }

    fn submit(&self, last: &Value<S>) -> Result<Plan<S>> {
        let named = self.position(&self.request.message_id);
        let Some(at) = self.stored_at(last).filter(|&at| named.is_none_or(|named| named == at)) else {
            return match self.chat.is_known_edit {
                true => self
                    .conflict("this edit has been made, and replaced since; reload the chat, or reword it"),
                false => self.answer(),
            };
        };
        let later = &self.chat.messages[at + 1..];
        if !later.iter().all(is_continued) {
            return self.conflict("the chat has gone on since this message; reload it, or regenerate");
        }
        let is_new_edit = named.is_some() && !self.chat.is_known_edit;
        match self.chat.status {
            Status::Streaming => Ok(Plan::Repeat),
            Status::Aborted if !is_new_edit => Ok(Plan::Repeat),
            Status::Completed if !(is_new_edit || later.is_empty()) => Ok(Plan::Repeat),
            // `apply` refuses to drop a reply in which a tool ran.
            _ => {
                let request = Request { message_id: Value::Absent, ..self.with_messages(vec![last.clone()]) };
                Ok(self.changes(&request).map_or(Plan::Repeat, Plan::Answer))
            }
        }
    }

    fn continuation(&self, copy: &Value<S>) -> Result<Plan<S>> {
        if self.chat.messages.last().is_some_and(|last| !last.get("id").equals(&copy.get("id"))) {
            return self.conflict("this is not the last stored reply; reload the chat");
        }
        let changes = self.changes(self.request)?;
        let Some(reply) = self.chat.messages.last().filter(|_| !changes.is_answered) else {
            return Ok(Plan::Answer(changes));
        };
        let is_behind = is_behind(copy, reply);
        let has_decision = calls(copy).any(|call| call.get("state").is("approval-responded"));
        match self.chat.status {
            _ if is_behind && self.chat.has_same_key => Ok(Plan::Repeat),
            Status::Streaming if self.chat.has_same_key => Ok(Plan::Repeat),
            Status::Completed if !is_behind => Ok(Plan::Answer(changes)),
            // A browser that hung up has missed the end of a reply, and may still ask for it to go on.
            Status::Aborted | Status::Failed if !(is_behind && has_decision) => Ok(Plan::Answer(changes)),
            _ => self.conflict("this reply has gone on since; reload the chat"),
        }
    }

    /// A new turn, in which no message comes back that has been set aside or deleted.
    fn answer(&self) -> Result<Plan<S>> {
        let Some((last, earlier)) = self.request.messages.split_last() else {
            return self.changes(self.request).map(Plan::Answer);
        };
        let is_edit = self.position(&self.request.message_id).is_some();
        let was_set_aside = self.chat.set_aside.iter().any(|gone| is_same(gone, last));
        let ids = |messages: &[Value<S>]| -> HashSet<String> {
            messages.iter().map(|message| message.get("id").str().into_owned()).collect()
        };
        let mut gone = ids(self.chat.set_aside);
        if !gone.is_empty() {
            gone = &gone - &ids(self.chat.messages);
        }
        let is_gone = |message: &Value<S>| gone.contains(&*message.get("id").str());
        if !is_edit && (is_gone(last) || (was_set_aside && self.stored_at(last).is_none())) {
            return self.conflict("this message has been replaced; reload the chat");
        }
        let deleted: HashSet<&str> = self.chat.deleted.iter().map(String::as_str).collect();
        let is_deleted = |message: &Value<S>| {
            let id = message.get("id");
            deleted.contains(&*id.str()) && self.position(&id).is_none()
        };
        if is_deleted(last) {
            return self.conflict("this message was in a chat that has been deleted; reload the page");
        }
        let since_deletion = &earlier[earlier.iter().rposition(is_deleted).map_or(0, |at| at + 1)..];
        let messages =
            since_deletion.iter().filter(|message| !is_gone(message)).chain([last]).cloned().collect();
        self.changes(&self.with_messages(messages)).map(Plan::Answer)
    }

    fn with_messages(&self, messages: Vec<Value<S>>) -> Request<S> {
        let (trigger, message_id) = (self.request.trigger.clone(), self.request.message_id.clone());
        Request { messages, trigger, message_id, ..*self.request }
    }

    /// `apply` keeps a start of the stored messages, and changes at most the last of those.
    fn changes(&self, request: &Request<S>) -> Result<Changes<S>> {
        let stored = self.chat.messages;
        let history: Vec<_> = apply(request, stored, self.tools)?.items().collect();
        let shared =
            stored.iter().zip(&history).take_while(|(a, b)| a.get("id").is(&b.get("id").str())).count();
        let changed = shared.checked_sub(1).filter(|&at| !is_equal(&stored[at], &history[at]));
        let is_answered = changed.is_some_and(|at| is_continued(&stored[at]) && is_continued(&history[at]));
        Ok(Changes { kept: changed.filter(|_| !is_answered).unwrap_or(shared), is_answered, history })
    }
}

fn decision<S: Source>(call: &Value<S>) -> Value<S> {
    call.get("approval").get("approved")
}

fn calls<S: Source>(reply: &Value<S>) -> impl Iterator<Item = Value<S>> + use<S> {
    let parts: Vec<_> = reply.get("parts").items().collect();
    parts.into_iter().filter(|part| is_tool(&part.get("type").str()))
}

/// Whether the stored reply has parts, results or decisions that the browser's copy lacks.
fn is_behind<S: Source>(copy: &Value<S>, reply: &Value<S>) -> bool {
    // A browser may leave data parts out of what it sends, and shows a step only when it has content.
    let count = |message: &Value<S>| {
        let is_content = |kind: &str| !(kind.starts_with("data-") || kind == "step-start");
        message.get("parts").items().filter(|part| is_content(&part.get("type").str())).count()
    };
    let differs = |(a, b): (Value<S>, Value<S>)| {
        let are_opposed = decision(&a).flag().is_some_and(|own| decision(&b).flag() != Some(own));
        are_opposed || !a.get("state").equals(&b.get("state"))
    };
    count(copy) < count(reply) || calls(copy).zip(calls(reply)).any(differs)
}

/// Refuses a history in which two messages have one id, since a request could not name either.
pub fn check_ids<S: Source>(messages: &[Value<S>]) -> Result<()> {
    let mut seen = HashSet::default();
    match messages.iter().position(|message| !seen.insert(message.get("id").str().into_owned())) {
        None => Ok(()),
        Some(at) => {
            let error = Error::validation("an earlier message has this id; give each its own");
            Err(error.at("id").at(at).at("messages"))
        }
    }
}

/// The start of the first user message's text, on one line.
pub fn title<S: Source>(messages: &[Value<S>]) -> String {
    let question = messages.iter().find(|message| message.get("role").is("user"));
    let parts = question.map(|question| question.get("parts")).unwrap_or_default();
    let text = parts.items().find(|part| part.get("type").is("text")).unwrap_or_default().get("text");
    let text = text.str();
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    words.flat_map(|word| std::iter::once(' ').chain(word.chars())).skip(1).take(TITLE_CHARS).collect()
}
