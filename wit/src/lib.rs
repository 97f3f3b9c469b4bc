//! The WIT contract of warpline's generator plugins.
