//! Which of a folder's members a snapshot leaves out: what git ignores, and tools' caches.
//!
//! A snapshot keeps the rules that it followed. The one that is compared with it follows the same, so that an edit to
//! the rules can neither hide a change nor make the user's ignored files look new.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use gix_ignore::glob::pattern::Case;
use gix_ignore::glob::{Pattern, wildmatch};
use serde::{Deserialize, Serialize};

use super::caches::is_cache;
use super::stamp::Stamp;
use super::tree::{self, Tree};
use super::{RelPath, Workspace};
use crate::files::read_plain_file;
use crate::git::{Repository, Tracked};
use crate::{Digest, Error, Result};

pub const IGNORE_FILE: &str = ".gitignore";
const LONGEST_RULES: u64 = 8 << 20;

/// What a snapshot keeps of a folder's rules, beside its members.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Notes {
    /// At the top of the project, and of a repository in it.
    inherited: Option<Inherited>,
    /// Its `.gitignore`, if that is not a stored member.
    own: Option<String>,
    /// The names that were left out, and whether each was a folder.
    ignored: BTreeSet<(RelPath, bool)>,
}

/// The rules that reach a folder from outside it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Inherited {
    /// The folder's path in its repository.
    path: RelPath,
    /// Each file's folder in the repository, and its text. The weakest comes first.
    files: Vec<(RelPath, String)>,
    ignores_case: bool,
    is_excluded: bool,
}

struct PatternFile {
    folder: RelPath,
    text: String,
    patterns: Vec<Pattern>,
}

/// What all the folders of one repository share.
struct Scope {
    repository: Option<Repository>,
    /// Read only once a pattern matches something.
    tracked: OnceCell<Result<Tracked>>,
    ignores_case: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Counts,
    /// The rules exclude it, but it is tracked, or holds files that are.
    Excluded,
    Ignored,
}

/// The rules in force in one folder.
pub struct Rules<'a> {
    workspace: &'a Workspace<'a>,
    folder: PathBuf,
    scope: Rc<Scope>,
    path: RelPath,
    files: Vec<Rc<PatternFile>>,
    is_excluded: bool,
    own: Option<String>,
    /// The folder in the snapshot that this one is to be compared with.
    base: Option<(Tree, Notes)>,
    notes: Notes,
}

impl Workspace<'_> {
    /// Whether a snapshot taken now would leave out the file at `path`.
    pub fn is_ignored(&self, path: &RelPath) -> Result<bool> {
        let (Some(folder), Some(name)) = (path.as_path().parent(), path.as_path().file_name()) else {
            return Ok(false);
        };
        match Rules::at_top(self, None)?.descend(folder)? {
            Some(mut rules) => Ok(rules.judge(&Path::new(name).into(), false)? == Verdict::Ignored),
            None => Ok(true),
        }
    }

    /// A digest of all that decides what is left out below `top`, other than the files there. `top` is the project's
    /// folder, or that of a repository in it.
    pub(super) fn outer_rules(&self, top: &Path) -> Result<Digest> {
        let rules = if top == self.root {
            Rules::at_top(self, None)?
        } else {
            Rules::from_disk(self, top, Repository::at(top))?
        };
        let index = rules.scope.repository.as_ref().and_then(|it| it.git_dir.join("index").metadata().ok());
        let private = Vec::from_iter(self.private.iter().map(|path| path.as_os_str().as_bytes()));
        let all = (&rules.notes.inherited, index.as_ref().map(Stamp::of), private);
        Ok(Digest::of(serde_json::to_vec(&all).map_err(Error::internal)?))
    }

    /// The repository that the project is part of. A folder that its repository ignores is no part of it.
    pub fn repository(&self) -> Result<Option<Repository>> {
        Ok(Rules::at_top(self, None)?.scope.repository.clone())
    }
}

impl<'a> Rules<'a> {
    pub fn at_top(workspace: &'a Workspace<'a>, base: Option<Digest>) -> Result<Self> {
        let (root, repository) = (workspace.root, Repository::around(workspace.root, workspace.private));
        let base = base.or(workspace.rules).map(|base| tree::load_with_pieces(workspace.objects, base)).transpose()?;
        let mut rules = match (base, repository) {
            (Some((base, _)), repository) => {
                let notes = notes_of(workspace, &base)?;
                let inherited = notes.inherited.clone().unwrap_or_default();
                Self::start(workspace, root, repository, inherited).with_own(Some((base, notes)))?
            }
            (None, Some(repository)) if repository.root != root => Self::in_subfolder(workspace, repository)?,
            (None, repository) => Self::from_disk(workspace, root, repository)?,
        };
        rules.notes.inherited.take_if(|inherited| *inherited == Inherited::default());
        Ok(rules)
    }

    /// The rules of the subfolder `name`, which was judged to be `verdict`.
    pub fn below(&self, name: &RelPath, verdict: Verdict) -> Result<Self> {
        let (workspace, folder) = (self.workspace, self.folder.join(name.as_path()));
        let base = match self.base.as_ref().and_then(|(base, _)| base.get(name)?.tree) {
            Some(digest) => {
                let base = tree::load_with_pieces(workspace.objects, digest)?.0;
                let notes = notes_of(workspace, &base)?;
                Some((base, notes))
            }
            None => None,
        };
        if base.is_none()
            && let Some(repository) = Repository::at(&folder)
        {
            return Self::from_disk(workspace, &folder, Some(repository));
        }
        if let Some(inherited) = base.as_ref().and_then(|(_, notes)| notes.inherited.clone()) {
            return Self::start(workspace, &folder, Repository::at(&folder), inherited).with_own(base);
        }
        let rules = Self {
            workspace,
            folder,
            scope: self.scope.clone(),
            path: self.path.join(name),
            files: self.files.clone(),
            is_excluded: verdict == Verdict::Excluded,
            own: None,
            base: None,
            notes: Notes::default(),
        };
        rules.with_own(base)
    }

    pub fn judge(&mut self, name: &RelPath, is_folder: bool) -> Result<Verdict> {
        let in_base = self.base.as_ref().and_then(|(base, _)| base.get(name));
        let was_stored = in_base.is_some_and(|old| old.tree.is_some() == is_folder);
        let is_excluded = self.is_excluded
            || !self.files.is_empty() && self.matches(&self.path.join(name), is_folder)
            || is_folder && !was_stored && is_cache(&self.folder.join(name.as_path()));
        let member = || (name.clone(), is_folder);
        let was_ignored = self.base.as_ref().is_some_and(|(_, notes)| notes.ignored.contains(&member()));
        if !was_ignored && !is_excluded {
            return Ok(Verdict::Counts);
        }
        if !was_ignored && (was_stored || self.is_tracked(&self.path.join(name))?) {
            return Ok(Verdict::Excluded);
        }
        self.notes.ignored.insert(member());
        Ok(Verdict::Ignored)
    }

    /// What is to be kept of these rules, once every member has been judged.
    pub fn into_notes(self) -> Option<Notes> {
        let is_too_long = |own: &String| own.len() as u64 > self.workspace.max_file_bytes;
        let is_ignored = self.notes.ignored.contains(&(IGNORE_FILE.into(), false));
        let notes = Notes { own: self.own.filter(|own| is_ignored || is_too_long(own)), ..self.notes };
        (notes != Notes::default()).then_some(notes)
    }

    fn from_disk(workspace: &'a Workspace<'a>, folder: &Path, repository: Option<Repository>) -> Result<Self> {
        let settings = workspace.git.settings(repository.as_ref())?;
        let files = settings.exclude_files.iter().filter_map(|path| Some((RelPath::default(), read_rules(path)?)));
        let inherited = Inherited { files: files.collect(), ignores_case: settings.ignores_case, ..Default::default() };
        Self::start(workspace, folder, repository, inherited).with_own(None)
    }

    fn in_subfolder(workspace: &'a Workspace<'a>, repository: Repository) -> Result<Self> {
        let top = repository.root.clone();
        let inner = workspace.root.strip_prefix(&top).map_err(Error::internal)?;
        let Some(mut rules) = Self::from_disk(workspace, &top, Some(repository))?.descend(inner)? else {
            return Self::from_disk(workspace, workspace.root, None);
        };
        let outer = rules.files.iter().filter(|file| file.folder != rules.path);
        rules.notes.inherited = Some(Inherited {
            path: rules.path.clone(),
            files: outer.map(|file| (file.folder.clone(), file.text.clone())).collect(),
            ignores_case: rules.scope.ignores_case,
            is_excluded: rules.is_excluded,
        });
        Ok(rules)
    }

    /// The rules of a folder further down, unless it is ignored.
    fn descend(mut self, inner: &Path) -> Result<Option<Self>> {
        for name in inner.iter().map(|name| RelPath::from(Path::new(name))) {
            self = match self.judge(&name, true)? {
                Verdict::Ignored => return Ok(None),
                verdict => self.below(&name, verdict)?,
            };
        }
        Ok(Some(self))
    }

    fn start(workspace: &'a Workspace, folder: &Path, repository: Option<Repository>, inherited: Inherited) -> Self {
        Self {
            workspace,
            folder: folder.into(),
            scope: Rc::new(Scope { repository, tracked: OnceCell::new(), ignores_case: inherited.ignores_case }),
            path: inherited.path.clone(),
            files: inherited.files.iter().map(|(folder, text)| PatternFile::parse(folder, text)).collect(),
            is_excluded: inherited.is_excluded,
            own: None,
            base: None,
            notes: Notes { inherited: Some(inherited), ..Notes::default() },
        }
    }

    /// Adds the folder's own `.gitignore`: as it was in the base, or for a new folder as it is now.
    fn with_own(mut self, base: Option<(Tree, Notes)>) -> Result<Self> {
        let path = self.folder.join(IGNORE_FILE);
        self.own = match &base {
            Some((base, notes)) => match base.get(&IGNORE_FILE.into()).and_then(|member| member.node.digest()) {
                Some(digest) => Some(String::from_utf8_lossy(&self.workspace.objects.get(digest)?).into_owned()),
                None => notes.own.clone(),
            },
            // Git does not follow a link here.
            None if path.is_symlink() => None,
            None => read_rules(&path),
        };
        self.files.extend(self.own.iter().map(|text| PatternFile::parse(&self.path, text)));
        Ok(Self { base, ..self })
    }

    /// The last pattern that matches decides.
    fn matches(&self, path: &RelPath, is_folder: bool) -> bool {
        let case = if self.scope.ignores_case { Case::Fold } else { Case::Sensitive };
        let nearest = self.files.iter().rev().find_map(|file| {
            let inner = path.as_path().strip_prefix(file.folder.as_path()).ok()?.as_os_str().as_bytes();
            let name_start = inner.iter().rposition(|&byte| byte == b'/').map(|slash| slash + 1);
            file.patterns.iter().rev().find(|pattern| {
                let mode = wildmatch::Mode::NO_MATCH_SLASH_LITERAL;
                pattern.matches_repo_relative_path(inner.into(), name_start, Some(is_folder), case, mode)
            })
        });
        nearest.is_some_and(|pattern| !pattern.is_negative())
    }

    fn is_tracked(&self, path: &RelPath) -> Result<bool> {
        let Some(repository) = &self.scope.repository else { return Ok(false) };
        let read = || Tracked::read(repository, &self.workspace.git.settings(Some(repository))?);
        let tracked = self.scope.tracked.get_or_init(read).as_ref().map_err(Error::clone)?;
        Ok(tracked.covers(path.as_path().as_os_str().as_bytes()))
    }
}

impl PatternFile {
    fn parse(folder: &RelPath, text: &str) -> Rc<Self> {
        let patterns = gix_ignore::parse(text.as_bytes(), false).map(|(pattern, ..)| pattern).collect();
        Rc::new(Self { folder: folder.clone(), text: text.into(), patterns })
    }
}

fn read_rules(path: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&read_plain_file(path, LONGEST_RULES)?).into_owned())
}

fn notes_of(workspace: &Workspace, folder: &Tree) -> Result<Notes> {
    match folder.get(&tree::NOTES.into()).and_then(|member| member.node.digest()) {
        Some(digest) => serde_json::from_slice(&workspace.objects.get(digest)?).map_err(Error::internal),
        None => Ok(Notes::default()),
    }
}
