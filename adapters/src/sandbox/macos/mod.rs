//! `sandbox-exec`, from a profile that denies by default. Paths are parameters, so no name can be read as part of it.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use bid_core::regex;

use super::Policy;

const BASE: &str = include_str!("base.sbpl");
const LOOPBACK: &str = r#"(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))
"#;
/// With the services that resolve names and check certificates.
const NETWORK: &str = r#"(allow network* system-socket)
(allow mach-lookup (global-name "com.apple.networkd") (global-name "com.apple.ocspd") (global-name "com.apple.trustd.agent")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration") (global-name "com.apple.SystemConfiguration.configd"))
"#;
const WRITABLE: &str = "(allow file-read-data file-write* (subpath PATH))
(allow network-bind network-inbound (local unix-socket (subpath PATH)))
(allow network-outbound (remote unix-socket (subpath PATH)))";
const HIDDEN: &str =
    "(deny file-read-data file-write* (subpath PATH))\n(deny network-outbound (remote unix-socket (subpath PATH)))";

/// What the profile needs to know of the machine.
struct Surroundings {
    /// Where Apple's tools put temporary files, whatever `TMPDIR` says.
    temporary: Option<PathBuf>,
    /// The user's own open ports, if they could be listed. There is no private loopback to hide them behind.
    ports: Option<BTreeSet<u16>>,
}

#[cfg(target_os = "macos")]
pub fn confine(policy: &Policy, argv: &[String]) -> Result<Command, std::convert::Infallible> {
    let ask = |program: &str, argument: &str| {
        let output = Command::new(program).arg(argument).output().ok().filter(|output| output.status.success())?;
        String::from_utf8(output.stdout).ok()
    };
    let temporary =
        ask("/usr/bin/getconf", "DARWIN_USER_TEMP_DIR").and_then(|path| Path::new(path.trim()).canonicalize().ok());
    let ports = ask("/usr/sbin/netstat", "-an").and_then(|table| open_ports(&table));
    Ok(command(policy, &Surroundings { temporary, ports }, argv))
}

/// The ports that `netstat -an` shows listening or bound. `None` if it shows no table of them.
fn open_ports(table: &str) -> Option<BTreeSet<u16>> {
    let rows = regex!(r"(?m)^(?:tcp|udp)\S*\s+\d+\s+\d+\s+\S*\.(\d+)\s+\*\.\*").captures_iter(table);
    table.contains("Active Internet connections").then(|| rows.filter_map(|row| row[1].parse().ok()).collect())
}

fn command(policy: &Policy, surroundings: &Surroundings, argv: &[String]) -> Command {
    let (mut command, mut profile) = (Command::new("/usr/bin/sandbox-exec"), BASE.to_owned());
    match &surroundings.ports {
        _ if policy.network => profile += NETWORK,
        Some(ports) => {
            profile += LOOPBACK;
            profile
                .extend(ports.iter().map(|port| format!("(deny network-outbound (remote ip \"localhost:{port}\"))\n")));
        }
        None => {}
    }
    for (number, (path, rule)) in (1..).zip(path_rules(policy, surroundings)) {
        let mut parameter = OsString::from(format!("P{number}="));
        parameter.push(path);
        command.arg("-D").arg(parameter);
        profile += &format!("{}\n", rule.replace("PATH", &format!("(param \"P{number}\")")));
    }
    command.arg("-p").arg(profile).arg("--").args(argv);
    command
}

/// The last rule that matches wins, so deeper paths come later: a private copy lies inside a hidden folder.
fn path_rules<'a>(policy: &'a Policy, surroundings: &'a Surroundings) -> Vec<(&'a Path, &'static str)> {
    let each = |paths: &'a [PathBuf], rule| paths.iter().map(move |path| (path.as_path(), rule));
    let mut rules = Vec::from_iter(
        each(surroundings.temporary.as_slice(), "(allow file-write* (subpath PATH))")
            .chain(each(&policy.readable, "(allow file-read-data (subpath PATH))"))
            .chain(each(&policy.writable, WRITABLE))
            .chain(each(&policy.hidden, HIDDEN))
            .chain(each(&policy.read_only, "(deny file-write* (subpath PATH))")),
    );
    rules.sort_by_key(|(path, _)| path.components().count());
    // Rules go by path, so renaming a folder above a guarded one would take that out of its rule.
    let is_writable =
        |folder: &&Path| policy.writable.iter().chain(&surroundings.temporary).any(|top| folder.starts_with(top));
    let above =
        policy.read_only.iter().chain(&policy.hidden).flat_map(|path| path.ancestors().skip(1)).filter(is_writable);
    rules.extend(
        BTreeSet::from_iter(above).into_iter().map(|folder| (folder, "(deny file-write-unlink (literal PATH))")),
    );
    rules
}

#[cfg(test)]
mod tests {
    use super::*;

    const NETSTAT: &str = "Active Internet connections (including servers)
Proto Recv-Q Send-Q  Local Address          Foreign Address        (state)
tcp4       0      0  192.0.2.5.50412        192.0.2.9.443          ESTABLISHED
tcp4       0      0  127.0.0.1.5432         *.*                    LISTEN
tcp46      0      0  *.3000                 *.*                    LISTEN
tcp6       0      0  ::1.8080               *.*                    LISTEN
udp4       0      0  *.5353                 *.*
udp4       0      0  *.*                    *.*
";

    fn arguments(policy: &Policy, netstat: &str) -> Vec<String> {
        let surroundings = Surroundings { temporary: Some("/T".into()), ports: open_ports(netstat) };
        let command = command(policy, &surroundings, &["-make".into()]);
        command.get_args().map(|argument| argument.to_str().unwrap().to_owned()).filter(|it| it != "-D").collect()
    }

    #[test]
    fn paths_are_parameters_the_deepest_rule_comes_last_and_folders_above_a_guarded_one_stay() {
        let policy = Policy {
            writable: vec!["/data/copy \"(x)".into()],
            read_only: vec!["/data/copy \"(x)/sub/.git".into()],
            hidden: vec!["/data".into()],
            ..Policy::default()
        };
        let arguments = arguments(&policy, NETSTAT);
        let paths = [
            "/T",
            "/data",
            "/data/copy \"(x)",
            "/data/copy \"(x)/sub/.git",
            "/data/copy \"(x)",
            "/data/copy \"(x)/sub",
        ];
        assert_eq!(arguments[..6], Vec::from_iter((1..).zip(paths).map(|(number, path)| format!("P{number}={path}"))));
        let profile = &arguments[7];
        assert!(profile.starts_with("(version 1)\n(deny default)") && !profile.contains("/data"));
        assert!(profile.ends_with("(deny file-write-unlink (literal (param \"P6\")))\n"));
        assert_eq!(profile.matches('(').count(), profile.matches(')').count());
        assert_eq!(arguments[8..], ["--", "-make"]);
    }

    #[test]
    fn loopback_is_open_only_where_the_users_own_ports_can_be_shut() {
        assert_eq!(open_ports(NETSTAT), Some([3000, 5353, 5432, 8080].into()));
        let profile = |network, netstat| arguments(&Policy { network, ..Policy::default() }, netstat).remove(2);
        let (allowed, denied) =
            (profile(false, NETSTAT).find("localhost:*"), profile(false, NETSTAT).find("localhost:5432"));
        assert!(allowed.is_some() && allowed < denied && !profile(false, NETSTAT).contains("(allow network*"));
        assert!(!profile(false, "").contains("localhost") && profile(true, "").contains("(allow network*"));
    }
}
