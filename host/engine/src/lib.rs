//! The warpline engine: plans and runs a generation job.
