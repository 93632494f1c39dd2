//! The body of a JSON string: what lies between its quotes, with the escapes still in it.
//!
//! Deltas are kept in this form. Joining two bodies joins a surrogate pair that was split between them.

use std::borrow::Cow;

use super::specials;

/// What a body holds besides plain characters.
#[derive(Clone, Copy, Default)]
pub(crate) struct Escapes {
    pub any: bool,
    pub lone_surrogate: bool,
}

const NOT_HEX: u32 = 0x1_0000;
const HEX: [u32; 256] = {
    let mut table = [NOT_HEX; 256];
    let mut byte = 0;
    while byte < 128 {
        if let Some(digit) = (byte as u8 as char).to_digit(16) {
            table[byte] = digit;
        }
        byte += 1;
    }
    table
};

/// The code unit of the `\uXXXX` that starts at `at`.
#[inline(always)]
fn code_unit(bytes: &[u8], at: usize) -> Option<u32> {
    let [b'\\', b'u', digits @ ..] = bytes.get(at..)?.first_chunk::<6>()? else { return None };
    let [a, b, c, d] = digits.map(|digit| HEX[digit as usize]);
    let unit = a << 12 | b << 8 | c << 4 | d;
    (unit < NOT_HEX).then_some(unit)
}

/// Reads the `\u` escape at `at`: its character (`None` for half a pair) and its length.
#[inline(always)]
fn unicode_escape(bytes: &[u8], at: usize) -> Option<(Option<char>, usize)> {
    let unit = code_unit(bytes, at)?;
    if let 0xd800..0xdc00 = unit
        && let Some(low @ 0xdc00..0xe000) = code_unit(bytes, at + 6)
    {
        return Some((char::from_u32(0x1_0000 + ((unit - 0xd800) << 10) + (low - 0xdc00)), 12));
    }
    Some((char::from_u32(unit), 6))
}

/// Checks the body that starts at `at`, and finds its closing quote.
#[inline(always)]
pub(crate) fn scan(bytes: &[u8], at: usize) -> Option<(usize, Escapes)> {
    scan_with(bytes, at, specials::next)
}

/// [`scan`], with another way to find the next special byte.
#[inline(always)]
pub(super) fn scan_with(
    bytes: &[u8],
    at: usize,
    next_special: impl Fn(&[u8], usize) -> usize,
) -> Option<(usize, Escapes)> {
    let at = next_special(bytes, at);
    match bytes.get(at) {
        Some(b'"') => Some((at, Escapes::default())),
        _ => scan_escaped(bytes, at, next_special),
    }
}

#[inline(never)]
fn scan_escaped(
    bytes: &[u8],
    mut at: usize,
    next_special: impl Fn(&[u8], usize) -> usize,
) -> Option<(usize, Escapes)> {
    let mut escapes = Escapes { any: true, lone_surrogate: false };
    loop {
        match bytes.get(at)? {
            b'"' => return Some((at, escapes)),
            b'\\' => match bytes.get(at + 1)? {
                b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't' => at = next_special(bytes, at + 2),
                _ => {
                    let (character, length) = unicode_escape(bytes, at)?;
                    escapes.lone_surrogate |= character.is_none();
                    at += length;
                }
            },
            0..0x20 => return None,
            _ => at = next_special(bytes, at),
        }
    }
}

/// The text of a checked body. Half a surrogate pair becomes U+FFFD.
pub fn unescape(body: &str) -> Cow<'_, str> {
    if specials::next(body.as_bytes(), 0) == body.len() {
        return Cow::Borrowed(body);
    }
    let mut text = String::with_capacity(body.len());
    unescape_into(body, &mut text);
    Cow::Owned(text)
}

pub fn unescape_into(body: &str, text: &mut String) {
    let (bytes, mut at) = (body.as_bytes(), 0);
    while at < bytes.len() {
        if bytes[at] != b'\\' {
            let end = specials::next(bytes, at + 1);
            text.push_str(&body[at..end]);
            at = end;
            continue;
        }
        let (character, length) = match bytes.get(at + 1) {
            Some(b'b') => (Some('\x08'), 2),
            Some(b'f') => (Some('\x0c'), 2),
            Some(b'n') => (Some('\n'), 2),
            Some(b'r') => (Some('\r'), 2),
            Some(b't') => (Some('\t'), 2),
            Some(&literal @ (b'"' | b'\\' | b'/')) => (Some(char::from(literal)), 2),
            _ => unicode_escape(bytes, at).unwrap_or((None, 1)),
        };
        text.push(character.unwrap_or(char::REPLACEMENT_CHARACTER));
        at += length;
    }
}

/// Appends `text` as a body.
#[inline(always)]
pub fn escape(text: &str, out: &mut String) {
    if is_short_and_plain(text.as_bytes()) { out.push_str(text) } else { escape_any(text, out) }
}

/// `text` as a body, which for most tokens is the text itself.
#[inline(always)]
pub fn escaped(text: &str) -> Cow<'_, str> {
    if is_short_and_plain(text.as_bytes()) || specials::next(text.as_bytes(), 0) == text.len() {
        return Cow::Borrowed(text);
    }
    let mut body = String::with_capacity(text.len() + text.len() / 8 + 8);
    escape_any(text, &mut body);
    Cow::Owned(body)
}

fn escape_any(text: &str, out: &mut String) {
    let (bytes, mut from) = (text.as_bytes(), 0);
    loop {
        let at = specials::next(bytes, from);
        out.push_str(&text[from..at]);
        match bytes.get(at) {
            None => return,
            Some(b'"') => out.push_str("\\\""),
            Some(b'\\') => out.push_str("\\\\"),
            Some(b'\n') => out.push_str("\\n"),
            Some(b'\r') => out.push_str("\\r"),
            Some(b'\t') => out.push_str("\\t"),
            Some(&control) => escape_unit(control.into(), out),
        }
        from = at + 1;
    }
}

/// Appends one UTF-16 code unit as `\uXXXX`.
pub fn escape_unit(unit: u16, out: &mut String) {
    use std::fmt::Write;
    let _ = write!(out, "\\u{unit:04x}");
}

/// Appends `text` as a whole JSON string.
#[inline(always)]
pub fn quote(text: &str, out: &mut String) {
    out.push('"');
    escape(text, out);
    out.push('"');
}

/// Tests a key, a tag or a token at one go, by way of two pieces that overlap as need be.
#[inline(always)]
fn is_short_and_plain(bytes: &[u8]) -> bool {
    let block =
        match (bytes.first_chunk().zip(bytes.last_chunk()), bytes.first_chunk().zip(bytes.last_chunk())) {
            _ if bytes.len() > 16 => return false,
            (Some((first, last)), _) => [u64::from_le_bytes(*first), u64::from_le_bytes(*last)],
            (_, Some((first, last))) => {
                [u64::from(u32::from_le_bytes(*first)) << 32 | u64::from(u32::from_le_bytes(*last)); 2]
            }
            _ if bytes.is_empty() => return true,
            _ => {
                let (first, middle, last) = (bytes[0], bytes[bytes.len() / 2], bytes[bytes.len() - 1]);
                [u64::from_le_bytes([first, middle, last, b' ', b' ', b' ', b' ', b' ']); 2]
            }
        };
    specials::in_block((u128::from(block[0]) << 64 | u128::from(block[1])).to_le_bytes()) == 0
}

/// `a == b` for keys and tags, which are too short to be worth the call to `memcmp` that `==` makes.
#[inline(always)]
pub fn same(a: &[u8], b: &[u8]) -> bool {
    #[inline(always)]
    fn ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.first_chunk::<N>() == b.first_chunk() && a.last_chunk::<N>() == b.last_chunk()
    }
    a.len() == b.len()
        && match a.len() {
            1 => a[0] == b[0],
            2..4 => ends::<2>(a, b),
            4..8 => ends::<4>(a, b),
            8..=16 => ends::<8>(a, b),
            _ => a == b,
        }
}

/// Splits off the first half of a surrogate pair, if a checked body ends in one.
pub fn split_trailing_half(body: &str) -> (&str, &str) {
    let bytes = body.as_bytes();
    let Some(at) = bytes.len().checked_sub(6) else { return (body, "") };
    let is_half = matches!(code_unit(bytes, at), Some(0xd800..0xdc00))
        && bytes[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 0;
    if is_half { body.split_at(at) } else { (body, "") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_special_byte_survives_at_every_offset_of_a_block() {
        for special in (0..0x20u8).chain(*b"\"\\") {
            for offset in 0..40 {
                let (before, after) = ("x".repeat(offset / 2), ["", "é😀"][offset % 2]);
                let text = format!("{before}{}{after}", char::from(special));
                let mut json = String::new();
                quote(&text, &mut json);
                assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
                assert_eq!(scan(json.as_bytes(), 1).unwrap().0, json.len() - 1);
                assert_eq!(unescape(&json[1..json.len() - 1]), text);
            }
        }
    }

    #[test]
    fn same_sees_a_difference_anywhere() {
        let same = |a: &str, b: &str| same(a.as_bytes(), b.as_bytes());
        for length in 0..20 {
            let text = "a".repeat(length);
            assert!(same(&text, &text) && !same(&text, &"a".repeat(length + 1)));
            assert!((0..length).all(|at| !same(&text, &format!("{}b{}", &text[..at], &text[at + 1..]))));
        }
    }

    #[test]
    fn halves_join_or_are_replaced() {
        assert_eq!(unescape(r"\ud83d\ude80"), "🚀");
        assert_eq!(unescape(r"\ud83d\ud83d\ude80\ude80a"), "\u{fffd}🚀\u{fffd}a");
    }

    #[test]
    fn an_escaped_backslash_starts_no_half() {
        assert_eq!(split_trailing_half(r"a\ud83d"), ("a", r"\ud83d"));
        assert_eq!(split_trailing_half(r"a\\ud83d"), (r"a\\ud83d", ""));
    }
}
