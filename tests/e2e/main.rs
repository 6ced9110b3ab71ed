//! End-to-end tests. Each drives the real `bidctl` with a throwaway home.

// A helper that fails should panic, as the test that called it would.
#![allow(clippy::unwrap_used)]

mod agent_output;
mod approvals;
mod at_most_once;
mod audit;
mod bad_input;
mod being_told;
mod browser;
mod chains;
mod checks;
mod confirmation;
mod containment;
mod copies;
mod crashes;
mod day;
#[cfg(target_os = "linux")]
mod disks;
mod doctor;
mod effects;
mod endpoints;
mod environments;
mod flows;
mod grants;
mod hints;
mod ignoring;
mod isolation;
mod landing;
mod lookups;
mod many;
mod mcp;
mod model_loop;
mod model_pull;
mod model_server;
mod notifications;
mod pipeline;
mod questions;
mod real_acp;
mod real_agents;
mod real_dispatch;
mod real_llama;
mod real_projects;
mod records;
mod releases;
mod requests;
mod rulebook;
mod runner;
mod sandbox;
mod seeing;
mod setup;
mod states;
mod stress;
mod supervision;
mod support;
mod sweep;
mod talking;
mod teams;
mod telemetry;
mod test_suites;
mod unconfined;
mod undo;
mod viewer;
mod waiting;
mod worker;
mod workspace;
