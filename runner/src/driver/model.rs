//! Asking a task's model. A call changes nothing, so it needs no claim: one that a crash interrupts is made again.

use bid_core::conversation::ConversationEvent;
use bid_core::model::{ModelRequest, Reply};
use bid_core::task::Event;

use super::{ActionResult, Driver, Halt};
use crate::live::Drafter;
use crate::models::ModelCaller;

impl Driver {
    pub(super) async fn converse(&self, request: &ModelRequest) -> ActionResult {
        tokio::select! {
            () = self.handle.until(|task| task.closing || task.is_interrupted()) => Ok(Vec::new()),
            reply = self.call_model(request) => Ok(vec![Event::Conversation(ConversationEvent::Replied(reply?))]),
        }
    }

    pub(super) async fn call_model(&self, request: &ModelRequest) -> Result<Reply, Halt> {
        self.require_budget()?;
        let executor = &self.executor(request.role);
        let (secrets, env) = (&self.kept_secrets(&executor.secrets)?, &self.spec.own_variables());
        let drafter = Drafter::begin(&self.handle.draft);
        let caller = ModelCaller {
            runner: &self.runner,
            executor,
            secrets,
            env,
            servers: &self.servers,
            drafter: Some(&drafter),
            used: Default::default(),
        };
        match (caller.call(request).await, caller.usage()) {
            (Ok(reply), usage) => {
                drafter.show(&reply.text);
                Ok(Reply { usage, ..reply })
            }
            (Err(outcome), usage) => {
                let has_spent = usage.input_tokens > 0 || usage.output_tokens > 0;
                self.record(Vec::from_iter(has_spent.then_some(Event::Spent { role: request.role, usage })), None)
                    .await?;
                Err(outcome.into())
            }
        }
    }
}
