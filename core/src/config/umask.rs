//! The permissions that new files do not get.

use serde::{Deserialize, Serialize};

/// The submitter's, which the task's programs and the files that we create for it follow.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Umask(pub u32);

impl Default for Umask {
    fn default() -> Self {
        Self(0o022)
    }
}

impl Umask {
    /// This process's own. It can be read only by setting it, so it is briefly the strictest.
    pub fn current() -> Self {
        let own = rustix::process::umask(Self(0o077).mode());
        rustix::process::umask(own);
        Self(own.as_raw_mode() as _)
    }

    /// Makes it this process's own while `work` runs.
    pub fn during<T>(self, work: impl FnOnce() -> T) -> T {
        let own = rustix::process::umask(self.mode());
        let done = work();
        rustix::process::umask(own);
        done
    }

    fn mode(self) -> rustix::fs::Mode {
        rustix::fs::Mode::from_raw_mode(self.0 as _)
    }
}

impl std::str::FromStr for Umask {
    type Err = std::num::ParseIntError;

    fn from_str(octal: &str) -> Result<Self, Self::Err> {
        u32::from_str_radix(octal, 8).map(|mask| Self(mask & 0o777))
    }
}
