//! `refute ui`: a live page for a folder of runs or for a coordinator, served on loopback.

mod access;
mod error;
mod fleet;
mod folder;
mod server;
mod source;

pub use access::Access;
pub use fleet::Fleet;
pub use folder::Folder;
pub use server::Server;
pub use source::Source;
