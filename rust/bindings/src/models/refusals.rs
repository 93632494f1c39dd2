//! What a provider's refusal is about.

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};
use uimessage_core::Result;
use uimessage_core::providers::refusals::{self, Refusal};

use crate::arguments;
use crate::error::Fallible;
use crate::large::{self, detached};
use crate::object::text;

/// What an error with this status, code and message is about, if a change of the request could help.
#[pyfunction]
pub fn refusal_cause(status: Option<u64>, words: &str) -> Option<&'static str> {
    match refusals::classify(status, words)? {
        Refusal::Final => None,
        Refusal::TooLong => Some("length"),
        Refusal::CacheMark => Some("cache"),
        Refusal::File(_) => Some("file"),
        Refusal::Content => Some("content"),
    }
}

/// Whether the same request may succeed later.
#[pyfunction]
pub fn may_pass(status: Option<u64>, code: Option<&str>) -> bool {
    refusals::may_pass(status, code)
}

/// Whether another model need not have a failure that will not pass.
#[pyfunction]
pub fn is_one_models_failure(status: Option<u64>, code: &str, message: &Bound<'_, PyString>) -> bool {
    refusals::is_one_models(status, code, &text(message))
}

/// The messages without the oldest `count` files that a refusal can mean, and the names of those.
///
/// The turn's own files stay. It begins at the last user message but for `steered` of them.
#[pyfunction]
pub fn without_refused_files<'py>(
    py: Python<'py>,
    messages: &[u8],
    status: Option<u64>,
    words: &str,
    count: usize,
    steered: usize,
) -> Fallible<(Bound<'py, PyBytes>, Vec<String>)> {
    let Some(Refusal::File(files)) = refusals::classify(status, words) else {
        return Ok((PyBytes::new(py, messages), Vec::new()));
    };
    let (json, names) = detached(py, messages.len(), || -> Result<_> {
        let document = arguments::parse(messages)?;
        let history = document.value();
        let questions = history.items().enumerate().filter(|(_, message)| message.get("role").is("user"));
        let earlier = questions.collect::<Vec<_>>().iter().rev().nth(steered).map_or(0, |(at, _)| *at);
        let reduced = refusals::without_files(&history, earlier, files, words, count)?;
        Ok((reduced.messages.to_json()?, reduced.files))
    })?;
    Ok((large::bytes(py, json)?, names))
}
