//! An object whose keys are in the program's text, and the macro that builds one.

use std::rc::Rc;

use super::Value;

/// Its keys are neither copied nor escaped, so it is quicker to make, write and free than a list of pairs.
pub struct Record<V: ?Sized> {
    pub(super) keys: &'static [Key],
    pub(super) values: V,
}

pub struct Key {
    pub name: &'static str,
    /// With its quotes and its colon.
    pub json: &'static str,
}

impl<S> Record<[Value<S>]> {
    /// The entries that are not absent.
    #[inline(always)]
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = (&'static Key, &Value<S>)> {
        self.keys.iter().zip(&self.values).filter(|(_, value)| !matches!(value, Value::Absent))
    }
}

/// What [`object!`](crate::object) calls.
#[inline(always)]
pub fn record<S, const N: usize>(keys: &'static [Key; N], values: [Value<S>; N]) -> Value<S> {
    Value::Record(Rc::new(Record { keys, values }))
}

/// Builds an object: `object! { "type": "text", "text": &text }`. Each value is passed through `Into`, and
/// one that is [`Value::Absent`] is left out. The keys must need no escapes.
#[macro_export]
macro_rules! object {
    ($($key:literal: $value:expr),* $(,)?) => {
        $crate::json::record(
            &[$($crate::json::Key { name: $key, json: concat!('"', $key, "\":") }),*],
            [$($crate::json::Value::from($value)),*],
        )
    };
}
