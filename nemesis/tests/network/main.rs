//! The network faults against the real kernel, measured by ordinary sockets.
//!
//! Each test runs again in a user namespace of its own, so it has no more rights than the lab of
//! an unprivileged user, and cannot reach the machine's network.

mod cluster_ips;
mod filtering;
mod lan;
mod shaping;
mod traffic;
