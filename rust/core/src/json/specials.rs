//! Finds the bytes that end a run of plain text in a JSON string: quotes, backslashes and control characters.

use wide::u8x16;

/// A bit for each special byte of the block.
#[inline(always)]
pub(super) fn in_block(block: [u8; 16]) -> u32 {
    let block = u8x16::from(block);
    let control = block.min(u8x16::splat(0x1f)).cmp_eq(block);
    (block.cmp_eq(u8x16::splat(b'"')) | block.cmp_eq(u8x16::splat(b'\\')) | control).move_mask() as u32
}

/// The first special byte from `at` on, or the length.
#[inline(always)]
pub(super) fn next(bytes: &[u8], mut at: usize) -> usize {
    while let Some(block) = bytes.get(at..).and_then(<[u8]>::first_chunk) {
        let found = in_block(*block);
        if found != 0 {
            return at + found.trailing_zeros() as usize;
        }
        at += 16;
    }
    if let Some(block) = bytes.last_chunk() {
        // The last block again, less the part that was before `at`.
        let found = in_block(*block) >> (at + 16 - bytes.len());
        return if found == 0 { bytes.len() } else { at + found.trailing_zeros() as usize };
    }
    while bytes.get(at).is_some_and(|byte| !matches!(byte, b'"' | b'\\' | 0..0x20)) {
        at += 1;
    }
    at
}

/// A bit for each special byte of a whole text, and one for its end.
///
/// A parser cannot go on until it knows where a string ends. Vector instructions are slow to give that one
/// answer, but quick to mark a whole text beforehand.
#[derive(Clone, Copy)]
pub(super) struct Bitmap<'a>(&'a [u8]);

impl<'a> Bitmap<'a> {
    /// How much room the bitmap of a text needs. A whole word can be read from any bit.
    pub fn size(text: &[u8]) -> usize {
        text.len() / 8 + 8
    }

    #[inline(always)]
    pub fn new(text: &[u8], room: &'a mut [u8]) -> Self {
        let ((blocks, rest), (masks, _)) = (text.as_chunks(), room.as_chunks_mut());
        for (block, mask) in blocks.iter().zip(&mut *masks) {
            *mask = (in_block(*block) as u16).to_le_bytes();
        }
        let last = text.last_chunk().copied().unwrap_or_else(|| {
            let mut block = [0; 16];
            block[16 - text.len()..].copy_from_slice(text);
            block
        });
        masks[blocks.len()] = (((in_block(last) | 1 << 16) >> (16 - rest.len())) as u16).to_le_bytes();
        Self(room)
    }

    /// What [`next`] gives for the same text. `at` is at most its length.
    #[inline(always)]
    pub fn next(self, mut at: usize) -> usize {
        while let Some(word) = self.0.get(at / 8..at / 8 + 8).and_then(<[u8]>::first_chunk) {
            let found = u64::from_le_bytes(*word) >> (at % 8);
            if found != 0 {
                return at + found.trailing_zeros() as usize;
            }
            at = at / 8 * 8 + 64;
        }
        at
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bitmap_agrees_with_a_search_whatever_its_room_held() {
        for (length, stale) in (0..150).flat_map(|length| [(length, 0), (length, 0xff)]) {
            for special in 0..=length {
                let text: Vec<_> = (0..length).map(|at| if at == special { b'"' } else { b'x' }).collect();
                let mut room = vec![stale; Bitmap::size(&text)];
                let bitmap = Bitmap::new(&text, &mut room);
                assert!((0..=length).all(|at| bitmap.next(at) == next(&text, at)), "{length} {special}");
            }
        }
    }
}
