//! How a rule reads its input, whether that is JSON text or the host language's objects.

use std::borrow::Cow;

use crate::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Absent,
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
    /// A host object, such as a date, that only becomes JSON when it is written.
    Other,
}

/// A cheap handle to a value of the input: a span of JSON text, or an object of the host language.
///
/// Asking for the wrong kind gives `None` or nothing, never an error.
pub trait Source: Clone {
    fn kind(&self) -> Kind;
    fn flag(&self) -> Option<bool>;
    fn number(&self) -> Option<f64>;
    fn text(&self) -> Option<Cow<'_, str>>;
    fn items(&self) -> impl Iterator<Item = Self>;
    fn entries(&self) -> impl Iterator<Item = (Self, Self)>;

    /// Appends the value as JSON, on one line.
    fn write(&self, out: &mut String) -> Result<()>;

    #[inline]
    fn is(&self, text: &str) -> bool {
        self.text().is_some_and(|own| own == text)
    }

    /// Of two equal keys the last counts, as in JavaScript.
    fn get(&self, key: &str) -> Option<Self>;
}
