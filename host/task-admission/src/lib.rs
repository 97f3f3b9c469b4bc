//! Stage 1 of warpline's scheduler: may this task start?.
