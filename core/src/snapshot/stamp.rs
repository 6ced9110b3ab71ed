//! Telling that a file is unchanged without reading it.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

const SECOND: i128 = 1_000_000_000;

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Stamp([u64; 3], [i64; 4]);

impl Stamp {
    pub fn of(file: &Metadata) -> Self {
        Self(
            [file.ino(), file.len(), file.mode().into()],
            [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()],
        )
    }

    /// A file that was changed within a tick of its file system's clock could change again and keep its stamp.
    pub fn is_settled(&self, now: Timestamp) -> bool {
        self.1.chunks(2).all(|time| {
            // Some file systems count in steps of two seconds.
            let tick = if time[1] == 0 { 3 * SECOND } else { SECOND / 10 };
            i128::from(time[0]) * SECOND + i128::from(time[1]) + tick < now.as_nanosecond()
        })
    }

    pub fn bytes(&self) -> impl Iterator<Item = [u8; 8]> {
        self.0.map(u64::to_le_bytes).into_iter().chain(self.1.map(i64::to_le_bytes))
    }
}
