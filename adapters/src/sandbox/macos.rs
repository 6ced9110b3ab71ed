//! `sandbox-exec`. Paths are passed as parameters, so no name can be read as part of the profile.

use std::convert::Infallible;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use super::Policy;

/// Opening an application or sending it an event would start something outside the sandbox.
const BASE: &str = r#"(version 1)
(allow default)
(deny file-write*)
(deny signal)
(allow signal (target same-sandbox))
(deny lsopen)
(deny appleevent-send)
(allow file-write* (literal "/dev/null") (literal "/dev/zero") (literal "/dev/dtracehelper") (subpath "/dev/fd"))
"#;

pub fn confine(policy: &Policy, argv: &[String]) -> Result<Command, Infallible> {
    let (mut command, mut profile, mut count) = (Command::new("/usr/bin/sandbox-exec"), BASE.to_owned(), 0);
    let mut rule = |verdict: &str, path: &PathBuf| {
        count += 1;
        let mut parameter = OsString::from(format!("P{count}="));
        parameter.push(path);
        command.arg("-D").arg(parameter);
        profile += &format!("({verdict} (subpath (param \"P{count}\")))\n");
    };
    // The last rule that matches wins, so deeper paths come later: a private copy lies inside a hidden folder.
    let writable = policy.writable.iter().map(|path| (path, "allow file-read-data file-write*"));
    let hidden = policy.hidden.iter().map(|path| (path, "deny file-read-data file-write*"));
    let readable = policy.readable.iter().map(|path| (path, "allow file-read-data"));
    let read_only = policy.read_only.iter().map(|path| (path, "deny file-write*"));
    let mut rules: Vec<_> = readable.chain(writable).chain(hidden).chain(read_only).collect();
    rules.sort_by_key(|(path, _)| path.components().count());
    rules.into_iter().for_each(|(path, verdict)| rule(verdict, path));
    if !policy.network {
        profile += "(deny network*)\n";
    }
    command.arg("-p").arg(profile).args(argv);
    Ok(command)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_parameters_and_the_deepest_rule_comes_last() {
        let policy = Policy {
            writable: vec!["/data/copy \"(x)".into()],
            read_only: vec!["/data/copy \"(x)/.git".into()],
            hidden: vec!["/data".into()],
            ..Policy::default()
        };
        let command = confine(&policy, &["make".into()]).unwrap();
        let arguments: Vec<_> = command.get_args().map(|argument| argument.to_str().unwrap()).collect();
        assert_eq!(arguments[..6], ["-D", "P1=/data", "-D", "P2=/data/copy \"(x)", "-D", "P3=/data/copy \"(x)/.git"]);
        assert!(arguments[7].ends_with("(deny file-write* (subpath (param \"P3\")))\n(deny network*)\n"));
        assert!(!arguments[7].contains("/data"));
    }
}
