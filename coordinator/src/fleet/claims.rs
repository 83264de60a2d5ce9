//! Which agents a run takes as it starts. No two runs hold one agent.

use std::collections::{BTreeMap, BTreeSet};

use refute_plan::SystemSpec;

/// The connected agents by name, with their labels.
pub type Connected<'a> = BTreeMap<&'a str, &'a BTreeMap<String, String>>;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Claim {
    pub agents: BTreeSet<String>,
    /// What the fleet lacks, even if every other run ends.
    pub missing: Option<String>,
}

impl Claim {
    pub fn by_name<'a>(names: impl Iterator<Item = &'a String>, connected: &Connected) -> Claim {
        let agents: BTreeSet<String> = names.cloned().collect();
        let absent = agents
            .iter()
            .find(|name| !connected.contains_key(name.as_str()));
        Claim {
            missing: absent.map(|name| format!("the agent `{name}`")),
            agents,
        }
    }

    /// Where any agent will do, those that are not `taken` come first. `attached` are the agents
    /// that have what the selectors find, if that is known.
    pub fn of(
        systems: &[&SystemSpec],
        attached: Option<&BTreeSet<String>>,
        connected: &Connected,
        taken: &BTreeSet<String>,
    ) -> Claim {
        let groups = || systems.iter().flat_map(|system| &system.groups);
        let started = || groups().filter(|group| group.select.is_none());
        let named = started().filter(|group| !group.counted);
        let mut claim = Claim::by_name(named.flat_map(|group| &group.nodes), connected);

        for selector in groups().filter_map(|group| group.select.as_ref()) {
            let asked = connected
                .iter()
                .filter(|(_, labels)| crate::agent_labels::satisfy(labels, selector));
            let asked: Vec<String> = asked.map(|(name, _)| (*name).to_owned()).collect();
            if asked.is_empty() {
                claim
                    .missing
                    .get_or_insert_with(|| "an agent that matches `select`".to_owned());
            }
            let may_have_nodes = |name: &String| attached.is_none_or(|it| it.contains(name));
            claim
                .agents
                .extend(asked.into_iter().filter(may_have_nodes));
        }

        let hosts_of = |system: &&SystemSpec| {
            let started = system.groups.iter().filter(|group| group.select.is_none());
            started.map(|group| group.nodes.len()).sum::<usize>()
        };
        let needed = systems.iter().map(hosts_of).max().unwrap_or(0);
        let known = connected
            .keys()
            .copied()
            .chain(taken.iter().map(String::as_str));
        let mut spare: Vec<&str> = known.collect();
        let is_namesake = |name: &str| started().any(|group| group.nodes.iter().any(|n| n == name));
        spare.sort_by_cached_key(|&name| (taken.contains(name), !is_namesake(name), name));
        for name in spare {
            if claim.agents.len() < needed {
                claim.agents.insert(name.to_owned());
            }
        }
        let found = claim.agents.len();
        if found < needed {
            claim.missing.get_or_insert(format!(
                "agents: it needs {needed}, and the fleet has {found}"
            ));
        }
        claim
    }

    /// Adds as many idle agents again for each further job, as far as there are enough. The run
    /// waits for none of them.
    pub fn widen(&mut self, jobs: usize, connected: &Connected, taken: &BTreeSet<String>) {
        let is_idle = |name: &&str| !taken.contains(*name) && !self.agents.contains(*name);
        let idle = Vec::from_iter(connected.keys().copied().filter(is_idle));
        let teams = idle.chunks_exact(self.agents.len().max(1)).take(jobs - 1);
        self.agents
            .extend(teams.flatten().map(|it| (*it).to_owned()));
    }
}

/// How many agents one trial needs, if any will do and trials cannot meet.
pub fn team_size(systems: &[&SystemSpec]) -> Option<usize> {
    let size_of = |system: &&SystemSpec| {
        let mut groups = system.groups.iter();
        let is_anywhere = groups.all(|group| group.counted && group.select.is_none());
        let is_alone = system.up.is_none() && system.down.is_none();
        let nodes: usize = system.groups.iter().map(|group| group.nodes.len()).sum();
        (is_anywhere && is_alone && nodes > 0).then_some(nodes)
    };
    let sizes: Option<Vec<usize>> = systems.iter().map(size_of).collect();
    sizes?.into_iter().max()
}

#[cfg(test)]
mod tests {
    use refute_plan::{Purpose, Vars};

    use super::*;

    fn claim(system: &str, taken: &[&str]) -> (String, Option<String>) {
        let source = format!(
            "version: 1\nsystem: {system}\nclaims: [{{id: C, category: safety, statement: s}}]\n\
             scenarios: [{{name: s, falsifies: C, command: 'true'}}]"
        );
        let plan = refute_plan::parse(source.as_bytes()).unwrap();
        let spec = plan.trial(&plan.scenarios[0], 1, Purpose::Planned, &Vars::new());
        let (none, db) = (BTreeMap::new(), [("role".into(), "db".into())].into());
        let connected = [("a", &none), ("b", &db), ("c", &db), ("n2", &none)].into();
        let taken = taken.iter().map(|name| (*name).to_owned()).collect();
        let claim = Claim::of(&[&spec.system], None, &connected, &taken);
        (Vec::from_iter(claim.agents).join(" "), claim.missing)
    }

    #[test]
    fn a_count_takes_free_agents_and_of_those_its_namesakes() {
        assert_eq!(claim("{nodes: 2, start: x}", &[]), ("a n2".into(), None));
        assert_eq!(
            claim("{nodes: 2, start: x}", &["a", "n2"]),
            ("b c".into(), None)
        );
        assert_eq!(
            claim("{nodes: 3, start: x}", &["a", "n2"]),
            ("b c n2".into(), None)
        );
    }

    #[test]
    fn names_and_selectors_take_their_agents_whoever_holds_them() {
        assert_eq!(
            claim("{nodes: [a, c], start: x}", &["a"]),
            ("a c".into(), None)
        );
        let selected = claim("{select: {agent_labels: {role: db}, unit: u}}", &["b"]);
        assert_eq!(selected, ("b c".into(), None));
    }

    #[test]
    fn what_the_fleet_lacks_is_named() {
        let missing = |system| claim(system, &[]).1.unwrap();
        assert_eq!(missing("{nodes: [a, z], start: x}"), "the agent `z`");
        assert_eq!(
            missing("{nodes: 5, start: x}"),
            "agents: it needs 5, and the fleet has 4"
        );
        assert!(missing("{select: {agent_labels: {role: web}, unit: u}}").contains("select"));
    }
}
