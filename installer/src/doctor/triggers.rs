//! Whether the triggers can fire.

use bid_core::config::Config;
use bid_core::journal::Journal;
use bid_core::read_secret;
use bid_core::trigger::{Fired, Source, StoredTrigger};

use super::{Diagnosis, Health};
use crate::setup::{Machine, NO_SERVICE};

pub fn examine(machine: &Machine, config: &Config, journal: &Journal) -> Vec<Diagnosis> {
    let (mut findings, mut active) = (Vec::new(), 0);
    for (name, stored) in journal.triggers::<StoredTrigger>().unwrap_or_default() {
        let warning =
            |detail: String, fix: String| Diagnosis::problem(&format!("trigger {name}"), Health::Warning, detail, fix);
        let stored = match stored {
            Ok(stored) if stored.is_paused => continue,
            Ok(stored) => stored,
            Err(error) => {
                findings.push(warning(error.message, format!("Run `bidctl trigger remove {name}`, and add it again.")));
                continue;
            }
        };
        active += 1;
        if let Some(error) = stored.trigger.secret_files().into_iter().find_map(|file| read_secret(file).err()) {
            findings.push(warning(error.message, error.hint));
        } else if matches!(stored.trigger.source, Source::Webhook { .. }) && config.triggers.listen.is_none() {
            findings
                .push(warning("nothing listens for it".into(), "Run `bidctl config set triggers.listen 8787`.".into()));
        } else if let (Source::Schedule(_), Some(Fired { outcome, problem: Some(problem), .. })) =
            (stored.trigger.source, stored.last)
        {
            let fix = format!("See to that, and then try it with `bidctl trigger fire {name}`.");
            findings.push(warning(format!("its last firing was {outcome}: {problem}"), fix));
        }
    }
    match (active, machine.has_service()) {
        (0, _) => {}
        (_, true) => {
            findings.push(Diagnosis::ok("triggers", format!("{active} active, and a service starts the Runner")))
        }
        (_, false) => {
            findings.push(Diagnosis::problem("triggers", Health::Warning, NO_SERVICE, "Run `bidctl setup --service`."))
        }
    }
    findings
}
