//! Python's options as a job, and its hooks as something that the job's threads can ask.

use std::collections::HashMap;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use uimessage_bulk::{Conversion, Host, Job, Question, Task};
use uimessage_core::providers::Format;
use uimessage_core::{Error, Result};

use crate::build::Builder;
use crate::encode::{Halves, write_json};
use crate::error::Fallible;

#[derive(FromPyObject)]
pub struct Options {
    task: String,
    field: String,
    to: String,
    ignore_incomplete_tool_calls: bool,
    repair: bool,
    hooks: Option<Hooks>,
}

impl Options {
    pub fn into_job(self) -> PyResult<Job> {
        let unknown =
            || PyValueError::new_err("to: expected model, openai-chat, openai-responses or anthropic");
        let task = match &*self.task {
            "upgrade" => Task::Upgrade,
            "validate" => Task::Validate,
            _ => Task::Convert(Conversion {
                to: (self.to != "model")
                    .then(|| Format::from_name(&self.to).ok_or_else(unknown))
                    .transpose()?,
                ignore_incomplete_tool_calls: self.ignore_incomplete_tool_calls,
                repair: self.repair,
                hooks: self.hooks.map(|hooks| Box::new(hooks) as _),
            }),
        };
        Ok(Job { field: self.field, task })
    }
}

#[derive(FromPyObject)]
struct Hooks {
    tools: HashMap<String, bool>,
    data_parts: bool,
    /// Takes a tool's name, or `None` for a data part, and the part.
    call: Py<PyAny>,
}

impl Host for Hooks {
    fn tool(&self, name: &str) -> Option<bool> {
        self.tools.get(name).copied()
    }

    fn converts_data_parts(&self) -> bool {
        self.data_parts
    }

    fn answer(&self, questions: &[Question<'_>]) -> Result<String> {
        let answers = |py: Python<'_>| -> Fallible<String> {
            let mut builder = Builder::new(py);
            let answers = questions.iter().map(|question| {
                let arguments = (&question.tool, builder.value(&question.part)?);
                Ok(self.call.call1(py, arguments).map_err(|error| hook_failed(question, error))?)
            });
            let mut json = String::new();
            write_json(
                &answers.collect::<Fallible<Vec<_>>>()?.into_pyobject(py)?,
                Halves::Replace,
                &mut json,
            )?;
            Ok(json)
        };
        Python::try_attach(answers)
            .unwrap_or_else(|| Err(Error::protocol("Python is shutting down").into()))
            .map_err(Error::from)
    }
}

/// A hook that raises makes its record a bad one.
fn hook_failed(question: &Question<'_>, error: PyErr) -> Error {
    let hook = match &question.tool {
        Some(tool) => format!("to_model_output of `{}`", uimessage_core::error::excerpt(tool)),
        None => "convert_data_part".into(),
    };
    let said: String = error.to_string().chars().take_while(|c| !c.is_control()).take(120).collect();
    Error::validation(format!("{hook} raised {said}")).caused_by(error).at("messages")
}
