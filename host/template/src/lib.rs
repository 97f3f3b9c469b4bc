//! Jinja templates that print values as Python does.
