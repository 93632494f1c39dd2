//! The core's values to Python objects.

use std::cell::Cell;
use std::hash::Hasher;

use foldhash::fast::FixedState;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString};
use uimessage_core::chunk::Chunk;
use uimessage_core::json::{Document, Json, Kind, Source, Value, string};

use crate::encode::too_many_digits;
use crate::error::Fallible;
use crate::object::Object;

/// An input whose values can go back to Python.
pub trait Door<'py>: Source {
    fn build(&self, builder: &mut Builder<'py>) -> Fallible<Bound<'py, PyAny>>;
}

impl<'py> Door<'py> for Json<'_> {
    #[inline]
    fn build(&self, builder: &mut Builder<'py>) -> Fallible<Bound<'py, PyAny>> {
        builder.json(*self)
    }
}

impl<'py> Door<'py> for Object<'py> {
    #[inline]
    fn build(&self, _: &mut Builder<'py>) -> Fallible<Bound<'py, PyAny>> {
        Ok(self.0.clone())
    }
}

pub fn to_python<'py, S: Door<'py>>(py: Python<'py>, value: &Value<S>) -> Fallible<Bound<'py, PyAny>> {
    Builder::new(py).value(value)
}

pub fn loads<'py>(py: Python<'py>, text: &str) -> Fallible<Bound<'py, PyAny>> {
    Builder::new(py).json(Document::parse(text)?.root())
}

const CACHED_KEYS: usize = 1024;
const CACHED_KEY_BYTES: usize = 32;

/// Keys repeat, and a string that is used again needs neither an allocation nor a hash.
type KeyCache = Vec<Option<(Box<str>, Py<PyString>)>>;

thread_local!(static KEYS: Cell<KeyCache> = const { Cell::new(Vec::new()) });

/// Holds the thread's key cache while it lives, so one made meanwhile, by a finalizer say, starts its own.
pub struct Builder<'py> {
    py: Python<'py>,
    keys: KeyCache,
    scratch: String,
}

impl Drop for Builder<'_> {
    fn drop(&mut self) {
        let _ = KEYS.try_with(|keys| keys.set(std::mem::take(&mut self.keys)));
    }
}

impl<'py> Builder<'py> {
    pub fn new(py: Python<'py>) -> Self {
        let mut keys = KEYS.try_with(Cell::take).unwrap_or_default();
        keys.resize_with(CACHED_KEYS, || None);
        Self { py, keys, scratch: String::new() }
    }

    #[inline]
    fn key(&mut self, key: &str) -> Bound<'py, PyAny> {
        if key.len() > CACHED_KEY_BYTES {
            return PyString::new(self.py, key).into_any();
        }
        let mut hasher = std::hash::BuildHasher::build_hasher(&FixedState::default());
        hasher.write(key.as_bytes());
        match &mut self.keys[hasher.finish() as usize % CACHED_KEYS] {
            Some((text, string)) if **text == *key => string.bind(self.py).clone().into_any(),
            slot => {
                let string = PyString::new(self.py, key);
                *slot = Some((key.into(), string.clone().unbind()));
                string.into_any()
            }
        }
    }

    /// The text of the body of a JSON string.
    fn unescaped(&mut self, body: &str) -> Bound<'py, PyAny> {
        self.scratch.clear();
        string::unescape_into(body, &mut self.scratch);
        PyString::new(self.py, &self.scratch).into_any()
    }

    pub fn value<S: Door<'py>>(&mut self, value: &Value<S>) -> Fallible<Bound<'py, PyAny>> {
        let py = self.py;
        Ok(match value {
            Value::Source(source) => source.build(self)?,
            Value::Absent | Value::Null => py.None().into_bound(py),
            Value::Bool(flag) => PyBool::new(py, *flag).to_owned().into_any(),
            Value::Int(number) => PyInt::new(py, *number).into_any(),
            Value::Static(text) => self.key(text),
            Value::Text(text) => PyString::new(py, text).into_any(),
            Value::Array(items) => {
                let list = PyList::empty(py);
                for item in items.iter() {
                    list.append(self.value(item)?)?;
                }
                list.into_any()
            }
            Value::Object(entries) => {
                let dict = PyDict::new(py);
                for (key, value) in entries.iter().filter(|(_, value)| !value.is_absent()) {
                    let key = match key.text() {
                        Some(key) => self.key(&key),
                        None => self.value(key)?,
                    };
                    dict.set_item(key, self.value(value)?)?;
                }
                dict.into_any()
            }
        })
    }

    #[inline]
    pub fn json(&mut self, json: Json<'_>) -> Fallible<Bound<'py, PyAny>> {
        let py = self.py;
        Ok(match (json.kind(), json.is_complex()) {
            (Kind::String, false) => PyString::new(py, json.body().unwrap_or_default()).into_any(),
            (Kind::String, true) => self.unescaped(json.body().unwrap_or_default()),
            (Kind::Object | Kind::Array, _) => self.container(json)?,
            (Kind::Number, true) => PyFloat::new(py, json.number().unwrap_or_default()).into_any(),
            (Kind::Number, false) => match json.raw().parse::<i64>() {
                Ok(number) => PyInt::new(py, number).into_any(),
                Err(_) => py.get_type::<PyInt>().call1((json.raw(),)).map_err(too_many_digits)?,
            },
            (Kind::Bool, _) => PyBool::new(py, json.flag() == Some(true)).to_owned().into_any(),
            _ => py.None().into_bound(py),
        })
    }

    fn container(&mut self, json: Json<'_>) -> Fallible<Bound<'py, PyAny>> {
        if json.kind() == Kind::Array {
            let list = PyList::empty(self.py);
            for item in json.elements() {
                list.append(self.json(item)?)?;
            }
            return Ok(list.into_any());
        }
        let dict = PyDict::new(self.py);
        for (key, value) in json.members() {
            dict.set_item(self.key(&key.string().unwrap_or_default()), self.json(value)?)?;
        }
        Ok(dict.into_any())
    }

    pub fn chunk(&mut self, chunk: &Chunk<'_>) -> Fallible<Bound<'py, PyAny>> {
        let delta = match chunk {
            Chunk::Other(_, fields) => return self.value(fields),
            Chunk::Delta(delta) => delta,
        };
        let dict = if delta.fields.is_absent() {
            PyDict::new(self.py).into_any()
        } else {
            self.value(&delta.fields)?
        };
        dict.set_item(self.key("type"), self.key(chunk.kind().name()))?;
        dict.set_item(self.key(delta.lane.id_key()), self.key(&delta.id))?;
        dict.set_item(self.key(delta.lane.text_key()), self.unescaped(delta.body))?;
        Ok(dict)
    }
}
