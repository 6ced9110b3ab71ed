//! Answering an agent's requests to use a tool: by the task's permission mode where that settles it, or else by the user.

use std::fs::File;
use std::io;
use std::path::{Component, Path, PathBuf};

use agent_client_protocol::v1::schema::{
    PermissionOption, PermissionOptionKind, RequestPermissionOutcome, RequestPermissionResponse,
    SelectedPermissionOutcome, ToolKind,
};
use bid_core::git::is_git;
use bid_core::run::Access;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::net::unix::pipe;

use super::Report;
use super::updates::Call;

pub struct Gate {
    access: Access,
    folder: PathBuf,
    /// Lines such as `3 true`. A Runner that has restarted may repeat one.
    answers: Lines<BufReader<pipe::Receiver>>,
    asked: u32,
}

impl Gate {
    pub fn open(access: Access, folder: PathBuf, answers: &Path) -> io::Result<Self> {
        nix::unistd::mkfifo(answers, nix::sys::stat::Mode::S_IRWXU)?;
        // Open for writing too, so that it does not read as closed while no Runner has it open.
        let answers = pipe::Receiver::from_file(File::options().read(true).write(true).open(answers)?)?;
        Ok(Self { access, folder, answers: BufReader::new(answers).lines(), asked: 0 })
    }

    pub async fn decide(&mut self, call: &Call, options: &[PermissionOption]) -> RequestPermissionResponse {
        let is_allowed = match by_mode(self.access, call, &self.folder) {
            Some(is_allowed) => is_allowed,
            None => self.ask(call).await,
        };
        // An answer is for this call only, so "always" is chosen only to refuse, or where all is allowed anyway.
        let kinds: &[_] = match (is_allowed, self.access) {
            (true, Access::Full) => &[PermissionOptionKind::AllowOnce, PermissionOptionKind::AllowAlways],
            (true, _) => &[PermissionOptionKind::AllowOnce],
            (false, _) => &[PermissionOptionKind::RejectOnce, PermissionOptionKind::RejectAlways],
        };
        let option = kinds.iter().find_map(|kind| options.iter().find(|option| option.kind == *kind));
        if !is_allowed || option.is_none() {
            Report::Denied { call: call.title.clone() }.print();
        }
        RequestPermissionResponse::new(option.map_or(RequestPermissionOutcome::Cancelled, |option| {
            RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(option.option_id.clone()))
        }))
    }

    async fn ask(&mut self, call: &Call) -> bool {
        self.asked += 1;
        Report::Asks { number: self.asked, call: describe(call) }.print();
        while let Ok(Some(line)) = self.answers.next_line().await {
            if let Some(answer) = line.strip_prefix(&format!("{} ", self.asked)) {
                return answer == "true";
            }
        }
        false
    }
}

fn describe(call: &Call) -> String {
    let command = call.input.as_ref().and_then(|input| input["command"].as_str());
    let paths = call.paths.iter().map(|path| path.to_string_lossy()).filter(|path| !call.title.contains(&**path));
    match (call.kind, command) {
        (ToolKind::Execute, command) => format!("Run: {}", command.unwrap_or(&call.title)),
        _ => Vec::from_iter([call.title.as_str().into()].into_iter().chain(paths)).join("\n"),
    }
}

/// `None` where only the user can say.
fn by_mode(access: Access, call: &Call, folder: &Path) -> Option<bool> {
    let is_inside = !call.paths.is_empty() && call.paths.iter().all(|path| is_within(&folder.join(path), folder));
    match (access, call.kind) {
        (Access::Full, _) | (_, ToolKind::Think) => Some(true),
        (_, ToolKind::Read | ToolKind::Search) if is_inside => Some(true),
        (Access::ReadOnly, _) => Some(false),
        (Access::Safe, ToolKind::Edit | ToolKind::Delete | ToolKind::Move) if is_inside => Some(true),
        (Access::Safe | Access::Inherit, _) => None,
    }
}

/// Whether `path` really leads into `folder`, and not into a repository there.
fn is_within(path: &Path, folder: &Path) -> bool {
    let Some(existing) = path.ancestors().find(|part| part.symlink_metadata().is_ok()) else { return false };
    let (Ok(mut real), Ok(rest)) = (existing.canonicalize(), path.strip_prefix(existing)) else { return false };
    real.extend(rest);
    let is_plain = |part: Component| matches!(part, Component::Normal(name) if !is_git(name));
    real.strip_prefix(folder).is_ok_and(|inner| inner.components().all(is_plain))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn safe_mode_settles_only_what_stays_in_the_folder() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path().canonicalize().unwrap();
        std::os::unix::fs::symlink("..", folder.join("out")).unwrap();
        let cases = [
            (Access::Safe, ToolKind::Edit, "new/a.txt", Some(true)),
            (Access::Safe, ToolKind::Edit, "new/../../a.txt", None),
            (Access::Safe, ToolKind::Edit, "out/a.txt", None),
            (Access::Safe, ToolKind::Delete, ".git/config", None),
            (Access::Safe, ToolKind::Execute, "a.txt", None),
            (Access::Inherit, ToolKind::Edit, "a.txt", None),
            (Access::ReadOnly, ToolKind::Read, "a.txt", Some(true)),
            (Access::ReadOnly, ToolKind::Edit, "a.txt", Some(false)),
            (Access::Full, ToolKind::Execute, "/a.txt", Some(true)),
        ];
        for (access, kind, path, expected) in cases {
            let mut call = Call::default();
            call.kind = kind;
            call.paths.push(path.into());
            assert_eq!(by_mode(access, &call, &folder), expected, "{access} {kind:?} {path}");
        }
    }
}
