//! What a link can carry, and how it fails.

use std::error::Error;

/// Raised whenever an agent and a coordinator of different versions could misread each other.
pub const PROTOCOL: u32 = 1;

/// The largest message that either side accepts. A final read of a million elements fits.
pub const MAX_MESSAGE_BYTES: usize = 32 << 20;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct LinkError(String);

impl LinkError {
    pub fn new(cause: impl ToString) -> LinkError {
        LinkError(cause.to_string())
    }

    /// Transport errors keep what a person needs in their innermost source.
    pub(crate) fn innermost(mut error: &dyn Error) -> LinkError {
        while let Some(source) = error.source() {
            error = source;
        }
        // TLS's own words for this point to its library's manual.
        match error.to_string() {
            cause if cause.contains("close_notify") => LinkError::new("the connection was closed"),
            cause => LinkError(cause),
        }
    }
}

impl From<tonic::Status> for LinkError {
    fn from(status: tonic::Status) -> LinkError {
        match status.source() {
            Some(source) => LinkError::innermost(source),
            None => LinkError::new(status.message()),
        }
    }
}
