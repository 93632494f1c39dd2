//! The tools that a record declares, in whichever provider's form, and those that its calls imply.

use std::collections::BTreeMap;

use uimessage_core::error::excerpt;
use uimessage_core::json::{Json, Kind, Value};
use uimessage_core::messages::import::opened;
use uimessage_core::providers::{Format, Tool, ToolChoice, accepted_tool_name};
use uimessage_core::{Error, Place, Result, object};

use super::Node;
use super::envelope::Envelope;
use super::stored::is_filled;
use crate::Tally;

const SCHEMA_KEYS: &[&str] =
    &["parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema"];

/// The keys of a record that describe its tools.
pub const KEYS: &[&str] =
    &["tools", "functions", "tool_choice", "toolChoice", "function_call", "toolConfig", "tool_config"];

/// The tools of one record.
#[derive(Default)]
pub struct Declared<'a> {
    /// Each has a `name`.
    functions: Vec<Node<'a>>,
    pub choice: Option<ToolChoice>,
}

/// Whether the record's tools, and its choice among them, are in this format already.
pub fn are_in_format(envelope: &Envelope<'_>, format: Format) -> bool {
    let (tools, choice, config) =
        (envelope.get("tools"), envelope.get("tool_choice"), envelope.get("toolConfig"));
    let (own_keys, has_own_choice): (&[&str], bool) = match format {
        Format::Google => (&["tools", "toolConfig", "tool_config"], !config.get("tools").is_set()),
        Format::Bedrock => (&["toolConfig"], config.get("tools").is_set()),
        Format::Anthropic => {
            (&["tools", "tool_choice"], choice.kind() != Kind::String && !choice.get("type").is("function"))
        }
        _ => (
            &["tools", "tool_choice"],
            !["auto", "any", "none", "tool"].iter().any(|kind| choice.get("type").is(kind)),
        ),
    };
    let is_own = |tool: Node<'_>| {
        let has = |key| tool.get(key).is_set();
        let is_dated = tool.get("type").str().ends_with(|c: char| c.is_ascii_digit()) && has("name");
        match format {
            Format::OpenAiChat => has("type") && tool.get(&tool.get("type").str()).is_set(),
            Format::OpenAiResponses => has("type") && !has("function") && !has("input_schema") && !is_dated,
            Format::Anthropic => has("input_schema") || is_dated,
            _ => tool.kind() == Kind::Object && !has("type") && !has("name") && !has("toolSpec"),
        }
    };
    KEYS.iter().all(|key| own_keys.contains(key) || !envelope.get(key).is_set())
        && has_own_choice
        && (format == Format::Bedrock || tools.items().next().is_some() && tools.items().all(is_own))
}

impl<'a> Declared<'a> {
    /// Takes the keys that describe tools out of the record.
    pub fn take(envelope: &mut Envelope<'a>, skip_unknown: bool, tally: &mut Tally) -> Result<Self> {
        let [tools, functions, choice, camel_choice, legacy_choice, config, snake_config] =
            std::array::from_fn(|index| opened(&envelope.remove(KEYS[index])));
        let config = config.or(snake_config);
        let mut declared = Self::default();
        for (key, list) in [("tools", tools), ("functions", functions), ("toolConfig", config.get("tools"))] {
            // The AI SDK has its tools by name.
            let named = list.entries().map(|(name, tool)| tool.with("name", name));
            let listed = if matches!(list.kind(), Kind::Array | Kind::Object) {
                list.clone()
            } else {
                Vec::from_iter(Some(list.clone()).filter(is_filled)).into()
            };
            for (index, tool) in listed.items().chain(named).enumerate() {
                declared.add(&tool, skip_unknown, tally).at(index).at(key)?;
            }
        }
        let calling = config.get("functionCallingConfig").or(config.get("function_calling_config"));
        let choice = choice.or(camel_choice).or(legacy_choice).or(config.get("toolChoice")).or(calling);
        declared.choice = read_choice(&choice).filter(|_| !declared.functions.is_empty());
        tally.left_out(
            "choices of a tool that the format cannot express",
            usize::from(choice.is_set() && declared.choice.is_none()),
        );
        Ok(declared)
    }

    fn add(&mut self, tool: &Node<'a>, skip_unknown: bool, tally: &mut Tally) -> Result<()> {
        let several = tool.get("functionDeclarations").or(tool.get("function_declarations"));
        let function = tool.get("function").or(tool.get("toolSpec")).or(tool);
        let kind = function.get("type").or("function");
        if several.is_set() {
            let is_other =
                |(key, value): &(Node<'_>, Node<'_>)| value.is_set() && !key.str().starts_with("function");
            let others = tool.entries().filter(is_other).map(|entry| Value::from_iter([entry]));
            return several.items().chain(others).try_for_each(|each| self.add(&each, skip_unknown, tally));
        } else if function.get("name").kind() == Kind::String
            && (kind.is("function") || function.get("input_schema").is_set())
        {
            self.functions.push(function.with("cache_control", tool.get("cache_control")));
        } else if skip_unknown || tool.get("cachePoint").is_set() {
            tally.left_out("entries of `tools` that are no function", 1);
        } else {
            return Err(Error::validation(
                "this is no function, so it cannot be converted; leave it out with --skip-unknown-parts",
            ));
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.functions.is_empty()
    }

    /// The record's functions, and then those of `more`. With `for_calls`, one is drawn for each other tool that
    /// the model messages call. `kept` has the further keys of a function that the caller writes itself.
    pub fn tools(
        &self,
        more: &Node<'a>,
        for_calls: &Node<'a>,
        kept: &[&str],
        tally: &mut Tally,
    ) -> Vec<Tool<Json<'a>>> {
        let mut inputs = BTreeMap::<_, Vec<_>>::new();
        for message in for_calls.items() {
            for call in message.get("content").items().filter(|part| part.get("type").is("tool-call")) {
                inputs.entry(call.get("toolName").str().into_owned()).or_default().push(call.get("input"));
            }
        }
        let (mut tools, mut names) = (Vec::new(), Vec::new());
        for function in self.functions.iter().cloned().chain(more.items()) {
            let name = function.get("name");
            if names.contains(&name.str().into_owned()) {
                continue;
            }
            names.push(name.str().into_owned());
            for (key, _) in
                function.entries().filter(|(_, value)| value.is_set() && value.flag() != Some(false))
            {
                let is_written = ["type", "name", "description"]
                    .iter()
                    .chain(SCHEMA_KEYS)
                    .chain(kept)
                    .any(|known| key.is(known));
                tally.left_out(&format!("`{}` keys of tools", excerpt(&key.str())), usize::from(!is_written));
            }
            let calls = inputs.remove(&*name.str()).unwrap_or_default();
            let schema = SCHEMA_KEYS.iter().map(|key| opened(&function.get(key))).find(Value::is_set);
            let schema = schema
                .map_or_else(|| schema_of(&calls, tally), |schema| standard(&schema.get("json").or(&schema)));
            tools.push(Tool::new(&name, &function.get("description"), schema));
        }
        for (name, calls) in inputs {
            tools.push(Tool::new(&name.into(), &Value::Absent, schema_of(&calls, tally)));
        }
        tools
    }

    /// A further key of the function that has this name.
    pub fn get(&self, name: &Node<'_>, key: &str) -> Node<'a> {
        self.functions
            .iter()
            .find(|function| function.get("name").is(&name.str()))
            .map(|function| function.get(key))
            .into()
    }
}

fn read_choice(choice: &Node<'_>) -> Option<ToolChoice> {
    let allowed = choice.get("allowedFunctionNames").or(choice.get("allowed_function_names"));
    if allowed.items().nth(1).is_some() || choice.get("type").is("allowed_tools") {
        return None;
    }
    let name = choice
        .get("function")
        .or(choice.get("tool"))
        .or(choice)
        .get("name")
        .or(choice.get("toolName"))
        .or(allowed.items().next());
    if let Some(name) = name.text() {
        return Some(ToolChoice::Named(accepted_tool_name(&name).into_owned()));
    }
    let only_key = choice.entries().next().map(|(key, _)| key);
    match &*choice.get("mode").or(choice.get("type")).or(only_key).or(choice).str().to_ascii_lowercase() {
        "auto" | "validated" => Some(ToolChoice::Auto),
        "none" => Some(ToolChoice::None),
        "required" | "any" => Some(ToolChoice::Required),
        _ => None,
    }
}

/// Gemini's own schemas have their types in upper case, which JSON Schema does not allow.
fn standard<'a>(schema: &Node<'a>) -> Node<'a> {
    let kind = schema.get("type");
    if !kind.str().contains(|c: char| c.is_ascii_uppercase()) && !schema.get("anyOf").is_set() {
        return schema.clone();
    }
    let entry = |(key, value): (Node<'a>, Node<'a>)| {
        let value = match &*key.str() {
            "type" if value.kind() == Kind::String => value.str().to_ascii_lowercase().into(),
            "items" => standard(&value),
            "anyOf" => value.items().map(|each| standard(&each)).collect(),
            "properties" => value.entries().map(|(name, each)| (name, standard(&each))).collect(),
            _ => value,
        };
        (key, value)
    };
    schema.entries().map(entry).collect()
}

pub fn is_own_call(part: &Node<'_>) -> bool {
    part.get("type").is("tool-call") && !part.get("providerExecuted").is_true()
}

/// A JSON Schema that these inputs fit: each key, with its type if they agree on one.
fn schema_of<'a>(inputs: &[Node<'a>], tally: &mut Tally) -> Node<'a> {
    tally.invented("tool schemas, drawn from the calls", usize::from(!inputs.is_empty()));
    let mut types = BTreeMap::new();
    for (key, value) in inputs.iter().flat_map(Value::entries) {
        let kind = match value.kind() {
            Kind::String => "string",
            Kind::Number => "number",
            Kind::Bool => "boolean",
            Kind::Array => "array",
            Kind::Object => "object",
            _ => "null",
        };
        let agreed = types.entry(key.str().into_owned()).or_insert(Some(kind));
        *agreed = agreed.filter(|&agreed| agreed == kind);
    }
    let property = |(key, kind): (String, Option<&'static str>)| {
        (Node::from(key), object! { "type": kind, "items": (kind == Some("array")).then(|| object! {}) })
    };
    object! { "type": "object", "properties": types.into_iter().map(property).collect::<Node<'a>>() }
}
