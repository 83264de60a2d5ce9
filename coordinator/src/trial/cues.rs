//! Tells the clients about the faults, so that they overwrite no loss before a read has seen it.

use futures::future::join_all;
use refute_history::{Interval, Nanos};
use refute_proto::Request;
use refute_verdict::reads_first;

use super::load_end::NOTABLE_LATENESS;
use super::round::RunningRound;
use crate::lock;

/// A time of the round, and the request that tells it.
pub(super) type Cue = (Nanos, fn(Nanos) -> Request);

impl RunningRound<'_> {
    /// The last fault spares a key from its start, for what it loses at once, and another from its
    /// heal, for what was written meanwhile.
    pub(super) async fn caution_clients(&self, due: Interval, is_last: bool) {
        if !reads_first(self.spec) {
            return;
        }
        let spared = [due.from_ts, due.to_ts].into_iter().filter(|_| is_last);
        let spare = spared.map(|ts| self.tell_clients(ts, |from_ns| Request::SpareKey { from_ns }));
        let announce = self.tell_clients(due.to_ts, |at_ns| Request::AnnounceHeal { at_ns });
        tokio::join!(join_all(spare), announce);
    }

    /// A fault's `until` has matched, and it is lifted now.
    pub(super) async fn announce_early_heal(&self, is_last: bool) {
        if reads_first(self.spec) {
            let now = self.now();
            let spare =
                is_last.then(|| self.tell_clients(now, |from_ns| Request::SpareKey { from_ns }));
            let announce = self.tell_clients(now, |at_ns| Request::AnnounceHeal { at_ns });
            tokio::join!(join_all(spare), announce);
        }
    }

    /// A fault may outlast its time, as when a node is slow to stop.
    pub(super) async fn announce_late_heal(&self, due: Interval) {
        if self.now() - due.to_ts > NOTABLE_LATENESS && reads_first(self.spec) {
            let announce = |at_ns| Request::AnnounceHeal { at_ns };
            self.tell_clients(self.now(), announce).await;
        }
    }

    /// Tells each node with clients a time, on its own clock. An agent of an earlier release
    /// refuses, and its clients go on as they were.
    pub(super) async fn tell_clients(&self, ts: Nanos, request: fn(Nanos) -> Request) {
        let with_clients = (self.system.notes).edit(|seen| seen.observations.client_nodes.clone());
        let sessions = {
            let mut cues = lock(&self.cues);
            cues.push((ts, request));
            let told = (self.system.nodes.iter()).filter(|it| with_clients.contains(&it.name));
            Vec::from_iter(told.map(|node| node.session()))
        };
        let each = sessions.iter();
        join_all(each.map(|it| it.call(request(it.timeline().on_agent(ts))))).await;
    }

    /// What a session must be told that gets its node through `switch`. It hears each later cue
    /// like any other, and so none twice.
    pub(super) fn cues_until(&self, switch: impl FnOnce()) -> Vec<Cue> {
        let cues = lock(&self.cues);
        switch();
        let extend: fn(Nanos) -> Request = |until_ns| Request::ExtendLoad { until_ns };
        [&[(self.spec.duration.nanos(), extend)], &cues[..]].concat()
    }
}
