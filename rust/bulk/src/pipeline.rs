//! Read, work, write: on many threads, in order, in bounded memory.
//!
//! Each thread reads a block, works on it, waits for its turn and writes the result. So there is no queue
//! to grow, a block stays in one core's cache, and its buffers are used again.
//!
//! The caller's thread only watches. It never joins the others, since one may be stuck in a read or a
//! write on a pipe, and Ctrl-C must answer all the same.

use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Condvar, LockResult, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use uimessage_core::Error;

use crate::Stop;

const TICK: Duration = Duration::from_millis(50);

/// How long a run that has stopped waits for work in hand, so that no hook runs on behind the caller's back.
const GRACE: Duration = Duration::from_secs(1);

/// The start of the pipeline. One thread at a time takes a block from it.
pub trait Reader: Send + 'static {
    type Block: Default;

    /// Fills the block, or says `false` at the end.
    fn read(&mut self, block: &mut Self::Block) -> Result<bool, Stop>;
}

/// The end of the pipeline. It gets the blocks' results in the order of the blocks.
pub trait Writer: Send + 'static {
    type Done: Default;

    /// Takes a result, and leaves it empty.
    fn write(&mut self, done: &mut Self::Done) -> Result<(), Stop>;

    /// Called once, after the last write, if all went well.
    fn close(&mut self) -> Result<(), Stop> {
        Ok(())
    }
}

struct Shared<R, W> {
    /// The reader until it ends, and the number of blocks that it gave.
    reading: Mutex<(Option<R>, u64)>,
    /// The writer until it ends, and the number of the block whose turn it is.
    writing: Mutex<(Option<W>, u64)>,
    turn: Condvar,
    stopped: AtomicBool,
    working: AtomicUsize,
}

/// `work` is given a flag that rises when the run is over. `tick` is called on this thread, often.
pub fn run<R: Reader, W: Writer>(
    jobs: Option<NonZeroUsize>,
    reader: R,
    work: impl Fn(&mut R::Block, &mut W::Done, &AtomicBool) + Send + Sync + 'static,
    writer: W,
    tick: &mut dyn FnMut() -> Result<(), Error>,
) -> Result<W, Stop> {
    let shared = Arc::new(Shared {
        reading: Mutex::new((Some(reader), 0)),
        writing: Mutex::new((Some(writer), 0)),
        turn: Condvar::new(),
        stopped: AtomicBool::new(false),
        working: AtomicUsize::new(0),
    });
    let (work, (sender, outcomes)) = (Arc::new(work), mpsc::channel());
    let jobs = jobs.or(thread::available_parallelism().ok()).map_or(1, usize::from);
    let mut watch = || {
        for _ in 0..jobs {
            let (shared, work, sender) = (shared.clone(), work.clone(), sender.clone());
            let thread = move || {
                let outcome = catch_unwind(AssertUnwindSafe(|| shared.serve(&*work).transpose()))
                    .unwrap_or_else(|_| Some(Err(Error::protocol("a thread failed; this is a bug").into())));
                if let Some(outcome) = outcome {
                    shared.stop();
                    drop(sender.send(outcome));
                }
            };
            thread::Builder::new()
                .name("uimessage".into())
                .spawn(thread)
                .map_err(|error| Error::limit(format!("cannot start a thread ({error}); use fewer jobs")))?;
        }
        loop {
            match outcomes.recv_timeout(TICK) {
                Ok(outcome) => return tick().map_err(Stop::from).and(outcome),
                Err(RecvTimeoutError::Timeout | RecvTimeoutError::Disconnected) => tick()?,
            }
        }
    };
    let outcome = watch();
    // No lock here: a stuck thread may hold it. Threads that wait for their turn are woken when it passes.
    shared.stopped.store(true, SeqCst);
    shared.turn.notify_all();
    let deadline = Instant::now() + GRACE;
    while shared.working.load(SeqCst) > 0 && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(1));
    }
    outcome
}

impl<R: Reader, W: Writer> Shared<R, W> {
    /// The thread that meets the end of the input gets the writer back.
    fn serve(&self, work: &impl Fn(&mut R::Block, &mut W::Done, &AtomicBool)) -> Result<Option<W>, Stop> {
        let (mut block, mut done) = Default::default();
        while let Some((number, read)) = self.read(&mut block) {
            if let Ok(true) = read {
                self.working.fetch_add(1, SeqCst);
                work(&mut block, &mut done, &self.stopped);
                self.working.fetch_sub(1, SeqCst);
            }
            let waits = |state: &mut (Option<W>, u64)| state.1 != number && !self.stopped.load(SeqCst);
            let mut state = unpoisoned(self.turn.wait_while(unpoisoned(self.writing.lock()), waits));
            let Some(mut writer) = state.0.take().filter(|_| !self.stopped.load(SeqCst)) else { break };
            // A failure to read waits for its turn too, so the first fault in the input is the one reported.
            if !read? {
                return writer.close().map(|()| Some(writer));
            }
            writer.write(&mut done)?;
            *state = (Some(writer), number + 1);
            drop(state);
            self.turn.notify_all();
        }
        self.turn.notify_all();
        Ok(None)
    }

    fn read(&self, block: &mut R::Block) -> Option<(u64, Result<bool, Stop>)> {
        let mut state = unpoisoned(self.reading.lock());
        let mut reader = state.0.take().filter(|_| !self.stopped.load(SeqCst))?;
        let (number, read) = (state.1, reader.read(block));
        *state = (matches!(read, Ok(true)).then_some(reader), number + 1);
        Some((number, read))
    }

    fn stop(&self) {
        let _no_thread_is_about_to_wait = self.writing.lock();
        self.stopped.store(true, SeqCst);
        self.turn.notify_all();
    }
}

/// A thread that fails takes the reader or the writer with it, so what it leaves under a lock is sound.
fn unpoisoned<T>(result: LockResult<T>) -> T {
    result.unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Reader for std::ops::Range<u64> {
        type Block = u64;

        fn read(&mut self, block: &mut u64) -> Result<bool, Stop> {
            Ok(self.next().map(|number| *block = number).is_some())
        }
    }

    impl Writer for Vec<u64> {
        type Done = u64;

        fn write(&mut self, done: &mut u64) -> Result<(), Stop> {
            self.push(*done);
            Ok(())
        }
    }

    #[test]
    fn results_keep_their_order_however_long_each_takes() {
        let work = |block: &mut u64, done: &mut u64, _: &AtomicBool| {
            thread::sleep(Duration::from_micros(*block * 37 % 200));
            *done = *block;
        };
        let written = run(NonZeroUsize::new(5), 0..300, work, Vec::new(), &mut || Ok(())).unwrap();
        assert!(written.into_iter().eq(0..300));
    }

    #[test]
    fn a_panic_ends_the_run_with_an_error() {
        let work = |block: &mut u64, _: &mut u64, _: &AtomicBool| assert_ne!(*block, 7);
        assert!(matches!(
            run(NonZeroUsize::new(3), 0..99, work, Vec::new(), &mut || Ok(())),
            Err(Stop::Other(_))
        ));
    }
}
