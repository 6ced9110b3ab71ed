//! Taking a snapshot. It only reads the project.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use jiff::Timestamp;

use super::listing::{self, FolderEntries};
use super::stamp::Stamp;
use super::tree::{self, Member, Tree};
use super::{DEEPEST, Node, RelPath, Workspace, is_git, is_out_of_reach};
use crate::journal::{Batch, Scan};
use crate::{Digest, Error, IoContext, Result, text};

const IGNORE_FILE: &str = ".gitignore";

type Known = BTreeMap<RelPath, (Stamp, Node)>;

/// A folder's member, before any file is read.
enum Found {
    File(Metadata),
    Folder(Member),
}

/// Where a folder's ignore rules come from.
#[derive(Clone, Copy)]
enum Rules {
    Disk,
    Base(Option<Digest>),
}

struct Walk<'a> {
    workspace: &'a Workspace<'a>,
    batch: Batch<'a>,
    /// One for each folder from the root down to the present one.
    ignores: Vec<Gitignore>,
    began: Timestamp,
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
        let mut walk =
            Walk { workspace: self, batch: self.objects.batch(), ignores: Vec::new(), began: Timestamp::now() };
        let digest = walk.folder(self.root, listing::list(self.root).at("list", self.root)?, rules)?;
        walk.batch.commit().map(|()| digest)
    }
}

impl Walk<'_> {
    fn folder(&mut self, folder: &Path, members: FolderEntries, rules: Rules) -> Result<Digest> {
        let base = match rules {
            Rules::Disk => None,
            Rules::Base(digest) => Some(tree::load(self.workspace.objects, digest)?),
        };
        self.ignores.push(self.ignore_rules(folder, base.as_ref())?);
        let private = self.workspace.private.iter().filter(|path| path.parent() == Some(folder));
        let (private, mut found) = (Vec::from_iter(private.filter_map(|path| path.file_name())), Vec::new());
        let mut folders = Vec::new();
        for (name, metadata) in members {
            let own = name.as_path().as_os_str();
            if is_git(own) || private.contains(&own) || self.is_ignored(folder, name.as_path(), metadata.is_dir()) {
                continue;
            }
            match metadata.is_dir() {
                true => folders.push((folder.join(own), name, metadata.mode() & 0o7777)),
                false => found.push((name, Found::File(metadata))),
            }
        }
        for group in folders.chunks(listing::AT_ONCE) {
            let paths = Vec::from_iter(group.iter().map(|(path, ..)| path.as_path()));
            for ((path, name, mode), members) in group.iter().zip(listing::list_each(&paths)) {
                let unstored = Member { node: Node::Unstored { size: 0, modified: (0, 0) }, tree: None };
                let member = match members {
                    Err(error) if error.kind() == ErrorKind::NotFound => continue,
                    Err(error) if is_out_of_reach(&error) => unstored,
                    _ if self.ignores.len() > DEEPEST => unstored,
                    members => {
                        let below = |base: &Tree| Rules::Base(base.get(name).and_then(|member| member.tree));
                        let rules = base.as_ref().map_or(Rules::Disk, below);
                        let tree = Some(self.folder(path, members.at("list", path)?, rules)?);
                        Member { node: Node::Folder { mode: *mode }, tree }
                    }
                };
                found.push((name.clone(), Found::Folder(member)));
            }
        }
        self.ignores.pop();
        let fingerprint = self.fingerprint(&found)?;
        match self.workspace.objects.unchanged(folder, fingerprint)? {
            Some(digest) => Ok(digest),
            None => self.store(folder, found, fingerprint),
        }
    }

    /// Of all that decides a folder's tree, as long as its files are settled.
    fn fingerprint(&self, found: &[(RelPath, Found)]) -> Result<Digest> {
        let mut bytes = self.workspace.max_file_bytes.to_le_bytes().to_vec();
        for (name, member) in found {
            bytes.extend(name.as_path().as_os_str().as_encoded_bytes());
            bytes.extend([0, u8::from(matches!(member, Found::File(_)))]);
            match member {
                Found::File(metadata) => Stamp::of(metadata).bytes().for_each(|field| bytes.extend(field)),
                Found::Folder(member) => serde_json::to_writer(&mut bytes, member).map_err(Error::internal)?,
            }
        }
        Ok(Digest::of(bytes))
    }

    /// Reads the files that have changed since the last snapshot.
    fn store(&mut self, folder: &Path, found: Vec<(RelPath, Found)>, fingerprint: Digest) -> Result<Digest> {
        let last_scan = self.workspace.objects.scan(folder)?.unwrap_or_else(|| b"[]".to_vec());
        let known: Vec<_> = serde_json::from_slice(&last_scan).map_err(Error::internal)?;
        let (known, mut scan, mut tree, mut is_settled) = (Known::from_iter(known), Known::new(), Tree::new(), true);
        for (name, member) in found {
            let metadata = match member {
                Found::File(metadata) => metadata,
                Found::Folder(member) => {
                    tree.insert(name, member);
                    continue;
                }
            };
            let stamp = Stamp::of(&metadata);
            let node = match known.get(&name) {
                Some((seen, node)) if *seen == stamp => Some(node.clone()),
                _ => self.workspace.store(&folder.join(name.as_path()), &metadata, &mut self.batch)?,
            };
            is_settled &= node.is_some() && stamp.is_settled(self.began);
            let Some(node) = node else { continue };
            if node.digest().is_some() && stamp.is_settled(self.began) {
                scan.insert(name.clone(), (stamp, node.clone()));
            }
            tree.insert(name, Member { node, tree: None });
        }
        let digest = tree::save(&mut self.batch, &tree)?;
        // An empty folder is not worth a sync.
        if scan != known || is_settled && !tree.is_empty() {
            let files = serde_json::to_vec(&Vec::from_iter(scan)).map_err(Error::internal)?;
            self.batch.put_scan(Scan {
                folder: folder.into(),
                fingerprint: is_settled.then_some(fingerprint),
                tree: digest,
                files,
            });
        }
        Ok(digest)
    }

    fn ignore_rules(&self, folder: &Path, base: Option<&Tree>) -> Result<Gitignore> {
        let source = match base {
            Some(base) => {
                let digest = base.get(&IGNORE_FILE.into()).and_then(|member| member.node.digest());
                digest.map(|digest| self.workspace.objects.get(digest)).transpose()?
            }
            None => {
                let path = folder.join(IGNORE_FILE);
                let is_storable = |file: Metadata| file.is_file() && file.len() <= self.workspace.max_file_bytes;
                if fs::symlink_metadata(&path).is_ok_and(is_storable) { fs::read(&path).ok() } else { None }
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

    fn is_ignored(&self, folder: &Path, name: &Path, is_folder: bool) -> bool {
        let (path, outwards) =
            (LazyCell::new(|| folder.join(name)), self.ignores.iter().rev().filter(|rules| !rules.is_empty()));
        let nearest = outwards.map(|rules| rules.matched(&*path, is_folder)).find(|rule| !rule.is_none());
        // The rules themselves are always kept: the next snapshot reads them from this one.
        nearest.is_some_and(|rule| rule.is_ignore()) && name != Path::new(IGNORE_FILE)
    }
}
