//! Real programs that some tests need. `.ci/run` installs them, and without it those tests say that they were skipped.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::User;

const TOOLS: &str = "BID_TEST_TOOLS";
#[cfg(target_os = "linux")]
const IN_NAMESPACE: &str = "BID_TEST_IN_NAMESPACE";

fn test_name() -> String {
    std::thread::current().name().unwrap().into()
}

/// Under `.ci/run` nothing may be skipped.
pub fn skip(need: &str) {
    assert!(std::env::var_os(TOOLS).is_none() || cfg!(target_os = "macos"), "this test needs {need}");
    // Straight to the stream, which the test harness does not capture.
    writeln!(std::io::stderr(), "skipped {}: it needs {need}", test_name()).ok();
}

pub fn installed(what: &str) -> Option<PathBuf> {
    let tools = std::env::var_os(TOOLS).map(PathBuf::from);
    if tools.is_none() {
        skip(&format!("{what}, which .ci/run installs"));
    }
    tools
}

/// Whether this is the copy of the test that runs with only a loopback network. If not, it has run that copy.
#[cfg(target_os = "linux")]
pub fn enter_loopback_namespace() -> bool {
    enter_namespace(if nix::unistd::geteuid().is_root() { "-n" } else { "-rn" }, "ip link set lo up")
}

/// The same, for a test that mounts file systems.
#[cfg(target_os = "linux")]
pub fn enter_mount_namespace() -> bool {
    enter_namespace(if nix::unistd::geteuid().is_root() { "-m" } else { "-rm" }, "true")
}

#[cfg(target_os = "linux")]
fn enter_namespace(flags: &str, setup: &str) -> bool {
    if std::env::var_os(IN_NAMESPACE).is_some() {
        return true;
    }
    let mut unshare = Command::new("unshare");
    unshare.args([flags, "sh", "-c", &format!(r#"{setup} && exec "$0" --exact "$1""#)]);
    unshare.arg(std::env::current_exe().unwrap()).arg(test_name()).env_clear();
    unshare.envs(std::env::var("BID_SCREENSHOTS").map(|folder| ("BID_SCREENSHOTS", folder)));
    unshare.env("PATH", std::env::var("PATH").unwrap() + ":/usr/sbin:/sbin").env(IN_NAMESPACE, "1");
    let output = unshare.env(TOOLS, std::env::var_os(TOOLS).unwrap()).output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && said.contains("1 passed"), "{said}");
    false
}

impl User {
    /// Puts one of the developer's toolchain programs on the user's PATH. False if there is none.
    pub fn borrow(&self, program: &str) -> bool {
        let ask = |program: &str, arguments: &[&str]| {
            let output =
                Command::new(program).args(arguments).output().ok().filter(|output| output.status.success())?;
            Some(PathBuf::from(String::from_utf8(output.stdout).ok()?.trim()))
        };
        // Version managers' shims need the real home, so the program behind them is used.
        let path = match program {
            "python3" => ask(program, &["-c", "import sys; print(sys.executable)"]),
            "node" => ask(program, &["-p", "process.execPath"]),
            _ => ask("rustc", &["--print", "sysroot"]).map(|root| root.join("bin").join(program)),
        };
        match &path {
            Some(path) => self.link(path, program),
            None => skip(program),
        }
        path.is_some()
    }

    pub fn link(&self, program: &Path, name: &str) {
        assert!(program.exists(), "{} is missing", program.display());
        std::os::unix::fs::symlink(program, self.root.join("bin").join(name)).unwrap();
    }
}
