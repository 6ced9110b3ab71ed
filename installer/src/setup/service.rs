//! A user service that starts the Runner at login, so that tasks go on after a restart of the machine.
//! Both kinds are told to leave the Runner's children alone, because runs must outlive it.

use super::{Addition, Machine};

pub const NO_SERVICE: &str = "No login service will start the Runner again, and triggers fire only while one runs";

impl Machine {
    pub fn has_service(&self) -> bool {
        let is_there = |addition: &Addition| matches!(addition.is_intact(&self.home), Ok(Some(_)));
        additions(self).iter().all(is_there)
    }
}

pub fn additions(machine: &Machine) -> Vec<Addition> {
    let (what, program, env) = ("the user service".to_owned(), machine.bidctl.to_string_lossy(), machine.whereabouts());
    if cfg!(target_os = "macos") {
        let path = machine.user.join("Library/LaunchAgents/bid.runner.plist");
        return vec![Addition::File {
            path,
            what,
            content: launchd(&program, &env, &machine.home.log().to_string_lossy()),
        }];
    }
    let units = machine.folder("XDG_CONFIG_HOME", ".config").join("systemd/user");
    let path = units.join("bid.service");
    // This link is all that `systemctl --user enable` makes.
    let enabled = Addition::Link { path: units.join("default.target.wants/bid.service"), target: path.clone() };
    vec![Addition::File { path, what, content: systemd(&program, &env) }, enabled]
}

fn systemd(program: &str, env: &[(&str, String)]) -> String {
    let quoted = |text: &str| {
        format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n").replace('%', "%%"))
    };
    let env: String =
        env.iter().map(|(name, value)| format!("Environment={}\n", quoted(&format!("{name}={value}")))).collect();
    format!(
        "[Unit]\nDescription=BID Runner\n\n[Service]\nExecStart={} runner serve\n{env}KillMode=process\nRestart=on-abnormal\n\n\
         [Install]\nWantedBy=default.target\n",
        quoted(program)
    )
}

/// Without `ProcessType`, launchd throttles the Runner, and so every model and build that it starts.
fn launchd(program: &str, env: &[(&str, String)], log: &str) -> String {
    let string = |text: &str| {
        format!("<string>{}</string>", text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
    };
    let env: String = env.iter().map(|(name, value)| format!("<key>{name}</key>{}", string(value))).collect();
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<plist version="1.0"><dict>
<key>Label</key><string>bid.runner</string>
<key>ProgramArguments</key><array>{}<string>runner</string><string>serve</string></array>
<key>EnvironmentVariables</key><dict>{env}</dict>
<key>RunAtLoad</key><true/>
<key>KeepAlive</key><dict><key>Crashed</key><true/></dict>
<key>AbandonProcessGroup</key><true/>
<key>ProcessType</key><string>Interactive</string>
<key>StandardErrorPath</key>{}
</dict></plist>
"#,
        string(program),
        string(log)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_paths_stay_one_value() {
        let env = [("BID_HOME", "/a \"b\" 5%\n<&".to_owned())];
        let unit = systemd("/my bin/bidctl", &env);
        assert!(
            unit.contains(
                "ExecStart=\"/my bin/bidctl\" runner serve\nEnvironment=\"BID_HOME=/a \\\"b\\\" 5%%\\n<&\"\n"
            )
        );
        let job = launchd("/b", &env, "/data/a&b.log");
        assert!(job.contains("<string>Interactive</string>\n<key>StandardErrorPath</key><string>/data/a&amp;b.log<"));
        assert!(job.contains("<key>BID_HOME</key><string>/a \"b\" 5%\n&lt;&amp;</string>"));
    }
}
