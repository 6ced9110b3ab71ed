//! The commit that a work tree is on.

use serde::{Deserialize, Serialize};

use super::Repository;
use crate::files::read_plain_file;
use crate::regex;

const LONGEST_REF_LIST: u64 = 256 << 20;

/// A commit that work started from, and the branch that led to it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct Base {
    pub commit: String,
    pub branch: Option<String>,
}

impl Repository {
    /// `None` before the first commit, and where the refs are in a reftable.
    pub fn head(&self) -> Option<Base> {
        let read = |path: std::path::PathBuf| String::from_utf8(read_plain_file(&path, LONGEST_REF_LIST)?).ok();
        let head = read(self.git_dir.join("HEAD"))?;
        let (commit, branch) = match head.trim().strip_prefix("ref: refs/heads/") {
            Some(branch) => {
                let packed = || {
                    let (list, name) = (read(self.common_dir.join("packed-refs"))?, format!(" refs/heads/{branch}"));
                    list.lines().find_map(|line| Some(line.strip_suffix(&name)?.to_owned()))
                };
                (read(self.common_dir.join("refs/heads").join(branch)).or_else(packed)?, Some(branch.to_owned()))
            }
            None => (head.clone(), None),
        };
        let commit = commit.trim().to_owned();
        regex!("^[0-9a-f]{40,64}$").is_match(&commit).then_some(Base { commit, branch })
    }
}

impl std::fmt::Display for Base {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.branch.as_deref().unwrap_or(self.commit.get(..10).unwrap_or(&self.commit)))
    }
}
