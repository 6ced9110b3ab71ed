//! Three layers. Landlock limits files and signals, and seccomp limits sockets. Where user namespaces are allowed,
//! mounts protect `.git`, modes and timestamps, and the command gets a network and terminals of its own.

mod broker;
mod calls;
mod files;
mod namespaces;

use std::error::Error;
use std::process::Command;

use super::{HELPER, Policy, Private};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

pub fn confine(policy: &Policy, argv: &[String]) -> Result<Command> {
    let private = match policy.private {
        Some(private) => private,
        None if policy.strict => namespaces::enter(policy)?,
        None => Private::default(),
    };
    if private.loopback && !private.unix_sockets {
        // The rest is done in a child, so that this process stays out of the command's reach.
        let inner = Policy { private: Some(Private { unix_sockets: true, ..private }), ..policy.clone() };
        let mut helper = Command::new("/proc/self/exe");
        helper.arg(HELPER).arg(serde_json::to_string(&inner)?).args(argv);
        broker::run_if_supported(helper)?;
    }
    files::restrict(policy, private)?;
    calls::restrict(policy, private)?;
    let mut command = Command::new(&argv[0]);
    command.args(&argv[1..]);
    Ok(command)
}
