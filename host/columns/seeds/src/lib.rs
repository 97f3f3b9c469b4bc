//! Seed datasets: existing rows that a job starts from.
//!
//! A seed is read once, start to end. That pass fixes the column types and copies the rows to a
//! spool, from which any row can be fetched alone.

mod agent_logs;
mod builder;
mod config;
mod declared;
mod encoding;
mod formats;
mod identity;
mod json_cells;
mod limits;
mod order;
mod seed;
mod sources;
mod spool;
mod table;
mod text_cells;

pub use seed::SeedDataset;
pub use table::Table;
