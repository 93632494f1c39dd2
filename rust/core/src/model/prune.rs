//! Takes reasoning and tool calls out of a history, to save tokens.

use foldhash::{HashMap, HashSet};

use super::{Message, Part, PartType, Role, history};
use crate::json::{Kind, Source, Value};
use crate::schema::Rule::{ListOf, OneOf, Text};
use crate::schema::{Field, mismatch, optional, read, required};
use crate::{Error, Place, Result};

pub struct Pruning {
    /// How many messages at the end keep their reasoning; `None` for all.
    reasoning: Option<usize>,
    calls: Vec<CallRule>,
    keep_empty: bool,
}

struct CallRule {
    /// How many messages at the end are spared.
    spared: usize,
    /// `None` for every tool.
    tools: Option<HashSet<String>>,
}

impl Pruning {
    /// Reads an object with `reasoning`, `tool_calls` and `empty_messages`.
    pub fn read<S: Source>(options: &Value<S>) -> Result<Self> {
        const FIELDS: &[Field; 2] = &[
            required("reasoning", OneOf(&["none", "all", "before-last-message"])),
            required("empty_messages", OneOf(&["remove", "keep"])),
        ];
        let [reasoning, empty_messages] = read(options, FIELDS)?;
        let rules = options.get("tool_calls");
        let calls = match rules.kind() {
            Kind::String if rules.is("none") => Ok(Vec::new()),
            Kind::String => spared(&rules).map(|spared| vec![CallRule { spared, tools: None }]),
            Kind::Array => rules.items().enumerate().map(|(at, rule)| CallRule::read(&rule).at(at)).collect(),
            _ => Err(mismatch(&rules, "a string or an array of rules")),
        };
        Ok(Self {
            reasoning: spared(&reasoning).ok(),
            calls: calls.at("tool_calls")?,
            keep_empty: empty_messages.is("keep"),
        })
    }
}

fn spared<S: Source>(name: &Value<S>) -> Result<usize> {
    let count = match &*name.str() {
        "all" => Some(0),
        "before-last-message" => Some(1),
        name => {
            name.strip_prefix("before-last-").and_then(|rest| rest.strip_suffix("-messages")?.parse().ok())
        }
    };
    count.ok_or_else(|| Error::validation("expected all, before-last-message or before-last-N-messages"))
}

pub fn prune<S: Source>(input: &Value<S>, pruning: &Pruning) -> Result<Value<S>> {
    let mut messages = history(input)?;
    let end = pruning.reasoning.map_or(0, |spared| messages.len().saturating_sub(spared));
    for message in messages[..end].iter_mut().filter(|message| message.role == Role::Assistant) {
        message.parts.retain(|part| !part.is_reasoning());
    }
    for rule in &pruning.calls {
        rule.apply(&mut messages);
    }
    let is_kept = |message: &Message<S>| {
        pruning.keep_empty || !(message.parts.is_empty() || message.value.get("content").is(""))
    };
    Ok(messages.into_iter().filter(is_kept).map(Message::into_value).collect())
}

fn is_call_or_result<S>(part: &&Part<S>) -> bool {
    matches!(part.kind, PartType::Call | PartType::Result)
}

fn is_approval<S>(part: &&Part<S>) -> bool {
    matches!(part.kind, PartType::ApprovalRequest | PartType::ApprovalResponse)
}

fn parts<S>(messages: &[Message<S>]) -> impl Iterator<Item = &Part<S>> {
    messages.iter().flat_map(|message| &message.parts)
}

impl CallRule {
    fn read<S: Source>(rule: &Value<S>) -> Result<Self> {
        let [kind, tools] = read(rule, &[required("type", Text), optional("tools", ListOf(&Text))])?;
        let tools = tools.is_set().then(|| tools.items().map(|name| name.str().into_owned()).collect());
        Ok(Self { spared: spared(&kind).at("type")?, tools })
    }

    fn apply<S: Source>(&self, messages: &mut [Message<S>]) {
        let end = messages.len().saturating_sub(self.spared);
        let names: HashMap<_, _> = parts(messages)
            .filter(is_call_or_result)
            .map(|part| (part.call_id(), part.get("toolName")))
            .collect();
        let asked: HashMap<_, _> = parts(messages)
            .filter(|part| part.kind == PartType::ApprovalRequest)
            .map(|part| (part.approval_id(), part.call_id()))
            .collect();

        // What the spared messages mention stays, wherever it is.
        let approvals: HashSet<_> =
            parts(&messages[end..]).filter(is_approval).map(Part::approval_id).collect();
        let mut calls: HashSet<_> =
            parts(&messages[end..]).filter(is_call_or_result).map(Part::call_id).collect();
        calls.extend(approvals.iter().filter_map(|id| asked.get(id).cloned()));

        let is_exempt =
            |name: &Value<S>| self.tools.as_ref().is_some_and(|tools| !tools.contains(&*name.str()));
        let stays = |part: &Part<S>| {
            if is_call_or_result(&part) {
                calls.contains(&part.call_id()) || is_exempt(&part.get("toolName"))
            } else if is_approval(&part) {
                let id = part.approval_id();
                approvals.contains(&id)
                    || asked.get(&id).and_then(|call| names.get(call)).is_some_and(is_exempt)
            } else {
                true
            }
        };
        for message in &mut messages[..end] {
            let mut kept = Vec::new();
            // Reasoning goes with the parts that it led to.
            for group in message.parts.chunk_by(|a, b| a.is_reasoning() || !b.is_reasoning()) {
                let mut led_to = group.iter().filter(|part| !part.is_reasoning()).peekable();
                if led_to.peek().is_none() || led_to.any(stays) {
                    kept.extend(group.iter().filter(|part| stays(part)).cloned());
                }
            }
            message.parts = kept;
        }
    }
}
