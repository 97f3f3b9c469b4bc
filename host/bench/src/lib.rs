//! warpline's benchmark harness.
