//! Merging two versions of a text by lines.

use similar::TextMerge;

const PROJECT_LABEL: &str = "the project";
const TASK_LABEL: &str = "the task";

pub struct Merged {
    pub bytes: Vec<u8>,
    pub has_markers: bool,
}

/// `None` if one of them is binary.
pub fn merge_text(base: &[u8], project: &[u8], task: &[u8]) -> Option<Merged> {
    if [base, project, task].iter().any(|bytes| bytes.contains(&0)) {
        return None;
    }
    let (mut merge, mut bytes) = (TextMerge::from_lines(base, project, task), Vec::new());
    merge.labels("before either", PROJECT_LABEL, TASK_LABEL).to_writer(&mut bytes).ok()?;
    Some(Merged { bytes, has_markers: merge.is_conflicted() })
}

/// Whether a text still has a marker that [`merge_text`] wrote.
pub fn has_markers(bytes: &[u8]) -> bool {
    let markers = [format!("<<<<<<< {PROJECT_LABEL}"), format!(">>>>>>> {TASK_LABEL}")];
    bytes.split(|&byte| byte == b'\n').any(|line| markers.iter().any(|it| it.as_bytes() == line.trim_ascii_end()))
}
