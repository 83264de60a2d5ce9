//! From a fault as written to the nodes that it hits.

use indexmap::IndexMap;
use refute_history::named_enum;

use crate::chance::Chance;
use crate::diagnostics::quoted;
use crate::faults::Links;
use crate::shapes::{self, Cut};
use crate::trigger::TRIGGER;
use crate::{
    Fault, FaultKind, Injection, Member, PartitionMode, Peer, Scheduled, Shape, Target, Trigger,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Resolved {
    pub targets: Vec<String>,
    /// For a partition, each hearer with each speaker that it cannot hear.
    pub cut: Vec<(String, String)>,
    /// Each node's part.
    pub injections: Vec<(String, Injection)>,
    pub description: String,
}

/// Why a fault has nothing to hit.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TargetError {
    #[error("the target names no node")]
    Empty,
    #[error("the target {} matches no node", quoted(.0))]
    NoMatch(String),
    #[error("no single node is the leader")]
    NoLeader,
    #[error("this `{0}` hits no link between two nodes")]
    NoLink(&'static str),
    #[error("a `bridge` needs two nodes besides its target")]
    SmallBridge,
    #[error("a `ring` needs three nodes")]
    SmallRing,
}

named_enum! {
    /// The words that choose nodes without naming them.
    Pick {
        Leader = "leader",
        AnyLeader = "any-leader",
        KeyOwner = "key-owner",
        Follower = "follower",
        One = "one",
        Minority = "minority",
        Majority = "majority",
        All = "all",
    }
}

/// Which leader a fault means, where there may be one for each shard.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LeaderOf {
    /// The whole system's or, with shards, that of the workload's first key.
    #[default]
    System,
    AnyShard,
    /// That of one of the workload's keys.
    Key,
}

impl LeaderOf {
    /// The leaders that these words name.
    pub(crate) fn each<'a>(
        words: impl IntoIterator<Item = &'a str>,
    ) -> impl Iterator<Item = LeaderOf> {
        words
            .into_iter()
            .filter_map(|word| match Pick::named(word)? {
                Pick::Leader => Some(LeaderOf::System),
                Pick::AnyLeader => Some(LeaderOf::AnyShard),
                Pick::KeyOwner => Some(LeaderOf::Key),
                _ => None,
            })
    }

    /// The leader that these words need. A `follower` is that of the leader beside it.
    pub(crate) fn needed_by(words: &[&str]) -> Option<LeaderOf> {
        let follows = words.contains(&Pick::Follower.name());
        (LeaderOf::each(words.iter().copied()).next()).or(follows.then_some(LeaderOf::System))
    }
}

/// A leader, as it was found.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Leader {
    pub name: String,
    /// The nodes that are known to belong to other shards, and so do not follow it.
    pub outsiders: Vec<String>,
}

impl Leader {
    pub fn named(name: &str) -> Leader {
        Leader {
            name: name.to_owned(),
            outsiders: Vec::new(),
        }
    }
}

impl Target {
    /// The group among whose nodes it chooses.
    #[doc(hidden)]
    pub fn group(&self) -> Option<&str> {
        match self {
            Target::InGroup { group, .. } => Some(group),
            Target::Word(_) | Target::Names(_) => None,
        }
    }

    #[doc(hidden)]
    pub fn leader(&self) -> Option<LeaderOf> {
        LeaderOf::needed_by(&self.words())
    }

    pub(crate) fn words(&self) -> Vec<&str> {
        match self {
            Target::Word(word) => vec![word],
            Target::Names(names) => names.iter().map(String::as_str).collect(),
            Target::InGroup { pick, .. } => vec![pick.as_deref().unwrap_or(Pick::All.name())],
        }
    }

    fn chooses_from(&self, group: Option<&str>) -> bool {
        self.group().is_none_or(|named| group == Some(named))
    }

    /// The nodes that it means for one injection, as a fault's `target` would choose them.
    #[doc(hidden)]
    pub fn choose(
        &self,
        scheduled: &Scheduled,
        members: &[Member],
        leader: Option<&Leader>,
    ) -> Result<Vec<String>, TargetError> {
        let mut cluster = Cluster::new(scheduled, members, leader);
        let pool = cluster.those(|member| self.chooses_from(member.group.as_deref()));
        let chosen = cluster.choose_all(self.words(), pool)?.into_iter();
        Ok(chosen.map(|node| members[node].name.clone()).collect())
    }
}

impl Fault {
    pub fn needs_leader(&self) -> bool {
        self.leader().is_some()
    }

    /// The leader that its target needs.
    #[doc(hidden)]
    pub fn leader(&self) -> Option<LeaderOf> {
        LeaderOf::needed_by(&[self.target_words(), self.cut_words()].concat())
    }

    /// Whether it aims at a leader itself, and not only at a follower.
    #[doc(hidden)]
    pub fn targets_leader(&self) -> bool {
        let words = [self.target_words(), self.cut_words()].concat();
        LeaderOf::each(words).next().is_some()
    }

    pub(crate) fn default_target(&self) -> Pick {
        match self.kind.facts().hits_all_by_default {
            true => Pick::All,
            false => Pick::One,
        }
    }

    /// Until its `when` has matched, `trigger` may be any one node.
    pub(crate) fn target_words(&self) -> Vec<&str> {
        let default = || vec![self.default_target().name()];
        let mut words = self.target.as_ref().map_or_else(default, Target::words);
        for word in (words.iter_mut()).filter(|word| self.when.is_some() && **word == TRIGGER) {
            *word = Pick::One.name();
        }
        words
    }

    /// Whether one of its triggers may watch this node, with some seed and some leader.
    #[doc(hidden)]
    pub fn may_watch(&self, trigger: &Trigger, node: &str, group: Option<&str>) -> bool {
        let may_choose = |word| Pick::named(word).is_some() || is_called(word, node, group);
        match &trigger.node {
            Some(nodes) => nodes.chooses_from(group) && nodes.words().into_iter().any(may_choose),
            None if trigger.leader_change => true,
            None => self.chooses_from(group) && self.may_hit(node, group),
        }
    }

    pub(crate) fn cut_words(&self) -> Vec<&str> {
        let Some(cut) = self.kind.partition().and_then(|it| it.cut.as_ref()) else {
            return Vec::new();
        };
        cut.keys()
            .chain(cut.values().flatten())
            .map(String::as_str)
            .collect()
    }

    /// Whether [`Fault::resolve_targets`] can give this node a part, with some seed and some leader.
    #[doc(hidden)]
    pub fn may_hit(&self, node: &str, group: Option<&str>) -> bool {
        let may_choose = |word| Pick::named(word).is_some() || is_called(word, node, group);
        // Both sides of a cut take part.
        (self.kind.partition().is_some() && self.kind.named_peers().is_empty())
            || (self.chooses_from(group) && self.target_words().into_iter().any(may_choose))
    }

    /// Whether the target's words choose among the nodes of this group.
    fn chooses_from(&self, group: Option<&str>) -> bool {
        (self.target.as_ref()).is_none_or(|target| target.chooses_from(group))
    }

    /// Chooses the nodes for one injection. The same seed, members and leader give the same choice.
    pub fn resolve_targets(
        &self,
        scheduled: &Scheduled,
        members: &[Member],
        leader: Option<&str>,
    ) -> Result<Resolved, TargetError> {
        self.resolve_around(scheduled, members, leader.map(Leader::named).as_ref())
    }

    /// Like [`Fault::resolve_targets`], for a leader that may be one of several.
    #[doc(hidden)]
    pub fn resolve_around(
        &self,
        scheduled: &Scheduled,
        members: &[Member],
        leader: Option<&Leader>,
    ) -> Result<Resolved, TargetError> {
        let mut cluster = Cluster::new(scheduled, members, leader);
        let named = self.kind.named_peers();
        let external = Vec::from_iter(named.iter().filter(|it| cluster.called(it).is_empty()));
        let (targets, mut hit, description) = match self.kind.facts().links {
            _ if !named.is_empty() => {
                let nodes = Vec::from_iter(named.iter().flat_map(|it| cluster.called(it)));
                cluster.targeted(self, &nodes)?
            }
            Links::Cut(partition) => match &partition.cut {
                Some(cut) => cluster.listed(cut)?,
                None => {
                    let targets = cluster.targets(self)?;
                    cluster.shaped(partition.shape, targets)?
                }
            },
            Links::ToTargets => cluster.targeted(self, &cluster.others(&[]))?,
            Links::None => cluster.targeted(self, &[])?,
        };
        if self.kind.is_network() && hit.is_empty() && external.is_empty() {
            return Err(TargetError::NoLink(self.kind.name()));
        }
        let name = |node: usize| members[node].name.clone();
        let is_partition = self.kind.partition().is_some();
        let peer = self.kind.facts().calls.and_then(|calls| calls.peer);
        let peer = match &self.kind {
            FaultKind::Dns(keys) => keys.node(),
            _ => peer.as_deref().or(self.kind.caller()),
        };
        let called_peers = peer.map(|it| cluster.called(it)).unwrap_or_default();
        let mut hearers: Vec<usize> = hit.iter().map(|(hearer, _)| *hearer).collect();
        hearers.dedup();
        let by_link = is_partition || !named.is_empty();
        let parts = match by_link && external.is_empty() {
            true => &hearers,
            false => &targets,
        };
        let injections = parts.iter().map(|&node| {
            let speakers = hit.range((node, 0)..(node + 1, 0)).map(|link| link.1);
            let peers = speakers
                .chain(called_peers.iter().copied())
                .map(|speaker| Peer {
                    name: name(speaker),
                    addresses: members[speaker].addresses.clone(),
                });
            let external = external.iter().map(|&name| Peer {
                name: name.clone(),
                addresses: Vec::new(),
            });
            let injection = Injection {
                fault: self.kind.clone(),
                length: scheduled.length,
                peers: peers.chain(external).collect(),
                seed: Chance(scheduled.seed).fork(node as u64).next(),
            };
            (name(node), injection)
        });
        let injections = injections.collect();
        if self.kind.acts_on_sent_packets() {
            hit.extend(hit.clone().into_iter().map(|(a, b)| (b, a)));
        }
        let rejects = self
            .kind
            .partition()
            .is_some_and(|it| it.mode == Some(PartitionMode::Reject));
        Ok(Resolved {
            injections,
            targets: targets.iter().copied().map(name).collect(),
            cut: hit
                .iter()
                .filter(|_| is_partition)
                .map(|&(hearer, speaker)| (name(hearer), name(speaker)))
                .collect(),
            description: if rejects {
                format!("{description}, rejecting packets")
            } else {
                description
            },
        })
    }
}

/// A word that is no [`Pick`] is the name of a node or of its group.
fn is_called(word: &str, node: &str, group: Option<&str>) -> bool {
    word == node || group == Some(word)
}

/// The targets, the links that are hit, and the same in words.
type Outcome = (Vec<usize>, Cut, String);

/// Nodes are known by their place in `members`.
struct Cluster<'a> {
    members: &'a [Member],
    leader: Option<&'a Leader>,
    chance: Chance,
    /// Decides a pick of one node, so that neighbouring seeds pick neighbouring nodes.
    turn: u64,
}

impl<'a> Cluster<'a> {
    fn new(
        scheduled: &Scheduled,
        members: &'a [Member],
        leader: Option<&'a Leader>,
    ) -> Cluster<'a> {
        Cluster {
            members,
            leader,
            chance: Chance(scheduled.seed),
            turn: scheduled.seed,
        }
    }

    fn those(&self, holds: impl Fn(&Member) -> bool) -> Vec<usize> {
        (0..self.members.len())
            .filter(|node| holds(&self.members[*node]))
            .collect()
    }

    /// The node of this name, or those of this group.
    fn called(&self, word: &str) -> Vec<usize> {
        self.those(|member| is_called(word, &member.name, member.group.as_deref()))
    }

    fn others(&self, nodes: &[usize]) -> Vec<usize> {
        (0..self.members.len())
            .filter(|node| !nodes.contains(node))
            .collect()
    }

    fn names(&self, nodes: &[usize]) -> String {
        /// A description is one line. A fault's record lists every node.
        const NAMED: usize = 12;
        let named = nodes.iter().take(NAMED);
        let named = Vec::from_iter(named.map(|node| self.members[*node].name.as_str())).join(", ");
        match nodes.len() {
            ..=NAMED => named,
            all => format!("{named} and {} more", all - NAMED),
        }
    }

    fn some_of(&mut self, pool: Vec<usize>, count: usize) -> Vec<usize> {
        if let (1, Some(place)) = (count, self.turn.checked_rem(pool.len() as u64)) {
            return vec![pool[place as usize]];
        }
        let mut chosen = self.chance.shuffled(pool);
        chosen.truncate(count);
        chosen.sort_unstable();
        chosen
    }

    fn targets(&mut self, fault: &Fault) -> Result<Vec<usize>, TargetError> {
        let pool = self.those(|member| fault.chooses_from(member.group.as_deref()));
        self.choose_all(fault.target_words(), pool)
    }

    /// A fault on its targets alone, and on the packets that reach them from `speakers`.
    fn targeted(&mut self, fault: &Fault, speakers: &[usize]) -> Result<Outcome, TargetError> {
        let targets = self.targets(fault)?;
        let hit = shapes::one_way(&targets, speakers);
        let description = fault.kind.describe(&self.names(&targets));
        Ok((targets, hit, description))
    }

    /// A later word chooses among the nodes that earlier ones left, so `[one, one]` is two nodes.
    fn choose_all(
        &mut self,
        words: Vec<&str>,
        pool: Vec<usize>,
    ) -> Result<Vec<usize>, TargetError> {
        let mut chosen = Vec::new();
        for word in words {
            let mut more = self.choose(word, &pool, &chosen)?;
            more.retain(|node| !chosen.contains(node));
            chosen.extend(more);
        }
        match chosen.is_empty() {
            true => Err(TargetError::Empty),
            false => Ok(chosen),
        }
    }

    fn choose(
        &mut self,
        word: &str,
        pool: &[usize],
        taken: &[usize],
    ) -> Result<Vec<usize>, TargetError> {
        let among = |mut nodes: Vec<usize>| {
            nodes.retain(|node| pool.contains(node));
            nodes
        };
        let free = among(self.others(taken));
        let chosen = match Pick::named(word) {
            None => among(self.called(word)),
            Some(Pick::All) => pool.to_vec(),
            Some(Pick::One) => self.some_of(free, 1),
            Some(Pick::Minority) => self.some_of(free, (pool.len().saturating_sub(1) / 2).max(1)),
            Some(Pick::Majority) => self.some_of(free, pool.len() / 2 + 1),
            Some(Pick::Leader | Pick::AnyLeader | Pick::KeyOwner) => among(vec![self.leader()?]),
            Some(Pick::Follower) => {
                let leader = self.leader()?;
                // Nodes of another kind, such as sentinels, do not follow it.
                let alike = |node: &usize| self.members[*node].group == self.members[leader].group;
                let outsiders = self.leader.map_or(&[][..], |it| &it.outsiders);
                let (alike, unlike): (Vec<usize>, _) = free
                    .into_iter()
                    .filter(|node| {
                        *node != leader && !outsiders.contains(&self.members[*node].name)
                    })
                    .partition(alike);
                self.some_of(if alike.is_empty() { unlike } else { alike }, 1)
            }
        };
        match chosen.is_empty() {
            true => Err(TargetError::NoMatch(word.to_owned())),
            false => Ok(chosen),
        }
    }

    fn leader(&self) -> Result<usize, TargetError> {
        let found = self
            .members
            .iter()
            .position(|member| self.leader.is_some_and(|leader| leader.name == member.name));
        found.ok_or(TargetError::NoLeader)
    }

    fn listed(&mut self, listed: &IndexMap<String, Vec<String>>) -> Result<Outcome, TargetError> {
        // A word such as `follower` means the same node wherever it stands.
        let mut meanings: IndexMap<&str, Vec<usize>> = IndexMap::new();
        for word in listed.keys().chain(listed.values().flatten()) {
            if !meanings.contains_key(word.as_str()) {
                meanings.insert(word, self.choose(word, &self.others(&[]), &[])?);
            }
        }
        let mut cut = Cut::new();
        for (hearer, speakers) in listed {
            for speaker in speakers {
                cut.extend(shapes::one_way(
                    &meanings[hearer.as_str()],
                    &meanings[speaker.as_str()],
                ));
            }
        }
        let mut unheard: IndexMap<usize, Vec<usize>> = IndexMap::new();
        for (hearer, speaker) in &cut {
            unheard.entry(*hearer).or_default().push(*speaker);
        }
        let each = unheard.iter().map(|(hearer, speakers)| {
            format!(
                "{} from hearing {}",
                self.names(&[*hearer]),
                self.names(speakers)
            )
        });
        let description = format!("stop {}", each.collect::<Vec<_>>().join("; "));
        Ok((unheard.into_keys().collect(), cut, description))
    }

    fn shaped(
        &mut self,
        shape: Option<Shape>,
        mut targets: Vec<usize>,
    ) -> Result<Outcome, TargetError> {
        let all = self.others(&[]);
        if shape == Some(Shape::Halves) {
            let lacking = (all.len() / 2).saturating_sub(targets.len());
            targets.extend(self.some_of(self.others(&targets), lacking));
            // With every node a target, the halves are left to chance.
            if targets.len() == all.len() {
                targets = self.some_of(targets, all.len() / 2);
            }
        }
        let rest = self.others(&targets);
        let names = self.names(&targets);
        let (cut, description) = match shape {
            None | Some(Shape::Halves) if targets.len() > 1 && !rest.is_empty() => (
                shapes::between(&targets, &rest),
                format!("split {names} from {}", self.names(&rest)),
            ),
            None | Some(Shape::Halves | Shape::Isolate) => {
                (shapes::between(&targets, &all), format!("isolate {names}"))
            }
            Some(Shape::OneWay) => (
                shapes::one_way(&targets, &rest),
                format!("stop {names} from hearing {}", self.names(&rest)),
            ),
            Some(Shape::Bridge) => {
                if rest.len() < 2 {
                    return Err(TargetError::SmallBridge);
                }
                let left = self.some_of(rest.clone(), rest.len() / 2);
                let right: Vec<usize> = rest
                    .into_iter()
                    .filter(|node| !left.contains(node))
                    .collect();
                let description = format!(
                    "split {} from {}, bridged by {names}",
                    self.names(&left),
                    self.names(&right)
                );
                (shapes::between(&left, &right), description)
            }
            Some(Shape::Ring) => {
                if targets.len() < 3 {
                    targets = all;
                }
                if targets.len() < 3 {
                    return Err(TargetError::SmallRing);
                }
                let order = self.chance.shuffled(targets.clone());
                (
                    shapes::ring(&order),
                    format!(
                        "cut all but the near links of the ring {}",
                        self.names(&order)
                    ),
                )
            }
        };
        Ok((targets, cut, description))
    }
}
