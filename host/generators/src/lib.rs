//! warpline's expression, model and validation columns.
