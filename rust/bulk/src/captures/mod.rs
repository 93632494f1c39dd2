//! Captured streams, on many threads.
//!
//! Small files go to the threads whole. A large one is cut into [`pieces`] between any two events. A thread
//! reads its piece from the first [`boundary`] between two streams; what comes before that belongs to a
//! stream of the piece before, and is read when the two meet, in the writer.

mod assemble;
mod boundary;
mod check;
mod event;
mod pieces;
mod streams;

use std::iter::Peekable;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use self::pieces::{Piece, Pieces};
use self::streams::{Settings, StreamConsumer, Streams};
use crate::input::{Input, Inputs, Opener};
use crate::output::Compression;
use crate::pipeline::{Reader, Writer};
use crate::records::BLOCK_BYTES;
use crate::run::Run;
use crate::sink::{Done, Sink};
use crate::{Files, Report, Stop, Watch};

const SUFFIXES: &[&str] = &["sse", "txt", "log", "jsonl", "ndjson", "json"];

/// Writes the message of each stream. `message` is the JSON of the one that each file's first stream continues.
pub fn assemble(files: &Files, message: Option<String>, watch: Watch<'_>) -> Result<Report, Stop> {
    run::<assemble::Assembly>(files, message, watch)
}

/// Counts each stream that the client would fail on as rejected, with its fault.
pub fn check(files: &Files, message: Option<String>, watch: Watch<'_>) -> Result<Report, Stop> {
    run::<check::Client>(files, message, watch)
}

fn run<S: StreamConsumer>(files: &Files, message: Option<String>, watch: Watch<'_>) -> Result<Report, Stop> {
    let mut inputs = Inputs::list(files, SUFFIXES)?;
    let (mut run, sink) = Run::start(files, &mut inputs, S::READS_AS_CLIENT, watch)?;
    let settings = Arc::new(Settings::new(message, files.max_bytes, sink.goes_on)?);
    let cutter =
        Cutter { opener: inputs.opener, max_bytes: files.max_bytes, reads_logs: !S::READS_AS_CLIENT };
    let reader =
        Captures { files: inputs.files.into_iter().peekable(), cutter: cutter.clone(), current: None };
    let compression = run.compression;
    let work = move |block: &mut CaptureBlock, worked: &mut BlockResult<S>, stopped: &AtomicBool| {
        for input in block.files.drain(..) {
            let mut streams = None;
            for piece in cutter.pieces(&input).take_while(|_| !stopped.load(SeqCst)) {
                streams
                    .get_or_insert_with(|| Streams::<S>::new(&settings, &piece))
                    .read(piece, &mut worked.done);
            }
        }
        if let Some(piece) = block.piece.take() {
            worked.read(&settings, piece);
        }
        worked.done.lines.pack(compression);
    };
    let joiner = run.pass(reader, work, Joiner { open: None, sink })?;
    run.finish(joiner.sink, "")
}

/// Opens a file and cuts it into pieces.
#[derive(Clone)]
struct Cutter {
    opener: Opener,
    max_bytes: usize,
    reads_logs: bool,
}

impl Cutter {
    fn pieces(&self, input: &Input) -> Pieces {
        Pieces::new(input, self.opener.open(input), self.max_bytes, self.reads_logs)
    }
}

/// Some small files, or a piece of a large one.
#[derive(Default)]
struct CaptureBlock {
    files: Vec<Input>,
    piece: Option<Piece>,
}

/// Reads all the inputs, block by block.
struct Captures {
    files: Peekable<std::vec::IntoIter<Input>>,
    cutter: Cutter,
    current: Option<Pieces>,
}

/// What a file counts for in a block; `None` if it is too large for one.
fn weight(input: &Input) -> Option<usize> {
    const OPENING_BYTES: u64 = 2 << 10;
    let ratio = if Compression::of(&input.path).is_some() { 16 } else { 1 };
    let weight = input.size?.saturating_mul(ratio).saturating_add(OPENING_BYTES);
    (weight <= BLOCK_BYTES as u64).then_some(weight as usize)
}

impl Reader for Captures {
    type Block = CaptureBlock;

    fn read(&mut self, block: &mut CaptureBlock) -> Result<bool, Stop> {
        loop {
            block.piece = self.current.as_mut().and_then(Iterator::next);
            let mut bytes = if block.piece.is_some() { BLOCK_BYTES } else { 0 };
            while let Some(input) = self.files.next_if(|input| bytes < BLOCK_BYTES && weight(input).is_some())
            {
                bytes += weight(&input).unwrap_or(0);
                block.files.push(input);
            }
            if bytes > 0 {
                return Ok(true);
            }
            let Some(large) = self.files.next() else { return Ok(false) };
            self.current = Some(self.cutter.pieces(&large));
        }
    }
}

/// What one thread made of a block, without knowing the blocks before it.
struct BlockResult<S> {
    /// A piece whose first events are of a stream that began before it, and their number if more follow.
    unread: Option<(Piece, Option<usize>)>,
    done: Done,
    /// The state at the end of the piece, if that did not depend on the pieces before.
    open: Option<Streams<S>>,
}

impl<S> Default for BlockResult<S> {
    fn default() -> Self {
        Self { unread: None, done: Done::default(), open: None }
    }
}

impl<S: StreamConsumer> BlockResult<S> {
    fn read(&mut self, settings: &Arc<Settings>, mut piece: Piece) {
        let mut streams = Streams::new(settings, &piece);
        if piece.is_first {
            streams.read(piece, &mut self.done);
            self.open = Some(streams);
            return;
        }
        let boundary = boundary::first(&piece, settings.max_bytes, S::READS_AS_CLIENT && piece.uses_done);
        if let Some(boundary) = boundary {
            streams.read_from(&mut piece, boundary, &mut self.done);
            self.open = Some(streams);
        }
        self.unread = Some((piece, boundary));
    }
}

/// Joins the streams that run from one block into the next, and writes the results.
struct Joiner<S> {
    open: Option<Streams<S>>,
    sink: Sink,
}

impl<S: StreamConsumer> Writer for Joiner<S> {
    type Done = BlockResult<S>;

    fn write(&mut self, worked: &mut BlockResult<S>) -> Result<(), Stop> {
        if let (Some((piece, boundary)), Some(streams)) = (worked.unread.take(), &mut self.open) {
            let mut done = Done::default();
            match boundary {
                Some(boundary) => streams.read_until(&piece, boundary, &mut done),
                None => streams.read(piece, &mut done),
            }
            self.sink.write(&mut done)?;
        }
        self.open = worked.open.take().or(self.open.take());
        self.sink.write(&mut worked.done)
    }

    fn close(&mut self) -> Result<(), Stop> {
        self.sink.close()
    }
}
