//! Paths to files, and each file to its text as UTF-8.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use same_file::Handle;
use walkdir::WalkDir;

use crate::Stop;
use crate::output::Compression;

pub type Text = Box<dyn Read + Send>;

/// `-` stands for a standard stream.
pub fn is_standard(path: &Path) -> bool {
    path.as_os_str() == "-"
}

pub fn name_of(path: &Path, standard: &str) -> Arc<str> {
    if is_standard(path) { standard.into() } else { path.to_string_lossy().into() }
}

/// The identity of a regular file. Anything else is left unopened, since opening a pipe may block.
pub fn identity(path: &Path, standard: fn() -> io::Result<Handle>) -> Option<Handle> {
    if is_standard(path) {
        return standard()
            .ok()
            .filter(|handle| handle.as_file().metadata().is_ok_and(|found| found.is_file()));
    }
    path.is_file().then(|| Handle::from_path(path).ok())?
}

pub struct Inputs {
    pub paths: Vec<PathBuf>,
    /// Files in folders that were passed over for their suffix.
    pub skipped: Vec<PathBuf>,
    /// The bytes of all files as they are stored, if that is known.
    pub size: Option<u64>,
    pub bytes_read: Arc<AtomicU64>,
}

impl Inputs {
    /// A folder stands for its files, in order of name, that are compressed or have one of `suffixes`.
    pub fn list(arguments: &[PathBuf], suffixes: &[&str]) -> Result<Self, Stop> {
        let mut inputs =
            Self { paths: Vec::new(), skipped: Vec::new(), size: Some(0), bytes_read: Arc::default() };
        for argument in arguments {
            if is_standard(argument) || !argument.is_dir() {
                inputs.add(argument.clone())?;
            } else {
                inputs.add_folder(argument, suffixes)?;
            }
        }
        Ok(inputs)
    }

    fn add(&mut self, path: PathBuf) -> Result<(), Stop> {
        let metadata = match is_standard(&path) {
            true => Handle::stdin().and_then(|handle| handle.as_file().metadata()).ok(),
            false => Some(path.metadata().map_err(Stop::io(&name_of(&path, "")))?),
        };
        self.size =
            self.size.zip(metadata.filter(|found| found.is_file())).map(|(size, file)| size + file.len());
        self.paths.push(path);
        Ok(())
    }

    fn add_folder(&mut self, folder: &Path, suffixes: &[&str]) -> Result<(), Stop> {
        let before = self.paths.len();
        let walk = WalkDir::new(folder).follow_links(true).min_depth(1).sort_by_file_name().into_iter();
        for entry in walk.filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
            let entry = entry.map_err(|error| {
                let name = name_of(error.path().unwrap_or(folder), "");
                Stop::Io(name, error.into_io_error().unwrap_or_else(|| io::Error::other("links form a loop")))
            })?;
            let suffix = entry.path().extension().unwrap_or_default();
            let is_known = Compression::of(entry.path()).is_some()
                || suffixes.iter().any(|known| suffix.eq_ignore_ascii_case(known));
            match entry.file_type() {
                kind if kind.is_dir() => {}
                kind if kind.is_file() && is_known => self.add(entry.into_path())?,
                _ => self.skipped.push(entry.into_path()),
            }
        }
        if self.paths.len() == before {
            let (folder, suffixes) = (folder.display(), suffixes.join(", ."));
            return Err(Stop::Usage(format!(
                "no file in {folder} ends in .{suffixes}, .gz or .zst; name the files"
            )));
        }
        Ok(())
    }

    /// Opens each file when it is asked for.
    pub fn open(self) -> impl Iterator<Item = Result<(Arc<str>, Text), Stop>> + Send {
        self.paths.into_iter().map(move |path| {
            let name = name_of(&path, "<stdin>");
            let text =
                open(&path, self.bytes_read.clone()).map_err(|error| Stop::reading(&name, 1, error))?;
            Ok((name, text))
        })
    }
}

struct Counted(Text, Arc<AtomicU64>);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.0.read(buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => return result.inspect(|&count| _ = self.1.fetch_add(count as u64, Relaxed)),
            }
        }
    }
}

/// Compression is known by the first bytes, because standard input has no name.
fn open(path: &Path, bytes_read: Arc<AtomicU64>) -> io::Result<Text> {
    let stored: Text = if is_standard(path) { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let (mut stored, mut magic) = (Counted(stored, bytes_read), Vec::new());
    stored.by_ref().take(4).read_to_end(&mut magic)?;
    let stored = Cursor::new(magic.clone()).chain(stored);
    let plain: Text = match magic[..] {
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(stored)),
        [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
            let mut decoder = zstd::Decoder::new(stored)?;
            // What `zstd --long` may have used.
            decoder.window_log_max(if usize::BITS < 64 { 30 } else { 31 })?;
            Box::new(decoder)
        }
        [] | [0x1f] | [0x28, ..] if Compression::of(path).is_some() => {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        // bzip2, xz, zip and Parquet would otherwise be so many bad records, which `rejects` lets pass.
        [b'B', b'Z', b'h', _] | [0xfd, b'7', b'z', b'X'] | [b'P', b'K', 3, 4] | [b'P', b'A', b'R', b'1'] => {
            return Err(io::ErrorKind::Unsupported.into());
        }
        _ => Box::new(stored),
    };
    Ok(Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(plain)))
}
