//! Other systems report a write some time after it, so there every snapshot looks at the whole folder.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub struct Events;

impl Events {
    pub fn open() -> Self {
        Self
    }

    pub fn add(&mut self, _: &Path) {}

    pub fn is_watching(&self) -> bool {
        false
    }

    pub fn touched(&mut self) -> Option<BTreeSet<PathBuf>> {
        None
    }
}
