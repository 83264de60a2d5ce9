//! A step that starts at an event: who watches for it, and who fires the fault.

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use refute_history::{FaultRecord, TriggerRecord};
use refute_plan::{LAST_WAIT, Leader, LeaderOf, Trigger};
use refute_proto::Effect;

use super::injections::{Aim, AimError, needs_failover};
use super::leader::Question;
use super::round::RunningRound;
use super::steps::Step;
use super::watching::{Watching, demand_match};
use super::waves::Timing;

impl<'a> RunningRound<'a> {
    pub(super) async fn inject_on_event(
        &'a self,
        step: &'a Step<'a>,
        when: &'a Trigger,
    ) -> Vec<FaultRecord> {
        loop {
            if let Some(records) = self.inject_unless_moved(step, when).await {
                return records;
            }
        }
    }

    /// Gives up if, before the event, a node leaves the agent that is armed or watching for it.
    async fn inject_unless_moved(
        &'a self,
        step: &'a Step<'a>,
        when: &'a Trigger,
    ) -> Option<Vec<FaultRecord>> {
        let readying = self.load_end.wait_for(0);
        // Who leads while another fault lasts says little of who leads after it.
        if (step.fault.needs_leader() || when.watches_by_role())
            && when.event(&[]).is_some()
            && let Some(predecessor) = self.predecessor(step, when)
        {
            predecessor.over.cancelled().await;
        }
        let (nodes, mut aims) = match self.make_ready(step, when).await {
            Ok(ready) => ready,
            Err(cause) => return Some(vec![self.unaimed(step, cause)]),
        };
        // Where the match decides the target, only one agent may act on its own.
        let fires_alone = match aims.as_slice() {
            [(_, aim)] => Some(&aim.waves[0]),
            _ => None,
        };
        let effect = |node| match fires_alone.filter(|wave| wave.has_part(node)) {
            Some(wave) => Effect::Fire {
                fault: wave.id,
                is_only_part: wave.parts.len() == 1,
            },
            None => Effect::Report,
        };
        let effects = nodes.iter().map(|&node| (node, effect(node))).collect();
        let mut record = match fires_alone {
            Some(wave) => wave.record.clone(),
            None => self.blank_record(step),
        };
        let mut refusals = aims.iter().map(|(_, aim)| &aim.waves[0].record.error);
        record.error = refusals.find_map(Clone::clone);
        if record.error.is_some() {
            self.disarm(step, aims).await;
            return Some(vec![record]);
        }
        let watching = Watching::begin(self, step, when, effects, None, &mut record).await;
        let deadline = async {
            if record.error.is_none() && watching.await_predecessor().await {
                self.await_recovery(step, when, &nodes).await;
                self.near_load_end().await;
            }
        };
        let parts = aims.iter().flat_map(|(_, aim)| &aim.waves[0].parts);
        let involved = parts.map(|part| &part.session).chain(watching.sessions());
        let involved = Vec::from_iter(involved.map(|session| session.superseded.clone()));
        let deadline = async {
            let mut moves = FuturesUnordered::from_iter(involved.iter().map(|it| it.cancelled()));
            tokio::select! {
                () = deadline => {}
                Some(()) = moves.next() => {}
            }
        };
        drop(readying);
        // A failover counts only from whoever leads at the match.
        let mut leader = None;
        let following = async {
            let mut elections = std::pin::pin!(self.system.elections(Vec::new()));
            while let Some(node) = elections.next().await {
                leader = Some(Leader::named(&self.system.nodes[node].name));
            }
            std::future::pending().await
        };
        let hit = tokio::select! {
            hit = watching.wait(deadline) => hit,
            never = following, if needs_failover(step.fault) => never,
        };
        let Some(hit) = hit else {
            let has_moved = involved.iter().any(|it| it.is_cancelled());
            let _load_goes_on = has_moved.then(|| self.load_end.wait_for(0));
            let seen = watching.end(None).await;
            self.disarm(step, aims).await;
            return (!has_moved).then(|| vec![with_trigger(record, seen)]);
        };

        let _load_goes_on = self.load_end.wait_for(0);
        let is_its = |(node, _): &(Option<usize>, Aim<'_>)| node.is_none() || *node == hit.node;
        let aim = match aims.iter().position(is_its) {
            Some(place) => Ok(aims.swap_remove(place).1),
            None => {
                let name = hit.node.map_or("", |node| &self.system.nodes[node].name);
                self.aim(step, &step.fault.triggered_on(name)).await
            }
        };
        let injected = async {
            match aim {
                Ok(mut aim) => {
                    // Those elections are of the system's leader, and say nothing of another shard's.
                    if step.fault.leader().unwrap_or_default() == LeaderOf::System {
                        aim.leader = leader.or(aim.leader);
                    }
                    let timing = Timing::Triggered(Box::new(watching), hit);
                    self.inject(step, aim, timing).await
                }
                Err(cause) => {
                    let seen = watching.end(Some(hit)).await;
                    vec![with_trigger(self.unaimed(step, cause), seen)]
                }
            }
        };
        let (records, ()) = tokio::join!(injected, self.disarm(step, aims));
        Some(records)
    }

    /// Gives the nodes to watch, and arms whatever can be armed before the match. An aim that
    /// names a node is for a match on that node alone.
    async fn make_ready(
        &'a self,
        step: &'a Step<'a>,
        when: &Trigger,
    ) -> Result<(Vec<usize>, Vec<(Option<usize>, Aim<'a>)>), AimError> {
        let (fault, mut aims) = (step.fault, Vec::new());
        let is_for_agents = when.event(&[]).is_some();
        let nodes = if is_for_agents && !fault.follows_trigger() {
            let aim = self.aim(step, fault).await?;
            let nodes = self.watched(step, when, Some(&aim.targets)).await?;
            aims.push((None, aim));
            nodes
        } else {
            self.watched(step, when, None).await?
        };
        for &node in (nodes.iter()).filter(|_| is_for_agents && fault.follows_trigger()) {
            let aimed = fault.triggered_on(&self.system.nodes[node].name);
            let aim = self.aim(step, &aimed).await?;
            let wave = &aim.waves[0];
            // An agent holds one version of a fault, so the others must not need it.
            if nodes.len() > 1 && !(wave.parts.len() == 1 && wave.has_part(node)) {
                aims.clear();
                break;
            }
            aims.push((Some(node), aim));
        }
        join_all((aims.iter_mut()).map(|(_, aim)| self.arm(step, &mut aim.waves[0]))).await;
        Ok((nodes, aims))
    }

    /// The places of the nodes that a trigger watches. Without `targets`, it is any node.
    pub(super) async fn watched(
        &self,
        step: &Step<'_>,
        trigger: &Trigger,
        targets: Option<&[String]>,
    ) -> Result<Vec<usize>, AimError> {
        let members = self.system.members();
        let names = match (&trigger.node, targets.filter(|_| !trigger.leader_change)) {
            (Some(node), _) => {
                let question = node.leader().map(|of| Question {
                    of,
                    seed: step.scheduled.seed,
                    group: node.group(),
                });
                node.choose(
                    step.scheduled,
                    &members,
                    self.leader_if(question).await?.as_ref(),
                )?
            }
            (None, Some(targets)) => {
                let clients = (self.system.notes).edit(|it| it.observations.client_nodes.clone());
                let has_clients = targets.iter().any(|target| clients.contains(target));
                match trigger.operation.is_some() && !has_clients {
                    true => clients,
                    false => targets.to_vec(),
                }
            }
            (None, None) if trigger.leader_change || trigger.event(&[]).is_some() => {
                let members = members.iter();
                let pool = members
                    .filter(|it| step.fault.may_watch(trigger, &it.name, it.group.as_deref()));
                pool.map(|member| member.name.clone()).collect()
            }
            (None, None) => Vec::new(),
        };
        let watched = members.iter().filter(|it| names.contains(&it.name));
        Ok(watched.map(|member| member.index).collect())
    }

    /// Stops waiting while the clients can still be told to go on.
    async fn near_load_end(&self) {
        let timed = async {
            loop {
                let last_ts = self.load_end.at(self.now()) - LAST_WAIT.nanos();
                if self.now() >= last_ts || self.system.notes.broken.is_cancelled() {
                    return;
                }
                self.sleep_until(last_ts).await;
            }
        };
        tokio::select! {
            () = timed, if self.spec.scenario.command.is_none() => {}
            () = self.load_over.cancelled() => {}
        }
    }

    async fn disarm(&self, step: &Step<'_>, aims: Vec<(Option<usize>, Aim<'_>)>) {
        let waves = aims
            .into_iter()
            .flat_map(|(_, aim)| aim.waves.into_iter().next());
        join_all(waves.map(|mut wave| async move { self.lift(step, &mut wave).await })).await;
    }
}

pub(super) fn with_trigger(mut record: FaultRecord, seen: TriggerRecord) -> FaultRecord {
    demand_match(&mut record, "when", &seen);
    record.when = Some(seen);
    record
}
