//! One part of the message being assembled: its fields in order, each held as JSON text.

use std::borrow::Cow;

use crate::chunk::Fields;
use crate::json::{Document, close_list, partial, string};
use crate::stream::Producer;

#[derive(Clone)]
pub(super) enum Slot {
    Json(String),
    /// The string that the part's deltas have built.
    Streamed,
    /// The value that the part's deltas stand for so far. It is parsed only when it is written.
    Parsed,
}

#[derive(Clone, Default)]
pub(super) struct Part {
    fields: Vec<(Cow<'static, str>, Slot)>,
    /// The deltas so far: an index into the assembler's buffers, and how much of that buffer they fill.
    pub streamed: (usize, usize),
    /// The assembler's clock at the last change.
    pub revision: u64,
    /// The clock at the last change other than more text.
    pub edited: u64,
    pub author: Producer,
}

impl Part {
    pub fn copy_of(fields: &Fields<'_>) -> Self {
        // Of two equal keys the last value counts, in the place of the first.
        let unique: indexmap::IndexMap<_, _> =
            fields.entries().map(|(key, value)| (key.str().into_owned(), value)).collect();
        let fields =
            unique.into_iter().map(|(key, value)| (Cow::Owned(key), Slot::Json(json(&value)))).collect();
        Self { fields, ..Self::default() }
    }

    pub fn put(&mut self, key: &'static str, slot: Slot) -> &mut Self {
        match self.fields.iter_mut().find(|(name, _)| name == key) {
            Some((_, old)) => *old = slot,
            None => self.fields.push((Cow::Borrowed(key), slot)),
        }
        self
    }

    pub fn remove(&mut self, key: &str) -> &mut Self {
        self.fields.retain(|(name, _)| name != key);
        self
    }

    /// Sets a field, or removes it if the value is absent.
    pub fn set<'a>(&mut self, key: &'static str, value: impl Into<Fields<'a>>) -> &mut Self {
        let value = value.into();
        if value.is_absent() { self.remove(key) } else { self.put(key, Slot::Json(json(&value))) }
    }

    /// Sets a field, unless the value is absent or null.
    pub fn update(&mut self, key: &'static str, value: Fields<'_>) -> &mut Self {
        if value.is_set() { self.set(key, value) } else { self }
    }

    /// Adds items to a field that is a list, or is missing.
    pub fn extend<'a>(&mut self, key: &'static str, items: impl IntoIterator<Item = Fields<'a>>) {
        let mut texts: Vec<_> = self.read(key, |list| list.items().map(|item| json(&item)).collect());
        texts.extend(items.into_iter().map(|item| json(&item)));
        self.put(key, Slot::Json(format!("[{}]", texts.join(","))));
    }

    /// Takes over those of `keys` that the other part has.
    pub fn update_from(&mut self, other: &Self, keys: &[&'static str]) {
        for key in keys {
            if let Some(slot) = other.slot(key) {
                self.put(key, slot.clone());
            }
        }
    }

    pub fn has_streamed_text(&self) -> bool {
        matches!(self.slot("text"), Some(Slot::Streamed))
    }

    fn slot(&self, key: &str) -> Option<&Slot> {
        self.fields.iter().find(|(name, _)| name == key).map(|(_, slot)| slot)
    }

    /// Lends a field to `read`; absent if there is none.
    pub fn read<R>(&self, key: &str, read: impl FnOnce(Fields<'_>) -> R) -> R {
        match self
            .slot(key)
            .and_then(|slot| if let Slot::Json(text) = slot { Document::parse(text).ok() } else { None })
        {
            Some(document) => read(document.value()),
            None => read(Fields::Absent),
        }
    }

    pub fn text(&self, key: &str) -> Option<String> {
        self.read(key, |value| value.text().map(Cow::into_owned))
    }

    /// Appends the fields, each with a comma after it.
    pub fn write_fields(&self, buffers: &[String], out: &mut String) {
        let streamed = || string::unescape(&buffers[self.streamed.0][..self.streamed.1]);
        for (key, slot) in &self.fields {
            let start = out.len();
            string::quote(key, out);
            out.push(':');
            match slot {
                Slot::Json(text) => out.push_str(text),
                Slot::Streamed => string::quote(&streamed(), out),
                Slot::Parsed => {
                    if partial::parse(&streamed(), |document| document.root().copy_to(out)).is_err() {
                        out.truncate(start);
                        continue;
                    }
                }
            }
            out.push(',');
        }
    }

    pub fn write(&self, buffers: &[String], out: &mut String) {
        out.push('{');
        self.write_fields(buffers, out);
        close_list('}', out);
    }
}

/// Writing fails only for a host's objects, and a chunk holds none.
pub(super) fn json(value: &Fields<'_>) -> String {
    value.to_json().unwrap_or_default()
}
