//! Checkers of what the system says about itself.

pub(crate) mod antithesis;
pub(crate) mod log_lines;
