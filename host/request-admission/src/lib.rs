//! Stage 2 of warpline's scheduler: may this call go out?.
