//! The parts, tool invocations and attachments of AI SDK 4, as current parts.

use super::{content_url, url_scheme};
use crate::json::{Source, Value};
use crate::schema::Rule::{Array, Count, OneOf, Payload, Text};
use crate::schema::message::{PROVIDER_METADATA, TEXT, TITLE, TOOL_CALL_ID, TOOL_NAME, URL};
use crate::schema::{Field, optional, read, required, tag};
use crate::{Error, Place, Result, object};

/// Three of the old types are also current ones, if a tool is named `invocation`; their keys tell them apart.
#[inline]
pub(super) fn is_old_part<S: Source>(part: &Value<S>) -> bool {
    // `type` nearly always comes first, and `get` would read on to the last key. An `Err` ends the search.
    let verdict = part.each_entry(
        #[inline(always)]
        |key, kind| if key == "type" { Err(is_old_kind(&kind.str(), part)) } else { Ok(()) },
    );
    verdict == Err(true)
}

#[inline(always)]
fn is_old_kind<S: Source>(kind: &str, part: &Value<S>) -> bool {
    let has = |key| part.get(key).is_set();
    match kind {
        "tool-invocation" => has("toolInvocation") && !has("toolCallId"),
        "reasoning" => !has("text") && (has("reasoning") || has("details")),
        "file" => !has("url") && !has("mediaType") && (has("mimeType") || has("data")),
        "source" => has("source"),
        _ => false,
    }
}

/// Appends what an old part becomes. Keys that AI SDK 4 did not know stay on it.
pub(super) fn upgrade_part<S: Source>(part: &Value<S>, parts: &mut Vec<Value<S>>) -> Result<()> {
    let (old_keys, upgraded): (&[&str], _) = match &*part.get("type").str() {
        "tool-invocation" => {
            (&["toolInvocation"], vec![invocation(&part.get("toolInvocation")).at("toolInvocation")?])
        }
        "reasoning" => (&["reasoning", "details"], reasoning(part)?),
        "file" => (&["mimeType", "data"], vec![file(part)?]),
        _ => (&["source"], vec![source(&part.get("source")).at("source")?]),
    };
    parts.extend(upgraded.iter().map(|new| {
        let stays = |key: &str| !old_keys.contains(&key) && new.get(key).is_absent();
        new.entries().chain(part.entries().filter(|(key, _)| stays(&key.str()))).collect::<Value<S>>()
    }));
    Ok(())
}

pub(super) fn step_of<S: Source>(invocation: &Value<S>) -> u64 {
    invocation.get("step").number().unwrap_or_default() as u64
}

const INVOCATION: &[Field; 6] = &[
    TOOL_CALL_ID,
    TOOL_NAME,
    optional("state", OneOf(&["partial-call", "call", "result"])),
    optional("step", Count),
    optional("args", Payload),
    optional("result", Payload),
];

pub(super) fn invocation<S: Source>(invocation: &Value<S>) -> Result<Value<S>> {
    let [id, name, state, _, input, result] = read(invocation, INVOCATION)?;
    let (state, output) = match &*state.str() {
        "partial-call" => ("input-streaming", Value::Absent),
        "call" => ("input-available", Value::Absent),
        "" if result.is_absent() => ("input-available", Value::Absent),
        // JSON has no key for the result of a tool that returned `undefined`.
        _ => ("output-available", result.or(Value::Null)),
    };
    let input = if input.is_absent() && state != "input-streaming" {
        object! {}
    } else {
        input
    };
    Ok(object! {
        "type": format!("tool-{}", name.str()), "toolCallId": id, "state": state, "input": input, "output": output,
    })
}

/// One part for each detail, since each has its own signature.
fn reasoning<S: Source>(part: &Value<S>) -> Result<Vec<Value<S>>> {
    let [summary, details] = read(part, &[optional("reasoning", Text), optional("details", Array)])?;
    let parts = details.items().enumerate().map(|(index, old)| detail(&old).at(index).at("details"));
    let mut parts = parts.collect::<Result<Vec<_>>>()?;
    let details_lack_text = parts.iter().all(|part| part.get("text").is(""));
    if parts.is_empty() || (details_lack_text && !summary.str().is_empty()) {
        parts.insert(0, object! { "type": "reasoning", "text": summary.or("") });
    }
    Ok(parts)
}

fn detail<S: Source>(detail: &Value<S>) -> Result<Value<S>> {
    let (text, anthropic) = if tag(detail, "type")?.is("redacted") {
        let [data] = read(detail, &[required("data", Text)])?;
        ("".into(), Some(object! { "redactedData": data }))
    } else {
        let [text, signature] = read(detail, &[TEXT, optional("signature", Text)])?;
        (text, signature.is_set().then(|| object! { "signature": signature }))
    };
    let metadata = anthropic.map(|anthropic| object! { "anthropic": anthropic });
    Ok(object! { "type": "reasoning", "text": text, "providerMetadata": metadata })
}

fn file<S: Source>(part: &Value<S>) -> Result<Value<S>> {
    let [media_type, data] = read(part, &[required("mimeType", Text), required("data", Text)])?;
    Ok(object! { "type": "file", "mediaType": &media_type, "url": content_url(&data, &media_type) })
}

fn source<S: Source>(source: &Value<S>) -> Result<Value<S>> {
    let [id, url, title, metadata] = read(source, &[required("id", Text), URL, TITLE, PROVIDER_METADATA])?;
    Ok(
        object! { "type": "source-url", "sourceId": id, "url": url, "title": title, "providerMetadata": metadata },
    )
}

pub(super) fn attachment<S: Source>(attachment: &Value<S>) -> Result<Value<S>> {
    let [url, media_type, name] =
        read(attachment, &[URL, optional("contentType", Text), optional("name", Text)])?;
    let media_type = media_type.or(attachment.get("mediaType").or(attachment.get("mimeType")));
    let name = name.or(attachment.get("filename").or(Value::Absent));
    let text = url.str();
    if url_scheme(&text).is_none() {
        return Err(Error::validation("expected an absolute URL, such as `https://…` or `data:…`").at("url"));
    }
    // A browser gives an empty type for a file that it does not know.
    let media_type = match text.strip_prefix("data:").and_then(|rest| rest.split([';', ',']).next()) {
        _ if !media_type.str().is_empty() => media_type,
        Some(declared) if !declared.is_empty() => Value::string(declared),
        _ => "application/octet-stream".into(),
    };
    Ok(object! { "type": "file", "mediaType": media_type, "filename": name, "url": &url })
}
