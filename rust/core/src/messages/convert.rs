//! UI messages to model messages.

use super::convert_tool::ToolPart;
use super::late_results::LateResults;
use super::{Noted, WRAPPED_CUSTOM, each_part, ui_messages, url_scheme};
use crate::json::{Kind, Source, Value};
use crate::schema::message::{
    CUSTOM, FILENAME, GENERATED_FILE, MEDIA_TYPE, PARTS, PROVIDER_METADATA, PROVIDER_REFERENCE, ROLE, TEXT,
    is_tool,
};
use crate::schema::{Rule, mismatch, optional, read, tag};
use crate::{Error, Place, Result, object};

/// What the application decides in a conversion. The defaults are those of one with no hooks.
pub trait Hooks<S> {
    /// Whether the application has a tool of this name.
    fn knows_tool(&self, _name: &str) -> bool {
        false
    }

    /// What the model is to see of a tool's output; `None` for the output itself.
    fn tool_output(&mut self, _name: &str, _part: &Value<S>) -> Result<Option<Value<S>>> {
        Ok(None)
    }

    /// What the model is to see of a data part; `None` for nothing.
    fn data_part(&mut self, _part: &Value<S>) -> Result<Option<Value<S>>> {
        Ok(None)
    }
}

pub struct NoHooks;

impl<S> Hooks<S> for NoHooks {}

pub fn convert<S: Source>(
    input: &Value<S>,
    ignore_incomplete_tool_calls: bool,
    hooks: &mut dyn Hooks<S>,
) -> Result<Noted<S>> {
    let messages = ui_messages(input)?;
    let last_user = messages.iter().rposition(|message| message.get("role").is("user")).unwrap_or(0);
    let mut converter = Converter {
        hooks,
        ignore_incomplete_tool_calls,
        superseded: false,
        has_raw_input: false,
        output: Vec::with_capacity(messages.len() * 2),
        content: Vec::new(),
        results: Vec::new(),
        late: LateResults::default(),
    };
    for (index, message) in messages.iter().enumerate() {
        converter.superseded = index < last_user;
        converter.message(message).at(index).at("messages")?;
    }
    Ok(Noted { value: converter.output.into(), has_raw_input: converter.has_raw_input })
}

struct Converter<'h, S> {
    hooks: &'h mut dyn Hooks<S>,
    ignore_incomplete_tool_calls: bool,
    /// The user has spoken since this message, so its open approval requests will never be answered.
    superseded: bool,
    has_raw_input: bool,
    output: Vec<Value<S>>,
    /// The content of the message being built.
    content: Vec<Value<S>>,
    /// The content of the tool message that will follow it.
    results: Vec<Value<S>>,
    late: LateResults<S>,
}

impl<S: Source> Converter<'_, S> {
    fn message(&mut self, message: &Value<S>) -> Result<()> {
        let [role, parts] = read(message, &[ROLE, PARTS])?;
        if role.is("assistant") {
            let mut index = 0;
            each_part(&parts, |part| {
                index += 1;
                self.assistant_part(&part, || !parts.items().skip(index).any(|later| ends_step(&later)))
            })?;
            self.end_step(true)?;
        } else if role.is("user") {
            self.user_message(&parts)?;
        } else {
            self.output.push(system_message(&parts)?);
        }
        Ok(())
    }

    fn user_message(&mut self, parts: &Value<S>) -> Result<()> {
        each_part(parts, |part| self.shared_part(&tag(&part, "type")?.str(), &part))?;
        self.output.push(object! { "role": "user", "content": self.content.drain(..).collect::<Value<S>>() });
        Ok(())
    }

    /// The parts that users and assistants both have. Any other is passed over.
    fn shared_part(&mut self, kind: &str, part: &Value<S>) -> Result<()> {
        match kind {
            "text" => self.content.push(text_part("text", part)?),
            "file" => self.content.push(file_part(part)?),
            _ if kind.starts_with("data-") => {
                if let Some(converted) = self.hooks.data_part(part)? {
                    let kind = converted.get("type");
                    if !(kind.is("file") || kind.is("text") && converted.get("text").kind() == Kind::String) {
                        return Err(mismatch(
                            &converted,
                            "convert_data_part to return a text part with a string `text`, a file part or None",
                        ));
                    }
                    self.content.push(converted);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn assistant_part(&mut self, part: &Value<S>, is_in_last_step: impl Fn() -> bool) -> Result<()> {
        let kind = tag(part, "type")?;
        match &*kind.str() {
            "step-start" => {
                self.end_step(false)?;
                self.late.begin_step(part)?;
            }
            "reasoning" => self.content.push(text_part("reasoning", part)?),
            "reasoning-file" => {
                let [media_type, url, options] = read(part, GENERATED_FILE)?;
                self.content.push(object! {
                    "type": "reasoning-file", "data": url_data(url)?, "mediaType": media_type, "providerOptions": options,
                });
            }
            "custom" => self.content.push(custom_part(part)?),
            WRAPPED_CUSTOM => self.content.push(custom_part(&part.get("data")).at("data")?),
            "steering-message" => {
                let [parts] = read(part, &[PARTS])?;
                self.end_step(false)?;
                self.user_message(&parts)?;
            }
            kind if is_tool(kind) => {
                let tool = ToolPart::read(kind, part)?;
                self.has_raw_input |= tool.has_raw_input();
                let dropped = (self.superseded && tool.awaits_approval())
                    || (self.ignore_incomplete_tool_calls && !tool.is_complete());
                if !dropped {
                    let acknowledgement = self.late.acknowledge(&tool, is_in_last_step);
                    tool.convert(self.hooks, acknowledgement, &mut self.content, &mut self.results)?;
                }
            }
            kind => self.shared_part(kind, part)?,
        }
        Ok(())
    }

    fn end_step(&mut self, is_last: bool) -> Result<()> {
        for part in self.late.end_step(is_last) {
            self.results.extend(ToolPart::read(&part.get("type").str(), &part)?.own_result(self.hooks)?);
        }
        for (role, content) in [("assistant", &mut self.content), ("tool", &mut self.results)] {
            if !content.is_empty() {
                self.output
                    .push(object! { "role": role, "content": content.drain(..).collect::<Value<S>>() });
            }
        }
        Ok(())
    }
}

fn custom_part<S: Source>(part: &Value<S>) -> Result<Value<S>> {
    let [kind, options] = read(part, CUSTOM)?;
    Ok(object! { "type": "custom", "kind": kind, "providerOptions": options })
}

fn ends_step<S: Source>(part: &Value<S>) -> bool {
    matches!(&*part.get("type").str(), "step-start" | "steering-message")
}

fn system_message<S: Source>(parts: &Value<S>) -> Result<Value<S>> {
    let (mut texts, mut options) = (Vec::new(), indexmap::IndexMap::new());
    each_part(parts, |part| {
        if tag(&part, "type")?.is("text") {
            let [text, metadata] = read(&part, &[TEXT, PROVIDER_METADATA])?;
            options.extend(metadata.entries().map(|entry| (entry.0.str().into_owned(), entry)));
            texts.push(text);
        }
        Ok(())
    })?;
    let content = match &texts[..] {
        [only] => only.clone(),
        _ => texts.iter().map(Value::str).collect::<String>().into(),
    };
    let options = (!options.is_empty()).then(|| options.into_values().collect::<Value<S>>());
    Ok(object! { "role": "system", "content": content, "providerOptions": options })
}

fn text_part<S: Source>(kind: &'static str, part: &Value<S>) -> Result<Value<S>> {
    let [text, options] = read(part, &[TEXT, PROVIDER_METADATA])?;
    Ok(object! { "type": kind, "text": text, "providerOptions": options })
}

fn file_part<S: Source>(part: &Value<S>) -> Result<Value<S>> {
    let [media_type, filename, url, reference, options] = read(
        part,
        &[MEDIA_TYPE, FILENAME, optional("url", Rule::Text), PROVIDER_REFERENCE, PROVIDER_METADATA],
    )?;
    let data = if reference.is_set() {
        object! { "type": "reference", "reference": reference }
    } else {
        url_data(url)?
    };
    Ok(
        object! { "type": "file", "mediaType": media_type, "filename": filename, "data": data, "providerOptions": options },
    )
}

fn url_data<S: Source>(url: Value<S>) -> Result<Value<S>> {
    if url_scheme(&url.str()).is_none() {
        return Err(
            Error::validation("expected an absolute URL, such as `https://…` or `data:…;base64,…`").at("url")
        );
    }
    Ok(object! { "type": "url", "url": url })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::json::Document;

    fn converted(messages: serde_json::Value, ignore_incomplete: bool) -> serde_json::Value {
        let text = messages.to_string();
        let document = Document::parse(&text).unwrap();
        let result = convert(&document.value(), ignore_incomplete, &mut NoHooks)
            .and_then(|noted| noted.value.to_json());
        result.map_or_else(|error| json!(error.path()), |json| serde_json::from_str(&json).unwrap())
    }

    #[test]
    fn each_step_is_an_assistant_message_and_its_results() {
        let call = json!({"type": "tool-f", "toolCallId": "c", "state": "output-available", "input": {}, "output": "x"});
        let parts = json!([call, {"type": "step-start"}, {"type": "from-the-future"}, {"type": "text", "text": "hi"}]);
        let result = json!({"type": "tool-result", "toolCallId": "c", "toolName": "f", "output": {"type": "text", "value": "x"}});
        assert_eq!(
            converted(json!([{"role": "assistant", "parts": parts}]), false),
            json!([
                {"role": "assistant", "content": [{"type": "tool-call", "toolCallId": "c", "toolName": "f", "input": {}}]},
                {"role": "tool", "content": [result]},
                {"role": "assistant", "content": [{"type": "text", "text": "hi"}]},
            ])
        );
    }

    #[test]
    fn an_open_approval_goes_once_the_user_has_moved_on() {
        let asked = json!({"role": "assistant", "parts": [
            {"type": "tool-f", "toolCallId": "c", "state": "approval-requested", "input": {}, "approval": {"id": "a"}},
        ]});
        assert_eq!(converted(json!([asked]), false)[0]["content"][1]["type"], "tool-approval-request");
        assert_eq!(converted(json!([asked]), true), json!([]));
        assert_eq!(
            converted(json!([asked, {"role": "user", "parts": []}]), false),
            json!([{"role": "user", "content": []}])
        );
    }

    #[test]
    fn a_url_needs_a_scheme() {
        for url in ["/a.png", "aGk=", "a/b:c", "1x:y"] {
            let message = json!({"role": "user", "parts": [{"type": "file", "mediaType": "x", "url": url}]});
            assert_eq!(converted(json!([message]), false), "messages[0].parts[0].url");
        }
    }
}
