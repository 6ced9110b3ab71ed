//! The Manager's three decisions: the plan, what becomes of an item that cannot be finished, and what is ratified.

pub mod escalate;
pub mod plan;
pub mod reconcile;
