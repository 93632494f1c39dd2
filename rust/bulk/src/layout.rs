//! How a file holds its records, and where each one ends. Only brackets and quotes are looked at.

use memchr::{memchr, memchr3};
use uimessage_core::json::{self, Document};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    /// JSON Lines. A bad line says nothing about the next, but a valid value may go on over several.
    Lines,
    /// Values that may span lines: one document, or several as `jq` prints them.
    Values,
    /// The items of one array.
    Items,
}

/// What a search for the end of a record found.
#[derive(Debug, PartialEq)]
pub enum EndSearch {
    /// The offset of the byte that ends the record.
    End(usize),
    /// The bytes ran out; whether every bracket and string was closed by then.
    More { closed: bool },
    /// A string runs into a line end at this offset, so what follows cannot be told from text.
    Broken(usize),
}

/// Finds the first byte outside all strings and brackets that `ends` a record.
#[inline]
pub fn scan(bytes: &[u8], ends: impl Fn(u8) -> bool) -> EndSearch {
    let (mut at, mut depth) = (0, 0usize);
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'"' => loop {
                let found = bytes.get(at + 1..).and_then(|rest| memchr3(b'"', b'\\', b'\n', rest));
                let Some(offset) = found else { return EndSearch::More { closed: false } };
                at += 1 + offset;
                match bytes[at] {
                    b'"' => break,
                    b'\n' => return EndSearch::Broken(at),
                    _ => at += 1,
                }
            },
            b'[' | b'{' => depth += 1,
            _ if depth == 0 && ends(byte) => return EndSearch::End(at),
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        at += 1;
    }
    EndSearch::More { closed: depth == 0 }
}

pub fn ends_item(byte: u8) -> bool {
    matches!(byte, b',' | b']')
}

/// Whether the line closes each bracket and string that it opens, and no other.
fn is_whole(line: &[u8]) -> bool {
    scan(line, |byte| matches!(byte, b']' | b'}')) == EndSearch::More { closed: true }
}

/// Where the record at the start of some JSON Lines ends.
pub enum Extent {
    Line(usize),
    Lines(usize),
    /// Its line ends at the first offset. The lines up to the second seem to go on from it, but make no
    /// valid value, so each is a record of its own.
    Broken(usize, usize),
    More,
}

/// A record is a line, unless it makes a valid value with the lines after it, as `json_agg` prints one.
#[inline]
pub fn extent(bytes: &[u8], is_all: bool) -> Extent {
    let line_end =
        |from: usize| memchr(b'\n', &bytes[from..]).map(|at| from + at).or(is_all.then_some(bytes.len()));
    let Some(first) = line_end(0) else { return Extent::More };
    let mut end = first;
    loop {
        let next = bytes.len() - bytes[end..].trim_ascii_start().len();
        let goes_on = match (bytes[..end].trim_ascii_end().last(), bytes.get(next)) {
            (_, None) if !is_all && (end > first || !is_whole(&bytes[..first])) => return Extent::More,
            (_, None) => false,
            (Some(b',' | b'[' | b'{' | b':'), _) | (_, Some(b',' | b']' | b'}' | b':')) => {
                end > first || matches!(bytes[0], b'[' | b'{') && !is_whole(&bytes[..first])
            }
            _ => false,
        };
        if !goes_on {
            break;
        }
        let Some(next_end) = line_end(next) else { return Extent::More };
        end = next_end;
    }
    if end == first {
        Extent::Line(end)
    } else if json::utf8(&bytes[..end]).and_then(Document::parse).is_ok() {
        Extent::Lines(end)
    } else {
        Extent::Broken(first, end)
    }
}

/// The layout of a text that starts with `head`; `None` if more of it is needed.
///
/// `is_record` says whether the first item of an array is a record, and so the array is not.
pub fn detect(head: &[u8], is_all: bool, is_record: &dyn Fn(&[u8]) -> bool) -> Option<Layout> {
    const SAMPLE_LINES: usize = 64;
    let head = head.trim_ascii_start();
    let is_list = match head.strip_prefix(b"[").map(|items| (items, scan(items, ends_item))) {
        Some((items, EndSearch::End(end))) => is_record(&items[..end]),
        // A first line that was cut would look like this too, and the lines after it tell.
        _ => false,
    };
    let lines: Vec<_> = head
        .split(|&byte| byte == b'\n')
        .filter(|line| !line.trim_ascii().is_empty())
        .take(SAMPLE_LINES)
        .collect();
    // Inside one document, a whole value is followed by a comma or a closing bracket.
    let stands_alone = |(index, line): (usize, &&[u8])| {
        let is_followed_well = match lines.get(index + 1) {
            Some(next) => !matches!(next.trim_ascii_start(), [b',' | b']' | b'}', ..]),
            None => is_all && !is_list && lines.len() < SAMPLE_LINES,
        };
        is_followed_well && matches!(line.trim_ascii_end(), [b'[' | b'{', .., b']' | b'}']) && is_whole(line)
    };
    if lines.iter().enumerate().any(stands_alone) {
        return Some(Layout::Lines);
    }
    match head {
        _ if is_list => Some(Layout::Items),
        [b'[', items @ ..] if !is_all && matches!(scan(items, ends_item), EndSearch::More { .. }) => None,
        _ if !is_all && lines.len() < 4 => None,
        [b'[' | b'{', ..] => Some(Layout::Values),
        _ => Some(Layout::Lines),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layout(text: &str) -> Option<Layout> {
        detect(text.as_bytes(), true, &|item| !item.trim_ascii().starts_with(b"{\"role"))
    }

    #[test]
    fn brackets_and_commas_in_strings_end_nothing() {
        assert_eq!(scan(br#"{"a":"],\"\\"},1"#, ends_item), EndSearch::End(14));
        assert_eq!(scan(b"[\"a\n\"]", ends_item), EndSearch::Broken(3));
        assert_eq!(scan(b"\"a\\", ends_item), EndSearch::More { closed: false });
    }

    #[test]
    fn a_bad_first_line_does_not_hide_json_lines() {
        for first in ["{\"messages\":[", "{\"mess", "[[", "[[]]", "[", "title"] {
            assert_eq!(
                layout(&format!("{first}\n{{\"messages\":[]}}\n[]\n")),
                Some(Layout::Lines),
                "{first}"
            );
        }
    }

    #[test]
    fn a_document_is_not_taken_for_lines() {
        assert_eq!(layout("[\n{\"a\":1},\n{\"a\":1}\n]"), Some(Layout::Items));
        assert_eq!(layout("[{\"a\":1},{\"a\":1}]\n"), Some(Layout::Items));
        assert_eq!(layout("[\n{\"role\":1}\n,\n{\"role\":1}\n]"), Some(Layout::Values));
    }
}
