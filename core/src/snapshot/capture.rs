//! Taking a snapshot. It only reads the project.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use jiff::Timestamp;

use super::ignore::{Rules, Verdict};
use super::listing::{self, FolderEntries};
use super::stamp::Stamp;
use super::tree::{self, Member, Tree};
use super::{DEEPEST, Node, RelPath, Workspace, is_out_of_reach};
use crate::git::is_git;
use crate::journal::{Batch, Scan};
use crate::{Digest, Error, IoContext, Result};

type Known = BTreeMap<RelPath, (Stamp, Node)>;

/// A folder's member, before any file is read.
enum Found {
    File(Metadata),
    Stored(Member),
}

struct Walk<'a> {
    workspace: &'a Workspace<'a>,
    batch: Batch<'a>,
    began: Timestamp,
    before_listing: &'a mut dyn FnMut(&Path),
}

impl Workspace<'_> {
    pub fn capture(&self) -> Result<Digest> {
        self.walk(None, &mut |_| ())
    }

    /// A snapshot to compare with `base`. It follows the base's ignore rules.
    pub fn capture_since(&self, base: Digest) -> Result<Digest> {
        self.walk(Some(base), &mut |_| ())
    }

    pub(super) fn walk(&self, base: Option<Digest>, before_listing: &mut dyn FnMut(&Path)) -> Result<Digest> {
        before_listing(self.root);
        let mut walk = Walk { workspace: self, batch: self.objects.batch(), began: Timestamp::now(), before_listing };
        let members = listing::list(self.root).at("list", self.root)?;
        let digest = walk.folder(self.root, members, Rules::at_top(self, base)?, 0)?;
        walk.batch.commit().map(|()| digest)
    }
}

impl Walk<'_> {
    fn folder(&mut self, folder: &Path, members: FolderEntries, mut rules: Rules, depth: usize) -> Result<Digest> {
        let private = self.workspace.private.iter().filter(|path| path.parent() == Some(folder));
        let private = Vec::from_iter(private.filter_map(|path| path.file_name()));
        let (mut found, mut folders) = (Vec::new(), Vec::new());
        for (name, metadata) in members {
            let own = name.as_path().as_os_str();
            if is_git(own) || private.contains(&own) {
                continue;
            }
            match rules.judge(&name, metadata.is_dir())? {
                Verdict::Ignored => {}
                verdict if metadata.is_dir() => {
                    folders.push((folder.join(own), name, metadata.mode() & 0o7777, verdict))
                }
                _ => found.push((name, Found::File(metadata))),
            }
        }
        for group in folders.chunks(listing::AT_ONCE) {
            let paths = Vec::from_iter(group.iter().map(|(path, ..)| path.as_path()));
            paths.iter().for_each(|path| (self.before_listing)(path));
            listing::visit_each(&paths, |position, members| -> Result<()> {
                let (path, name, mode, verdict) = &group[position];
                let unstored = Member { node: Node::Unstored { size: 0, modified: (0, 0) }, tree: None };
                let member = match members {
                    Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
                    Err(error) if is_out_of_reach(&error) => unstored,
                    _ if depth >= DEEPEST => unstored,
                    members => {
                        let below = rules.below(name, *verdict)?;
                        let tree = Some(self.folder(path, members.at("list", path)?, below, depth + 1)?);
                        Member { node: Node::Folder { mode: *mode }, tree }
                    }
                };
                found.push((name.clone(), Found::Stored(member)));
                Ok(())
            })?;
        }
        if let Some(notes) = rules.into_notes() {
            let digest = self.batch.put(serde_json::to_vec(&notes).map_err(Error::internal)?)?;
            found
                .push((tree::NOTES.into(), Found::Stored(Member { node: Node::File { digest, mode: 0 }, tree: None })));
        }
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
                Found::Stored(member) => serde_json::to_writer(&mut bytes, member).map_err(Error::internal)?,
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
                Found::Stored(member) => {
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
}
