//! Running the user's git, for `--base` and `apply --branch`. No hook runs, since a hook can be a file of the project.

use std::path::{Path, PathBuf};

use bid_core::config::Variables;
use bid_core::git::Base;
use bid_core::{Code, Error, IoContext, Result, text};

use crate::process::Invocation;

const NO_HOOKS: [&str; 4] = ["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"];

const WHOLE_INDEX: [&str; 4] = ["-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false"];

pub struct Git {
    pub folder: PathBuf,
    pub env: Variables,
}

/// A file as a commit has it.
pub struct Blob {
    pub mode: u32,
    pub id: String,
}

impl Git {
    /// The commit that `revision` names.
    pub fn resolve(&self, revision: &str) -> Result<Base> {
        let Ok(commit) = self.line(&["rev-parse", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")])
        else {
            let message = format!("{revision:?} names no commit in {}", self.folder.display());
            return Err(Error::new(
                Code::InvalidRequest,
                message,
                "Give a branch, a tag or a commit that `git log` finds.",
            ));
        };
        let is_branch = self.tip(revision).is_some_and(|tip| tip == commit);
        Ok(Base { commit, branch: is_branch.then(|| revision.into()) })
    }

    /// Makes the work tree that of `base`, with only its ignored files left over. It is for private copies alone.
    pub fn check_out(&self, base: &Base) -> Result<()> {
        let place = base.branch.as_ref().map_or(vec!["--detach"], |branch| vec!["-B", branch]);
        self.run(&[&["checkout", "--quiet", "--force"], &place[..], &[&base.commit, "--"]].concat(), b"")?;
        self.run(&["clean", "--quiet", "--force", "-d"], b"").map(drop)
    }

    pub fn is_branch_name(&self, name: &str) -> bool {
        self.line(&["check-ref-format", "--branch", name]).is_ok_and(|checked| checked == name)
    }

    pub fn tip(&self, branch: &str) -> Option<String> {
        self.line(&["show-ref", "--verify", "--hash", &format!("refs/heads/{branch}")]).ok()
    }

    pub fn is_checked_out(&self, branch: &str) -> Result<bool> {
        let worktrees = self.line(&["worktree", "list", "--porcelain"])?;
        Ok(worktrees.lines().any(|line| line.strip_prefix("branch refs/heads/") == Some(branch)))
    }

    pub fn blob(&self, commit: &str, path: &str) -> Result<Option<Blob>> {
        let entry = self.line(&["--literal-pathspecs", "ls-tree", commit, "--", path])?;
        Ok(match Vec::from_iter(entry.split_whitespace())[..] {
            [mode, "blob", id, ..] => u32::from_str_radix(mode, 8).ok().map(|mode| Blob { mode, id: id.into() }),
            _ => None,
        })
    }

    /// A blob as it would be checked out at `path`, with the line ends and filters that apply there.
    pub fn read(&self, blob: &Blob, path: &str) -> Result<Vec<u8>> {
        self.run(&["cat-file", "--filters", &format!("--path={path}"), &blob.id], b"")
    }

    /// Stores a file's content as `git add` would at `path`, or a link's target as it is.
    pub fn store(&self, bytes: &[u8], path: Option<&str>) -> Result<String> {
        let filters = path.map_or("--no-filters".into(), |path| format!("--path={path}"));
        self.run(&["hash-object", "-w", "--stdin", &filters], bytes).map(trimmed)
    }

    /// The tree of `base` with these paths written or removed. It is built in `index`, and not in the user's.
    pub fn tree(&self, base: &str, changes: &[(String, Option<Blob>)], index: &Path) -> Result<String> {
        let mut git = Self { folder: self.folder.clone(), env: self.env.clone() };
        git.env.set("GIT_INDEX_FILE", index.to_string_lossy());
        let entry = |(path, blob): &(String, Option<Blob>)| match blob {
            Some(Blob { mode, id }) => format!("{mode:o} {id}\t{path}\0"),
            None => format!("0 {}\t{path}\0", "0".repeat(base.len())),
        };
        git.run(&[&WHOLE_INDEX[..], &["read-tree", base]].concat(), b"")?;
        let entries = String::from_iter(changes.iter().map(entry));
        git.run(&[&WHOLE_INDEX[..], &["update-index", "-z", "--index-info"]].concat(), entries.as_bytes())?;
        git.line(&[&WHOLE_INDEX[..], &["write-tree"]].concat())
    }

    /// The paths at which `folder` differs from `tree`, apart from ignored ones. Nothing in that folder's own `.git` is read.
    pub fn differences(&self, tree: &str, folder: &Path, index: &Path) -> Result<Vec<String>> {
        let mut git = Self { folder: folder.into(), env: self.env.clone() };
        git.env.set("GIT_DIR", self.line(&["rev-parse", "--absolute-git-dir"])?);
        git.env.set("GIT_WORK_TREE", folder.to_string_lossy());
        git.env.set("GIT_INDEX_FILE", index.to_string_lossy());
        git.run(&[&WHOLE_INDEX[..], &["read-tree", tree]].concat(), b"")?;
        git.run(&[&WHOLE_INDEX[..], &["update-index", "-q", "--ignore-submodules", "--refresh"]].concat(), b"")?;
        let changed = git.line(&["diff-files", "--name-only", "--ignore-submodules=all"])?;
        let untracked =
            git.line(&["ls-files", "--others", "--exclude-standard", "--directory", "--no-empty-directory"])?;
        Ok(changed.lines().chain(untracked.lines()).map(str::to_owned).collect())
    }

    /// A commit's tree, and its parents.
    pub fn parts(&self, commit: &str) -> Result<(String, String)> {
        Ok((
            self.line(&["rev-parse", &format!("{commit}^{{tree}}")])?,
            self.line(&["rev-parse", &format!("{commit}^@")])?,
        ))
    }

    /// Commits as the user, and moves `branch` there if it is still at `tip`, or does not exist.
    pub fn commit(&self, tree: &str, parent: &str, message: &str, branch: &str, tip: Option<&str>) -> Result<String> {
        let committed = self.run(&["commit-tree", tree, "-p", parent], message.replace('\0', "").as_bytes());
        let hint = "If git does not know who you are, set `git config user.name` and `user.email`.";
        let commit = trimmed(committed.map_err(|error| Error { hint: hint.into(), ..error })?);
        self.run(&["update-ref", &format!("refs/heads/{branch}"), &commit, tip.unwrap_or_default()], b"")?;
        Ok(commit)
    }

    /// The remote that the user's config pushes to, or else `origin`, or else the only one.
    pub fn push_remote(&self) -> Result<Option<String>> {
        let (names, preferred) = (self.line(&["remote"])?, self.line(&["config", "remote.pushDefault"]).ok());
        let names = Vec::from_iter(names.lines());
        let usual = names.iter().find(|name| **name == "origin" || names.len() == 1);
        Ok(preferred.or(usual.map(|name| (*name).to_owned())))
    }

    pub fn push(&self, remote: &str, branch: &str) -> Result<()> {
        self.run(&["push", "--quiet", "--", remote, &format!("refs/heads/{branch}:refs/heads/{branch}")], b"").map(drop)
    }

    fn line(&self, arguments: &[&str]) -> Result<String> {
        self.run(arguments, b"").map(trimmed)
    }

    fn run(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let argv = ["git"].iter().chain(&NO_HOOKS).chain(arguments).map(|word| (*word).to_owned()).collect();
        let invocation = Invocation { argv, cwd: self.folder.clone(), env: self.env.clone(), stdin: String::new() };
        let output = invocation.output(input).at("run", "git")?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let message = format!("git failed: {}", text::one_line(&String::from_utf8_lossy(&output.stderr), 500));
        Err(Error::new(
            Code::GitFailed,
            message,
            format!("See whether `git status` works in {}.", self.folder.display()),
        ))
    }
}

fn trimmed(output: Vec<u8>) -> String {
    String::from_utf8_lossy(&output).trim().into()
}
