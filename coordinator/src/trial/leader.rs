//! Asks the nodes who leads.

use std::time::{Duration, Instant};

use futures::future::{join_all, select_ok};
use refute_history::LeaderSample;
use refute_plan::{Leader, LeaderOf, Member};
use refute_proto::{LeaderAnswer, Request};
use tokio::time::sleep;

use super::{System, TrialNode};

/// How long Refute waits for there to be exactly one leader.
const ELECTION_TIME: Duration = Duration::from_secs(10);

const POLL: Duration = Duration::from_millis(50);

/// `single-leader` cannot see a second leader that lasts less than this.
const SAMPLE_EVERY: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
pub(super) enum NoLeader {
    #[error("no node was the leader within {ELECTION_TIME:?}{remark}")]
    None { remark: String },
    #[error("there was no single leader within {ELECTION_TIME:?}: {names} each claimed it; {hint}")]
    Several { names: String, hint: &'static str },
}

/// Which leader is sought.
#[derive(Clone, Copy, Default)]
pub(super) struct Question<'a> {
    pub of: LeaderOf,
    /// Chooses among the workload's keys, or among the shards' leaders.
    pub seed: u64,
    /// Where several nodes lead, only this group's count.
    pub group: Option<&'a str>,
}

impl Question<'_> {
    fn request(self) -> Request {
        match self.of {
            LeaderOf::System => Request::IsLeader,
            LeaderOf::AnyShard => Request::LeadsShard { key: None },
            LeaderOf::Key => Request::LeadsShard {
                key: Some(self.seed),
            },
        }
    }

    async fn ask(self, node: &TrialNode) -> Option<LeaderAnswer> {
        node.ask(self.request()).await.ok()
    }
}

fn leads(answer: &Option<LeaderAnswer>) -> bool {
    answer.as_ref().is_some_and(|it| it.leader == Some(true))
}

impl System {
    pub(super) async fn find_leader(&self, question: Question<'_>) -> Result<Leader, NoLeader> {
        let (began, members) = (Instant::now(), self.members());
        loop {
            let answers = join_all(self.nodes.iter().map(|node| question.ask(node))).await;
            let answered = || members.iter().zip(&answers);
            let mut leaders = Vec::from_iter(answered().filter(|(_, it)| leads(it)).map(|it| it.0));
            let is_in_group =
                |it: &&Member| question.group.is_some() && it.group.as_deref() == question.group;
            if leaders.iter().any(is_in_group) {
                leaders.retain(is_in_group);
            }
            if leaders.len() == 1 || (question.of == LeaderOf::AnyShard && !leaders.is_empty()) {
                let leader = leaders[(question.seed % leaders.len() as u64) as usize];
                let outsiders = answered().filter(|(member, answer)| {
                    member.name != leader.name
                        && (leads(answer) || answer.as_ref().is_some_and(|it| it.is_outsider))
                });
                return Ok(Leader {
                    name: leader.name.clone(),
                    outsiders: outsiders.map(|(member, _)| member.name.clone()).collect(),
                });
            } else if began.elapsed() < ELECTION_TIME && !self.notes.broken.is_cancelled() {
                sleep(POLL).await;
            } else if leaders.is_empty() {
                // A command that is broken looks like an election that failed, but for its output.
                let remark = answered().find_map(|(member, answer)| {
                    Some(format!(
                        "; on {}, {}",
                        member.name,
                        answer.as_ref()?.remark.as_ref()?
                    ))
                });
                let remark = remark.unwrap_or_default();
                return Err(NoLeader::None { remark });
            } else {
                let names = Vec::from_iter(leaders.iter().map(|it| it.name.as_str()));
                let hint = match question.of {
                    LeaderOf::Key => {
                        "a key has one owner, so `system.owner` must succeed on one node"
                    }
                    _ => "if each leads a shard, aim at `any-leader` or `key-owner`",
                };
                let names = names.join(" and ");
                return Err(NoLeader::Several { names, hint });
            }
        }
    }

    /// Waits for as long as it takes until another node of its shard leads.
    pub(super) async fn successor_of(&self, leader: &Leader, question: Question<'_>) -> String {
        let others = self
            .nodes
            .iter()
            .filter(|node| node.name != leader.name && !leader.outsiders.contains(&node.name))
            .map(|node| {
                Box::pin(async move {
                    while !leads(&question.ask(node).await) {
                        sleep(POLL).await;
                    }
                    Ok::<_, ()>(node.name.clone())
                })
            });
        let others: Vec<_> = others.collect();
        if !others.is_empty()
            && let Ok((successor, _)) = select_ok(others).await
        {
            return successor;
        }
        std::future::pending().await
    }

    /// Samples every node until it is dropped. A node that hangs delays only its own samples.
    pub(super) async fn sample_leaders(&self) {
        join_all(self.nodes.iter().map(|node| async {
            while let session = node.session()
                && let Ok(LeaderAnswer { asked, leader, .. }) = session.ask(Request::IsLeader).await
            {
                let sample = LeaderSample {
                    node: node.name.clone(),
                    asked: session.timeline().enclose(asked),
                    leader,
                };
                self.notes
                    .edit(|seen| seen.observations.leaders.push(sample));
                sleep(SAMPLE_EVERY).await;
            }
        }))
        .await;
    }
}
