use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a row or a call failed. `?` turns any standard error into a final one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub(crate) code: String,
    pub(crate) message: String,
    pub(crate) retryable: bool,
}

impl Error {
    /// A final failure: the row is dropped, with this message as its reason.
    pub fn new(message: impl fmt::Display) -> Self {
        Self {
            code: "plugin".into(),
            message: message.to_string(),
            retryable: false,
        }
    }

    /// The host may generate the row again, asking the models again.
    pub fn retryable(message: impl fmt::Display) -> Self {
        Self {
            retryable: true,
            ..Self::new(message)
        }
    }

    /// The kind of failure, such as `truncated`, `invalid_reply` or `not_granted`.
    pub fn code(&self) -> &str {
        &self.code
    }

    pub fn is_retryable(&self) -> bool {
        self.retryable
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        Self::new(error)
    }
}
