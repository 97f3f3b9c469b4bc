//! Messages for whoever runs the job. The host adds the plugin's name and the row.

use std::fmt::Display;

use crate::host::{Level, log};

pub fn debug(message: impl Display) {
    log(Level::Debug, &message.to_string());
}

pub fn info(message: impl Display) {
    log(Level::Info, &message.to_string());
}

pub fn warn(message: impl Display) {
    log(Level::Warn, &message.to_string());
}

pub fn error(message: impl Display) {
    log(Level::Error, &message.to_string());
}
