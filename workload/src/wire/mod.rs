//! What drivers share: reaching a server, speaking HTTP, and reading values back.

mod background;
mod dial;
mod hosts;
pub(crate) mod http_connection;
mod tls;
pub(crate) mod values;

pub use background::Background;
pub use dial::{Access, Dialer, Login, connect_exempt, describe, lost};
pub use hosts::Hosts;
pub use tls::Tls;

/// A final read of a few million values fits, and a flood is cut off before memory runs out.
pub const LARGEST_REPLY_BYTES: usize = 32 << 20;
