//! Taking a snapshot. It only reads the project.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde::{Deserialize, Serialize};

use super::tree::{self, Member, Tree};
use super::{Node, RelPath, Workspace, is_git};
use crate::journal::Batch;
use crate::{Digest, Error, IoContext, Result, text};

const IGNORE_FILE: &str = ".gitignore";

/// A file changed this recently could change again without its times moving, so it is always read.
const SETTLE_SECONDS: i64 = 2;

/// The facts that let an unchanged file go unread.
#[derive(PartialEq, Serialize, Deserialize)]
struct Stamp(u64, u64, u32, [i64; 4]);

impl Stamp {
    fn of(file: &Metadata) -> Self {
        Self(file.ino(), file.len(), file.mode(), [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()])
    }
}

type Scan = BTreeMap<RelPath, (Stamp, Node)>;

/// Where a folder's ignore rules come from.
#[derive(Clone, Copy)]
enum Rules {
    Disk,
    Base(Option<Digest>),
}

struct Walk<'a> {
    workspace: &'a Workspace<'a>,
    batch: Batch<'a>,
    ignores: Vec<Gitignore>,
    settled_before: i64,
}

impl Workspace<'_> {
    pub fn capture(&self) -> Result<Digest> {
        self.walk(Rules::Disk)
    }

    /// A snapshot to compare with `base`. It follows the base's ignore rules, so that an edit to a
    /// `.gitignore` can neither hide a change nor make the user's ignored files look new.
    pub fn capture_since(&self, base: Digest) -> Result<Digest> {
        self.walk(Rules::Base(Some(base)))
    }

    fn walk(&self, rules: Rules) -> Result<Digest> {
        let settled_before = jiff::Timestamp::now().as_second() - SETTLE_SECONDS;
        let mut walk = Walk { workspace: self, batch: self.objects.batch(), ignores: Vec::new(), settled_before };
        let digest = walk.folder(self.root, list(self.root).at("list", self.root)?, rules)?;
        walk.batch.commit().map(|()| digest)
    }
}

impl Walk<'_> {
    fn folder(&mut self, folder: &Path, members: Vec<(RelPath, Metadata)>, rules: Rules) -> Result<Digest> {
        let objects = self.workspace.objects;
        let base = match rules {
            Rules::Disk => None,
            Rules::Base(digest) => Some(tree::load(objects, digest)?),
        };
        self.ignores.push(self.ignore_rules(folder, base.as_ref())?);
        let last_scan = objects.scan(folder)?.unwrap_or_else(|| b"[]".to_vec());
        let known: Vec<_> = serde_json::from_slice(&last_scan).map_err(Error::internal)?;
        let (known, mut scan, mut tree) = (Scan::from_iter(known), Scan::new(), Tree::new());
        for (name, metadata) in members {
            let path = folder.join(name.as_path());
            let off_limits = is_git(name.as_path().as_os_str()) || self.workspace.private.contains(&path);
            if off_limits || self.is_ignored(&path, metadata.is_dir()) {
                continue;
            }
            let stamp = Stamp::of(&metadata);
            let node = match known.get(&name) {
                Some((seen, node)) if *seen == stamp => Some(node.clone()),
                _ => self.workspace.store(&path, &metadata, &mut self.batch)?,
            };
            let Some(node) = node else { continue };
            if node.digest().is_some() && metadata.mtime().max(metadata.ctime()) < self.settled_before {
                scan.insert(name.clone(), (stamp, node.clone()));
            }
            let member = match metadata.is_dir().then(|| list(&path)) {
                None => Member { node, tree: None },
                Some(Err(error)) if error.kind() == ErrorKind::NotFound => continue,
                Some(Err(error)) if error.kind() == ErrorKind::PermissionDenied => {
                    Member { node: Node::Unstored { size: 0, modified: (0, 0) }, tree: None }
                }
                Some(members) => {
                    let below = |base: &Tree| Rules::Base(base.get(&name).and_then(|member| member.tree));
                    let rules = base.as_ref().map_or(Rules::Disk, below);
                    Member { node, tree: Some(self.folder(&path, members.at("list", &path)?, rules)?) }
                }
            };
            tree.insert(name, member);
        }
        self.ignores.pop();
        if scan != known {
            self.batch.put_scan(folder.to_owned(), serde_json::to_vec(&Vec::from_iter(scan)).map_err(Error::internal)?);
        }
        tree::save(&mut self.batch, &tree)
    }

    fn ignore_rules(&self, folder: &Path, base: Option<&Tree>) -> Result<Gitignore> {
        let source = match base {
            Some(base) => {
                let digest = base.get(&IGNORE_FILE.into()).and_then(|member| member.node.digest());
                digest.map(|digest| self.workspace.objects.get(digest)).transpose()?
            }
            None => {
                let path = folder.join(IGNORE_FILE);
                fs::symlink_metadata(&path).ok().filter(Metadata::is_file).and_then(|_| fs::read(&path).ok())
            }
        };
        let Some(source) = source else { return Ok(Gitignore::empty()) };
        let mut rules = GitignoreBuilder::new(folder);
        for line in text::without_bom(&String::from_utf8_lossy(&source)).lines() {
            // As in git, a malformed pattern matches nothing.
            rules.add_line(None, line).ok();
        }
        rules.build().map_err(Error::internal)
    }

    fn is_ignored(&self, path: &Path, is_folder: bool) -> bool {
        let nearest =
            self.ignores.iter().rev().map(|rules| rules.matched(path, is_folder)).find(|rule| !rule.is_none());
        // The rules themselves are always kept: the next snapshot reads them from this one.
        nearest.is_some_and(|rule| rule.is_ignore()) && !path.ends_with(IGNORE_FILE)
    }
}

fn list(folder: &Path) -> std::io::Result<Vec<(RelPath, Metadata)>> {
    let mut members = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        match entry.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            metadata => members.push((Path::new(&entry.file_name()).into(), metadata?)),
        }
    }
    Ok(members)
}
