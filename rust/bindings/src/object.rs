//! Python's own dicts and lists as input for the core's rules.

use std::borrow::Cow;
use std::ptr::null_mut;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::critical_section::with_critical_section;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use uimessage_core::json::{Kind, Source, Value, string};
use uimessage_core::{Error, Place, Result};

use crate::encode::{Halves, write_json};

#[derive(Clone)]
pub struct Object<'py>(pub Bound<'py, PyAny>);

impl<'py> Object<'py> {
    /// Refuses what the JSON parser would refuse for its depth, which takes in a value that contains itself.
    pub fn checked(object: &Bound<'py, PyAny>, depth: usize) -> Result<Value<Self>> {
        check_depth(object, depth)?;
        Ok(Value::Source(Self(object.clone())))
    }
}

#[inline(always)]
fn check_depth(object: &Bound<'_, PyAny>, depth: usize) -> Result<()> {
    let is_container = object.is_instance_of::<PyDict>()
        || object.is_instance_of::<PyList>()
        || object.is_instance_of::<PyTuple>();
    if is_container { check_container(object, depth) } else { Ok(()) }
}

fn check_container(object: &Bound<'_, PyAny>, depth: usize) -> Result<()> {
    let depth = depth.checked_sub(1).ok_or_else(Error::too_deep)?;
    for (key, value) in entries(object) {
        check_depth(&value, depth).map_err(|error| at_key(error, &key))?;
    }
    for (index, item) in items(object).enumerate() {
        check_depth(&item, depth).at(index)?;
    }
    Ok(())
}

#[cold]
pub fn at_key(error: Error, key: &Bound<'_, PyAny>) -> Error {
    error.at(&*key.cast().map_or(Cow::Borrowed("?"), text))
}

/// The entries of a dict; nothing for any other object.
///
/// PyO3's iterator panics if the dict changes meanwhile, which another thread or a serializer can cause.
#[inline]
pub fn entries<'py>(
    object: &Bound<'py, PyAny>,
) -> impl Iterator<Item = (Bound<'py, PyAny>, Bound<'py, PyAny>)> {
    let (is_dict, mut position) = (object.is_instance_of::<PyDict>(), 0);
    std::iter::from_fn(move || {
        with_critical_section(object, || {
            let (mut key, mut value) = (null_mut(), null_mut());
            // SAFETY: `object` is a dict, and is locked. `PyDict_Next` checks `position` against the dict as
            // it is now, and we take references of our own before any other code can run.
            unsafe {
                (is_dict && ffi::PyDict_Next(object.as_ptr(), &mut position, &mut key, &mut value) != 0).then(
                    || {
                        (
                            Bound::from_borrowed_ptr(object.py(), key),
                            Bound::from_borrowed_ptr(object.py(), value),
                        )
                    },
                )
            }
        })
    })
}

/// The items of a list or a tuple; nothing for any other object.
#[inline]
pub fn items<'py>(object: &Bound<'py, PyAny>) -> impl Iterator<Item = Bound<'py, PyAny>> {
    let mut list = object.cast::<PyList>().ok().map(|list| list.iter());
    let mut tuple = object.cast::<PyTuple>().ok().map(|tuple| tuple.iter());
    std::iter::from_fn(move || list.as_mut().map_or_else(|| tuple.as_mut()?.next(), Iterator::next))
}

/// A string's text, with surrogate pairs joined and lone halves replaced.
#[inline(always)]
pub fn text<'a>(string: &'a Bound<'_, PyString>) -> Cow<'a, str> {
    utf8(string).map_or_else(|| String::from_utf16_lossy(&code_units(string)).into(), Cow::Borrowed)
}

/// A string's text, unless it has a surrogate. PyO3's `to_str` returns a large error, which keeps it out of line.
#[inline(always)]
pub fn utf8<'a>(string: &'a Bound<'_, PyString>) -> Option<&'a str> {
    let mut length = 0;
    // SAFETY: CPython gives `length` bytes of UTF-8 that last as long as the string, or null with an exception set.
    unsafe {
        let bytes = ffi::PyUnicode_AsUTF8AndSize(string.as_ptr(), &mut length);
        if bytes.is_null() {
            ffi::PyErr_Clear();
            return None;
        }
        Some(std::str::from_utf8_unchecked(std::slice::from_raw_parts(bytes.cast(), length as usize)))
    }
}

/// UTF-16, the only encoding that can hold the surrogates that a Python string may have.
#[cold]
pub fn code_units(string: &Bound<'_, PyString>) -> Vec<u16> {
    let encoded =
        string.py().get_type::<PyString>().call_method1("encode", (string, "utf-16-le", "surrogatepass"));
    let bytes = encoded.as_ref().ok().and_then(|encoded| encoded.cast::<PyBytes>().ok());
    bytes
        .map_or(&[][..], |bytes| bytes.as_bytes())
        .as_chunks()
        .0
        .iter()
        .map(|pair| u16::from_le_bytes(*pair))
        .collect()
}

impl Source for Object<'_> {
    #[inline]
    fn kind(&self) -> Kind {
        match &self.0 {
            object if object.is_instance_of::<PyString>() => Kind::String,
            object if object.is_instance_of::<PyDict>() => Kind::Object,
            object if object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() => Kind::Array,
            object if object.is_none() => Kind::Null,
            object if object.is_instance_of::<PyBool>() => Kind::Bool,
            object if object.is_instance_of::<PyInt>() || object.is_instance_of::<PyFloat>() => Kind::Number,
            _ => Kind::Other,
        }
    }

    #[inline]
    fn flag(&self) -> Option<bool> {
        self.0.cast::<PyBool>().ok().map(|flag| flag.is_true())
    }

    fn number(&self) -> Option<f64> {
        (self.kind() == Kind::Number).then(|| self.0.extract().ok())?
    }

    #[inline(always)]
    fn is(&self, text: &str) -> bool {
        let Ok(own) = self.0.cast() else { return false };
        utf8(own).map_or_else(|| self::text(own) == text, |own| string::same(own.as_bytes(), text.as_bytes()))
    }

    #[inline(always)]
    fn text(&self) -> Option<Cow<'_, str>> {
        self.0.cast().ok().map(text)
    }

    #[inline]
    fn items(&self) -> impl Iterator<Item = Self> {
        items(&self.0).map(Self)
    }

    #[inline]
    fn entries(&self) -> impl Iterator<Item = (Self, Self)> {
        entries(&self.0).map(|(key, value)| (Self(key), Self(value)))
    }

    #[inline]
    fn get(&self, key: &str) -> Option<Self> {
        self.entries().find_map(|(name, value)| name.is(key).then_some(value))
    }

    fn write(&self, out: &mut String) -> Result<()> {
        write_json(&self.0, Halves::Replace, out)
    }
}
