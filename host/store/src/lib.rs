//! A dataset on disk: its Parquet files, its journal of answers, and the rules for resuming it.

mod claim;
mod dataset;

mod earlier_rows;
mod encode;
mod export;
mod files;
mod found_types;
mod funnel;
mod grid;
mod group_file;
mod journal;
mod layout;
mod ledger;
mod merge;
mod metadata;
mod neighbours;
mod note;
mod owned;
mod profiles;
mod replacement;
mod resume;
mod row_groups;
mod shard_set;
mod spec;
mod stand_in;
mod stash;
mod statistics;
mod stored_job;
mod table;
mod typing;
mod view;
mod visit;

pub use dataset::{Dataset, Ending, FinishedRows, Summary};
pub use export::{ExportFolder, ExportFormat, Exported, export, export_folders};
pub use funnel::{FunnelStep, Tally};
pub use merge::{MergeSpec, Merged, merge};
pub use metadata::Contents;
pub use note::{Event, Loss, RootEnd, RowNote};
pub use profiles::{ColumnProfile, SUMMARY_COLUMN, ScoreProfile};
pub use shard_set::{ShardSet, ShardSetSpec};
pub use spec::{DatasetSpec, JobIdentity, Resume, Shard, StoredStep};
pub use stand_in::copy_for_dry_run;
pub use statistics::{ColumnStatistics, Histogram, Rating, Score, ScoreTally, Spread};
pub use visit::{HeldJournal, Standing, Visit};
pub use warpline_core::storage::StoreError;
