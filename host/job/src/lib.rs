//! Reads warpline's job, provider and run-configuration files.
