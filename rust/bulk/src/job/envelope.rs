//! What a record has around its messages.

use uimessage_core::json::{Json, Kind, Source, Value};
use uimessage_core::{Error, Result};

use super::Node;

/// The key under which a record from a folder names its file.
pub const SOURCE_FILE: &str = "sourceFile";

/// A record's keys in order. An array has none, and becomes an object only if it gains one.
#[derive(Clone)]
pub struct Envelope<'a> {
    field: &'a str,
    entries: Vec<(Node<'a>, Node<'a>)>,
}

impl<'a> Envelope<'a> {
    pub fn new(record: Json<'a>, field: &'a str) -> Self {
        let entries = if record.kind() == Kind::Object {
            Value::Source(record).entries().collect()
        } else {
            Vec::new()
        };
        Self { field, entries }
    }

    pub fn get(&self, key: &str) -> Node<'a> {
        self.entries.iter().rfind(|(name, _)| name.is(key)).map_or(Value::Absent, |(_, value)| value.clone())
    }

    /// The keys other than that of the messages.
    pub fn other_keys(&self) -> impl Iterator<Item = &Node<'a>> {
        self.entries.iter().map(|(key, _)| key).filter(|key| !key.is(self.field))
    }

    pub fn remove(&mut self, key: &str) -> Node<'a> {
        let value = self.get(key);
        self.entries.retain(|(name, _)| !name.is(key));
        value
    }

    /// Names the file, unless an earlier run named the one that the record first came from.
    pub fn set_file(&mut self, file: Option<&str>) {
        if let Some(file) = file.filter(|_| self.get(SOURCE_FILE).is_absent()) {
            self.entries.push((SOURCE_FILE.into(), Value::string(file)));
        }
    }

    /// Adds a key of a provider's request, before the messages.
    pub fn insert(&mut self, key: Node<'a>, value: Node<'a>) -> Result<()> {
        if self.remove(&key.str()).is_set() {
            return Err(Error::validation("the provider's format needs this key; rename it").at(&*key.str()));
        }
        let position = self.entries.iter().position(|(name, _)| name.is(self.field));
        self.entries.insert(position.unwrap_or(self.entries.len()), (key, value));
        Ok(())
    }

    /// The record with these messages in place of its own.
    pub fn around(&self, messages: Node<'a>) -> Node<'a> {
        if self.entries.is_empty() {
            return messages;
        }
        let (mut entries, mut messages) = (self.entries.clone(), Some(messages));
        for (_, value) in entries.iter_mut().filter(|(key, _)| key.is(self.field)) {
            *value = messages.take().unwrap_or_default();
        }
        entries.extend(messages.map(|messages| (Value::string(self.field), messages)));
        entries.into_iter().collect()
    }
}
