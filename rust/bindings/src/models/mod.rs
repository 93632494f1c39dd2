//! Model messages, provider requests, and provider streams.

mod conversation;
mod history;
mod output;
mod refusals;
mod transcoder;

use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(history::repair_model_messages, module)?)?;
    module.add_function(wrap_pyfunction!(history::prune, module)?)?;
    module.add_function(wrap_pyfunction!(history::load_model_messages, module)?)?;
    module.add_function(wrap_pyfunction!(history::canonical_json, module)?)?;
    module.add_function(wrap_pyfunction!(history::to_request, module)?)?;
    module.add_function(wrap_pyfunction!(history::request_body, module)?)?;
    module.add_function(wrap_pyfunction!(history::default_settings, module)?)?;
    module.add_function(wrap_pyfunction!(history::file_note, module)?)?;
    module.add_function(wrap_pyfunction!(history::is_history, module)?)?;
    module.add_function(wrap_pyfunction!(refusals::refusal_cause, module)?)?;
    module.add_function(wrap_pyfunction!(refusals::may_pass, module)?)?;
    module.add_function(wrap_pyfunction!(refusals::is_one_models_failure, module)?)?;
    module.add_function(wrap_pyfunction!(refusals::without_refused_files, module)?)?;
    module.add_function(wrap_pyfunction!(output::output_json, module)?)?;
    module.add_class::<output::OutputReader>()?;
    module.add("DENIED", uimessage_core::messages::DENIED)?;
    module.add_function(wrap_pyfunction!(conversation::join_arrays, module)?)?;
    module.add_function(wrap_pyfunction!(transcoder::accepted_tool_name, module)?)?;
    module.add_class::<conversation::History>()?;
    module.add_class::<transcoder::Transcoder>()
}
