//! How the families of models differ in what they take, as the rows of one table.

use crate::{Error, Result};

/// The form that a call's id must have in Chat Completions.
#[derive(Clone, Copy, PartialEq)]
pub enum IdForm {
    /// Any text. The family's own ids are long, or mean something to it.
    Any,
    /// Up to 40 letters, digits, `_` and `-`.
    Word,
    /// Up to 40 bytes.
    Short,
    /// Nine letters and digits.
    Nine,
}

/// What one family of models takes.
pub struct Dialect {
    pub name: &'static str,
    /// How a word of a model's name starts, if the model is of this dialect.
    families: &'static [&'static str],
    /// A word that marks a model as one that other servers host, so that this row does not hold.
    unless: Option<&'static str>,
    pub(super) ids: IdForm,
    /// One system message comes first, and then the user and the assistant take turns.
    pub(super) alternates: bool,
    /// The user speaks before the assistant does.
    pub(super) opens_with_user: bool,
    /// The user may not speak straight after a tool's result.
    pub(super) replies_to_tools: bool,
    /// Every earlier reply has `reasoning_content`; this where there was no reasoning.
    pub(super) no_reasoning: Option<&'static str>,
    /// Parts may have `cache_control`.
    pub(super) cache_control: bool,
    /// Parts may have `prompt_cache_breakpoint`.
    pub(super) cache_breakpoints: bool,
    /// The first call of each step has a thought signature.
    pub(super) signs_calls: bool,
}

/// For a server that is not known: what nearly all of them take.
const PLAIN: Dialect = Dialect {
    name: "plain",
    families: &[],
    unless: None,
    ids: IdForm::Short,
    alternates: true,
    opens_with_user: true,
    replies_to_tools: false,
    no_reasoning: None,
    cache_control: true,
    cache_breakpoints: true,
    signs_calls: false,
};
const UNMARKED: Dialect = Dialect { cache_control: false, cache_breakpoints: false, ..PLAIN };
const ANY_ORDER: Dialect = Dialect { alternates: false, opens_with_user: false, ..UNMARKED };
const GEMINI: Dialect = Dialect { ids: IdForm::Any, cache_control: true, signs_calls: true, ..UNMARKED };

/// The first row that a word of the name belongs to counts, so `gpt-oss` is not OpenAI's.
#[rustfmt::skip]
const DIALECTS: &[Dialect] = &[
    PLAIN,
    Dialect { name: "open-weights", families: &["gpt-oss", "gemma", "glm", "minimax", "nemotron", "phi-", "phi3", "phi4"], ..UNMARKED },
    Dialect { name: "openai", families: &["gpt", "chatgpt", "codex", "o1", "o3", "o4"], cache_breakpoints: true, ..ANY_ORDER },
    Dialect { name: "xai", families: &["grok"], ..ANY_ORDER },
    Dialect { name: "claude", families: &["claude"], ids: IdForm::Word, cache_control: true, ..UNMARKED },
    Dialect { name: "gemini", families: &["gemini"], ..GEMINI },
    Dialect { name: "vertex", ..GEMINI },
    Dialect {
        name: "deepseek", families: &["deepseek"], unless: Some("distill"),
        no_reasoning: Some(""), opens_with_user: false, ..UNMARKED
    },
    Dialect {
        name: "kimi", families: &["kimi", "moonshot"], unless: Some("instruct"),
        no_reasoning: Some(" "), ids: IdForm::Any, ..ANY_ORDER
    },
    Dialect {
        name: "mistral",
        families: &["mistral", "mixtral", "ministral", "magistral", "codestral", "devstral", "pixtral", "voxtral", "mathstral"],
        ids: IdForm::Nine, replies_to_tools: true, ..UNMARKED
    },
    Dialect { name: "llama", families: &["llama"], ..UNMARKED },
    Dialect { name: "nova", families: &["nova-"], ..UNMARKED },
    Dialect { name: "qwen", families: &["qwen", "qwq"], cache_control: true, ..UNMARKED },
];

impl Dialect {
    pub fn named(name: &str) -> Result<&'static Self> {
        DIALECTS.iter().find(|row| row.name == name).ok_or_else(|| {
            let names: Vec<_> = DIALECTS.iter().map(|row| row.name).collect();
            Error::validation(format!("expected one of {}", names.join(", ")))
        })
    }

    /// The row of the first family whose name starts a word of `model`, which is in lower case.
    pub(super) fn of_model(model: &str) -> &'static Self {
        let starts =
            model.match_indices(|c: char| !c.is_ascii_alphanumeric()).map(|(at, mark)| at + mark.len());
        let row = |start: usize| {
            DIALECTS.iter().find(|row| {
                row.families.iter().any(|family| model[start..].starts_with(family))
                    && row.unless.is_none_or(|word| !model.contains(word))
            })
        };
        [0].into_iter().chain(starts).find_map(row).unwrap_or(&DIALECTS[0])
    }

    pub(super) fn is_plain(&self) -> bool {
        self.name == PLAIN.name
    }

    /// Whether all its models are one maker's, and so can read each other's seals.
    pub(super) fn is_one_family(&self) -> bool {
        !matches!(self.name, "plain" | "open-weights")
    }
}
