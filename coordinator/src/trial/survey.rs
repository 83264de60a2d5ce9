//! Counts the calls and lines of every node, for `refute points` and `refute explore`.

use std::sync::Arc;

use futures::future::join_all;
use refute_history::units::Period;
use refute_plan::{EventPattern, Purpose};
use refute_proto::{Effect, Request, WatchSpec, Watched};

use super::round::RunningRound;
use super::sessions::NodeSession;
use super::steps::new_id;

type Survey = (u64, Vec<Arc<NodeSession>>);

impl RunningRound<'_> {
    /// Gives the watch's id and who has it, if this trial is a survey.
    pub(super) async fn begin_survey(&self) -> Option<Survey> {
        let watch = matches!(self.spec.purpose, Purpose::Points | Purpose::Explore).then(new_id)?;
        let spec = Box::new(WatchSpec {
            event: EventPattern::Survey,
            nth: 1,
            hold: Period::default(),
            not_before_ns: 0,
            gates: Vec::new(),
            effect: Effect::Report,
        });
        let sessions = Vec::from_iter(self.system.nodes.iter().map(|node| node.session()));
        let each = sessions.iter().map(|node| async {
            let spec = spec.clone();
            let begun = node.ask::<()>(Request::Watch { watch, spec }).await;
            self.system.notes.keep(begun)
        });
        join_all(each).await;
        Some((watch, sessions))
    }

    pub(super) async fn end_survey(&self, survey: Option<Survey>) {
        let (Some((watch, sessions)), notes) = (survey, &self.system.notes) else {
            return;
        };
        let nodes = sessions.iter();
        let each = nodes.map(|node| node.ask::<Watched>(Request::EndWatch { watch }));
        for (watched, session) in join_all(each).await.into_iter().zip(&sessions) {
            let timeline = session.timeline();
            let watched = notes.keep(watched).unwrap_or_default();
            let (mut points, mut served) = (watched.others, watched.served);
            let spans = points.iter_mut().map(|point| &mut point.seen);
            for seen in spans.chain(served.iter_mut().map(|point| &mut point.seen)) {
                seen.from_ts = timeline.place(seen.from_ts);
                seen.to_ts = timeline.place(seen.to_ts);
            }
            notes.edit(|seen| {
                seen.points.extend(points);
                seen.service_points.extend(served);
            });
        }
    }
}
