//! warpline's model request executor and provider adapters.
