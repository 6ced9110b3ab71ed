//! What BID decides and what it stores. Nothing here is async, opens a socket, starts a process or prints.

pub mod agent;
pub mod api;
pub mod audit;
pub mod authority;
pub mod batch;
pub mod checks;
pub mod config;
pub mod contest;
pub mod conversation;
mod digest;
pub mod enrolment;
mod error;
mod expression;
mod files;
pub mod flow;
#[cfg(test)]
mod fuzz;
pub mod git;
pub mod grant;
mod home;
mod id;
pub mod journal;
pub mod keys;
#[cfg(test)]
mod layers;
pub mod ledger;
pub mod limits;
pub mod model;
pub mod narration;
pub mod outcome;
pub mod replay;
pub mod run;
pub mod schema;
pub mod shared;
pub mod snapshot;
pub mod source;
pub mod spec;
pub mod task;
pub mod team;
pub mod text;
pub mod trigger;
pub mod usage;

pub use digest::Digest;
pub use error::{Code, Error, IoContext, Result};
pub use expression::Expression;
pub use files::{create_private_dir, read_secret, remove_tree, write_atomically};
pub use home::Home;
pub use id::{TaskCode, TaskId, TaskRef};
