//! Checks JSON text and lists its values in document order.

use super::specials::Bitmap;
use super::{Kind, string};

/// One value or key. A container's children follow it, and `next` is the node after the last of them.
#[derive(Clone, Copy)]
pub(super) struct Node {
    pub start: u32,
    pub end: u32,
    pub next: u32,
    pub kind: Kind,
    /// A string with escapes, or a number with a fraction or an exponent.
    pub complex: bool,
    /// The span cannot be copied as it is: it holds white space or half a surrogate pair.
    pub needs_rewrite: bool,
}

const UNUSED: Node =
    Node { start: 0, end: 0, next: 0, kind: Kind::Absent, complex: false, needs_rewrite: false };

pub(super) enum ParseError {
    Syntax,
    Depth,
    Memory,
    Count,
}

type Result<T = ()> = std::result::Result<T, ParseError>;

/// What a parse writes to. It can be used again as it is.
#[derive(Default)]
pub(super) struct Buffers {
    /// The first is the root, and those from its `next` on mean nothing.
    pub nodes: Vec<Node>,
    bitmap: Vec<u8>,
}

impl Buffers {
    pub fn size(&self) -> usize {
        self.nodes.capacity() * size_of::<Node>() + self.bitmap.capacity()
    }
}

/// Every method is inlined into [`parse`] and none recurses, so that these fields stay in registers.
struct Parser<'a> {
    bytes: &'a [u8],
    specials: Bitmap<'a>,
    at: usize,
    nodes: Vec<Node>,
    count: usize,
    max_nodes: usize,
    /// How many more containers may be opened.
    depth: usize,
    /// The innermost open container, and the byte that closes it. Until then, its node holds those of its
    /// parent in `next` and `end`.
    open: usize,
    closer: u8,
    /// The offset after the latest white space or half pair. A container that began before it needs a rewrite.
    irregular: usize,
}

/// The `closer` outside every container.
const TOP_LEVEL: u8 = 0;

/// The text must be shorter than 4 GiB.
pub(super) fn parse(text: &str, depth: usize, max_nodes: usize, buffers: &mut Buffers) -> Result {
    let bytes = text.as_bytes();
    if let Some(missing @ 1..) = Bitmap::size(bytes).checked_sub(buffers.bitmap.len()) {
        buffers.bitmap.try_reserve(missing).map_err(|_| ParseError::Memory)?;
        buffers.bitmap.resize(Bitmap::size(bytes), 0);
    }
    let mut parser = Parser {
        bytes,
        specials: Bitmap::new(bytes, &mut buffers.bitmap),
        at: 0,
        nodes: std::mem::take(&mut buffers.nodes),
        count: 0,
        max_nodes,
        depth,
        open: 0,
        closer: TOP_LEVEL,
        irregular: 0,
    };
    let result = parser.root();
    buffers.nodes = parser.nodes;
    if parser.count > max_nodes {
        return Err(ParseError::Count);
    }
    result?;
    if bytes[parser.at..].iter().all(is_space) { Ok(()) } else { Err(ParseError::Syntax) }
}

fn is_space(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\n' | b'\r' | b'\t')
}

/// A node is eight times the size of the shortest value, so a text that fits in memory may not parse.
#[cold]
#[inline(never)]
fn grown(mut nodes: Vec<Node>, max_nodes: usize) -> Result<Vec<Node>> {
    if nodes.len() > max_nodes {
        return Err(ParseError::Count);
    }
    let more = nodes.len().clamp(64, 4096);
    nodes.try_reserve(more).map_err(|_| ParseError::Memory)?;
    nodes.resize(nodes.len() + more, UNUSED);
    Ok(nodes)
}

impl Parser<'_> {
    #[inline(always)]
    fn root(&mut self) -> Result {
        loop {
            if self.closer == b'}' {
                self.expect(b'"')?;
                self.string()?;
                self.expect(b':')?;
                self.at += 1;
            }
            match if self.is_at(b'"') { b'"' } else { self.token()? } {
                b'"' => self.string()?,
                opener @ (b'{' | b'[') => {
                    self.open(opener)?;
                    if self.token()? != self.closer {
                        continue;
                    }
                }
                b't' => self.word(b"true", Kind::Bool)?,
                b'f' => self.word(b"false", Kind::Bool)?,
                b'n' => self.word(b"null", Kind::Null)?,
                _ => self.number()?,
            }
            if !self.find_comma()? {
                return Ok(());
            }
        }
    }

    /// Closes the containers that end here, and says whether a comma follows. If not, the root has ended.
    #[inline(always)]
    fn find_comma(&mut self) -> Result<bool> {
        while self.closer != TOP_LEVEL {
            let byte = if self.is_at(b',') { b',' } else { self.token()? };
            self.at += 1;
            match byte {
                b',' => return Ok(true),
                _ if byte == self.closer => self.close(),
                _ => return Err(ParseError::Syntax),
            }
        }
        Ok(false)
    }

    #[inline(always)]
    fn is_at(&self, byte: u8) -> bool {
        self.bytes.get(self.at) == Some(&byte)
    }

    /// Moves to the next byte that is not white space, and gives it.
    #[inline(always)]
    fn token(&mut self) -> Result<u8> {
        loop {
            let byte = self.bytes.get(self.at).ok_or(ParseError::Syntax)?;
            if *byte > b' ' || !is_space(byte) {
                return Ok(*byte);
            }
            self.at += 1;
            self.irregular = self.at;
        }
    }

    /// Moves to the next byte that is not white space, which must be this one.
    #[inline(always)]
    fn expect(&mut self, wanted: u8) -> Result {
        if self.is_at(wanted) || self.token()? == wanted { Ok(()) } else { Err(ParseError::Syntax) }
    }

    /// The node of the value that began at `start` and ends here.
    #[inline(always)]
    fn leaf(&self, kind: Kind, start: usize) -> Node {
        Node { kind, start: start as u32, end: self.at as u32, next: self.count as u32 + 1, ..UNUSED }
    }

    #[inline(always)]
    fn push(&mut self, node: Node) -> Result {
        if self.count >= self.nodes.len() {
            self.nodes = grown(std::mem::take(&mut self.nodes), self.max_nodes)?;
        }
        self.nodes[self.count] = node;
        self.count += 1;
        Ok(())
    }

    #[inline(always)]
    fn open(&mut self, opener: u8) -> Result {
        self.depth = self.depth.checked_sub(1).ok_or(ParseError::Depth)?;
        let (kind, closer) = if opener == b'{' { (Kind::Object, b'}') } else { (Kind::Array, b']') };
        self.push(Node { end: self.closer.into(), next: self.open as u32, ..self.leaf(kind, self.at) })?;
        (self.open, self.closer) = (self.count - 1, closer);
        self.at += 1;
        Ok(())
    }

    #[inline(always)]
    fn close(&mut self) {
        let node = &mut self.nodes[self.open];
        (self.open, self.closer) = (node.next as usize, node.end as u8);
        (node.end, node.next) = (self.at as u32, self.count as u32);
        node.needs_rewrite = self.irregular > node.start as usize;
        self.depth += 1;
    }

    #[inline(always)]
    fn string(&mut self) -> Result {
        let (start, specials) = (self.at, self.specials);
        let (quote, escapes) = string::scan_with(self.bytes, start + 1, move |_, at| specials.next(at))
            .ok_or(ParseError::Syntax)?;
        self.at = quote + 1;
        if !escapes.any {
            return self.push(self.leaf(Kind::String, start));
        }
        if escapes.lone_surrogate {
            self.irregular = self.at;
        }
        self.push(Node {
            complex: true,
            needs_rewrite: escapes.lone_surrogate,
            ..self.leaf(Kind::String, start)
        })
    }

    #[inline(always)]
    fn word<const N: usize>(&mut self, word: &[u8; N], kind: Kind) -> Result {
        if self.bytes[self.at..].first_chunk() != Some(word) {
            return Err(ParseError::Syntax);
        }
        self.at += N;
        self.push(self.leaf(kind, self.at - N))
    }

    /// Moves past this byte, if it is next.
    #[inline(always)]
    fn skip(&mut self, byte: u8) -> bool {
        let is_next = self.is_at(byte);
        if is_next {
            self.at += 1;
        }
        is_next
    }

    #[inline(always)]
    fn digits(&mut self) -> Result {
        let start = self.at;
        while self.bytes.get(self.at).is_some_and(u8::is_ascii_digit) {
            self.at += 1;
        }
        if self.at > start { Ok(()) } else { Err(ParseError::Syntax) }
    }

    #[inline(always)]
    fn number(&mut self) -> Result {
        let start = self.at;
        self.skip(b'-');
        if !self.skip(b'0') {
            self.digits()?;
        }
        let whole = self.at;
        if self.skip(b'.') {
            self.digits()?;
        }
        if self.skip(b'e') || self.skip(b'E') {
            let _sign = self.skip(b'+') || self.skip(b'-');
            self.digits()?;
        }
        self.push(Node { complex: self.at > whole, ..self.leaf(Kind::Number, start) })
    }
}
