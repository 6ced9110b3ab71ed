//! Where a task works: in its folder, or in the same place in a copy of its repository.

use std::path::{Path, PathBuf};

use super::Spec;
use crate::config::Variables;
use crate::snapshot::ProjectCopy;

impl Spec {
    pub fn workdir(&self) -> &Path {
        self.copy.as_deref().unwrap_or(&self.dir)
    }

    /// The top of the repository that its folder is in, or else that folder.
    pub fn top(&self) -> &Path {
        self.repository.as_deref().unwrap_or(&self.dir)
    }

    /// [`Self::top`], or its copy.
    pub fn work_top(&self) -> &Path {
        let depth = self.dir.components().count() - self.top().components().count();
        self.workdir().ancestors().nth(depth).unwrap_or(self.workdir())
    }

    pub fn project_copy<'a>(&'a self, private: &'a [PathBuf]) -> Option<ProjectCopy<'a>> {
        self.copy.as_ref().map(|_| ProjectCopy { original: self.top(), copy: self.work_top(), private })
    }

    /// The variables, with what points into the project pointing into its copy.
    pub fn repointed(&self, mut variables: Variables) -> Variables {
        if let Some(copy) = self.project_copy(&[]) {
            variables.0.values_mut().for_each(|value| *value = copy.repointed_value(value));
        }
        variables
    }

    /// The submitter's variables for a program of ours, which must not be looked for in the project first.
    pub fn own_variables(&self) -> Variables {
        self.env.outside_first(self.top())
    }
}
