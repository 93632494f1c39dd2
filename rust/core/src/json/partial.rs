//! The value that an unfinished JSON text stands for so far.
//!
//! The text is cut after the last thing worth showing, and what is still open is closed. The answer
//! has to be the one that the browser shows, malformed text included, so the scan is as tolerant as the
//! browser's: it passes over what it does not expect and leaves the verdict to the real parser.

use std::iter::Peekable;
use std::str::CharIndices;

use super::Document;
use crate::limits::PAYLOAD_DEPTH;
use crate::{Error, ErrorKind, Result};

/// Gives the value to `read`, or fails if no value can be made of the text.
pub fn parse<R>(text: &str, read: impl FnOnce(&Document) -> R) -> Result<R> {
    let completed;
    let document = match Document::parse_to_depth(text, PAYLOAD_DEPTH) {
        Err(error) if error.kind() == ErrorKind::Validation => {
            completed = complete(text);
            Document::parse_to_depth(&completed, PAYLOAD_DEPTH).map_err(|again| match again.kind() {
                ErrorKind::Validation => error,
                _ => again,
            })?
        }
        whole => whole?,
    };
    if document.root().has_prototype_key() {
        return Err(Error::validation(
            "has a `__proto__` or `constructor.prototype` key, which clients refuse",
        ));
    }
    Ok(read(&document))
}

#[derive(Clone, Copy, PartialEq)]
enum Awaiting {
    Value,
    ValueOrEnd,
    Key,
    KeyOrEnd,
    Colon,
    CommaOrEnd,
}

struct Scan<'a> {
    chars: Peekable<CharIndices<'a>>,
    /// The text up to here is worth showing.
    kept: usize,
    /// What finishes the string or word that the text stops in.
    tail: &'static str,
}

fn complete(text: &str) -> String {
    let mut scan = Scan { chars: text.char_indices().peekable(), kept: 0, tail: "" };
    let (mut awaiting, mut closers) = (Awaiting::Value, String::new());
    // The character that ends a number or a word is never shown on its own account.
    let mut ends_scalar = false;
    while let Some((at, c)) = scan.chars.next() {
        let after = at + c.len_utf8();
        let follows_scalar = std::mem::take(&mut ends_scalar);
        awaiting = match (awaiting, c) {
            (Awaiting::CommaOrEnd, _) if closers.is_empty() => break,
            (Awaiting::ValueOrEnd | Awaiting::KeyOrEnd | Awaiting::CommaOrEnd, _) if closers.ends_with(c) => {
                closers.pop();
                scan.kept = after;
                Awaiting::CommaOrEnd
            }
            (Awaiting::CommaOrEnd, ',') if closers.ends_with('}') => Awaiting::Key,
            (Awaiting::CommaOrEnd, ',') | (Awaiting::Colon, ':') => Awaiting::Value,
            (Awaiting::CommaOrEnd, _) if closers.ends_with(']') && !follows_scalar => {
                scan.kept = after;
                awaiting
            }
            (Awaiting::Key | Awaiting::KeyOrEnd, '"') => {
                scan.chars.find(|&(_, c)| c == '"');
                Awaiting::Colon
            }
            (Awaiting::Value | Awaiting::ValueOrEnd, '{' | '[') => {
                closers.push(if c == '{' { '}' } else { ']' });
                scan.kept = after;
                if c == '{' { Awaiting::KeyOrEnd } else { Awaiting::ValueOrEnd }
            }
            (Awaiting::Value | Awaiting::ValueOrEnd, '"' | 't' | 'f' | 'n' | '-' | '0'..='9') => {
                if c != '-' {
                    scan.kept = after;
                }
                match c {
                    '"' => scan.string(),
                    't' => scan.word("rue"),
                    'f' => scan.word("alse"),
                    'n' => scan.word("ull"),
                    _ => scan.number(),
                }
                ends_scalar = c != '"';
                Awaiting::CommaOrEnd
            }
            _ => awaiting,
        };
    }
    let mut completed = [&text[..scan.kept], scan.tail].concat();
    completed.extend(closers.chars().rev());
    completed
}

impl Scan<'_> {
    fn string(&mut self) {
        while let Some(next) = self.chars.next() {
            let last = match next.1 {
                '\\' => match self.chars.next() {
                    Some((_, 'u')) => self.chars.by_ref().filter(|(_, c)| c.is_ascii_hexdigit()).nth(3),
                    escaped => escaped,
                },
                _ => Some(next),
            };
            if let Some((at, c)) = last {
                self.kept = at + c.len_utf8();
            }
            if next.1 == '"' {
                return;
            }
        }
        self.tail = "\"";
    }

    fn word(&mut self, mut rest: &'static str) {
        while let Some((at, _)) = self.chars.next_if(|&(_, c)| rest.starts_with(c)) {
            (self.kept, rest) = (at + 1, &rest[1..]);
        }
        if self.chars.peek().is_none() {
            self.tail = rest;
        }
    }

    fn number(&mut self) {
        while let Some((at, c)) = self.chars.next_if(|(_, c)| matches!(c, '0'..='9' | 'e' | 'E' | '-' | '.'))
        {
            if c.is_ascii_digit() {
                self.kept = at + 1;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn so_far(text: &str) -> Option<String> {
        parse(text, |document| document.value().to_json().unwrap()).ok()
    }

    #[test]
    fn what_is_open_is_closed() {
        for (text, expected) in [
            (r#"{"a":[1,{"b":"x\u00"#, r#"{"a":[1,{"b":"x"}]}"#),
            (r#"{"a":1,"b"#, r#"{"a":1}"#),
            (r#"{"a":-"#, "{}"),
            ("[1.5e", "[1.5]"),
            ("[tr", "[true]"),
            (r#"{"a":1} and more"#, r#"{"a":1}"#),
        ] {
            assert_eq!(so_far(text).as_deref(), Some(expected), "{text}");
        }
    }

    #[test]
    fn some_texts_stand_for_nothing() {
        for text in ["", " ", "-", "oops{", r#"{"__proto__":1"#] {
            assert_eq!(so_far(text), None, "{text}");
        }
    }

    #[test]
    fn every_prefix_of_an_object_has_a_value() {
        let text = r#"{"é": [1.5e-3, false, {"k": "😀\n\ud83d\ude80"}], "z": null}"#;
        assert!(text.char_indices().skip(1).all(|(at, _)| so_far(&text[..at]).is_some()));
    }
}
