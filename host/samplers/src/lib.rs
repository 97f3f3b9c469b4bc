//! warpline's sampler columns.
