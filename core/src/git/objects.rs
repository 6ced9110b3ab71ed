//! Comparing two repositories by their objects.

use std::collections::BTreeSet;

use gix_object::{Exists, Kind};
use gix_odb::Header;

use super::{GitUser, Repository, unreadable};
use crate::{IoContext, Result};

impl Repository {
    /// Names the commits and tags that `other` lacks, whether or not any branch leads to them.
    pub fn history_beyond(&self, other: Option<&Self>) -> Result<BTreeSet<String>> {
        let (ours, theirs) = (self.objects()?, other.map(Self::objects).transpose()?);
        let mut found = BTreeSet::new();
        for id in ours.iter().map_err(|error| unreadable(&self.common_dir, error))? {
            let id = id.map_err(|error| unreadable(&self.common_dir, error))?;
            if theirs.as_ref().is_some_and(|theirs| theirs.exists(&id)) {
                continue;
            }
            let header = ours.try_header(&id).map_err(|error| unreadable(&self.common_dir, error))?;
            if let Some(kind @ (Kind::Commit | Kind::Tag)) = header.map(|header| header.kind()) {
                found.insert(format!("{kind} {}", id.to_hex_with_len(10)));
            }
        }
        Ok(found)
    }

    fn objects(&self) -> Result<gix_odb::Handle> {
        let folder = self.common_dir.join("objects");
        gix_odb::at(&folder, GitUser::default().settings(Some(self))?.hash()).at("read", &folder)
    }
}
