//! The tools that Anthropic runs: their blocks to the parts that `@ai-sdk/anthropic` stores, and back.

use foldhash::HashMap;

use crate::json::{Document, Kind, Source, Value};
use crate::model::repair::Step;
use crate::model::{Part, PartType};
use crate::object;
use crate::providers::keys::{camel_case, respell, snake_case};

/// The API's tools that are stored as `code_execution`, each with the `type` that its input gets.
pub const CODE_TOOLS: [(&str, &str); 3] = [
    ("code_execution", "programmatic-tool-call"),
    ("bash_code_execution", "bash_code_execution"),
    ("text_editor_code_execution", "text_editor_code_execution"),
];

/// What is stored of the content of a `{tool}_tool_result` block, and whether it is an error.
pub fn stored_output<S: Source>(tool: &str, content: &Value<S>) -> (Value<S>, bool) {
    let failed = content.get("type").str().ends_with("_error");
    match tool {
        "mcp" | "bash_code_execution" | "text_editor_code_execution" => (content.clone(), false),
        _ if failed => {
            (object! { "type": content.get("type"), "errorCode": content.get("error_code") }, true)
        }
        "code_execution" => (content.clone(), false),
        "tool_search" => (respell(&content.get("tool_references"), camel_case), false),
        _ => (respell(content, camel_case), false),
    }
}

/// The blocks of a history's hosted calls. A call and its result are sent together or not at all, and
/// another provider's are not sent.
pub struct Replay<S> {
    calls: HashMap<String, Value<S>>,
    results: HashMap<String, Value<S>>,
}

impl<S: Source> Replay<S> {
    pub fn new(steps: &[Step<S>]) -> Self {
        let (mut calls, mut results) = (HashMap::default(), HashMap::default());
        for part in steps.iter().flat_map(|step| &step.lead.parts) {
            if part.kind == PartType::Call && part.is_hosted() {
                calls.extend(call_block(part).map(|block| (part.call_id(), block)));
            } else if part.kind == PartType::Result {
                let id = part.call_id();
                match calls.get(&id).and_then(|call| result_block(call, &part.get("output"))) {
                    Some(block) => results.insert(id, block),
                    None => calls.remove(&id),
                };
            }
        }
        // A result in a tool message, such as a denial, is not one that the provider made.
        for result in steps.iter().flat_map(Step::results) {
            calls.remove(&result.call_id());
        }
        results.retain(|id, _| calls.contains_key(id));
        Self { calls, results }
    }

    pub fn call(&mut self, part: &Part<S>) -> Option<Value<S>> {
        self.calls.remove(&part.call_id())
    }

    pub fn result(&mut self, part: &Part<S>) -> Option<Value<S>> {
        self.results.remove(&part.call_id())
    }
}

fn call_block<S: Source>(call: &Part<S>) -> Option<Value<S>> {
    let (id, own) = (call.get("toolCallId"), call.options("anthropic"));
    let (mut name, mut input) = (call.get("toolName"), call.get("input"));
    if own.get("type").is("mcp-tool-use") {
        let server = own.get("serverName");
        return Some(
            object! { "type": "mcp_tool_use", "id": id, "name": name, "input": input, "server_name": server },
        );
    }
    if let Some((tool, _)) = CODE_TOOLS.iter().find(|(_, tag)| input.get("type").is(tag)) {
        (name, input) = ((*tool).into(), input.with("type", Value::Absent));
    }
    let caller = respell(&own.get("caller"), snake_case);
    call.call_id().starts_with("srvtoolu_").then(
        || object! { "type": "server_tool_use", "id": id, "name": name, "input": input, "caller": caller },
    )
}

fn result_block<S: Source>(call: &Value<S>, output: &Value<S>) -> Option<Value<S>> {
    let (id, value) = (call.get("id"), output.get("value"));
    let failed = output.get("type").str().starts_with("error-");
    if call.get("type").is("mcp_tool_use") {
        return matches!(value.kind(), Kind::String | Kind::Array).then(|| {
            object! { "type": "mcp_tool_result", "tool_use_id": id, "is_error": failed, "content": value }
        });
    }
    let name = call.get("name").str().into_owned();
    let tool = if name.starts_with("tool_search") { "tool_search" } else { &name };
    let content = match (tool, value.kind()) {
        _ if failed => {
            object! { "type": format!("{tool}_tool_result_error"), "error_code": error_code(&value) }
        }
        ("web_search", Kind::Array) => {
            let titled = |page: Value<S>| page.with("title", page.get("title").or(""));
            respell(&value, snake_case).items().map(titled).collect()
        }
        ("tool_search", Kind::Array) => {
            object! { "type": "tool_search_tool_search_result", "tool_references": respell(&value, snake_case) }
        }
        (_, Kind::Object) if value.get("type").is_set() => respell(&value, snake_case),
        _ => return None,
    };
    Some(object! {
        "type": format!("{tool}_tool_result"), "tool_use_id": id, "content": content, "caller": call.get("caller"),
    })
}

/// A UI message keeps an error as JSON text. A call that was interrupted has no code.
fn error_code<S: Source>(error: &Value<S>) -> Value<S> {
    let text = error.str();
    let stored = Document::parse(&text)
        .ok()
        .and_then(|error| error.value().get("errorCode").text().map(Value::string));
    error.get("errorCode").or(stored).or("unavailable")
}
