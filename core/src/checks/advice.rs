//! Explaining a check's failure where the fault may not be the work's.

use super::CheckResult;
use crate::outcome::{Outcome, Reason};
use crate::run::Exit;
use crate::spec::Spec;
use crate::{regex, text};

impl CheckResult {
    /// How the task ends if this check, run before the work, shows that no work could make it start.
    pub(super) fn refusal_to_start(&self) -> Option<Outcome> {
        let mut lines = self.result.output.lines();
        let hint = match self.result.exit {
            Exit::Code(127) => {
                let missing = regex!(r"^/bin/sh: (?:(?:line )?\d+: )?([^\s/]+): (?:command )?not found$");
                let name = lines.find_map(|line| Some(missing.captures(line)?.get(1)?.as_str()))?;
                // A path is let through, since the work may be to write that program.
                text::has_word(&self.command, name).then(|| {
                    format!(
                        "Submit it again with the check corrected, or from a shell whose PATH has {name}. \
                         If the work is to install it, begin the check with `command -v {name} &&`."
                    )
                })?
            }
            Exit::Code(1 | 2)
                if regex!(r"^/bin/sh: (1|-c: line \d): ([Ss]yntax error|unexpected EOF)").is_match(lines.next()?) =>
            {
                let is_only_the_shell = lines.all(|line| line.starts_with("/bin/sh: "));
                is_only_the_shell.then(|| "Submit it again with the check corrected. It is run by `sh`.".to_owned())?
            }
            _ => return None,
        };
        let summary = format!("No work was begun, as a check cannot start. {}", self.explain(1000));
        Some(Outcome::failed(Reason::CheckCannotStart, summary).with_hint(hint))
    }
}

/// Names the setting to try, in the hint of a check's failure that the sandbox may have caused.
pub fn with_advice(outcome: Outcome, spec: &Spec) -> Outcome {
    if outcome.reason != Some(Reason::CheckFailed) || spec.settings.sandbox.allow_host_run {
        return outcome;
    }
    let original = spec.copy.as_ref().map(|_| spec.top().to_string_lossy());
    let causes = suspects(&outcome.summary, original.as_deref(), spec.settings.sandbox.check_network);
    // It has a hint if it failed in the same way before the work.
    if causes.is_empty() && outcome.hint.is_some() {
        let advice = "If it passes in your shell, the sandbox may be the cause: see `pass_env`, `sandbox.writable` and --check-network.";
        return Outcome { hint: outcome.hint.map(|hint| format!("{hint} {advice}")), ..outcome };
    }
    if causes.is_empty() {
        return outcome;
    }
    let earlier = outcome.hint.map(|hint| hint + " ").unwrap_or_default();
    Outcome { hint: Some(format!("{earlier}The sandbox may be the cause. {}", causes.join(" "))), ..outcome }
}

/// What in the sandbox could have led to this output. `original` is the folder that a copy was made from.
fn suspects(output: &str, original: Option<&str>, has_network: bool) -> Vec<&'static str> {
    let denied =
        regex!(r"(?i)read-only file system|permission denied|operation not permitted|\b(EROFS|EACCES|EPERM)\b");
    let unreachable = regex!(
        r"(?ix) network\ is\ unreachable | connection\ refused | operation\ not\ permitted | name\ resolution
        | (could\ not|couldn't|failed\ to)\ (resolve|connect|download|fetch) | name\ or\ service\ not\ known | offline
        | \b(ENETUNREACH|ECONNREFUSED|EAI_AGAIN|ENOTFOUND|EPERM|UnknownHostException)\b"
    );
    let causes = [
        (
            original.is_some_and(|folder| text::has_word(output, folder)),
            "Its output names the original project, which a copy's checks cannot read: use relative paths, or leave out --isolate.",
        ),
        (denied.is_match(output), "Checks write only in the project, TMPDIR and the folders in `sandbox.writable`."),
        (
            !has_network && (unreachable.is_match(output) || denied.is_match(output) && output.contains("connect")),
            "Checks reach neither the internet nor your own servers without --check-network (`sandbox.check_network`).",
        ),
    ];
    causes.into_iter().filter_map(|(applies, advice)| applies.then_some(advice)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::RunResult;

    #[test]
    fn only_a_check_that_no_work_could_start_is_refused() {
        let cases = [
            ("pytset -q", 127, "/bin/sh: 1: pytset: not found\n", true),
            ("cd a && pytset", 127, "/bin/sh: line 1: pytset: command not found\n", true),
            ("pytset", 127, "/bin/sh: pytset: command not found\n", true),
            ("echo 'a", 2, "/bin/sh: 1: Syntax error: Unterminated quoted string\n", true),
            ("./greet.sh", 127, "/bin/sh: 1: ./greet.sh: not found\n", false),
            ("sh run.sh", 127, "run.sh: 3: ecoh: not found\n", false),
            ("./run.sh", 127, "/bin/sh: 1: ecoh: not found\n", false),
            ("make", 2, "/bin/sh: 1: Syntax error: end of file\nmake: *** [all] Error 2\n", false),
            ("command -v tool && tool", 127, "", false),
        ];
        for (command, code, output, is_refused) in cases {
            let result = RunResult { output: output.into(), ..RunResult::new(Exit::Code(code)) };
            let refusal = CheckResult { command: command.into(), result }.refusal_to_start();
            assert_eq!(refusal.is_some(), is_refused, "{command}");
        }
    }

    #[test]
    fn the_advice_names_the_setting_that_fits_the_failure() {
        let cases = [
            ("touch: cannot touch '/x': Read-only file system", false, "sandbox.writable"),
            ("Error: connect ECONNREFUSED 127.0.0.1:5432", false, "--check-network"),
            ("Error: connect ECONNREFUSED 127.0.0.1:5432", true, ""),
            ("cat: /code/app/a.txt: No such file", true, "--isolate"),
            ("AssertionError in /code/apple/a.py", false, ""),
        ];
        for (output, has_network, setting) in cases {
            let advice = suspects(output, Some("/code/app"), has_network);
            assert!(advice.len() == usize::from(!setting.is_empty()) && advice.concat().contains(setting), "{output}");
        }
    }
}
