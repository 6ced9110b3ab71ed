//! BID's own data, which goes only when the user says so. It is removed by name, and no link is followed.

use std::path::PathBuf;

use bid_core::{Home, IoContext, Result, remove_tree};

#[derive(Clone, Copy)]
pub enum Data {
    Records,
    Artifacts,
    Models,
}

impl Data {
    pub fn removal(self) -> &'static str {
        match self {
            Self::Records => {
                "remove all records: the journal, its signing key, reports, logs, and the snapshots that undo needs"
            }
            Self::Artifacts => "remove all artifacts: managed folders, and private copies with any unapplied work",
            Self::Models => "remove the models that were downloaded",
        }
    }

    fn paths(self, home: &Home) -> Vec<PathBuf> {
        match self {
            Self::Records => {
                let with_companions =
                    |database: PathBuf| ["db", "db-wal", "db-shm"].map(|ending| database.with_extension(ending));
                let rest = [
                    home.records(),
                    home.all_runs(),
                    home.servers(),
                    home.searches(),
                    home.viewer(),
                    home.log(),
                    home.audit_key(),
                    home.enrolment(),
                    home.visits(),
                    home.imported_journal(),
                ];
                [home.journal(), home.snapshots()].into_iter().flat_map(with_companions).chain(rest).collect()
            }
            Self::Artifacts => vec![home.artifacts(), home.copies()],
            Self::Models => vec![home.models()],
        }
    }

    pub fn is_in(self, home: &Home) -> bool {
        self.paths(home).iter().any(|path| path.exists())
    }
}

pub fn remove(home: &Home, doomed: &[Data]) -> Result<()> {
    for path in doomed.iter().flat_map(|data| data.paths(home)) {
        if path.is_file() { std::fs::remove_file(&path).at("remove", &path) } else { remove_tree(&path) }?;
    }
    Ok(())
}
