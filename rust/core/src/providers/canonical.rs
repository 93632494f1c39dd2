//! One spelling for a stored value, whatever a database or a browser has done to its keys and numbers.
//!
//! A provider's prompt cache, and Claude's thinking, hold only while earlier messages stay the same text.

use std::ops::Range;

use crate::Result;
use crate::json::{Document, Kind, Source, Value, close_list, string, write_float, write_int};
use crate::stack::deeper;

/// The entries of an object in the order of their keys. Of two equal keys the last counts.
fn sorted_entries<S: Source>(object: &Value<S>) -> Vec<(Value<S>, Value<S>)> {
    let mut entries: Vec<_> = object.entries().collect();
    entries.reverse();
    entries.sort_by(|a, b| a.0.str().cmp(&b.0.str()));
    entries.dedup_by(|a, b| a.0.kind() == Kind::String && a.0.is(&b.0.str()));
    entries
}

/// The integer that a number is, if a browser would write it as one.
fn whole(number: f64) -> Option<i64> {
    (number.fract() == 0.0 && number.abs() < 2f64.powi(53)).then_some(number as i64)
}

/// The value with its keys sorted at every depth, and one spelling for each number.
pub fn sorted<S: Source>(value: &Value<S>) -> Value<S> {
    match value.kind() {
        Kind::Array => deeper(|| value.items().map(|item| sorted(&item)).collect()),
        Kind::Object => {
            deeper(|| sorted_entries(value).into_iter().map(|(key, value)| (key, sorted(&value))).collect())
        }
        Kind::Number => value.number().and_then(whole).map(Value::Int).unwrap_or_else(|| {
            let mut text = String::new();
            write_number(value, &mut text).map_or_else(|_| value.clone(), |()| Value::Number(text.into()))
        }),
        _ => value.clone(),
    }
}

/// The value as a string of JSON, with sorted keys and one spelling for each string and number.
pub fn json_text<S: Source>(value: &Value<S>) -> Result<Value<S>> {
    let mut writer = Writer { out: String::with_capacity(256), keys: String::new(), entries: Vec::new() };
    writer.value(value).map(|()| writer.out.into())
}

struct Writer<S> {
    out: String,
    /// The entries of the objects that are being written, innermost last, and the text of their keys.
    entries: Vec<(Range<usize>, Value<S>)>,
    keys: String,
}

impl<S: Source> Writer<S> {
    fn value(&mut self, value: &Value<S>) -> Result<()> {
        match value.kind() {
            Kind::String => string::quote(&value.str(), &mut self.out),
            Kind::Number => write_number(value, &mut self.out)?,
            Kind::Array => deeper(|| self.array(value))?,
            Kind::Object => deeper(|| self.object(value))?,
            Kind::Other => self.host_value(value)?,
            Kind::Absent | Kind::Null | Kind::Bool => value.write(&mut self.out)?,
        }
        Ok(())
    }

    fn array(&mut self, array: &Value<S>) -> Result<()> {
        self.out.push('[');
        for item in array.items() {
            self.value(&item)?;
            self.out.push(',');
        }
        close_list(']', &mut self.out);
        Ok(())
    }

    fn object(&mut self, object: &Value<S>) -> Result<()> {
        let (first, keys_start) = (self.entries.len(), self.keys.len());
        for (key, value) in object.entries() {
            let Some(key) = key.text() else {
                self.entries.truncate(first);
                return self.host_value(object);
            };
            self.entries.push((self.keys.len()..self.keys.len() + key.len(), value));
            self.keys.push_str(&key);
        }
        let keys = self.keys.as_bytes();
        // Byte by byte, since keys nearly always differ in their first.
        self.entries[first..].sort_by(|a, b| keys[a.0.clone()].iter().cmp(&keys[b.0.clone()]));
        self.out.push('{');
        for index in first..self.entries.len() {
            let key = &self.keys[self.entries[index].0.clone()];
            if self.entries.get(index + 1).is_some_and(|(next, _)| &self.keys[next.clone()] == key) {
                continue;
            }
            string::quote(key, &mut self.out);
            self.out.push(':');
            let value = std::mem::take(&mut self.entries[index].1);
            self.value(&value)?;
            self.out.push(',');
        }
        close_list('}', &mut self.out);
        self.entries.truncate(first);
        self.keys.truncate(keys_start);
        Ok(())
    }

    /// What a host's object holds shows only once it is written.
    #[cold]
    fn host_value(&mut self, value: &Value<S>) -> Result<()> {
        let json = value.to_json()?;
        self.out.push_str(&json_text(&Document::parse(&json)?.value())?.str());
        Ok(())
    }
}

/// Whether a number is written as an integer, or with a fraction as its double would be.
fn is_canonical(number: &str) -> bool {
    let digits = number.strip_prefix('-').unwrap_or(number);
    match digits.bytes().filter(|byte| !byte.is_ascii_digit()).count() {
        0 => number != "-0",
        // A double keeps any 15 digits, and only a very small one is written with an exponent.
        1 => {
            digits.contains('.')
                && digits.len() <= 16
                && !digits.ends_with('0')
                && !digits.starts_with("0.0000")
        }
        _ => false,
    }
}

/// An integer keeps every digit. Any other number is written as the double that it reads as.
fn write_number<S: Source>(value: &Value<S>, out: &mut String) -> Result<()> {
    let start = out.len();
    value.write(out)?;
    if !is_canonical(&out[start..])
        && let Some(number) = value.number().filter(|number| number.is_finite())
    {
        out.truncate(start);
        match whole(number) {
            Some(integer) => write_int(integer, out),
            // A browser and PostgreSQL both write out the digits of these.
            None if number.fract() == 0.0 => out.push_str(&number.to_string()),
            None => write_float(number, out),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fraction_that_is_kept_is_spelt_as_its_double() {
        let mut kept = 0;
        for seed in 1..20_000u64 {
            let digits = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15).to_string();
            let (whole, zeros, fraction) = (seed % 13, seed % 7, seed % 17 + 1);
            let whole = if whole == 0 { "0" } else { &digits[..whole as usize] };
            let tail = &digits[digits.len().saturating_sub(fraction as usize)..];
            let number = format!("-{whole}.{}{tail}", "0".repeat(zeros as usize));
            if is_canonical(&number) {
                kept += 1;
                assert_eq!(serde_json::Value::from(number.parse::<f64>().unwrap()).to_string(), number);
            }
        }
        assert!(kept > 1000);
    }

    #[test]
    fn keys_are_sorted_at_every_depth_and_the_last_of_two_counts() {
        let document =
            Document::parse(r#"{"b":{"z":1.50,"\u0061":[{"y":1e2,"x":-0}]},"a":1,"a":{"k":2}}"#).unwrap();
        assert_eq!(
            json_text(&document.value()).unwrap().str(),
            r#"{"a":{"k":2},"b":{"a":[{"x":0,"y":100}],"z":1.5}}"#
        );
    }
}
