//! The snapshots that the loop takes before and after each attempt.

use bid_core::snapshot::Watch;
use bid_core::{Digest, Result};

use super::Driver;

pub struct Survey {
    /// The item of the latest attempt.
    item: i64,
    /// It starts with the second item, since most tasks have only one.
    watch: Option<Watch>,
}

impl Driver {
    /// Another attempt at the same item looks at the whole folder, in case the last was misled by an unreported write.
    pub(super) fn snapshot_before_attempt(&mut self, item: i64) -> Result<Digest> {
        let survey = self.survey.get_or_insert_with(|| Box::new(Survey { item, watch: None }));
        let is_new_item = std::mem::replace(&mut survey.item, item) != item;
        if is_new_item {
            survey.watch.get_or_insert_with(Watch::open);
        }
        self.survey_folder(is_new_item)
    }

    pub(super) fn snapshot_after_attempt(&mut self) -> Result<Digest> {
        self.survey_folder(true)
    }

    fn survey_folder(&mut self, trusts_watch: bool) -> Result<Digest> {
        let Some(mut watch) = self.survey.as_mut().and_then(|survey| survey.watch.take()) else {
            return self.snapshot();
        };
        // A snapshot that no entry names may have been collected.
        watch.forget_unless(|last| {
            trusts_watch && self.handle.read(|task| task.snapshots.iter().rfind(|it| *it == last).is_some())
        });
        let snapshot = self.in_workdir(|workspace| workspace.capture_watched(&mut watch));
        if let Some(survey) = &mut self.survey {
            survey.watch = Some(watch);
        }
        snapshot
    }
}
