//! Getting a machine ready, checking it, and leaving it as it was.

pub mod doctor;
mod pull;
pub mod setup;
pub mod uninstall;

pub use pull::{MODELS, pull};
