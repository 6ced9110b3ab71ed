//! What BID decides and what it stores. Nothing here is async, opens a socket, starts a process or prints.

pub mod api;
pub mod audit;
pub mod config;
mod digest;
mod error;
mod expression;
mod files;
pub mod flow;
#[cfg(test)]
mod fuzz;
pub mod grant;
mod home;
mod id;
pub mod journal;
pub mod keys;
pub mod limits;
pub mod model;
pub mod shared;
pub mod snapshot;
pub mod source;
pub mod task;
pub mod team;
pub mod text;

pub use digest::Digest;
pub use error::{Code, Error, IoContext, Result};
pub use files::{create_private_dir, remove_tree, write_atomically};
pub use home::Home;
pub use id::{TaskCode, TaskId, TaskRef};
