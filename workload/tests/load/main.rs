//! The clients against real servers on loopback ports.

mod access;
mod cuts;
mod errors;
mod exec;
mod generators;
mod handover;
mod harness;
mod http;
mod models;
mod options;
mod redis_cluster;
mod reference;
mod replicas;
mod schedule;
mod servers;
