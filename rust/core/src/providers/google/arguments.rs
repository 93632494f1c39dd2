//! A call's input from `partialArgs`, each of which gives the value at one JSON path.

use indexmap::IndexMap;

use crate::chunk::Fields;
use crate::json::{Kind, Value, close_list, string};
use crate::limits::PAYLOAD_DEPTH;
use crate::providers::out::body;
use crate::stack::deeper;
use crate::{Error, Result};

/// One step of a JSON path.
#[derive(Clone, PartialEq, Eq, Hash)]
enum PathSegment {
    Key(String),
    Index(usize),
}

/// A value of the input, as far as it has come.
enum Argument {
    /// The JSON of a number, a flag or null.
    Scalar(String),
    /// The body of a JSON string.
    Text(String),
    Container {
        is_array: bool,
        children: IndexMap<PathSegment, Argument>,
    },
}

/// The input so far, and how far it has been shown as JSON text.
pub struct Arguments {
    root: Argument,
    /// The path of the last value that was shown.
    shown: Vec<PathSegment>,
    in_string: bool,
    /// A value came for a container that the text had closed, so only the whole input will be right.
    is_out_of_order: bool,
}

impl Argument {
    fn container(is_array: bool) -> Self {
        Self::Container { is_array, children: IndexMap::new() }
    }

    fn write(&self, out: &mut String) {
        match self {
            Self::Scalar(json) => out.push_str(json),
            Self::Text(body) => out.extend(["\"", body, "\""]),
            Self::Container { is_array, children } => {
                out.push(if *is_array { '[' } else { '{' });
                for (segment, child) in children {
                    segment.write_key(out);
                    deeper(|| child.write(out));
                    out.push(',');
                }
                close_list(if *is_array { ']' } else { '}' }, out);
            }
        }
    }
}

impl PathSegment {
    fn is_index(&self) -> bool {
        matches!(self, Self::Index(_))
    }

    fn write_key(&self, out: &mut String) {
        if let Self::Key(key) = self {
            string::quote(key, out);
            out.push(':');
        }
    }
}

/// Reads a path such as `$.stops[0].name` or `$['a.b']`.
fn segments(path: &str) -> Option<Vec<PathSegment>> {
    let (mut rest, mut segments) = (path.strip_prefix('$')?, Vec::new());
    while !rest.is_empty() && segments.len() < PAYLOAD_DEPTH {
        let (segment, after) = if let Some(name) = rest.strip_prefix('.') {
            let (key, after) = name.split_at(name.find(['.', '[']).unwrap_or(name.len()));
            (PathSegment::Key(key.into()), after)
        } else if let Some((quoted, end)) =
            rest.strip_prefix("['").zip(Some("']")).or(rest.strip_prefix("[\"").zip(Some("\"]")))
        {
            quoted.split_once(end).map(|(key, after)| (PathSegment::Key(key.into()), after))?
        } else {
            let (index, after) = rest.strip_prefix('[')?.split_once(']')?;
            (PathSegment::Index(index.parse().ok()?), after)
        };
        segments.push(segment);
        rest = after;
    }
    rest.is_empty().then_some(segments)
}

impl Default for Arguments {
    fn default() -> Self {
        Self { root: Argument::container(false), shown: Vec::new(), in_string: false, is_out_of_order: false }
    }
}

impl Arguments {
    /// Adds one of `partialArgs`, and appends to `delta` the JSON text that it adds.
    pub fn add(&mut self, piece: &Fields<'_>, delta: &mut String) -> Result<()> {
        let (path, text) = (piece.get("jsonPath"), piece.get("stringValue"));
        let (path, scalar) = (path.str(), piece.get("numberValue").or(piece.get("boolValue")));
        // An entry with no value ends a container, and is all that comes of an empty one.
        let (path, value) = match path.strip_suffix("[]") {
            _ if text.kind() == Kind::String => (&*path, Argument::Text(body(&text).into())),
            _ if scalar.is_set() || !piece.get("nullValue").is_absent() => {
                (&*path, Argument::Scalar(scalar.or(Value::Null).to_json()?))
            }
            _ if piece.get("willContinue").is_true() => return Ok(()),
            Some(path) => (path, Argument::container(true)),
            None => (path.strip_suffix("{}").unwrap_or(&path), Argument::container(false)),
        };
        let unreadable = || Error::protocol("the provider sent a tool's input at a path that cannot be read");
        let path = segments(path).ok_or_else(unreadable)?;
        let shared = path.iter().zip(&self.shown).take_while(|(a, b)| a == b).count();
        let (mut node, mut existing) = (&mut self.root, 0);
        for (depth, segment) in path.iter().enumerate() {
            let Argument::Container { is_array, children } = node else { return Err(unreadable()) };
            if *is_array != segment.is_index() {
                return Err(unreadable());
            }
            existing += usize::from(children.contains_key(segment));
            let is_array = path.get(depth + 1).is_some_and(PathSegment::is_index);
            node = children.entry(segment.clone()).or_insert_with(|| Argument::container(is_array));
        }
        match (node, value) {
            (_, Argument::Container { .. }) if existing == path.len() => {}
            (Argument::Text(earlier), Argument::Text(more)) => {
                earlier.push_str(&more);
                self.is_out_of_order |= path != self.shown;
                delta.push_str(if self.is_out_of_order { "" } else { &more });
            }
            (_, _) if path.is_empty() => return Err(unreadable()),
            (node, value) => {
                self.is_out_of_order |=
                    existing > shared || existing == path.len() || shared == self.shown.len().max(1);
                if !self.is_out_of_order {
                    close(&self.shown, self.in_string, shared + 1, delta);
                    open(&path[shared..], self.shown.is_empty(), delta);
                    value.write(delta);
                    self.in_string = matches!(value, Argument::Text(_));
                    delta.truncate(delta.len() - usize::from(self.in_string));
                    self.shown = path;
                }
                *node = value;
            }
        }
        Ok(())
    }

    /// The whole input as JSON.
    pub fn finish(&self) -> String {
        let mut json = String::new();
        self.root.write(&mut json);
        json
    }
}

/// Ends the last value, and the containers on its path from this depth on.
fn close(path: &[PathSegment], in_string: bool, depth: usize, out: &mut String) {
    out.extend(in_string.then_some('"'));
    out.extend(path.iter().skip(depth).rev().map(|segment| if segment.is_index() { ']' } else { '}' }));
}

/// Writes all that comes before a value at this path, which starts in an open container.
fn open(path: &[PathSegment], is_first: bool, out: &mut String) {
    for (depth, segment) in path.iter().enumerate() {
        out.push(match segment {
            _ if depth == 0 && !is_first => ',',
            PathSegment::Index(_) => '[',
            PathSegment::Key(_) => '{',
        });
        segment.write_key(out);
    }
}
