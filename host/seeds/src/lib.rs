//! warpline's seed datasets.
