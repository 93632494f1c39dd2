//! The value that every rule reads and builds.

use std::borrow::Cow;
use std::rc::Rc;

use either::Either;

use super::record::Record;
use super::{Key, Kind, Source};
use crate::Result;
use crate::stack::deeper;

/// A value that is borrowed from the input, or a new one, which may hold borrowed values. Cloning is cheap.
///
/// A rule takes a `Value` and returns one, so rules chain without writing JSON in between, and text
/// and payloads that no rule looks into are never copied until the result is written.
#[derive(Clone, Default)]
// With a narrower tag, a value is written and read in pieces of unlike sizes, which stalls the processor.
#[repr(usize)]
pub enum Value<S> {
    /// JavaScript's `undefined`: what a missing key reads as. An entry that holds it is not written.
    #[default]
    Absent,
    Null,
    Bool(bool),
    Int(i64),
    /// A number as its JSON text.
    Number(Rc<str>),
    Static(&'static str),
    Text(Rc<str>),
    Array(Rc<[Self]>),
    Object(Rc<[(Self, Self)]>),
    /// An object whose keys are in the program's text.
    Record(Rc<Record<[Self]>>),
    Source(S),
}

impl<S: Source> Value<S> {
    /// A string with a copy of `text`.
    pub fn string(text: impl AsRef<str>) -> Self {
        Self::Text(text.as_ref().into())
    }

    #[inline]
    pub fn kind(&self) -> Kind {
        match self {
            Self::Absent => Kind::Absent,
            Self::Null => Kind::Null,
            Self::Bool(_) => Kind::Bool,
            Self::Int(_) | Self::Number(_) => Kind::Number,
            Self::Static(_) | Self::Text(_) => Kind::String,
            Self::Array(_) => Kind::Array,
            Self::Object(_) | Self::Record(_) => Kind::Object,
            Self::Source(source) => source.kind(),
        }
    }

    #[inline]
    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }

    /// Neither absent nor null.
    #[inline]
    pub fn is_set(&self) -> bool {
        !matches!(self.kind(), Kind::Absent | Kind::Null)
    }

    /// JavaScript's `??`.
    #[inline]
    pub fn or(&self, other: impl Into<Self>) -> Self {
        if self.is_set() { self.clone() } else { other.into() }
    }

    #[inline]
    pub fn flag(&self) -> Option<bool> {
        match self {
            Self::Bool(flag) => Some(*flag),
            Self::Source(source) => source.flag(),
            _ => None,
        }
    }

    #[inline]
    pub fn is_true(&self) -> bool {
        self.flag() == Some(true)
    }

    pub fn number(&self) -> Option<f64> {
        match self {
            Self::Int(number) => Some(*number as f64),
            Self::Number(text) => text.parse().ok(),
            Self::Source(source) => source.number(),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn text(&self) -> Option<Cow<'_, str>> {
        match self {
            Self::Static(text) => Some(Cow::Borrowed(text)),
            Self::Text(text) => Some(Cow::Borrowed(text)),
            Self::Source(source) => source.text(),
            _ => None,
        }
    }

    /// The text of a value that is known to be a string; empty for any other.
    #[inline(always)]
    pub fn str(&self) -> Cow<'_, str> {
        self.text().unwrap_or_default()
    }

    /// Whether this is the string `text`.
    #[inline(always)]
    pub fn is(&self, text: &str) -> bool {
        match self {
            Self::Source(source) => source.is(text),
            built => built.text().is_some_and(|own| own == text),
        }
    }

    #[inline]
    pub fn items(&self) -> impl Iterator<Item = Self> {
        match self {
            Self::Source(source) => Either::Left(source.items().map(Self::Source)),
            Self::Array(items) => Either::Right(items.iter().cloned()),
            _ => Either::Right([].iter().cloned()),
        }
    }

    #[inline(always)]
    pub fn entries(&self) -> impl Iterator<Item = (Self, Self)> {
        match self {
            Self::Source(source) => {
                Either::Left(source.entries().map(|(key, value)| (Self::Source(key), Self::Source(value))))
            }
            built => Either::Right(built.built_entries().map(|(key, value)| (key, value.clone()))),
        }
    }

    fn built_entries(&self) -> impl Iterator<Item = (Self, &Self)> {
        let (keys, values, entries): (&[Key], &[Self], &[(Self, Self)]) = match self {
            Self::Record(record) => (record.keys, &record.values, &[]),
            Self::Object(entries) => (&[], &[], entries),
            _ => (&[], &[], &[]),
        };
        let fixed = keys.iter().map(|key| Self::Static(key.name)).zip(values);
        fixed
            .chain(entries.iter().map(|(key, value)| (key.clone(), value)))
            .filter(|(_, value)| !value.is_absent())
    }

    /// Calls `visit` with the text of each key and its value. It costs much less than [`entries`](Self::entries),
    /// since it makes no value of a key.
    #[inline(always)]
    pub fn each_entry<E>(&self, mut visit: impl FnMut(&str, Self) -> Result<(), E>) -> Result<(), E> {
        let Self::Source(source) = self else { return self.each_built_entry(&mut visit) };
        for (key, value) in source.entries() {
            visit(key.text().as_deref().unwrap_or_default(), Self::Source(value))?;
        }
        Ok(())
    }

    fn each_built_entry<E>(&self, visit: &mut dyn FnMut(&str, Self) -> Result<(), E>) -> Result<(), E> {
        match self {
            Self::Record(record) => {
                record.entries().try_for_each(|(key, value)| visit(key.name, value.clone()))
            }
            _ => self.built_entries().try_for_each(|(key, value)| visit(&key.str(), value.clone())),
        }
    }

    /// The value at `key`; absent if there is none or this is no object.
    #[inline(always)]
    pub fn get(&self, key: &str) -> Self {
        match self {
            Self::Source(source) => source.get(key).map_or(Self::Absent, Self::Source),
            built => built.get_built(key),
        }
    }

    fn get_built(&self, key: &str) -> Self {
        let found = match self {
            Self::Record(record) => {
                record.entries().rfind(|(own, _)| own.name == key).map(|(_, value)| value)
            }
            Self::Object(entries) => entries.iter().rfind(|(name, _)| name.is(key)).map(|(_, value)| value),
            _ => None,
        };
        found.cloned().unwrap_or_default()
    }

    /// A copy of this object with `key` replaced in place, added at the end, or removed if `value` is absent.
    pub fn with(&self, key: &'static str, value: impl Into<Self>) -> Self {
        let mut value = Some(value.into());
        let mut entries: Vec<_> = self.entries().collect();
        for (_, slot) in entries.iter_mut().filter(|(name, _)| name.is(key)) {
            *slot = value.take().unwrap_or_default();
        }
        entries.extend(value.map(|value| (Self::Static(key), value)));
        entries.into_iter().filter(|(_, value)| !value.is_absent()).collect()
    }

    /// Whether a browser would read both as the same value: key order and the spelling of numbers aside.
    pub fn equals(&self, other: &Self) -> bool {
        let by_key = |value: &Self| -> foldhash::HashMap<_, _> {
            value.entries().map(|(key, value)| (key.str().into_owned(), value)).collect()
        };
        match self.kind() {
            kind if kind != other.kind() => false,
            Kind::Array => {
                self.items().count() == other.items().count()
                    && self.items().zip(other.items()).all(|(a, b)| deeper(|| a.equals(&b)))
            }
            Kind::Object => {
                let (own, others) = (by_key(self), by_key(other));
                own.len() == others.len()
                    && own.iter().all(|(key, a)| others.get(key).is_some_and(|b| deeper(|| a.equals(b))))
            }
            Kind::Other => self.to_json().is_ok_and(|own| other.to_json().is_ok_and(|other| own == other)),
            _ => (self.flag(), self.number(), self.text()) == (other.flag(), other.number(), other.text()),
        }
    }
}

impl<S: Clone> From<&Self> for Value<S> {
    fn from(value: &Self) -> Self {
        value.clone()
    }
}

impl<S> From<&'static str> for Value<S> {
    fn from(text: &'static str) -> Self {
        Self::Static(text)
    }
}

impl<S> From<String> for Value<S> {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl<S> From<bool> for Value<S> {
    fn from(flag: bool) -> Self {
        Self::Bool(flag)
    }
}

impl<S> From<i64> for Value<S> {
    fn from(number: i64) -> Self {
        Self::Int(number)
    }
}

impl<S> From<Vec<Self>> for Value<S> {
    fn from(items: Vec<Self>) -> Self {
        Self::Array(items.into())
    }
}

impl<S, T: Into<Self>> From<Option<T>> for Value<S> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Absent, Into::into)
    }
}

impl<S> FromIterator<Self> for Value<S> {
    fn from_iter<I: IntoIterator<Item = Self>>(items: I) -> Self {
        Self::Array(items.into_iter().collect())
    }
}

impl<S> FromIterator<(Self, Self)> for Value<S> {
    fn from_iter<I: IntoIterator<Item = (Self, Self)>>(entries: I) -> Self {
        Self::Object(entries.into_iter().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::Document;
    use crate::object;

    #[test]
    fn a_new_object_is_written_around_spans_of_the_input() {
        let document = Document::parse(r#"{"n": 1.50, "gone": null}"#).unwrap();
        let input = document.value();
        let built =
            object! { "a": input.get("n"), "b": input.get("missing"), "c": input.get("gone").or("x") };
        assert_eq!(built.to_json().unwrap(), r#"{"a":1.50,"c":"x"}"#);
    }

    #[test]
    fn with_replaces_adds_and_removes() {
        let document = Document::parse(r#"{"a":1,"b":2,"a":3}"#).unwrap();
        let edited = document.value().with("a", true).with("b", Value::Absent).with("c", "x");
        assert_eq!(edited.to_json().unwrap(), r#"{"a":true,"c":"x"}"#);
    }
}
