//! A stream made from successive saves of one reply, for a reader who cannot reach the worker that runs it.

use super::Rebuilder;
use crate::chunk::Fields;
use crate::json::{Document, Value};
use crate::schema::message::{STEP, is_tool};
use crate::stream::STOPPED;
use crate::{Error, Result, object};

pub struct Follower {
    /// The message as the reader has it, in JSON.
    shown: String,
    /// How many of its parts the reader had at the start. Their text is not open, so it cannot grow.
    given: usize,
    is_started: bool,
    client_version: i64,
}

impl Follower {
    /// `shown` is the reader's copy of the reply, or null.
    pub fn new(shown: &Fields<'_>, client_version: i64) -> Result<Self> {
        let given = shown.get("parts").items().count();
        Ok(Self { shown: shown.to_json()?, given, is_started: false, client_version })
    }

    /// The events that take the reader to this save of the reply.
    pub fn advance(&mut self, saved: &str, is_live: bool) -> Result<String> {
        let (before, saved) = (Document::parse(&self.shown)?, Document::parse(saved)?);
        let (before, saved) = (before.value(), saved.value());
        let mut shown: Vec<_> = before.get("parts").items().collect();
        let mut parts: Vec<_> = saved.get("parts").items().collect();
        if is_live {
            parts = settled(parts, &shown);
        }

        let mut out = Rebuilder::new(self.client_version);
        let metadata = saved.get("metadata").or(Value::Absent);
        if !self.is_started {
            out.chunks
                .push(object! { "type": "start", "messageId": saved.get("id"), "messageMetadata": metadata });
        } else if metadata.is_set() && !metadata.equals(&before.get("metadata")) {
            out.chunks.push(object! { "type": "message-metadata", "messageMetadata": metadata });
        }
        let is_kept = |at: usize| parts.get(at).is_some_and(|part| extends(part, &shown[at]));
        if let Some(lost) = (self.given..shown.len()).find(|&at| !is_kept(at)) {
            let step =
                shown.iter().rposition(|part| part.get("type").is("step-start")).map_or(0, |at| at + 1);
            if lost < step || step < self.given {
                return Err(Error::protocol(
                    "the reply has changed in a way that no chunk can tell; reload it",
                ));
            }
            out.chunks.push(object! { "type": "reset-step" });
            shown.truncate(step);
        }
        for (index, part) in parts.iter().enumerate() {
            match shown.get(index) {
                None => out.part(part, index)?,
                Some(old) if old.equals(part) || !extends(part, old) => {}
                Some(old) => out.change(old, part, index, index >= self.given),
            }
        }

        out.finish_step();

        let mut events = String::new();
        out.write(&mut events)?;
        let now_shown = saved.with("parts", parts).to_json()?;
        drop((out, shown, before));
        (self.shown, self.is_started) = (now_shown, true);
        Ok(events)
    }
}

/// The parts of a live reply that later saves can only add to. A save closes each call that is still
/// running, in case it is the last; here such a call is open again.
fn settled<'a>(parts: Vec<Fields<'a>>, shown: &[Fields<'a>]) -> Vec<Fields<'a>> {
    let is_closed = |part: &Fields<'a>| part.get("errorText").is(STOPPED);
    let reopen = |(at, part): (usize, Fields<'a>)| match shown.get(at) {
        _ if !is_closed(&part) => part,
        Some(old) => old.clone(),
        None => {
            let state = if part.get("approval").is_set() { "approval-responded" } else { "input-available" };
            part.with("state", state).with("errorText", Value::Absent)
        }
    };
    let is_whole =
        |(at, part): &(usize, Fields<'a>)| *at < shown.len() || !part.get("state").is("input-streaming");
    parts.into_iter().enumerate().take_while(is_whole).map(reopen).collect()
}

/// Whether `part` is a later state of `old`.
fn extends(part: &Fields<'_>, old: &Fields<'_>) -> bool {
    let shares = |key| part.get(key).equals(&old.get(key));
    let is_later = match &*old.get("type").str() {
        "text" | "reasoning" if old.get("state").is("streaming") => {
            part.get("text").str().starts_with(&*old.get("text").str())
        }
        kind if is_tool(kind) => shares("toolCallId") && shares("input"),
        kind if kind.starts_with("data-") && old.get("id").is_set() => true,
        "step-start" => true,
        _ => part.equals(old),
    };
    is_later && shares("type") && shares("id")
}

impl<'a> Rebuilder<'a> {
    fn change(&mut self, old: &Fields<'a>, part: &Fields<'a>, index: usize, is_ours: bool) {
        match &*part.get("type").str() {
            kind @ ("text" | "reasoning") if is_ours && old.get("state").is("streaming") => {
                let id = part.get("id").or(format!("replay-{index}"));
                let chunk = |stage| object! { "type": format!("{kind}-{stage}"), "id": &id };
                let more = part.get("text").str()[old.get("text").str().len()..].to_owned();
                let metadata = part.get("providerMetadata");
                self.chunks.push(chunk("delta").with("delta", more).with("providerMetadata", metadata));
                if !part.get("state").is("streaming") {
                    self.chunks.push(chunk("end").with("citations", part.get("citations")));
                }
            }
            // The reader has the decision, so even a client that cannot be told of one takes its outcome.
            _ if part.get("state").is("output-denied") && old.get("approval").get("approved").is_set() => {
                self.chunks
                    .push(object! { "type": "tool-output-denied", "toolCallId": part.get("toolCallId") });
            }
            kind if is_tool(kind) => {
                if !part.get("approval").get("id").equals(&old.get("approval").get("id")) {
                    self.approval(part);
                }
                let shared = object! {
                    "toolCallId": part.get("toolCallId"),
                    "providerExecuted": part.get("providerExecuted"),
                    "dynamic": (kind == "dynamic-tool").then_some(true),
                    "providerMetadata": part.get("resultProviderMetadata"),
                };
                self.result(part, &shared);
            }
            kind if kind.starts_with("data-") => self.chunks.push(part.clone()),
            "step-start" => {
                self.finish_step();
                let added = |key| {
                    let items: Vec<_> = part.get(key).items().skip(old.get(key).items().count()).collect();
                    (!items.is_empty()).then_some(items)
                };
                self.step =
                    STEP.iter().fold(object! {}, |step, field| step.with(field.key, added(field.key)));
            }
            _ => {}
        }
    }
}
