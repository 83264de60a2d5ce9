//! From a request for a node to its first start. Everything here blocks.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, RwLock};
use std::time::Duration;
use std::{fs, io};

use refute_history::{CommandOutcome, Logs};
use refute_nemesis::Node;
use refute_plan::{Member, Step, Templates};
use refute_proto::{Opening, PlanDir, Refusal};

use super::Session;
use crate::inside::Inside;
use crate::lease::Lease;
use crate::node::user::User;
use crate::node::{Adopt, AgentNode, Instance, OperatorLine, Started};
use crate::spool::Reporter;
use crate::{Agent, Shell, address, assertions, attach};

const SETUP_TIMEOUT: Duration = Duration::from_secs(600);

impl Session {
    pub fn open(agent: Arc<Agent>, id: String, opening: Opening) -> Result<Session, Refusal> {
        let home = agent.new_home().map_err(|cause| {
            let state_dir = agent.config.state_dir.display();
            Refusal::UnmetNeed(format!("cannot make a folder in {state_dir}: {cause}"))
        })?;
        let opened = Session::open_in(agent, id, &home, opening);
        if opened.is_err() {
            let _ = fs::remove_dir_all(home);
        }
        opened
    }

    fn open_in(
        agent: Arc<Agent>,
        id: String,
        home: &Path,
        mut opening: Opening,
    ) -> Result<Session, Refusal> {
        let dir = home.join("data");
        fs::create_dir_all(&dir).map_err(|cause| {
            Refusal::UnmetNeed(format!("cannot make {}: {cause}", dir.display()))
        })?;
        let plan_dir = match &mut opening.plan_dir {
            PlanDir::Shared(dir) => PathBuf::from(&dir),
            PlanDir::Shipped(files) => {
                refute_proto::unpack(&std::mem::take(files), &home.join("plan"))?;
                home.join("plan")
            }
        };
        let reporter = Reporter {
            session: id,
            spool: agent.spool.clone(),
            watches: Default::default(),
        };
        // The coordinator's name may not have resolved when this host started, or has moved since.
        agent
            .nemesis
            .protect(address::of_coordinator(&agent.config.coordinator));
        let addresses = match agent.config.addresses.is_empty() {
            true => address::towards(&agent.config.coordinator),
            false => agent.config.addresses.clone(),
        };
        let user = opening
            .group
            .user
            .as_ref()
            .map(|name| User::find(name, &dir, &plan_dir));
        let user = user.transpose()?.flatten();
        let as_user = user
            .iter()
            .flat_map(|it| it.prefix(&agent.config.binary))
            .collect();
        let instance: Box<dyn Instance> = match &opening.group.select {
            Some(selector) => attach::open(
                selector,
                &opening,
                &agent.config.policy,
                &addresses,
                reporter.clone(),
            )?,
            None => Box::new(Started {
                binary: agent.config.binary.clone(),
                addresses,
                dir,
                user,
                assertions: (opening.collects_assertions).then(|| home.join(assertions::FOLDER)),
                env: opening.env.clone(),
                reporter: reporter.clone(),
                slots: Mutex::default(),
            }),
        };
        let lease = Lease::default();
        let node = Arc::new(AgentNode {
            agent: agent.clone(),
            name: opening.node.clone(),
            instance,
            plan_dir,
            env: opening.env.clone(),
            as_user,
            clients: Default::default(),
            operator: OperatorLine::new(reporter.clone(), lease.ended.clone()),
            templates: Mutex::default(),
            adopt: OnceLock::new(),
            restarts: Default::default(),
        });
        for (fault, _) in &opening.faults {
            if let Some(need) = agent.nemesis.unmet_needs(node.as_ref(), fault).first() {
                return Err(Refusal::UnmetNeed(format!(
                    "`{}` needs {}: {}",
                    fault.name(),
                    need.what,
                    need.remedy
                )));
            }
        }
        let aborted = lease.ended.child_token();
        Ok(Session {
            before: agent.nemesis.snapshot(node.as_ref()),
            opening,
            node,
            home: home.to_owned(),
            reporter,
            inside: Inside::start().map_err(Refusal::failed)?,
            prepared: Arc::new(RwLock::new(None)),
            faults: Mutex::default(),
            round: Default::default(),
            clients_stop: aborted.child_token(),
            aborted,
            lease,
            work: Default::default(),
            observed: Mutex::default(),
            residue: Default::default(),
        })
    }

    /// Prepares for the faults, and runs `setup` if there is one.
    pub(super) fn prepare(&self, members: Vec<Member>) -> Result<Option<CommandOutcome>, Refusal> {
        let (node, opening) = (&self.node, &self.opening);
        let is_node = |name: &str| {
            (members.iter()).any(|it| it.name == name || it.group.as_deref() == Some(name))
        };
        for (fault, _) in &opening.faults {
            node.agent.config.policy.allow_peers(fault, is_node)?;
        }
        let templates = Templates {
            node: members
                .iter()
                .find(|member| member.name == node.name)
                .cloned(),
            nodes: members,
            plan_dir: node.plan_dir.to_string_lossy().into_owned(),
            trial_id: opening.trial_id.clone(),
            seed: opening.seed,
            vars: opening.vars.clone(),
        };
        match &mut *crate::lock(&node.templates) {
            Some(_) => return Err(Refusal::failed("the node is prepared already")),
            unset => *unset = Some(Arc::new(templates)),
        }

        if !node.is_attached() {
            self.require_free_port()?;
        }

        let faults: Vec<_> = opening
            .faults
            .iter()
            .map(|(fault, _)| fault.clone())
            .collect();
        let prepared = node.agent.nemesis.prepare(node.clone(), &faults);
        let prepared = prepared.and_then(|mut it| it.intercept(&opening.calls).map(|()| it));
        let prepared = prepared.map_err(|cause| Refusal::UnmetNeed(cause.to_string()))?;
        let calls = prepared.calls();
        *self.prepared.write().map_err(Refusal::failed)? = Some(prepared);
        let prepared = self.prepared.clone();
        node.adopt.get_or_init(|| Adopt {
            calls,
            join: Box::new(move |pid| match prepared.read().as_deref() {
                Ok(Some(prepared)) => prepared.adopt(pid),
                _ => Err(std::io::Error::other("the trial is over")),
            }),
        });

        let outcome = opening.group.setup.as_ref().map(|setup| self.set_up(setup));
        let outcome = outcome.transpose().map_err(Refusal::failed)?;
        if let Some(prepared) = &*self.prepared.read().map_err(Refusal::failed)? {
            prepared.after_setup().map_err(Refusal::failed)?;
        }
        Ok(outcome)
    }

    /// Runs `setup`, and copies its output to the node's log.
    fn set_up(&self, setup: &Step) -> io::Result<CommandOutcome> {
        let node = &self.node;
        let dir = node.data_dir().filter(|_| !node.is_attached());
        let shell = Shell {
            dir: dir.as_ref().unwrap_or(&node.plan_dir),
            ..node.shell(SETUP_TIMEOUT, &self.aborted)
        };
        let outcome = node.run_step(setup, &shell)?;
        let lines = outcome
            .output
            .lines()
            .map(|line| format!("{}{line}\n", Logs::SETUP));
        if !outcome.output.is_empty() {
            self.reporter.log(String::from_iter(lines).as_bytes());
        }
        Ok(outcome)
    }

    pub(super) fn start(&self) -> Result<(), Refusal> {
        match &self.opening.group.start {
            Some(start) => self
                .node
                .start(Some(start))
                .map(drop)
                .map_err(Refusal::failed),
            None => Ok(()),
        }
    }
}
