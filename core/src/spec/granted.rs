//! Holding what a task asks for to its grant.

use super::Spec;
use crate::Result;
use crate::config::Backend;
use crate::grant::exceeded;

impl Spec {
    /// Refuses what its grant does not allow. The folder is left out, as a task may have that on loan from its parent.
    pub fn require_granted(&self) -> Result<()> {
        let limits = self.grant.limits();
        if !limits.allows_permission(self.permission) {
            return Err(exceeded(format!("the grant does not allow the permission {}", self.permission)));
        }
        for executor in self.team.members().into_iter().filter(|member| !matches!(member.backend, Backend::Flow)) {
            if limits.executors.as_ref().is_some_and(|names| !names.contains(&executor.name)) {
                return Err(exceeded(format!("the grant does not allow the executor {}", executor.name)));
            }
            if limits.cost_usd.is_some() && executor.hides_its_cost() {
                return Err(exceeded(format!(
                    "the grant limits cost, and the executor {} has no `prices`",
                    executor.name
                )));
            }
        }
        let Some(definition) = self.effects.as_ref().map(|flow| &flow.definition) else { return Ok(()) };
        match definition.granted_names().find(|name| !limits.allows_effect(name, Some(definition.source))) {
            Some(name) => Err(exceeded(format!("the grant does not allow the effect {name} of this file"))),
            None => Ok(()),
        }
    }
}
