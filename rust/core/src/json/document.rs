//! Checked JSON text, and handles to the values in it.

use std::borrow::Cow;
use std::cell::Cell;

use super::parse::{Buffers, Node, ParseError, parse};
use super::{Kind, Source, Value, close_list, string};
use crate::limits::DOCUMENT_DEPTH;
use crate::stack::deeper;
use crate::{Error, Result};

pub struct Document<'t> {
    text: &'t str,
    buffers: Recycled,
}

/// Hands its allocations to the thread's next document.
struct Recycled(Buffers);

thread_local!(static SPARE: Cell<Buffers> = Cell::default());
const SPARE_BYTES: usize = 1 << 20;

impl Drop for Recycled {
    fn drop(&mut self) {
        if self.0.size() <= SPARE_BYTES {
            let _ = SPARE.try_with(|spare| spare.set(std::mem::take(&mut self.0)));
        }
    }
}

impl<'t> Document<'t> {
    pub fn parse(text: &'t str) -> Result<Self> {
        Self::parse_to_depth(text, DOCUMENT_DEPTH)
    }

    pub fn parse_to_depth(text: &'t str, depth: usize) -> Result<Self> {
        Self::parse_within(text, depth, usize::MAX)
    }

    /// Parses a request's body, which may have at most this many values and keys.
    pub fn parse_body(text: &'t str, max_values: usize) -> Result<Self> {
        Self::parse_within(text, DOCUMENT_DEPTH, max_values)
    }

    #[inline]
    fn parse_within(text: &'t str, depth: usize, max_values: usize) -> Result<Self> {
        if u32::try_from(text.len()).is_err() {
            return Err(Error::limit("one JSON value is over 4 GiB; split it"));
        }
        let mut buffers = Recycled(SPARE.try_with(Cell::take).unwrap_or_default());
        match parse(text, depth, max_values, &mut buffers.0) {
            Ok(()) => Ok(Self { text, buffers }),
            Err(ParseError::Depth) => Err(Error::too_deep()),
            Err(ParseError::Count) => Err(Error::too_many_values(max_values)),
            Err(ParseError::Memory) => {
                Err(Error::limit("too many values for the memory that is left; split the JSON"))
            }
            Err(ParseError::Syntax) => Err(syntax_error(text)),
        }
    }

    pub fn root(&self) -> Json<'_> {
        Json { document: self, index: 0 }
    }

    pub fn value(&self) -> Value<Json<'_>> {
        Value::Source(self.root())
    }
}

#[cold]
fn syntax_error(text: &str) -> Error {
    match serde_json::from_str::<serde::de::IgnoredAny>(text) {
        Err(error) => Error::validation(format!("not valid JSON: {error}")),
        Ok(_) => Error::validation("not valid JSON"),
    }
}

/// One value of a [`Document`].
#[derive(Clone, Copy)]
pub struct Json<'a> {
    document: &'a Document<'a>,
    index: usize,
}

impl<'a> Json<'a> {
    #[inline(always)]
    fn node(self) -> &'a Node {
        &self.document.buffers.0.nodes[self.index]
    }

    #[inline(always)]
    fn at(self, index: usize) -> Self {
        Self { index, ..self }
    }

    /// The value as it was written.
    #[inline(always)]
    pub fn raw(self) -> &'a str {
        let node = self.node();
        &self.document.text[node.start as usize..node.end as usize]
    }

    /// The body of a string: no quotes, but the escapes as they were written.
    #[inline(always)]
    pub fn body(self) -> Option<&'a str> {
        let node = self.node();
        (node.kind == Kind::String)
            .then(|| &self.document.text[node.start as usize + 1..node.end as usize - 1])
    }

    /// Whether a string has escapes, or a number has a fraction or an exponent.
    #[inline(always)]
    pub fn is_complex(self) -> bool {
        self.node().complex
    }

    /// Like [`Source::text`], but borrowed from the document.
    #[inline(always)]
    pub fn string(self) -> Option<Cow<'a, str>> {
        self.body().map(|body| if self.is_complex() { string::unescape(body) } else { Cow::Borrowed(body) })
    }

    #[cold]
    fn unescapes_to(self, text: &str) -> bool {
        self.string().is_some_and(|own| own == text)
    }

    /// The items of an array; nothing for any other value.
    #[inline(always)]
    pub fn elements(self) -> impl Iterator<Item = Self> + use<'a> {
        self.children(Kind::Array, 0).map(move |index| self.at(index))
    }

    /// The keys and values of an object; nothing for any other value.
    #[inline(always)]
    pub fn members(self) -> impl Iterator<Item = (Self, Self)> + use<'a> {
        self.children(Kind::Object, 1).map(move |index| (self.at(index), self.at(index + 1)))
    }

    #[inline(always)]
    fn children(self, kind: Kind, key_nodes: usize) -> impl Iterator<Item = usize> + use<'a> {
        let end = if self.node().kind == kind { self.node().next as usize } else { 0 };
        let mut next = self.index + 1;
        std::iter::from_fn(move || {
            let index = next;
            (index < end).then(|| {
                next = self.at(index + key_nodes).node().next as usize;
                index
            })
        })
    }

    /// Whether the AI SDK's guard against prototype pollution would refuse this value.
    pub fn has_prototype_key(self) -> bool {
        let inside = self.index..self.node().next as usize;
        let is_suspect = |json: Self| json.is("__proto__") || json.is("constructor");
        // Telling keys from values costs more, and few documents have either word.
        inside.clone().any(|index| is_suspect(self.at(index)))
            && inside.flat_map(|index| self.at(index).members()).any(|(key, value)| {
                key.is("__proto__") || (key.is("constructor") && value.get("prototype").is_some())
            })
    }

    /// Appends the value on one line, with no half of a surrogate pair in it.
    #[inline]
    pub fn copy_to(self, out: &mut String) {
        if self.node().needs_rewrite { deeper(|| self.rewrite(out)) } else { out.push_str(self.raw()) }
    }

    fn rewrite(self, out: &mut String) {
        let (open, close) = match self.node().kind {
            Kind::Object => ('{', '}'),
            Kind::Array => ('[', ']'),
            _ => return string::quote(&self.string().unwrap_or_default(), out),
        };
        out.push(open);
        for (key, value) in self.members() {
            key.copy_to(out);
            out.push(':');
            value.copy_to(out);
            out.push(',');
        }
        for item in self.elements() {
            item.copy_to(out);
            out.push(',');
        }
        close_list(close, out);
    }
}

impl Source for Json<'_> {
    #[inline(always)]
    fn kind(&self) -> Kind {
        self.node().kind
    }

    #[inline]
    fn flag(&self) -> Option<bool> {
        (self.kind() == Kind::Bool).then(|| self.raw() == "true")
    }

    fn number(&self) -> Option<f64> {
        (self.kind() == Kind::Number).then(|| self.raw().parse().ok())?
    }

    #[inline(always)]
    fn text(&self) -> Option<Cow<'_, str>> {
        self.string()
    }

    #[inline(always)]
    fn is(&self, text: &str) -> bool {
        let node = self.node();
        let length = (node.end - node.start) as usize;
        if node.complex {
            // An escape is longer than its character, by six times at most.
            return (text.len() + 3..=text.len() * 6 + 2).contains(&length) && self.unescapes_to(text);
        }
        length == text.len() + 2
            && node.kind == Kind::String
            && string::same(
                &self.document.text.as_bytes()[node.start as usize + 1..][..text.len()],
                text.as_bytes(),
            )
    }

    #[inline(always)]
    fn get(&self, key: &str) -> Option<Self> {
        let mut found = None;
        for (name, value) in self.members() {
            if name.is(key) {
                found = Some(value);
            }
        }
        found
    }

    #[inline(always)]
    fn items(&self) -> impl Iterator<Item = Self> {
        self.elements()
    }

    #[inline(always)]
    fn entries(&self) -> impl Iterator<Item = (Self, Self)> {
        self.members()
    }

    #[inline]
    fn write(&self, out: &mut String) -> Result<()> {
        self.copy_to(out);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    fn copied(text: &str) -> String {
        Document::parse(text).unwrap().value().to_json().unwrap()
    }

    #[test]
    fn accepts_what_serde_json_accepts() {
        let sample = r#"{"a": [1, -0.5e+3, true, null, "x\u00e9\n"], "b": {}, "c": [false, 10]}"#;
        for at in 0..sample.len() {
            for replacement in ["", "0", "\"", ",", ":", "]", "}", "\\", " ", "\n", "e", "-", "."] {
                let text = format!("{}{replacement}{}", &sample[..at], &sample[at + 1..]);
                let expected = serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok();
                assert_eq!(Document::parse(&text).is_ok(), expected, "{text}");
            }
        }
    }

    #[test]
    fn a_copy_is_one_line_with_numbers_as_written() {
        assert_eq!(
            copied("{ \"a\" : [ 1.10 ,\n 1e999, [ ] ], \"b\": \"x, \" }"),
            r#"{"a":[1.10,1e999,[]],"b":"x, "}"#
        );
    }

    #[test]
    fn a_copy_has_no_lone_surrogate() {
        assert_eq!(
            copied(r#"{"\udc00":["\ud83d","\ud83d\ude80"]}"#),
            "{\"\u{fffd}\":[\"\u{fffd}\",\"\\ud83d\\ude80\"]}"
        );
    }

    #[test]
    fn the_last_of_two_equal_keys_wins_however_it_is_spelt() {
        let document = Document::parse(r#"{"id":1,"\u0069d":2}"#).unwrap();
        assert_eq!(document.value().get("id").number(), Some(2.0));
    }

    #[test]
    fn depth_is_limited() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(Document::parse(&nested(DOCUMENT_DEPTH)).is_ok());
        assert_eq!(Document::parse(&nested(DOCUMENT_DEPTH + 1)).err().unwrap().kind(), ErrorKind::Limit);
    }

    #[test]
    fn prototype_keys_are_found_at_any_depth() {
        let found = |text| Document::parse(text).unwrap().root().has_prototype_key();
        assert!(found(r#"[{"a":{"\u005f_proto__":1}}]"#) && found(r#"{"constructor":{"prototype":1}}"#));
        assert!(!found(r#"{"constructor":"x","prototype":1,"a":"__proto__"}"#));
    }
}
