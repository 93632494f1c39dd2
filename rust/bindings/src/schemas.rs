//! Holds valid messages against the application's schemas, which are Python's.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use uimessage_core::json::Value;
use uimessage_core::messages::schemas::{self, Schemas, Subject};
use uimessage_core::{Error, Result};

use crate::build::to_python;
use crate::error::Fallible;
use crate::object::Object;

/// Each schema has `read` and `check`, which return a [`Verdict`].
#[derive(FromPyObject)]
pub struct SchemaSet<'py> {
    metadata: Option<Bound<'py, PyAny>>,
    data: Option<Bound<'py, PyDict>>,
    inputs: Option<Bound<'py, PyDict>>,
    outputs: Option<Bound<'py, PyDict>>,
}

/// `(value, None)`, or `(None, (location, reason))`.
type Verdict<'py> = (Bound<'py, PyAny>, Option<(Vec<Bound<'py, PyAny>>, String)>);

impl<'py> Schemas<Object<'py>> for SchemaSet<'py> {
    fn checks_metadata(&self) -> bool {
        self.metadata.is_some()
    }

    fn knows_data(&self, name: &str) -> Option<bool> {
        self.data.as_ref().map(|data| data.contains(name).unwrap_or(false))
    }

    fn knows_tool(&self, name: &str) -> Option<bool> {
        self.inputs.as_ref().map(|inputs| inputs.contains(name).unwrap_or(false))
    }

    fn read(&self, subject: Subject<'_>, value: &Value<Object<'py>>) -> Result<Value<Object<'py>>> {
        self.ask(subject, value, |py| intern!(py, "read"))
    }

    fn check(&self, subject: Subject<'_>, value: &Value<Object<'py>>) -> Result<()> {
        self.ask(subject, value, |py| intern!(py, "check")).map(drop)
    }
}

impl<'py> SchemaSet<'py> {
    fn ask(
        &self,
        subject: Subject<'_>,
        value: &Value<Object<'py>>,
        method: fn(Python<'py>) -> &'py Bound<'py, PyString>,
    ) -> Result<Value<Object<'py>>> {
        let named = |schemas: &Option<Bound<'py, PyDict>>, name| schemas.as_ref()?.get_item(name).ok()?;
        let schema = match subject {
            Subject::Metadata => self.metadata.clone(),
            Subject::Data(name) => named(&self.data, name),
            Subject::ToolInput(name) => named(&self.inputs, name),
            Subject::ToolOutput(name) => named(&self.outputs, name),
        };
        let Some(schema) = schema.filter(|schema| !schema.is_none()) else { return Ok(value.clone()) };
        let argument = to_python(schema.py(), value)?;
        match schema
            .call_method1(method(schema.py()), (argument,))
            .and_then(|verdict| verdict.extract::<Verdict>())
            .map_err(Error::host)?
        {
            (read, None) => Ok(Value::Source(Object(read))),
            (_, Some((location, reason))) => {
                Err(location.iter().rev().fold(Error::validation(reason), |error, step| {
                    match step.extract::<usize>() {
                        Ok(index) => error.at(index),
                        Err(_) => error.at(step.to_string().as_str()),
                    }
                }))
            }
        }
    }
}

/// Holds messages that `validate` returned against the application's schemas.
#[pyfunction]
pub fn apply_schemas<'py>(
    messages: Bound<'py, PyAny>,
    schemas: SchemaSet<'py>,
) -> Fallible<Bound<'py, PyAny>> {
    to_python(messages.py(), &schemas::apply(&Value::Source(Object(messages.clone())), &schemas)?)
}
