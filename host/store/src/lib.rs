//! warpline's journal, Parquet files and exports.
