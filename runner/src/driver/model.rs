//! Calling a model.

use std::time::Duration;

use bid_adapters::model::{Call, Endpoint};
use bid_core::breakdown::{LoopEvent, ModelRequest};
use bid_core::config::{Backend, Source};
use bid_core::task::{Event, Outcome};

use super::{Driver, Halt, Step};

impl Driver {
    /// A model call changes nothing, so it needs no claim: one that a crash interrupts is simply made again.
    pub(super) async fn ask(&mut self, request: &ModelRequest) -> Step {
        let handle = self.handle.clone();
        tokio::select! {
            () = handle.until(|task| task.closing) => Ok(Vec::new()),
            answered = self.call(request) => answered,
        }
    }

    async fn call(&mut self, request: &ModelRequest) -> Step {
        let executor = self.spec.team.executor(request.role);
        let Backend::Model(model) = &executor.backend else {
            return Err(bid_core::Error::internal("a model call was meant for an agent").into());
        };
        let (url, key) = match &model.source {
            Source::Endpoint(url) => (url.clone(), self.secrets(executor)?.1),
            Source::Gguf(server) => {
                let in_use = self.runner.servers.reserve(server);
                let address = in_use.address(&self.runner, server, &self.spec.env).await?;
                if !self.servers.iter().any(|held| held.is_same_server(&in_use)) {
                    self.servers.push(in_use);
                }
                (address.url, Some(address.key))
            }
        };
        let halt = |failure| Halt::from(Outcome::from(failure));
        let (total, idle) = (
            Duration::from_secs(executor.timeout),
            Duration::from_secs(executor.idle_timeout.unwrap_or(executor.timeout)),
        );
        let call = Call { endpoint: &Endpoint::new(&url, key).map_err(halt)?, model, request, total, idle };
        Ok(vec![Event::Loop(LoopEvent::Answered(call.reply().await.map_err(halt)?))])
    }
}
