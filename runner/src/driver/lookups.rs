//! What is looked up for a Worker: the files to show, READ, MAP, FIND and SEARCH.

use std::fs;
use std::time::Duration;

use bid_adapters::search;
use bid_core::breakdown::project::{self, Texts};
use bid_core::breakdown::search::{SearchResult, report};
use bid_core::breakdown::{self, LoopEvent, Observation, Query, checklist, edit};
use bid_core::config::RepoContext;
use bid_core::task::Event;
use bid_core::{Digest, Result, create_private_dir, snapshot, write_atomically};

use super::files::open;
use super::{Driver, Step, observed, refused};
use crate::{blocking, lock};

const SEARCHES_KEPT_FOR: Duration = Duration::from_secs(7 * 86_400);

impl Driver {
    /// From a snapshot, so that ignored, linked and unreadable files are left out.
    pub(super) fn texts(&self, taken: Option<Digest>) -> Result<Texts> {
        self.in_workdir(|workspace| {
            let files = snapshot::files(workspace.objects, taken.map_or_else(|| workspace.capture(), Ok)?)?;
            let mut files =
                project::without_caches(files.into_iter().map(|(path, digest)| (path.to_string(), digest)).collect());
            self.handle.read(|task| files.retain(|(path, _)| !checklist::is_ours(task, path)));
            lock(&self.texts).read(workspace.objects, files, self.spec.settings.repo_context.max_file_bytes.get())
        })
    }

    pub(super) fn survey(&self, query: &Query) -> Step {
        let (texts, limits) = (self.texts(query.snapshot)?, &self.spec.settings.repo_context);
        let mut survey = blocking(|| breakdown::survey(query, &texts));
        survey.map = (limits.mode == RepoContext::Inject && !query.sparing).then(|| project::map(&texts, None, limits));
        Ok(vec![Event::Loop(LoopEvent::Surveyed(survey))])
    }

    pub(super) fn read(&self, path: &str, from_line: usize, known: Option<Digest>) -> Step {
        match self.in_workdir(|workspace| Ok(open(workspace, path)))? {
            Ok((_, Some(content))) if from_line <= 1 && known == Some(Digest::of(&content)) => {
                refused(format!("{path} is as you last saw it (sha256 {}).", Digest::of(&content).short()))
            }
            Ok((_, Some(content))) => {
                let (text, whole) = edit::view(path, &content, from_line);
                observed(Observation::Shown { text, whole })
            }
            Ok((_, None)) => refused(format!("{path} does not exist.")),
            Err(problem) => refused(problem),
        }
    }

    pub(super) fn map(&self, folder: Option<&str>) -> Step {
        shown(project::map(&self.texts(None)?, folder, &self.spec.settings.repo_context))
    }

    pub(super) fn find(&self, literal: &str) -> Step {
        shown(project::find(&self.texts(None)?, literal, &self.spec.settings.repo_context))
    }

    pub(super) async fn search(&self, query: &str, item: i64, number: u32) -> Step {
        let settings = &self.spec.settings.search;
        let results = match settings.endpoint.as_ref().filter(|_| !settings.mock) {
            Some(endpoint) => self.cached_search(endpoint, query).await,
            None => Ok(search::stand_in()),
        };
        match results.map(|results| report(query, &results)) {
            Ok(text) => {
                blocking(|| self.runner.write_search(self.handle.id, item, number, &text));
                shown(text)
            }
            Err(cause) => refused(format!("The search failed: {cause}.")),
        }
    }

    async fn cached_search(&self, endpoint: &str, query: &str) -> Result<Vec<SearchResult>, String> {
        let folder = self.runner.home.searches();
        let path = folder.join(Digest::of(format!("{endpoint}\n{}", query.to_lowercase())).to_string());
        let age = fs::metadata(&path).and_then(|file| file.modified()).ok().and_then(|time| time.elapsed().ok());
        let kept = age
            .filter(|age| *age < SEARCHES_KEPT_FOR)
            .and_then(|_| serde_json::from_slice(&fs::read(&path).ok()?).ok());
        if let Some(results) = kept {
            return Ok(results);
        }
        let results = search::search(endpoint, query).await?;
        // A provider that is being throttled finds nothing, which is not worth remembering.
        if !results.is_empty() {
            let bytes = serde_json::json!(results).to_string();
            blocking(|| create_private_dir(&folder).and_then(|()| write_atomically(&path, bytes.as_bytes()))).ok();
        }
        Ok(results)
    }
}

fn shown(text: String) -> Step {
    observed(Observation::Shown { text, whole: None })
}
