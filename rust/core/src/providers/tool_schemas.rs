//! A tool's JSON Schema as providers take it. One schema that they refuse fails the request for every tool.
//!
//! | refused                                                   | by                | is sent as                  |
//! | --------------------------------------------------------- | ----------------- | --------------------------- |
//! | `anyOf`, `oneOf`, `allOf`, `not`, `enum` or `$ref` on top | Anthropic, OpenAI | one object with all fields  |
//! | no `type` or no `properties` on top                       | OpenAI, Bedrock   | an object, with `{}`        |
//! | an array with no `items`                                  | OpenAI            | `items: {}`                 |
//! | the spellings of earlier drafts and of OpenAPI            | Anthropic         | those of draft 2020-12      |
//! | a field whose name is not up to 64 of `a-zA-Z0-9_.-`      | Claude            | words in the description    |
//! | any key on top but `type`, `properties` and `required`    | Nova              | nothing; `$ref`s are filled |
//!
//! The result may allow more than the original does, against which the model's input is still checked.

use indexmap::IndexMap;

use super::recipient::Recipient;
use crate::json::{Kind, Source, Value};
use crate::object;
use crate::stack::deeper;

const UNIONS: [&str; 2] = ["anyOf", "oneOf"];
const NOT_ON_TOP: [&str; 7] = ["anyOf", "oneOf", "allOf", "not", "enum", "const", "$ref"];

/// The most `$ref`s that are filled in, since each may double a schema's size.
const MOST_FILLED: usize = 500;

pub fn accepted<S: Source>(schema: &Value<S>, to: &Recipient) -> Value<S> {
    let is_nova = to.dialect.name == "nova";
    let mut writer =
        Writer { root: schema, keeps_references: !is_nova, path: Vec::new(), filled: 0, has_tuple: false };
    let mut top = writer.schema(schema, true);
    if NOT_ON_TOP.iter().any(|key| !top.get(key).is_absent()) {
        top = flattened(&top);
    }
    top = top.with("type", "object").with("properties", top.get("properties").or(object! {}));
    // Draft 7 reads everything else that is written here as the latest draft does.
    if writer.has_tuple && top.get("$schema").str().contains("draft-07") {
        top = top.with("$schema", Value::Absent);
    }
    if is_nova {
        return object! { "type": "object", "properties": top.get("properties"), "required": top.get("required") };
    }
    if to.dialect.name == "claude" { with_plain_names(top) } else { top }
}

/// Writes a schema in draft 2020-12.
struct Writer<'a, S> {
    root: &'a Value<S>,
    keeps_references: bool,
    /// The references that are being filled in.
    path: Vec<String>,
    filled: usize,
    has_tuple: bool,
}

impl<S: Source> Writer<'_, S> {
    /// `is_top` holds for the root, and for the schemas that [`flattened`] will merge into it.
    fn schema(&mut self, schema: &Value<S>, is_top: bool) -> Value<S> {
        if schema.kind() != Kind::Object {
            return schema.clone();
        }
        let entries = schema.entries().map(|(key, value)| {
            let value = deeper(|| self.keyword(&key.str(), value, is_top));
            (key, value)
        });
        let written = in_latest_draft(entries.collect());
        self.has_tuple |= written.get("prefixItems").is_set();
        let reference = schema.get("$ref");
        let Some(reference) = reference.text() else { return written };
        let stays_in_place = |start| reference.starts_with(start);
        if self.keeps_references
            && !is_top
            && (reference == "#" || ["#/$defs/", "#/definitions/"].into_iter().any(stays_in_place))
        {
            return written;
        }
        let target = self.target(&reference, is_top);
        let own = written.with("$ref", Value::Absent);
        target.entries().filter(|(key, _)| own.get(&key.str()).is_absent()).chain(own.entries()).collect()
    }

    fn keyword(&mut self, key: &str, value: Value<S>, is_top: bool) -> Value<S> {
        match (key, value.kind()) {
            ("properties" | "patternProperties" | "$defs" | "definitions", Kind::Object) => {
                value.entries().map(|(name, each)| (name, self.schema(&each, false))).collect()
            }
            ("anyOf" | "oneOf" | "allOf", Kind::Array) => {
                value.items().map(|each| self.schema(&each, is_top)).collect()
            }
            ("items" | "prefixItems", Kind::Array) => {
                value.items().map(|each| self.schema(&each, false)).collect()
            }
            (
                "items"
                | "additionalItems"
                | "additionalProperties"
                | "contains"
                | "not"
                | "if"
                | "then"
                | "else",
                _,
            ) => self.schema(&value, false),
            ("$schema", _) if value.str().contains("draft-0") && !value.str().contains("draft-07") => {
                Value::Absent
            }
            _ => value,
        }
    }

    /// What a reference stands for; absent, and so anything, if that is unknown or has no end.
    fn target(&mut self, reference: &str, is_top: bool) -> Value<S> {
        let Some(pointer) = reference.strip_prefix("#/") else { return Value::Absent };
        if self.filled == MOST_FILLED || self.path.iter().any(|open| open == reference) {
            return Value::Absent;
        }
        let found =
            pointer.split('/').fold(self.root.clone(), |value, key| match (value.kind(), key.parse()) {
                (Kind::Array, Ok(index)) => value.items().nth(index).unwrap_or_default(),
                _ => value.get(&key.replace("~1", "/").replace("~0", "~")),
            });
        self.filled += 1;
        self.path.push(reference.into());
        let target = deeper(|| self.schema(&found, is_top));
        self.path.pop();
        target
    }
}

/// Respells the keywords of one schema, whose inner schemas are done.
fn in_latest_draft<S: Source>(mut schema: Value<S>) -> Value<S> {
    for (exclusive, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        schema = match schema.get(exclusive).flag() {
            Some(true) => schema.with(exclusive, schema.get(bound)).with(bound, Value::Absent),
            Some(false) => schema.with(exclusive, Value::Absent),
            None => schema,
        };
    }
    if schema.get("items").kind() == Kind::Array {
        schema = schema
            .with("prefixItems", schema.get("items"))
            .with("items", schema.get("additionalItems"))
            .with("additionalItems", Value::Absent);
    }
    let kind = schema.get("type");
    if (kind.is("array") || kind.items().any(|each| each.is("array"))) && schema.get("items").is_absent() {
        schema = schema.with("items", object! {});
    }
    if schema.get("nullable").is_true() && kind.kind() == Kind::String && !kind.is("null") {
        schema = schema.with("type", vec![kind, "null".into()]).with("nullable", Value::Absent);
    }
    schema
}

/// One object with the fields of all the schemas that this one combines.
fn flattened<S: Source>(schema: &Value<S>) -> Value<S> {
    let mut fields = IndexMap::new();
    gather_fields(schema, &mut fields);
    let properties = fields.into_iter().map(|(name, mut forms)| {
        (
            name.into(),
            if forms.len() == 1 {
                forms.remove(0)
            } else {
                object! { "anyOf": forms }
            },
        )
    });
    let required = required_by(schema);
    let choices: Vec<_> = alternatives(schema)
        .map(|each| {
            required_by(&each).into_iter().filter(|name| !required.contains(name)).collect::<Vec<_>>()
        })
        .collect();
    let mut flat = NOT_ON_TOP.into_iter().fold(schema.clone(), |flat, key| flat.with(key, Value::Absent));
    if !choices.is_empty() && choices.iter().all(|names| !names.is_empty()) {
        let choices: Vec<_> = choices.iter().map(|names| names.join(" and ")).collect();
        flat = described(&flat, &format!("Also required: {}.", choices.join("; or ")));
    }
    let required =
        (!required.is_empty()).then(|| required.into_iter().map(Value::from).collect::<Value<S>>());
    flat.with("properties", properties.collect::<Value<S>>()).with("required", required)
}

fn alternatives<S: Source>(schema: &Value<S>) -> impl Iterator<Item = Value<S>> {
    UNIONS.map(|key| schema.get(key).items().collect::<Vec<_>>()).into_iter().flatten()
}

/// Adds each form that a field has in the schema or in those that it combines.
fn gather_fields<S: Source>(schema: &Value<S>, fields: &mut IndexMap<String, Vec<Value<S>>>) {
    for (name, form) in schema.get("properties").entries() {
        let forms = fields.entry(name.str().into_owned()).or_default();
        if !forms.iter().any(|known| known.equals(&form)) {
            forms.push(form);
        }
    }
    for inner in schema.get("allOf").items().chain(alternatives(schema)) {
        deeper(|| gather_fields(&inner, fields));
    }
}

/// The fields that every input of the schema has.
fn required_by<S: Source>(schema: &Value<S>) -> Vec<String> {
    let inner = |each: Value<S>| deeper(|| required_by(&each));
    let mut names: Vec<_> = schema.get("required").items().map(|name| name.str().into_owned()).collect();
    names.extend(schema.get("allOf").items().flat_map(inner));
    for key in UNIONS {
        let common = |a: Vec<String>, b: Vec<String>| a.into_iter().filter(|name| b.contains(name)).collect();
        names.extend(schema.get(key).items().map(inner).reduce(common).unwrap_or_default());
    }
    names.into_iter().collect::<indexmap::IndexSet<_>>().into_iter().collect()
}

/// Moves the fields whose names Claude's API refuses to the description, from which the model can still give them.
fn with_plain_names<S: Source>(schema: Value<S>) -> Value<S> {
    let is_plain = |name: &Value<S>| {
        let name = name.str();
        (1..=64).contains(&name.len())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
    };
    let (plain, odd): (Vec<_>, Vec<_>) =
        schema.get("properties").entries().partition(|(name, _)| is_plain(name));
    if odd.is_empty() {
        return schema;
    }
    let (required, odd_required): (Vec<_>, Vec<_>) = schema.get("required").items().partition(is_plain);
    let more = object! {
        "properties": odd.into_iter().collect::<Value<S>>(),
        "required": (!odd_required.is_empty()).then_some(odd_required),
    };
    described(&schema, &format!("It also has these fields: {}", more.to_json().unwrap_or_default()))
        .with("properties", plain.into_iter().collect::<Value<S>>())
        .with("required", (!required.is_empty()).then_some(required))
        .with("additionalProperties", Value::Absent)
}

fn described<S: Source>(schema: &Value<S>, words: &str) -> Value<S> {
    schema.with("description", format!("{} {words}", schema.get("description").str()).trim_start().to_owned())
}
