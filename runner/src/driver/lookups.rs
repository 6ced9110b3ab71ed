//! What is looked up for a Worker: the files to show, READ, MAP, FIND and SEARCH.

use std::fs;
use std::time::Duration;

use bid_adapters::search;
use bid_core::task::Event;
use bid_core::team::checklist::{self, PLAN_FILE, REQUEST_FILE};
use bid_core::team::search::{SearchResult, report};
use bid_core::team::{self, Lookup, LoopEvent, Observation, Project, Query, lookups};
use bid_core::{Digest, Result, create_private_dir, text, write_atomically};

use super::team::{observed, told};
use super::{ActionResult, Driver};
use crate::{blocking, lock};

const SEARCHES_KEPT_FOR: Duration = Duration::from_secs(7 * 86_400);

impl Driver {
    /// Searches the folder as it is now, or as in a snapshot that has only just been `taken`.
    fn in_project<T>(&self, taken: Option<Digest>, work: impl FnOnce(&Project) -> Result<T>) -> Result<T> {
        let mut own_files = vec![PLAN_FILE, REQUEST_FILE];
        self.handle
            .read(|task| own_files.retain(|path| task.planned().is_some_and(|task| checklist::is_ours(&task, path))));
        self.in_workdir(|workspace| {
            let index = self.runner.home.term_index();
            let snapshot = taken.map_or_else(|| workspace.capture(), Ok)?;
            let largest = self.spec.settings.repo_context.max_file_bytes.get();
            let mut catalog = lock(&self.catalog);
            let catalog = catalog.get_or_insert_default();
            catalog.update(workspace.objects, snapshot, own_files)?;
            work(&Project { objects: workspace.objects, index: &index, catalog, largest })
        })
    }

    /// A file's text, or why a model may not have it. Ignored files hold keys, so the user must have named such a one.
    fn open_for_model(&self, path: &str) -> Result<Result<Option<String>, String>> {
        self.in_workdir(|workspace| {
            let (real, content) = match workspace.open(path) {
                Ok(opened) => opened,
                Err(problem) => return Ok(Err(problem)),
            };
            let is_named = text::has_word(&self.spec.prompt, &real.to_string());
            if content.is_some() && !is_named && workspace.is_ignored(&real)? {
                return Ok(Err(format!("{path} cannot be used: git ignores it, and the request does not name it.")));
            }
            Ok(Ok(content))
        })
    }

    pub(super) fn locate(&self, query: &Query) -> ActionResult {
        let limits = &self.spec.settings.repo_context;
        let mut context = self.in_project(query.snapshot, |project| {
            let map = query.with_map.then(|| lookups::map(project, None, limits)).transpose()?;
            Ok(team::Context { map, ..team::locate(query, project)? })
        })?;
        // A file of the scope that the search passes over may be linked or large, and can still be read.
        for path in &query.files {
            if query.shown.iter().chain(&context.excerpts).any(|excerpt| excerpt.path == *path) {
                continue;
            }
            match self.open_for_model(path)? {
                Ok(Some(content)) => context.excerpts.extend(lookups::read(path, &content, 1, None).excerpt),
                Ok(None) => {}
                Err(problem) => context.unreadable.push((path.clone(), problem)),
            }
        }
        Ok(vec![Event::Loop(LoopEvent::Located(context))])
    }

    pub(super) async fn look(&self, lookup: Lookup) -> ActionResult {
        let limits = &self.spec.settings.repo_context;
        match lookup {
            Lookup::Read { path, from_line, known } => observed(match self.open_for_model(&path)? {
                Ok(Some(content)) => lookups::read(&path, &content, from_line, known),
                Ok(None) => Observation::said(format!("{path} does not exist.")),
                Err(problem) => Observation::said(problem),
            }),
            Lookup::Map { folder } => {
                told(self.in_project(None, |project| lookups::map(project, folder.as_deref(), limits))?)
            }
            Lookup::Find { literal } => {
                told(self.in_project(None, |project| lookups::find(project, &literal, limits))?)
            }
            Lookup::Search { query, item, number } => self.search(&query, item, number).await,
        }
    }

    async fn search(&self, query: &str, item: i64, number: u32) -> ActionResult {
        let settings = &self.spec.settings.search;
        let results = match &settings.endpoint {
            Some(endpoint) if !settings.mock => self.cached_search(endpoint, query).await,
            _ => Ok(search::stand_in()),
        };
        match results.map(|results| report(query, &results)) {
            Ok(text) => {
                blocking(|| self.runner.records.write_search(self.handle.id, item, number, &text));
                told(text)
            }
            Err(cause) => told(format!("The search failed: {cause}.")),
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
