//! Tests of the data, service, threshold and command checkers, through the catalogue.

mod assertions;
mod catalogue;
mod collections;
mod corpus;
mod final_reads;
mod harness;
mod invariants;
mod leases;
mod properties;
mod replicas;
mod services;
mod sessions;
mod simulation;
mod thresholds;
