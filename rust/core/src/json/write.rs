//! Writes values as JSON text.

use super::{Source, Value, string};
use crate::{Place, Result};

impl<S: Source> Value<S> {
    /// Appends the value as JSON, on one line.
    #[inline(always)]
    pub fn write(&self, out: &mut String) -> Result<()> {
        match self {
            Self::Source(source) => return source.write(out),
            Self::Static(text) => string::quote(text, out),
            _ => return self.write_built(out),
        }
        Ok(())
    }

    fn write_built(&self, out: &mut String) -> Result<()> {
        match self {
            Self::Source(_) | Self::Static(_) => self.write(out)?,
            Self::Absent | Self::Null => out.push_str("null"),
            Self::Bool(flag) => out.push_str(if *flag { "true" } else { "false" }),
            Self::Int(number) => write_int(*number, out),
            Self::Number(text) => out.push_str(text),
            Self::Text(text) => string::quote(text, out),
            Self::Array(items) => {
                out.push('[');
                for (index, item) in items.iter().enumerate() {
                    item.write(out).at(index)?;
                    out.push(',');
                }
                close_list(']', out);
            }
            Self::Record(record) => {
                out.push('{');
                for (key, value) in record.entries() {
                    out.push_str(key.json);
                    value.write(out).at(key.name)?;
                    out.push(',');
                }
                close_list('}', out);
            }
            Self::Object(entries) => {
                out.push('{');
                for (key, value) in entries.iter().filter(|(_, value)| !value.is_absent()) {
                    key.write(out)?;
                    out.push(':');
                    value.write(out).map_err(|error| error.at(&*key.str()))?;
                    out.push(',');
                }
                close_list('}', out);
            }
        }
        Ok(())
    }

    pub fn to_json(&self) -> Result<String> {
        let mut out = String::new();
        self.write(&mut out)?;
        Ok(out)
    }
}

/// Ends an object or array whose members were each written with a comma after them.
#[inline]
pub fn close_list(closer: char, out: &mut String) {
    if out.ends_with(',') {
        out.pop();
    }
    out.push(closer);
}

pub fn write_int(number: impl itoa::Integer, out: &mut String) {
    out.push_str(itoa::Buffer::new().format(number));
}

/// The shortest text that reads back as the same double; `null` for NaN and the infinities.
pub fn write_float(number: f64, out: &mut String) {
    let mut digits = zmij::Buffer::new();
    out.push_str(if number.is_finite() { digits.format_finite(number) } else { "null" });
}
