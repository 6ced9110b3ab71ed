//! A rate limit.

use std::num::NonZeroU32;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;

/// Spaces one endpoint's requests evenly, in the order that they came.
#[derive(Default)]
pub struct Pace(Mutex<Option<Instant>>);

impl Pace {
    pub(super) async fn wait(&self, per_minute: Option<NonZeroU32>) {
        let Some(per_minute) = per_minute else { return };
        let mut last = self.0.lock().await;
        if let Some(last) = *last {
            tokio::time::sleep_until(last + Duration::from_secs(60) / per_minute.get()).await;
        }
        *last = Some(Instant::now());
    }
}
