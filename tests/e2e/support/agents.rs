//! Shell scripts that play agents.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use super::{User, eventually};

/// Counts the launch as `$RUN`, and keeps its input, arguments and environment outside the project.
const PRELUDE: &str = r#"
case $1 in delete | sessions) echo "$@" >>"$NOTES/housekeeping"; exit 0 ;; esac
echo >>"$NOTES/$NAME.launches"
RUN=$(($(wc -l <"$NOTES/$NAME.launches")))
cat >"$NOTES/$NAME.$RUN.input"
echo "$@" >"$NOTES/$NAME.$RUN.arguments"
env >"$NOTES/$NAME.$RUN.env"
marker() {
  printf 'BID_FINAL_CALLBACK: {"version":1,"task_id":"%s","final_state":"%s","summary":"%s","step_results":%s%s}\n' \
    "$BID_TASK_ID" "$1" "$2" "$3" "${4:+,\"input\":$4}"
}
finish() { marker completed "${1:-finished}" '[{"id":1,"status":"done"}]'; }
ask() { marker input_required asking '[{"id":1,"status":"blocked"}]' "$1"; }
quoted() { sed 's/"/\\"/g'; }
await() { touch "$NOTES/awaiting-$1"; until [ -e "$NOTES/$1" ]; do sleep 0.02; done; }
thread() { echo "{\"type\":\"thread.started\",\"thread_id\":\"$1\"}"; }
turn() {
  printf '{"type":"item.completed","item":{"type":"agent_message","text":"%s"}}\n' "$(quoted)"
  echo "{\"type\":\"turn.completed\",\"usage\":{\"input_tokens\":${RUN}00,\"output_tokens\":${RUN}0}}"
}
result() { printf '{"type":"result","subtype":"success","result":"%s",%s}\n' "$(quoted)" "$1"; }
"#;

impl User {
    /// Puts a script on the user's PATH.
    pub fn program(&self, name: &str, script: &str) -> PathBuf {
        let path = self.root.join("bin").join(name);
        // Written by another process: a descriptor of ours could be inherited by a concurrent fork, and keep it busy.
        fs::write(path.with_extension("source"), script).unwrap();
        fs::set_permissions(path.with_extension("source"), fs::Permissions::from_mode(0o755)).unwrap();
        self.sh(&format!("cp '{0}.source' '{0}'", path.display()));
        path
    }

    /// An executor. The built-in names speak their own program's protocol, and any other is a command.
    pub fn agent(&self, name: &str, script: &str) {
        let notes = self.root.display();
        let path = self.program(name, &format!("#!/bin/sh\nNOTES='{notes}' NAME={name}\n{PRELUDE}\n{script}\n"));
        let kind = if ["codex", "claude", "hermes"].contains(&name) { name } else { "command" };
        let config = self.home.join("config.toml");
        let earlier = fs::read_to_string(&config).unwrap_or_default();
        if !earlier.contains(&format!("[executor.{name}]")) {
            fs::write(config, format!("{earlier}\n[executor.{name}]\nkind = '{kind}'\nargv = [{path:?}]\n")).unwrap();
        }
    }

    /// A file that an agent left in `$NOTES`.
    pub fn note(&self, name: &str) -> String {
        fs::read_to_string(self.root.join(name)).unwrap_or_default()
    }

    pub fn launches(&self, agent: &str) -> usize {
        self.note(&format!("{agent}.launches")).len()
    }

    /// Returns once an agent has reached `await NAME`.
    #[track_caller]
    pub fn reached(&self, name: &str) {
        eventually(|| self.root.join(format!("awaiting-{name}")).exists());
    }

    pub fn release(&self, name: &str) {
        fs::write(self.root.join(name), "").unwrap();
    }

    /// The process id that an agent writes to `$NOTES/NAME`.
    #[track_caller]
    pub fn pid(&self, name: &str) -> i32 {
        eventually(|| self.note(name).ends_with('\n'));
        self.note(name).trim().parse().unwrap()
    }
}
