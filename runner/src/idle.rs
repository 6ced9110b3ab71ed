//! Giving memory back to the system once the Runner has fallen quiet.

use std::sync::Arc;
use std::time::Duration;

use crate::{Runner, blocking};

/// How long a thread is kept without work. It is shorter than `QUIET`, since an ending thread frees memory too.
pub const SPARE_THREADS: Duration = Duration::from_secs(1);
const QUIET: Duration = Duration::from_secs(5);

/// It acts once after each spell of work, so an idle Runner is never woken for it.
pub async fn run(runner: Arc<Runner>) {
    let mut changes = runner.version.subscribe();
    while changes.changed().await.is_ok() {
        tokio::time::sleep(QUIET).await;
        if changes.has_changed().is_ok_and(|is_busy| is_busy) {
            continue;
        }
        if let Err(error) = blocking(|| runner.journal.drop_caches().and_then(|()| runner.objects.drop_caches())) {
            tracing::warn!(%error, "could not drop the databases' caches");
        }
        bid_adapters::memory::release_free_pages();
    }
}
