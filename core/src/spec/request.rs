//! The request as an executor is given it.

use super::Spec;

const EFFECTS: &str = "\n\nDo these things only through BID, which does each at most once. Use the `effect` tool of the \
    bid_effects server, or without that tool run `\"$BIDCTL\" effect NAME ARGUMENT=VALUE`. Calling one again gives its \
    first result. If one is awaiting approval or unknown, end your turn: you are resumed once that is settled.";

const CONFLICTS: &str = "\n\nThe project has changed meanwhile, and some of the earlier work did not merge. Where a file has \
    conflict markers, keep what both sides meant and remove the markers. One that has none holds the earlier work's \
    version. The files: ";

impl Spec {
    /// The prompt with its attachments, and what the previous iteration left.
    pub fn request(&self) -> String {
        let mut request = String::from_iter(self.documents.iter().map(|documents| format!("{documents}\n\n")));
        request += self.prompt.trim();
        for path in self.input_files.iter().chain(&self.images) {
            request += &format!("\nInput file: {}", path.display());
        }
        if let Some(flow) = self.effects.as_deref().filter(|flow| flow.is_for_agent()) {
            request += EFFECTS;
            for (_, effect) in flow.definition.callable() {
                let about = effect.description.as_ref().map(|words| format!(": {words}")).unwrap_or_default();
                request += &format!("\n- {}({}){about}", effect.name, effect.arguments.join(", "));
            }
        }
        if let Some(previous) = &self.previous {
            let files: Vec<_> = previous.files.iter().map(|file| format!("{} ({})", file.path, file.change)).collect();
            request += &format!(
                "\n\nThis continues {}, which {} left {}.\nIts request: {}\nIts summary: {}\nFiles it changed: {}",
                previous.id,
                previous.executor,
                previous.state,
                previous.request,
                previous.summary,
                if files.is_empty() { "none".into() } else { files.join(", ") },
            );
            if let Some(answer) = &previous.answer {
                request += &format!("\nIts final message: {answer}");
            }
        }
        if !self.conflicts.is_empty() {
            request += &format!("{CONFLICTS}{}", self.conflicts.join(", "));
        }
        for message in &self.messages {
            request += &format!("\n\nThe user has since added: {message}");
        }
        request
    }
}
