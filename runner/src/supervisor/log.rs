//! A run's log on disk. It keeps the start and the end, in files named for the byte that each begins at.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

/// The first segment and the newest three are kept.
const SEGMENTS: u64 = 4;
const PAGE_BYTES: u64 = 256 << 10;

pub struct Log {
    folder: PathBuf,
    segment_bytes: u64,
    written: u64,
    file: Option<File>,
}

impl Log {
    pub fn new(folder: PathBuf, limit: u64) -> Self {
        Self { folder, segment_bytes: (limit / SEGMENTS).max(1), written: 0, file: None }
    }

    /// A full disk costs log lines, not the run.
    pub fn write(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let used = self.written % self.segment_bytes;
            if used == 0 {
                if let Some(old) =
                    self.written.checked_sub((SEGMENTS - 1) * self.segment_bytes).filter(|start| *start > 0)
                {
                    fs::remove_file(segment(&self.folder, old)).ok();
                }
                self.file = File::create(segment(&self.folder, self.written)).ok();
            }
            let (now, later) = bytes.split_at(bytes.len().min((self.segment_bytes - used) as usize));
            self.file.as_mut().map(|file| file.write_all(now));
            self.written += now.len() as u64;
            bytes = later;
        }
    }
}

fn segment(folder: &Path, start: u64) -> PathBuf {
    folder.join(format!("output.{start}"))
}

/// The next page at or after `offset`, and the offset that follows it. Empty at the end.
pub fn read_log(folder: &Path, offset: u64) -> io::Result<(String, u64)> {
    let segment_of = |entry: fs::DirEntry| {
        let start: u64 = entry.file_name().to_str()?.strip_prefix("output.")?.parse().ok()?;
        (start + entry.metadata().ok()?.len() > offset).then_some(start)
    };
    let Some(start) = fs::read_dir(folder).into_iter().flatten().flatten().filter_map(segment_of).min() else {
        return Ok((String::new(), offset));
    };
    if start > offset {
        return Ok((format!("\n[{} bytes left out]\n", start - offset), start));
    }
    let (mut file, mut bytes) = (File::open(segment(folder, start))?, Vec::new());
    file.seek(SeekFrom::Start(offset - start))?;
    file.take(PAGE_BYTES).read_to_end(&mut bytes)?;
    // Ending on a line keeps a character from being split between pages.
    if let Some(end) = bytes.iter().rposition(|&byte| byte == b'\n') {
        bytes.truncate(end + 1);
    }
    Ok((String::from_utf8_lossy(&bytes).into_owned(), offset + bytes.len() as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_start_and_the_end_are_kept_within_the_limit() {
        let folder = tempfile::tempdir().unwrap();
        let mut log = Log::new(folder.path().into(), 8);
        ["abc", "defghijklm", "nopq"].iter().for_each(|text| log.write(text.as_bytes()));
        let (mut all, mut offset) = (String::new(), 0);
        while let (page, next) = read_log(folder.path(), offset).unwrap()
            && next > offset
        {
            all = all + &page;
            offset = next;
        }
        assert_eq!(all, "ab\n[10 bytes left out]\nmnopq");
    }
}
