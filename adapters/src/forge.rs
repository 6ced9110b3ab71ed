//! Pushing a branch, and opening its pull request with `gh`.

use std::path::Path;

use bid_core::config::Variables;
use bid_core::{Code, Error, IoContext, Result, text};

use crate::git::Git;
use crate::process::Invocation;

pub struct Forge {
    git: Git,
    remote: String,
}

pub struct PullRequest {
    /// All that must be pushed for it.
    pub branches: Vec<String>,
    pub head: String,
    /// The branch to merge into, if it is known.
    pub base: Option<String>,
    pub title: String,
    pub body: String,
}

impl Forge {
    /// Fails, before anything has been committed, if a pull request could not be made.
    pub fn find(project: &Path, env: Variables) -> Result<Self> {
        let git = Git { folder: project.into(), env };
        let missing = |what: &str, remedy: &str| {
            Error::new(Code::GitFailed, format!("--pr needs {what}"), format!("{remedy}, or leave out --pr."))
        };
        let remote = git.push_remote()?.ok_or_else(|| missing("a remote to push to", "Add one named origin"))?;
        let forge = Self { git, remote };
        forge.gh(Vec::new()).program().map_err(|_| missing("gh, which is not on your PATH", "Install GitHub's CLI"))?;
        Ok(forge)
    }

    /// Returns the pull request's address. A branch that has one already is only pushed.
    pub fn publish(&self, request: &PullRequest) -> Result<String> {
        let again = format!("The branch {} is made. Mend that, and repeat the command.", request.head);
        for branch in &request.branches {
            self.git.push(&self.remote, branch).map_err(|error| Error { hint: again.clone(), ..error })?;
        }
        let (head, title) = (format!("--head={}", request.head), format!("--title={}", request.title));
        let mut arguments = vec!["pr".into(), "create".into(), head, title, "--body-file=-".into()];
        arguments.extend(request.base.iter().map(|base| format!("--base={base}")));
        let output = self.gh(arguments).output(request.body.as_bytes()).at("run", "gh")?;
        let (said, complaint) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        let last_line = |text: &str| text.trim().lines().last().unwrap_or_default().to_owned();
        match output.status.success() {
            true => Ok(last_line(&said)),
            false if complaint.contains("already exists") => Ok(last_line(&complaint)),
            false => {
                let message = format!("the branch is pushed, and gh failed: {}", text::one_line(&complaint, 500));
                Err(Error::new(Code::GitFailed, message, again))
            }
        }
    }

    fn gh(&self, arguments: Vec<String>) -> Invocation {
        let (cwd, env) = (self.git.folder.clone(), self.git.env.clone());
        Invocation { argv: [vec!["gh".into()], arguments].concat(), cwd, env, stdin: String::new() }
    }
}
