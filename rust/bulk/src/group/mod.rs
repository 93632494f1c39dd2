//! Gathers a table's unsorted message rows into whole chats.
//!
//! [`spool`] copies the rows to a temporary file and lists their keys. The table engine sorts that index,
//! which is small beside the rows. [`gather`] then reads each chat's rows back and applies the job.

mod gather;
mod spool;

use std::sync::Arc;

use crate::input::Input;
use crate::records::AllRecords;
use crate::run::Run;
use crate::sink::Sink;
use crate::{Files, Job, Stop};

/// Which rows make one chat, and in what order.
pub struct Grouping {
    /// The keys whose values the rows of one chat share.
    pub chat_keys: Vec<String>,
    /// The keys that order a chat's rows. Rows that they do not tell apart keep the order of the input.
    pub order_keys: Vec<String>,
}

/// Whether the first item of an array shows it to be an array of rows, which is split as it is read.
pub fn is_row(item: &[u8]) -> bool {
    matches!(item.trim_ascii_start(), [b'{' | b'[', ..])
}

pub fn run(
    run: &mut Run<'_>,
    files: &Files,
    grouping: Grouping,
    job: Arc<Job>,
    inputs: Arc<[Input]>,
    rows: AllRecords,
    sink: Sink,
) -> Result<Sink, Stop> {
    files.tables.require()?;
    let folder = tempfile::Builder::new().prefix("uimessage-").tempdir().map_err(temporary)?;
    let [spooled, index, sorted] = ["rows", "index", "sorted"].map(|name| folder.path().join(name));
    let grouping = Arc::new(grouping);
    let sink = spool::run(run, grouping.clone(), rows, sink, &spooled, &index)?;
    files.tables.sort(&index, grouping.order_keys.len(), &sorted)?;
    let chats = gather::Chats::open(&sorted, files.max_bytes)?;
    let gatherer = gather::Gatherer {
        grouping,
        job,
        inputs,
        spooled,
        goes_on: sink.goes_on,
        max_bytes: files.max_bytes,
    };
    let compression = run.compression;
    let work = move |block: &mut _, done: &mut crate::sink::Done, stopped: &_| {
        done.stop = gatherer.work(block, done, stopped).err();
        done.lines.pack(compression);
    };
    run.pass(chats, work, sink)
}

/// A failure of a temporary file, which is named by its folder, since that is what a user can change.
fn temporary(error: std::io::Error) -> Stop {
    Stop::Io(tempfile::env::temp_dir().to_string_lossy().into(), error)
}
