//! Stored messages, in whatever format and table, as current UI messages.

use uimessage_core::error::excerpt;
use uimessage_core::json::{Kind, Value};
use uimessage_core::messages::import::Origin;
use uimessage_core::messages::restore::restore_stored;
use uimessage_core::messages::upgrade;
use uimessage_core::{Error, Place, Result};

use super::locate::Stored;
use super::survey::Shape;
use super::{Node, Outcome, one_chat};
use crate::Tally;

/// What tables call a column that keeps each message whole. The second is that of `uimessage.chats`.
pub const WRAPPERS: &[&str] = &["message", "json"];

/// Keys in which Chat Completions has content.
const OPENAI_KEYS: &[&str] = &["tool_calls", "function_call", "tool_call_id", "reasoning_content", "refusal"];

/// Keys in which formats that cannot be imported have content.
const OTHER_KEYS: &[&str] = &["toolCalls", "toolResults", "images", "files"];

/// What tables call a message's text, where they do not call it `content`.
pub const TEXT_KEYS: &[&str] = &["text", "body", "message"];

/// Keys that an imported reply keeps only from the first of the messages that became its steps.
const KEPT_KEYS: &[&str] = &["id", "annotations", "attachments", "metadata", "weight"];

/// Whether the message has parts, which then are all of its content.
pub fn has_parts(message: &Node<'_>) -> bool {
    let parts = message.get("parts");
    parts.items().next().is_some() || !matches!(parts.str().trim(), "" | "[]")
}

/// Whether there is anything in the value that could be lost.
pub fn is_filled(value: &Node<'_>) -> bool {
    match value.kind() {
        Kind::Array | Kind::Object => value.items().next().is_some() || value.entries().next().is_some(),
        _ => value.is_set() && !value.is(""),
    }
}

/// Decides on content that would be lost: an error that names the way on, or a count.
pub fn unknown_part(kind: &str, skip: bool, tally: &mut Tally) -> Result<()> {
    if skip {
        tally.left_out(&format!("parts of the unknown type `{}`", excerpt(kind)), 1);
        return Ok(());
    }
    let reason =
        format!("`{}` is no type of part; leave such parts out with --skip-unknown-parts", excerpt(kind));
    Err(Error::validation(reason))
}

/// Reads one record's stored messages as current UI messages.
pub struct StoredReader {
    origin: Option<Origin>,
    skip_unknown_parts: bool,
    pub shape: Shape,
}

impl StoredReader {
    pub fn new(origin: Option<Origin>, skip_unknown_parts: bool, shape: Shape) -> Self {
        Self { origin, skip_unknown_parts, shape }
    }

    pub fn has_system_key(&self) -> bool {
        self.origin == Some(Origin::Anthropic)
    }

    /// Fails if the messages say that they are of different chats.
    pub fn check_one_chat(&self, messages: &Node<'_>, is_declared_a_chat: bool) -> Result<()> {
        if self.shape <= Shape::Plain { Ok(()) } else { one_chat::check(messages, is_declared_a_chat) }
    }

    pub fn read<'a>(
        &self,
        stored: &Stored<'a>,
        system: &Node<'a>,
        tally: &mut Tally,
    ) -> Outcome<Vec<Node<'a>>> {
        if self.shape == Shape::Usual {
            return Ok(stored.0.items().collect());
        }
        let Some(origin) = self.origin else {
            let mut messages = Vec::new();
            for (index, row) in stored.0.items().enumerate() {
                if self.is_in_chat(&row, tally) {
                    messages.push(self.read_one(stored, index, &row, tally)?);
                }
            }
            return Ok(messages);
        };
        let rows: Node<'a> = stored.0.items().map(|row| unwrapped(&row)).collect();
        if let Some(index) = rows.items().position(|row| has_parts(&row)) {
            let error = Error::validation("this is a UI message; read it without --from").at("parts");
            return Err(stored.fault(&rows, error.at(index).at("messages")));
        }
        let mut on_unknown = |kind: &str| unknown_part(kind, self.skip_unknown_parts, tally);
        let model = origin
            .to_model_messages(&rows, system, &mut on_unknown)
            .map_err(|error| stored.fault(&rows, error))?;
        for message in model.items() {
            let lists = message
                .get("content")
                .items()
                .filter(|part| part.get("output").get("type").is("content"))
                .count();
            tally.invented("JSON outputs, for tool results that were lists of content parts", lists);
        }
        let messages = restore_stored(&model).map_err(|error| stored.fault(&model, error))?;
        for key in KEPT_KEYS {
            let has = |message: &Node<'_>| is_filled(&message.get(key));
            let kept = messages.iter().filter(|message| has(message)).count();
            let joined = rows.items().filter(has).count().saturating_sub(kept);
            match *key {
                _ if joined == 0 => {}
                "id" => tally.left_out("ids of messages that became steps of one reply", joined),
                _ => tally
                    .left_out(&format!("`{key}` keys of messages that became steps of one reply"), joined),
            }
        }
        let attach = |(index, message): (usize, &Node<'a>)| {
            self.attach(message.clone(), tally).map_err(|error| stored.fault_in(index, message, error))
        };
        messages.iter().enumerate().map(attach).collect()
    }

    /// The table of `uimessage.chats` also has rows that an edit set aside, and one for a reply that has
    /// said nothing yet.
    #[inline]
    pub fn is_in_chat(&self, row: &Node<'_>, tally: &mut Tally) -> bool {
        if self.shape <= Shape::Plain || row.get("json").is_absent() || row.get("replaced_by").is_absent() {
            return true;
        }
        let (is_replaced, has_message) = (is_filled(&row.get("replaced_by")), is_filled(&row.get("json")));
        tally.left_out(
            "messages that an edit or a regenerate replaced",
            usize::from(is_replaced && has_message),
        );
        has_message && !is_replaced
    }

    /// Reads a UI message of any version.
    #[inline]
    pub fn read_one<'a>(
        &self,
        stored: &Stored<'a>,
        index: usize,
        row: &Node<'a>,
        tally: &mut Tally,
    ) -> Outcome<Node<'a>> {
        if self.shape <= Shape::Plain {
            return upgrade::current(row).map_err(|error| stored.fault_in(index, row, error));
        }
        let mut message = unwrapped(row);
        if message.get("content").kind() == Kind::Object && !has_parts(&message) {
            message = message.with("parts", Value::Absent);
        }
        self.check_format(&message, tally)
            .and_then(|()| upgrade::current(&message))
            .and_then(|current| self.attach(current, tally))
            .map_err(|error| stored.fault_in(index, &message, error))
    }

    /// Fails if the message has content under the keys of another format.
    fn check_format(&self, message: &Node<'_>, tally: &mut Tally) -> Result<()> {
        let other_format = |format, key: &str| {
            Err(Error::validation(format!("this is not a UI message; read it with --from {format}")).at(key))
        };
        let has_parts = has_parts(message);
        for (key, value) in message.entries() {
            let key = &*key.str();
            let is_unreadable = match key {
                "attachments" => value.kind() != Kind::Array,
                _ if TEXT_KEYS.contains(&key) => !has_parts && !is_filled(&message.get("content")),
                _ => OPENAI_KEYS.contains(&key) || (!has_parts && OTHER_KEYS.contains(&key)),
            };
            if !is_unreadable || !is_filled(&value) || self.skip_unknown_parts {
                continue;
            } else if OPENAI_KEYS.contains(&key) {
                return other_format("openai-chat", key);
            }
            return Err(Error::validation(
                "no part can be made of this; go on without it with --skip-unknown-parts",
            )
            .at(key));
        }
        let content = message.get("content");
        if has_parts {
            count_overruled(message, tally);
            return Ok(());
        }
        let has = |kinds: &[&str]| content.items().any(|part| kinds.contains(&&*part.get("type").str()));
        match &*message.get("role").str() {
            _ if has(&["tool_use", "tool_result", "thinking", "document"]) => {
                other_format("anthropic", "content")
            }
            _ if has(&["image_url", "input_audio"]) => other_format("openai-chat", "content"),
            _ if has(&["tool-call", "tool-result", "reasoning"]) => other_format("model", "content"),
            _ if content.kind() == Kind::Array => other_format("model, openai-chat or anthropic", "content"),
            "tool" | "function" | "developer" => other_format("openai-chat", "role"),
            _ => Ok(()),
        }
    }

    /// Moves the files of an `attachments` column to the message's parts.
    fn attach<'a>(&self, message: Node<'a>, tally: &mut Tally) -> Result<Node<'a>> {
        let attachments = message.get("attachments");
        if attachments.items().next().is_none() || message.get("parts").kind() != Kind::Array {
            return Ok(message);
        }
        let mut parts: Vec<_> = message.get("parts").items().collect();
        match upgrade::add_attachments(&mut parts, &attachments).at("attachments") {
            Err(_) if self.skip_unknown_parts => {
                for attachment in attachments.items() {
                    let is_added = upgrade::add_attachments(&mut parts, &vec![attachment].into()).is_ok();
                    tally.left_out("attachments with no URL", usize::from(!is_added));
                }
            }
            added => added?,
        }
        Ok(message.with("attachments", Value::Absent).with("parts", parts))
    }
}

/// AI SDK 4 repeats the parts in `content`, `reasoning` and `toolInvocations`. Where they differ, the parts win.
fn count_overruled(message: &Node<'_>, tally: &mut Tally) {
    let lacks = |key| usize::from(lacks_text(message, &message.get(key).str()));
    tally.left_out("`content` texts that the parts beside them lack", lacks("content"));
    tally.left_out("`reasoning` texts that the parts beside them lack", lacks("reasoning"));
    let is_lacking = |call: &Node<'_>| {
        let id = call.get("toolCallId");
        !message
            .get("parts")
            .items()
            .any(|part| part.get("toolInvocation").or(&part).get("toolCallId").equals(&id))
    };
    let calls = message.get("toolInvocations").items().filter(is_lacking).count();
    tally.left_out("`toolInvocations` that the parts beside them lack", calls);
}

/// Whether the text is neither in one part nor spread over several, with any white space between them.
fn lacks_text(message: &Node<'_>, text: &str) -> bool {
    let parts = message.get("parts");
    if text.trim().is_empty() || parts.items().any(|part| part.get("text").str().contains(text)) {
        return false;
    }
    let squeezed = |text: &str| text.split_whitespace().collect::<String>();
    ["text", "reasoning"].iter().all(|kind| {
        let of_kind = parts.items().filter(|part| part.get("type").is(kind));
        let joined: String =
            of_kind.map(|part| squeezed(&part.get("text").or(part.get("reasoning")).str())).collect();
        !joined.contains(&squeezed(text))
    })
}

/// The message that a row keeps whole in one column, with the row's other columns; or the row itself.
fn unwrapped<'a>(row: &Node<'a>) -> Node<'a> {
    let wrapper = WRAPPERS.iter().find(|key| row.get(key).get("role").is_set() && !row.get("parts").is_set());
    let Some(&wrapper) = wrapper else { return row.clone() };
    let inner = row.get(wrapper);
    let columns = row.entries().filter(|(key, _)| !key.is(wrapper) && inner.get(&key.str()).is_absent());
    inner.entries().chain(columns).collect()
}
