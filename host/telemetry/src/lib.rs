//! warpline's event streams and their joined view.
