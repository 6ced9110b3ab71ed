use std::path::Path;

use bid_core::api::Note;
use bid_core::audit::{self, Demands, DossierRequest, Policy, public_key};
use bid_core::{Result, limits};
use serde_json::json;
use serde_json::value::RawValue;

use crate::args::flow::AuditCommand;
use crate::args::read_file;
use crate::client::{Client, task_route, with_query};
use crate::output::{self, Output};

/// `client` is not called for `verify`, which must work where there is no home.
pub async fn run(client: impl FnOnce() -> Result<Client>, command: AuditCommand, output: Output) -> Result<()> {
    let note =
        |note: Note| if output.json { output.show(&note, |_| String::new()) } else { output::verbatim(&note.text) };
    let package = |package: Box<RawValue>| output::verbatim(format!("{package}\n"));
    match command {
        AuditCommand::Key => {
            let key = public_key(&client()?.home)?;
            output.show(&json!({"key": key}), |_| key.to_string())
        }
        AuditCommand::Checkpoint => note(client()?.get("/v1/audit/checkpoint").await?),
        AuditCommand::Evidence { id: Some(id), states, grant: None, since: None } if states.is_empty() => {
            package(client()?.get(&task_route(&id, "/evidence")?).await?)
        }
        AuditCommand::Evidence { id, states, grant, since } => {
            let (client, task) = (client()?, id.as_deref().map(str::parse).transpose()?);
            let since = since.map(|file| read_file(&file, limits::REQUEST_BYTES)).transpose()?;
            let grant = match grant {
                Some(file) => Some(super::grant::file_or_ladder(&client, &file).await?),
                None => None,
            };
            package(client.post("/v1/audit/dossier", &DossierRequest { task, states, grant, since }).await?)
        }
        AuditCommand::Prove { id, step, disclose: true, .. } => {
            package(client()?.get(&with_query(&task_route(&id, "/disclosure")?, &[("step", step)])?).await?)
        }
        AuditCommand::Prove { id, entry, step, .. } => {
            let query = [("entry", entry.map(|entry| entry.to_string())), ("step", step)];
            note(client()?.get(&with_query(&task_route(&id, "/proof")?, &query)?).await?)
        }
        AuditCommand::Consistency { checkpoint } => {
            let old = Note { text: read_file(&checkpoint, limits::REQUEST_BYTES)? };
            package(client()?.post("/v1/audit/consistency", &old).await?)
        }
        AuditCommand::Verify { file, key, policy, since } => {
            let key = audit::plain(&read_file(&key, limits::PROMPT_BYTES)?).parse()?;
            let read_policy =
                |file: &Path| Policy::parse(&read_file(file, limits::PROMPT_BYTES)?, &file.to_string_lossy());
            let demands = Demands {
                policy: policy.as_deref().map(read_policy).transpose()?,
                since: since.map(|file| read_file(&file, limits::EVIDENCE_BYTES)).transpose()?,
            };
            let verified = audit::verify_against(&read_file(&file, limits::EVIDENCE_BYTES)?, &key, &demands)?;
            let policy = if policy.is_some() { "\nIt keeps to the policy." } else { "" };
            let since = match verified.continues {
                None => "",
                Some(true) => "\nIts journal continues your checkpoints.",
                Some(false) => {
                    "\nwarning: It is newer than your checkpoints, but nothing shows that its journal continues them. \
                     Ask for `bidctl audit evidence … --since` with your file."
                }
            };
            output.show(&verified, |verified| output::proof::describe(&verified.proven) + policy + since)
        }
    }
}
