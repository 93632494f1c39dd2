//! Deltas: nearly all of a stream's chunks, and the only ones with a path that allocates nothing.

use std::borrow::Cow;

use super::{ChunkType, Fields};
use crate::Result;
use crate::json::{Value, close_list, string};

/// What a run of deltas builds. Each lane has ids of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lane {
    Text,
    Reasoning,
    ToolInput,
}

impl Lane {
    const ALL: [Self; 3] = [Self::Text, Self::Reasoning, Self::ToolInput];

    pub const fn delta_type(self) -> ChunkType {
        match self {
            Self::Text => ChunkType::TextDelta,
            Self::Reasoning => ChunkType::ReasoningDelta,
            Self::ToolInput => ChunkType::ToolInputDelta,
        }
    }

    pub(super) fn of_delta(kind: ChunkType) -> Option<Self> {
        Self::ALL.into_iter().find(|lane| lane.delta_type() == kind)
    }

    pub const fn id_key(self) -> &'static str {
        if matches!(self, Self::ToolInput) { "toolCallId" } else { "id" }
    }

    pub const fn text_key(self) -> &'static str {
        if matches!(self, Self::ToolInput) { "inputTextDelta" } else { "delta" }
    }

    /// The JSON of a delta up to its id, and from there up to its text. The AI SDK writes the same.
    #[inline(always)]
    const fn framing(self) -> (&'static str, &'static str) {
        match self {
            Self::Text => (r#"{"type":"text-delta","id":""#, r#"","delta":""#),
            Self::Reasoning => (r#"{"type":"reasoning-delta","id":""#, r#"","delta":""#),
            Self::ToolInput => (r#"{"type":"tool-input-delta","toolCallId":""#, r#"","inputTextDelta":""#),
        }
    }

    /// If three keys and their string values make a whole delta: its lane, its id and its text.
    #[inline(always)]
    pub fn recognize<'s>(entries: [(&str, &'s str); 3]) -> Option<(Self, &'s str, &'s str)> {
        let (mut lane, mut id, mut text) = (None, None, None);
        for (key, value) in entries {
            match (key, value) {
                ("type", "text-delta") => lane = Some(Self::Text),
                ("type", "reasoning-delta") => lane = Some(Self::Reasoning),
                ("type", "tool-input-delta") => lane = Some(Self::ToolInput),
                ("id" | "toolCallId", _) => id = Some((key.len(), value)),
                ("delta" | "inputTextDelta", _) => text = Some((key.len(), value)),
                _ => return None,
            }
        }
        let (lane, id, text) = (lane?, id?, text?);
        (id.0 == lane.id_key().len() && text.0 == lane.text_key().len()).then_some((lane, id.1, text.1))
    }
}

#[derive(Clone)]
pub struct Delta<'a> {
    pub lane: Lane,
    pub id: Cow<'a, str>,
    /// The text as the body of a JSON string, which may start or end with half a surrogate pair.
    pub body: &'a str,
    /// The whole chunk, or absent if it has only its type, id and text. The fields above overrule it.
    pub fields: Fields<'a>,
}

impl<'a> Delta<'a> {
    #[inline]
    pub fn new(lane: Lane, id: impl Into<Cow<'a, str>>, body: &'a str) -> Self {
        Self { lane, id: id.into(), body, fields: Value::Absent }
    }

    /// Reads a delta with no further fields, in any order and spacing. Anything else is left to the
    /// general parser, which also finds the words for what is wrong.
    #[inline(always)]
    pub(super) fn scan(text: &'a str) -> Option<Self> {
        Self::scan_framed(Lane::Text, text)
            .or_else(|| Self::scan_framed(Lane::ToolInput, text))
            .or_else(|| Self::scan_framed(Lane::Reasoning, text))
            .or_else(|| Self::scan_any(text))
    }

    /// Reads a delta that is written as [`write`](Self::write) writes it.
    #[inline(always)]
    fn scan_framed(lane: Lane, text: &'a str) -> Option<Self> {
        let (before_id, before_body) = lane.framing();
        let rest = text.strip_prefix(before_id)?;
        let (quote, _) = string::scan(rest.as_bytes(), 0).filter(|(_, escapes)| !escapes.any)?;
        let start = text.len() - rest[quote..].strip_prefix(before_body)?.len();
        let (end, _) = string::scan(text.as_bytes(), start)?;
        (&text[end..] == "\"}").then(|| Self::new(lane, &rest[..quote], &text[start..end]))
    }

    fn scan_any(text: &'a str) -> Option<Self> {
        let mut cursor = Cursor { text, at: 0, escaped: 0 };
        let entries = [cursor.entry(b'{')?, cursor.entry(b',')?, cursor.entry(b',')?];
        cursor.expect(b'}')?;
        if cursor.at != text.len() {
            return None;
        }
        let (lane, id, body) = Lane::recognize(entries)?;
        Some(Self::new(
            lane,
            if cursor.escaped == 0 { Cow::Borrowed(id) } else { string::unescape(id) },
            body,
        ))
    }

    /// Appends the chunk as one server-sent event.
    #[inline]
    pub fn encode(&self, out: &mut String) -> Result<()> {
        super::event(out, |out| self.write(out))
    }

    #[inline(always)]
    fn write_opening(&self, lane: Lane, out: &mut String) {
        let (before_id, before_body) = lane.framing();
        out.push_str(before_id);
        string::escape(&self.id, out);
        out.push_str(before_body);
    }

    #[inline(always)]
    fn write(&self, out: &mut String) -> Result<()> {
        // An arm for each lane, so that the copies have fixed lengths.
        match self.lane {
            Lane::Text => self.write_opening(Lane::Text, out),
            Lane::Reasoning => self.write_opening(Lane::Reasoning, out),
            Lane::ToolInput => self.write_opening(Lane::ToolInput, out),
        }
        out.push_str(self.body);
        if self.fields.is_absent() {
            out.push_str("\"}");
            return Ok(());
        }
        out.push_str("\",");
        let written = ["type", self.lane.id_key(), self.lane.text_key()];
        for (key, value) in self.fields.entries().filter(|(key, _)| !written.iter().any(|name| key.is(name)))
        {
            key.write(out)?;
            out.push(':');
            value.write(out)?;
            out.push(',');
        }
        close_list('}', out);
        Ok(())
    }
}

struct Cursor<'a> {
    text: &'a str,
    at: usize,
    /// How many of the strings so far had escapes.
    escaped: usize,
}

impl<'a> Cursor<'a> {
    #[inline(always)]
    fn expect(&mut self, wanted: u8) -> Option<()> {
        loop {
            let byte = *self.text.as_bytes().get(self.at)?;
            self.at += 1;
            if byte != b' ' {
                return (byte == wanted).then_some(());
            }
        }
    }

    #[inline(always)]
    fn body_after(&mut self, punctuation: u8) -> Option<&'a str> {
        self.expect(punctuation)?;
        self.expect(b'"')?;
        let (start, (quote, escapes)) = (self.at, string::scan(self.text.as_bytes(), self.at)?);
        self.escaped += usize::from(escapes.any);
        self.at = quote + 1;
        self.text.get(start..quote)
    }

    #[inline(always)]
    fn entry(&mut self, punctuation: u8) -> Option<(&'a str, &'a str)> {
        Some((self.body_after(punctuation)?, self.body_after(b':')?))
    }
}
