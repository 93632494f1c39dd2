//! Where results go. A regular file is written beside its place, and moved there only on success.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use flate2::write::GzEncoder;
use tempfile::TempPath;

use crate::Stop;
use crate::input::{is_standard, name_of};

const FLUSH_BYTES: usize = 32 << 20;

/// Hides a file that is not finished.
const PREFIX: &str = ".uimessage-";

#[derive(Clone, Copy)]
pub enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "gz" | "gzip" => Some(Self::Gzip),
            "zst" | "zstd" => Some(Self::Zstd),
            _ => None,
        }
    }

    /// Each block is a member or a frame of its own, so all threads can compress at once.
    fn pack(self, text: &str, packed: &mut Vec<u8>) -> io::Result<()> {
        match self {
            Self::Gzip => {
                let mut encoder = GzEncoder::new(packed, flate2::Compression::default());
                encoder.write_all(text.as_bytes())?;
                encoder.finish().map(drop)
            }
            Self::Zstd => {
                let mut encoder = zstd::Encoder::new(packed, zstd::DEFAULT_COMPRESSION_LEVEL)?;
                encoder.include_checksum(true)?;
                encoder.set_pledged_src_size(Some(text.len() as u64))?;
                encoder.write_all(text.as_bytes())?;
                encoder.finish().map(drop)
            }
        }
    }
}

/// Lines on their way to an [`Output`].
#[derive(Default)]
pub struct Lines {
    pub text: String,
    packed: Vec<u8>,
}

impl Lines {
    /// Compresses ahead of [`Output::write`], which does it otherwise, and meets any failure again.
    pub fn pack(&mut self, compression: Option<Compression>) {
        if let Some(compression) = compression.filter(|_| !self.text.is_empty())
            && compression.pack(&self.text, &mut self.packed).is_err()
        {
            self.packed.clear();
        }
    }
}

/// A file or standard output, which is written in order.
pub struct Output {
    name: Arc<str>,
    /// `None` for standard output.
    file: Option<File>,
    /// Only a draft has one.
    flusher: Option<Flusher>,
    is_empty: bool,
    pub compression: Option<Compression>,
}

/// A file that is removed when this is dropped, unless it was committed.
pub struct DraftFile {
    name: Arc<str>,
    draft: TempPath,
    place: PathBuf,
}

impl Output {
    pub fn create(path: &Path) -> Result<(Self, Option<DraftFile>), Stop> {
        let name = name_of(path, "<stdout>");
        let (file, draft) = match path.metadata() {
            _ if is_standard(path) => Ok((None, None)),
            // A device, a pipe or an open descriptor cannot be replaced.
            Ok(found) if !found.is_file() || is_descriptor(path) => {
                File::options().append(true).open(path).map(|file| (Some(file), None))
            }
            old => DraftFile::create(path, &name, old.ok()).map(|(file, draft)| (Some(file), Some(draft))),
        }
        .map_err(Stop::io(&name))?;
        let compression = Compression::of(path);
        Ok((
            Self { name, file, flusher: draft.is_some().then(Flusher::default), is_empty: true, compression },
            draft,
        ))
    }

    /// Writes the lines, and leaves them empty.
    pub fn write(&mut self, lines: &mut Lines) -> Result<(), Stop> {
        if lines.text.is_empty() { Ok(()) } else { self.send(lines).map_err(Stop::io(&self.name)) }
    }

    fn send(&mut self, lines: &mut Lines) -> io::Result<()> {
        if let Some(compression) = self.compression.filter(|_| lines.packed.is_empty()) {
            compression.pack(&lines.text, &mut lines.packed)?;
        }
        let bytes = if self.compression.is_some() { &lines.packed } else { lines.text.as_bytes() };
        match &mut self.file {
            Some(file) => file.write_all(bytes)?,
            None => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush())?,
        }
        if let (Some(file), Some(flusher)) = (&self.file, &mut self.flusher) {
            flusher.wrote(bytes.len(), file)?;
        }
        self.is_empty = false;
        lines.text.clear();
        lines.packed.clear();
        Ok(())
    }

    /// Waits until a draft is on the disk, so that a crash after the move cannot leave half of it.
    pub fn close(&mut self) -> Result<(), Stop> {
        if self.is_empty {
            // An archive of nothing still has a header.
            self.send(&mut Lines::default()).map_err(Stop::io(&self.name))?;
        }
        let (Some(file), Some(mut flusher)) = (self.file.take(), self.flusher.take()) else { return Ok(()) };
        flusher.wait().and_then(|()| file.sync_all()).map_err(Stop::io(&self.name))
    }
}

/// Sends a draft to the disk while it grows, so that little is left to wait for at the end.
#[derive(Default)]
struct Flusher {
    unflushed: usize,
    running: Option<JoinHandle<io::Result<()>>>,
}

impl Flusher {
    fn wrote(&mut self, bytes: usize, file: &File) -> io::Result<()> {
        self.unflushed += bytes;
        if self.unflushed >= FLUSH_BYTES && self.running.as_ref().is_none_or(JoinHandle::is_finished) {
            self.wait()?;
            let file = file.try_clone()?;
            *self = Self { unflushed: 0, running: Some(thread::Builder::new().spawn(move || flush(&file))?) };
        }
        Ok(())
    }

    /// The system reports a failed write to one flush only, so each one's result counts.
    fn wait(&mut self) -> io::Result<()> {
        self.running
            .take()
            .map_or(Ok(()), |thread| thread.join().unwrap_or_else(|_| Err(io::ErrorKind::Other.into())))
    }
}

/// Also gives back the pages that held the data. Writing to those again costs less than to new ones, and
/// a large output does not push everything else out of the system's cache.
fn flush(file: &File) -> io::Result<()> {
    file.sync_data()?;
    #[cfg(target_os = "linux")]
    let _ = rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed);
    Ok(())
}

fn is_descriptor(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"].iter().any(|prefix| path.starts_with(prefix))
}

/// The file that writing to `path` would make or change, with all links followed.
pub fn resolve(path: &Path) -> io::Result<PathBuf> {
    match path.canonicalize() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let path = std::path::absolute(path)?;
            let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return Err(error) };
            match fs::read_link(&path) {
                Ok(target) => resolve(&folder.join(target)),
                Err(_) => Ok(folder.canonicalize()?.join(name)),
            }
        }
        resolved => resolved,
    }
}

impl DraftFile {
    fn create(path: &Path, name: &Arc<str>, old: Option<fs::Metadata>) -> io::Result<(File, Self)> {
        let place = resolve(path)?;
        let mut options = File::options();
        options.write(true).create_new(true);
        // Nobody may open the draft who could not open the old file.
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, if old.is_some() { 0o600 } else { 0o666 });
        let (file, draft) = tempfile::Builder::new()
            .prefix(PREFIX)
            .make_in(place.parent().unwrap_or(&place), |path| options.open(path))?
            .into_parts();
        if let Some(old) = old {
            #[cfg(unix)]
            {
                use std::os::unix::fs::{MetadataExt, fchown};
                // Only root may give a file away, and only a member may give it to a group.
                let _ = fchown(&file, Some(old.uid()), None);
                let _ = fchown(&file, None, Some(old.gid()));
            }
            file.set_permissions(old.permissions())?;
        }
        Ok((file, Self { name: name.clone(), draft, place }))
    }

    /// An output beside this draft for what is to be turned into it, and the path that removes it when dropped.
    pub fn staging(&self) -> Result<(Output, TempPath), Stop> {
        let folder = self.place.parent().unwrap_or(&self.place);
        let (file, path) = tempfile::Builder::new()
            .prefix(PREFIX)
            .tempfile_in(folder)
            .map_err(Stop::io(&self.name))?
            .into_parts();
        Ok((
            Output {
                name: self.name.clone(),
                file: Some(file),
                flusher: None,
                is_empty: true,
                compression: None,
            },
            path,
        ))
    }

    /// Lets another program write the draft, and waits until that is on the disk.
    pub fn fill(&self, write: impl FnOnce(&Path) -> Result<(), Stop>) -> Result<(), Stop> {
        write(&self.draft)?;
        File::options()
            .write(true)
            .open(&self.draft)
            .and_then(|file| file.sync_all())
            .map_err(Stop::io(&self.name))
    }

    pub fn commit(self) -> Result<(), Stop> {
        self.draft.persist(&self.place).map_err(|failure| Stop::Io(self.name, failure.error))
    }
}
