//! Shapes as tables, and the one function that holds a value against them.
//!
//! Three habits of Python callers are dealt with here, for every shape alike: `null` in an optional
//! field is absent, a snake_case key is refused with its right spelling, and unknown keys are kept.

pub mod chunk;
pub mod message;
mod tool_state;

pub use self::tool_state::ToolState;
use crate::json::{Kind, Source, Value, string};
use crate::{Error, Place, Result};

#[derive(Clone, Copy)]
pub enum Rule {
    /// Any value; `null` is one.
    Payload,
    /// Any value; `null` is absent.
    Anything,
    /// No value; the text says why.
    Nothing(&'static str),
    Text,
    Flag,
    Exactly(bool),
    /// A whole number from zero up.
    Count,
    OneOf(&'static [&'static str]),
    /// An array, whatever is in it.
    Array,
    /// An object, whatever is in it.
    Object,
    ListOf(&'static Rule),
    MapOf(&'static Rule),
    Record(&'static [Field]),
    /// A record whose fields depend on the string at one key.
    Tagged(&'static str, &'static [(&'static str, &'static [Field])]),
}

#[derive(Clone, Copy)]
pub struct Field {
    pub key: &'static str,
    rule: Rule,
    required: bool,
}

pub const fn required(key: &'static str, rule: Rule) -> Field {
    Field { key, rule, required: true }
}

pub const fn optional(key: &'static str, rule: Rule) -> Field {
    Field { key, rule, required: false }
}

/// The most fields that a record has.
const FIELDS: usize = 10;
/// No field's name in snake_case is this short, and most keys are.
const SHORT_KEY: usize = 6;

/// Checks the named fields of an object and returns them in order. Other keys are not looked at.
#[inline(always)]
pub fn read<S: Source, const N: usize>(value: &Value<S>, fields: &[Field; N]) -> Result<[Value<S>; N]> {
    let mut slots = [const { Value::Absent }; N];
    collect(value, fields, &mut slots)?;
    for (field, slot) in fields.iter().zip(&mut slots) {
        if let Some(cleaned) = field.check(slot)? {
            *slot = cleaned;
        }
    }
    Ok(slots)
}

/// Checks an object, and returns it without the nulls that stand for absent fields.
pub fn clean<S: Source>(value: Value<S>, fields: &[Field]) -> Result<Value<S>> {
    Ok(check_record(&value, fields)?.unwrap_or(value))
}

/// The one field that says what shape the rest of an object has.
#[inline(always)]
pub fn tag<S: Source>(value: &Value<S>, key: &'static str) -> Result<Value<S>> {
    let tag = value.get(key);
    match (tag.kind(), value.kind()) {
        (Kind::String, _) => Ok(tag),
        (_, Kind::Object) => Err(mismatch(&tag, "a string").at(key)),
        _ => Err(mismatch(value, "an object")),
    }
}

#[inline(always)]
fn collect<S: Source>(value: &Value<S>, fields: &[Field], slots: &mut [Value<S>]) -> Result<()> {
    if value.kind() != Kind::Object {
        return Err(mismatch(value, "an object"));
    }
    value.each_entry(
        #[inline(always)]
        |key, entry| {
            match fields.iter().position(|field| string::same(field.key.as_bytes(), key.as_bytes())) {
                Some(index) => slots[index] = entry,
                None if key.len() > SHORT_KEY && key.bytes().any(|byte| byte == b'_') && entry.is_set() => {
                    check_spelling(value, key, fields)?
                }
                None => {}
            }
            Ok(())
        },
    )
}

#[cold]
fn check_spelling<S: Source>(value: &Value<S>, key: &str, fields: &[Field]) -> Result<()> {
    let snake_case = |name: &'static str| {
        name.chars()
            .flat_map(|c| c.is_ascii_uppercase().then_some('_').into_iter().chain([c.to_ascii_lowercase()]))
    };
    match fields.iter().find(|field| snake_case(field.key).eq(key.chars())) {
        Some(field) if !value.get(field.key).is_set() => {
            Err(Error::validation(format!("keys are camelCase; spell it `{}`", field.key)).at(key))
        }
        _ => Ok(()),
    }
}

// Each check returns a replacement for the value, or `None` if it is good as it stands.

pub(crate) fn check_items<S: Source>(
    array: &Value<S>,
    mut check: impl FnMut(&Value<S>) -> Result<Option<Value<S>>>,
) -> Result<Option<Value<S>>> {
    let mut cleaned: Option<Vec<_>> = None;
    for (index, item) in array.items().enumerate() {
        if let Some(replacement) = check(&item).at(index)?
            && let Some(slot) = cleaned.get_or_insert_with(|| array.items().collect()).get_mut(index)
        {
            *slot = replacement;
        }
    }
    Ok(cleaned.map(Value::from))
}

pub(crate) fn check_record<S: Source>(value: &Value<S>, fields: &[Field]) -> Result<Option<Value<S>>> {
    // Most records are small, and a slot costs something even when it is empty.
    if fields.len() <= 4 {
        check_slots::<S, 4>(value, fields)
    } else {
        check_slots::<S, FIELDS>(value, fields)
    }
}

fn check_slots<S: Source, const N: usize>(value: &Value<S>, fields: &[Field]) -> Result<Option<Value<S>>> {
    let mut slots = [const { Value::Absent }; N];
    collect(value, fields, &mut slots)?;
    let mut cleaned = None;
    for (field, slot) in fields.iter().zip(&slots) {
        if let Some(replacement) = field.check(slot)? {
            cleaned = Some(cleaned.as_ref().unwrap_or(value).with(field.key, replacement));
        }
    }
    Ok(cleaned)
}

impl Field {
    #[inline(always)]
    fn check<S: Source>(&self, value: &Value<S>) -> Result<Option<Value<S>>> {
        match (value.kind(), self.rule) {
            (Kind::Absent, _) if !self.required => Ok(None),
            (Kind::String, Rule::Text) | (Kind::Array, Rule::Array) => Ok(None),
            (Kind::String, Rule::OneOf(names)) if names.iter().any(|name| value.is(name)) => Ok(None),
            (kind, Rule::Payload) if kind != Kind::Absent => Ok(None),
            (Kind::Null, _) if !self.required => Ok(Some(Value::Absent)),
            _ => self.rule.check(value).at(self.key),
        }
    }
}

impl Rule {
    fn check<S: Source>(&self, value: &Value<S>) -> Result<Option<Value<S>>> {
        let kind = value.kind();
        let expect =
            |holds: bool, expected: &str| if holds { Ok(None) } else { Err(mismatch(value, expected)) };
        match *self {
            Self::Payload => expect(kind != Kind::Absent, "a value (null is one)"),
            Self::Anything => expect(value.is_set(), "a value"),
            Self::Nothing(reason) => Err(Error::validation(reason)),
            Self::Text => expect(kind == Kind::String, "a string"),
            Self::Flag => expect(kind == Kind::Bool, "true or false"),
            Self::Exactly(flag) => {
                expect(value.flag() == Some(flag), if flag { "true here" } else { "false here" })
            }
            Self::Count => {
                let is_count = |number: f64| number.fract() == 0.0 && (0.0..2f64.powi(53)).contains(&number);
                expect(value.number().is_some_and(is_count), "a whole number from 0 up")
            }
            Self::OneOf(names) if names.iter().any(|name| value.is(name)) => Ok(None),
            Self::OneOf(names) => Err(not_one_of(value, names.iter().copied())),
            Self::Array => expect(kind == Kind::Array, "an array"),
            Self::Object => expect(kind == Kind::Object, "an object"),
            Self::ListOf(rule) => {
                Self::Array.check(value)?;
                check_items(value, |item| rule.check(item))
            }
            Self::MapOf(rule) => {
                Self::Object.check(value)?;
                for (key, entry) in value.entries() {
                    rule.check(&entry).map_err(|error| error.at(&*key.str()))?;
                }
                Ok(None)
            }
            Self::Record(fields) => check_record(value, fields),
            Self::Tagged(key, variants) => check_record(value, variant(value, key, variants)?),
        }
    }
}

/// The row of `variants` that the string at `key` names.
pub fn variant<S: Source, T: Copy>(value: &Value<S>, key: &'static str, variants: &[(&str, T)]) -> Result<T> {
    let tag = tag(value, key)?;
    match variants.iter().find(|(name, _)| tag.is(name)) {
        Some((_, row)) => Ok(*row),
        None => Err(not_one_of(&tag, variants.iter().map(|(name, _)| *name)).at(key)),
    }
}

/// The error for a value that is not what was `expected`.
#[cold]
pub fn mismatch<S: Source>(value: &Value<S>, expected: &str) -> Error {
    let found = match value.kind() {
        Kind::Absent => return Error::validation(format!("missing; expected {expected}")),
        Kind::Null => "null",
        Kind::Bool if value.is_true() => "true",
        Kind::Bool => "false",
        Kind::Number => "a number",
        Kind::String => "a string",
        Kind::Array => "an array",
        Kind::Object => "an object",
        Kind::Other => "a value that is not JSON",
    };
    Error::validation(format!("expected {expected}, got {found}"))
}

#[cold]
fn not_one_of<'n, S: Source>(value: &Value<S>, names: impl Iterator<Item = &'n str>) -> Error {
    let expected = format!("one of {}", names.collect::<Vec<_>>().join(", "));
    match value.kind() {
        Kind::String => Error::validation(format!("expected {expected}")),
        _ => mismatch(value, &expected),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::Document;

    const INNER: Rule = Rule::Record(&[optional("title", Rule::Text)]);
    const SHAPE: &[Field] = &[
        required("callId", Rule::Text),
        optional("data", Rule::Payload),
        optional("list", Rule::ListOf(&INNER)),
    ];

    fn cleaned(text: &str) -> String {
        let document = Document::parse(text).unwrap();
        clean(document.value(), SHAPE)
            .and_then(|value| value.to_json())
            .unwrap_or_else(|error| error.to_string())
    }

    #[test]
    fn null_is_absent_except_in_a_payload() {
        assert_eq!(
            cleaned(r#"{"callId":"c","data":null,"list":[{},{"title":null}],"own":null}"#),
            r#"{"callId":"c","data":null,"list":[{},{}],"own":null}"#
        );
    }

    #[test]
    fn errors_name_the_place_and_the_cure() {
        assert_eq!(cleaned(r#"{"call_id":"c"}"#), "call_id: keys are camelCase; spell it `callId`");
        assert_eq!(cleaned("{}"), "callId: missing; expected a string");
        assert_eq!(
            cleaned(r#"{"callId":"","list":[{"title":7}]}"#),
            "list[0].title: expected a string, got a number"
        );
    }

    #[test]
    fn only_the_last_of_two_equal_keys_is_judged() {
        assert_eq!(cleaned(r#"{"callId":7,"callId":"c"}"#), r#"{"callId":7,"callId":"c"}"#);
    }
}
