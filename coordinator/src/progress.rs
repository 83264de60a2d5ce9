//! Where a run's events go.

use std::sync::Arc;

pub use refute_proto::Event;

pub type Progress = Arc<dyn Fn(Event) + Send + Sync>;
