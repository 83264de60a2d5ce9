//! The listings, the hold and the trends of `runs.proto`.

use super::{FromWire, ToWire, WireError, field, require_whole};
use crate::{
    Cancellation, ChangeKind, FaultInForce, Hold, Released, RunDetails, RunFilter, RunKind,
    RunListing, RunProgress, RunSummary, Series, Trend, TrendFilter, TrendList, TrendPoint,
    UnhealedFault, VerdictChange, wire,
};

required!(RunSummary => wire::RunStatus);

enums! {
    RunKind => wire::RunKind { Run, Soak, Explore };
    ChangeKind => wire::ChangeKind { Regressed, Weakened, Fixed, Strengthened };
}

messages! {
    RunFilter => wire::RunFilter { states, plan, since, ids, limit };
    RunListing => wire::RunListing { runs, matching, hold };
    RunDetails => wire::RunDetails {
        status, short_id, kind, overrides, progress, faults, residue, pruned_at,
    };
    RunProgress => wire::RunProgress { trials, expected_trials, elapsed_ms, planned_ms };
    FaultInForce => wire::FaultInForce { description, trial, scenario, since, agents };
    Hold => wire::Hold { operator, since };
    Cancellation => wire::Cancellation { hold, runs, unhealed, away };
    UnhealedFault => wire::UnhealedFault { run, agent, description, reason };
    Released => wire::Released { hold, queued };
    TrendFilter => wire::TrendFilter { plan, scenario, changed, points, limit };
    TrendList => wire::TrendList { trends, matching };
    Trend => wire::Trend { series, runs, points, last_change };
    Series => wire::Series { plan, scenario, cell, overrides, kind, tier, shard };
    TrendPoint => wire::TrendPoint { run_id, short_id, ended_at, verdict, counts_as, change };
    VerdictChange => wire::VerdictChange { kind, before, before_run_id };
}

/// A filter travels with its length, so that no part of it is ignored.
macro_rules! filters {
    ($($domain:ty => $wire:path, in $request:path;)+) => {$(
        impl ToWire<$request> for $domain {
            fn to_wire(self) -> $request {
                let filter: $wire = self.to_wire();
                let filter_size = prost::Message::encoded_len(&filter) as u64;
                $request { filter: Some(filter), filter_size }
            }
        }

        impl FromWire<$request> for $domain {
            fn from_wire(request: $request) -> Result<Self, WireError> {
                let filter = request.filter.unwrap_or_default();
                require_whole(&filter, request.filter_size).map_err(|it| it.within("filter"))?;
                field("filter", filter)
            }
        }
    )+};
}

filters! {
    RunFilter => wire::RunFilter, in wire::FindRunsRequest;
    TrendFilter => wire::TrendFilter, in wire::ListTrendsRequest;
}
