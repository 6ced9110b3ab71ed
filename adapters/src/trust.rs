//! Keeping what confined code wrote from being run unconfined, as an agent or as an agent's hook.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bid_core::regex;
use jiff::Timestamp;

use crate::process::Invocation;

/// The files from which agents take hooks and servers to run.
const AGENT_SETTINGS: [&str; 9] = [
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".mcp.json",
    ".codex/config.toml",
    ".codex/hooks.json",
    ".gemini/settings.json",
    "opencode.json",
    "opencode.jsonc",
    ".opencode",
];

/// A folder that checks and a Worker can write, and the time before which none of the task's did.
pub struct Exposed {
    pub folder: PathBuf,
    pub since: Timestamp,
}

impl Exposed {
    pub fn has_new_agent_settings(&self, workdir: &Path) -> bool {
        AGENT_SETTINGS.iter().any(|name| self.is_tainted(&workdir.join(name)))
    }

    /// Names the program, and its interpreter, by paths that the task has not written. An activated environment puts
    /// some of the project on the PATH. With `avoids_project`, even an untouched program there comes last.
    pub fn pin_program(&self, invocation: &mut Invocation, avoids_project: bool) -> io::Result<()> {
        let is_named_by_path = invocation.argv[0].contains('/');
        if !is_named_by_path && let Some(program) = self.choose(&invocation.argv[0], invocation, avoids_project)? {
            invocation.argv[0] = program;
        }
        if let Some(interpreter) = invocation.program().ok().and_then(|program| interpreter_of(&program))
            && let Some(chosen) = self.choose(&interpreter, invocation, avoids_project)?
        {
            invocation.argv[0] = invocation.program()?.to_string_lossy().into_owned();
            invocation.argv.insert(0, chosen);
        }
        Ok(())
    }

    /// The program to use, unless that is the one that the PATH gives anyway.
    fn choose(&self, name: &str, invocation: &Invocation, avoids_project: bool) -> io::Result<Option<String>> {
        let found = which::which_in_all(name, invocation.env.get("PATH"), &invocation.cwd);
        let mut found = Vec::from_iter(found.into_iter().flatten());
        let Some(first) = found.first().cloned() else { return Ok(None) };
        found.retain(|program| !self.is_tainted(program));
        found.sort_by_key(|program| avoids_project && program.starts_with(&self.folder));
        match found.first() {
            Some(chosen) => Ok((*chosen != first).then(|| chosen.to_string_lossy().into_owned())),
            None => Err(io::Error::other(format!("{} was written during the task", first.display()))),
        }
    }

    /// Whether the file, or a link on the way to it, lies in the folder and has changed since.
    fn is_tainted(&self, path: &Path) -> bool {
        let is_newer = |file: Metadata| {
            Timestamp::new(file.ctime(), file.ctime_nsec() as i32).is_ok_and(|changed| changed > self.since)
        };
        let is_new = |path: &Path| {
            let real = path.parent().and_then(|folder| folder.canonicalize().ok());
            real.is_some_and(|real| real.starts_with(&self.folder)) && path.symlink_metadata().is_ok_and(is_newer)
        };
        let links = path.ancestors().filter(|above| above.is_symlink());
        links.map(Path::to_owned).chain(path.canonicalize()).any(|path| is_new(&path))
    }
}

/// The name that a script has `env` look up.
fn interpreter_of(script: &Path) -> Option<String> {
    let mut start = Vec::new();
    File::open(script).ok()?.take(256).read_to_end(&mut start).ok()?;
    let start = String::from_utf8_lossy(&start);
    Some(regex!(r"^#! */usr/bin/env +([\w.+-]+) *\n").captures(&start)?[1].to_owned())
}
