//! Snapshots that cost only as much as what has changed, for a folder that is looked at again and again.
//!
//! The system does not report a write made from another machine, or through a hard link outside the project, and a cache
//! that loses its tag is not watched. So these serve to search the project, never to find out what a program has changed.

#[cfg_attr(target_os = "linux", path = "inotify.rs")]
#[cfg_attr(not(target_os = "linux"), path = "blind.rs")]
mod events;

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use events::Events;

use super::caches::TAG_FILE;
use super::ignore::IGNORE_FILE;
use super::spelling::Spellings;
use super::{Node, RelPath, Workspace, tree};
use crate::git::{Repository, is_git};
use crate::{Digest, Result};

/// With more files touched than this, looking at them all is as quick.
const MOST_UPDATED: usize = 32;

pub struct Watch {
    events: Events,
    /// What the folder held when the events were last read.
    last: Option<Digest>,
    /// What decides, from where no event comes, which files are left out: for the project and each repository in it.
    outer_rules: Vec<(PathBuf, Option<Digest>)>,
}

impl Watch {
    pub fn open() -> Self {
        Self { events: Events::open(), last: None, outer_rules: Vec::new() }
    }

    /// Has the next snapshot look at the whole folder, unless `may_stay` says so of the last one.
    pub fn forget_unless(&mut self, may_stay: impl FnOnce(&Digest) -> bool) {
        self.last = self.last.filter(may_stay);
    }
}

impl Workspace<'_> {
    /// Takes a snapshot, by bringing the watch's last one up to date if that can be done.
    pub fn capture_watched(&self, watch: &mut Watch) -> Result<Digest> {
        let same_rules =
            |(top, rules): &(PathBuf, Option<Digest>)| rules.is_some() && *rules == self.outer_rules(top).ok();
        let updated = match (watch.last.take(), watch.events.touched()) {
            (Some(last), Some(touched))
                if touched.len() <= MOST_UPDATED && watch.outer_rules.iter().all(same_rules) =>
            {
                self.update(last, &touched)?
            }
            _ => None,
        };
        let snapshot = match updated {
            Some(snapshot) => snapshot,
            None => self.walk_watching(watch)?,
        };
        watch.last = Some(snapshot);
        Ok(snapshot)
    }

    fn walk_watching(&self, watch: &mut Watch) -> Result<Digest> {
        watch.outer_rules.clear();
        self.walk(None, &mut |folder| {
            watch.events.add(folder);
            if watch.events.is_watching() && (folder == self.root || Repository::at(folder).is_some()) {
                // The walk itself reports rules that cannot be read.
                watch.outer_rules.push((folder.into(), self.outer_rules(folder).ok()));
            }
        })
    }

    /// `None` if a touched file may have changed more than its own entry.
    fn update(&self, mut snapshot: Digest, touched: &BTreeSet<PathBuf>) -> Result<Option<Digest>> {
        let (mut batch, mut spellings) = (self.objects.batch(), Spellings::default());
        for absolute in touched {
            let Ok(path) = absolute.strip_prefix(self.root).map(RelPath::from) else { return Ok(None) };
            if self.reaches_others(absolute) {
                return Ok(None);
            }
            let is_left_out = absolute.symlink_metadata().is_err() || self.is_ignored(&path)?;
            let node = if is_left_out { None } else { self.inspect(&path, &mut batch, &mut spellings)? };
            if matches!(node, Some(Node::Folder { .. })) {
                return Ok(None);
            }
            let Some(next) = tree::with_node(&mut batch, snapshot, path.as_path(), node)? else { return Ok(None) };
            snapshot = next;
        }
        batch.commit().map(|()| Some(snapshot))
    }

    /// Whether the file is one that decides what a snapshot holds, or has other names.
    fn reaches_others(&self, path: &Path) -> bool {
        let holds_rules = path.file_name().is_some_and(|name| is_git(name) || name == IGNORE_FILE || name == TAG_FILE);
        let has_other_names = path.symlink_metadata().is_ok_and(|file| file.nlink() > 1);
        holds_rules || has_other_names || self.private.iter().any(|private| private == path)
    }
}
