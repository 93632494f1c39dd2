//! Where text may be cut when it is sent a word at a time. No cut parts a grapheme.

use unicode_segmentation::UnicodeSegmentation;

/// A word of more graphemes is sent in pieces, so that text with no spaces does not stall.
const LONGEST_WORD: usize = 200;
/// This many graphemes count as a word in a script that puts no space between words.
const UNSPACED_WORD: usize = 2;

/// Thai, Lao, Burmese, Khmer, and the scripts of Chinese and Japanese.
fn is_unspaced(grapheme: &str) -> bool {
    grapheme.starts_with(|char| {
        matches!(char as u32, 0xe00..=0xeff | 0x1000..=0x109f | 0x1780..=0x17ff | 0x3001..=0x30ff | 0x3400..=0x9fff | 0xff01..=0xff60 | 0x20000..=0x3ffff)
    })
}

fn is_space(grapheme: &str) -> bool {
    grapheme.chars().all(char::is_whitespace)
}

/// Where each whole word ends, with the spaces after it, counted in characters.
///
/// The last word is whole only if a space follows it. Otherwise it may go on, or get a mark.
pub fn ends(text: &str) -> Vec<usize> {
    let graphemes: Vec<_> = text.graphemes(true).collect();
    let mut rest = &graphemes[..];
    let mut ends = Vec::new();
    while let Some(length) = first_word(rest) {
        let characters: usize = rest[..length].iter().map(|grapheme| grapheme.chars().count()).sum();
        ends.push(ends.last().unwrap_or(&0) + characters);
        rest = &rest[length..];
    }
    ends
}

/// How many graphemes the first word has, if it is whole.
fn first_word(graphemes: &[&str]) -> Option<usize> {
    let run = |start: usize, most: usize, belongs: fn(&str) -> bool| {
        start + graphemes[start..].iter().take(most).take_while(|grapheme| belongs(grapheme)).count()
    };
    let start = run(0, usize::MAX, is_space);
    let stem = run(start, usize::MAX, |grapheme| !is_space(grapheme) && !is_unspaced(grapheme));
    match graphemes.get(stem) {
        None => (stem > LONGEST_WORD).then(|| stem - 1),
        Some(next) if is_space(next) => Some(run(stem, usize::MAX, is_space)),
        Some(_) => Some(run(stem, UNSPACED_WORD, is_unspaced)).filter(|&end| end < graphemes.len()),
    }
}
