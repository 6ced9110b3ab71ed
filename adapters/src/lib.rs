//! The outside world: model servers, agents, the sandbox, processes and PostgreSQL. Nothing here knows of tasks.

pub mod acp;
pub mod agent;
pub mod desktop;
pub mod forge;
pub mod git;
pub mod http;
pub mod llama;
pub mod mcp;
pub mod memory;
pub mod model;
pub mod postgres;
pub mod process;
pub mod process_tree;
pub mod request;
pub mod sandbox;
pub mod search;
pub mod socket;
pub mod trust;
