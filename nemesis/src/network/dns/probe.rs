//! The victim's side of a `dns` fault: lookups from the node's namespace, at its own name server.

use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

use refute_history::Side;

use super::message::{self, A, AAAA, Answer};
use super::resolver::{self, Resolver};
use super::rule::{Rule, Treatment};
use crate::error::Context;
use crate::family::Findings;
use crate::network::victim::LONGEST_EXTENSION;
use crate::waiting::holds_within;
use crate::{Error, Result};

/// A probe hangs if it has no answer after this, plus a multiple of a healthy lookup's time.
const MIN_TIMEOUT: Duration = Duration::from_millis(40);
const TIMEOUT_IN_ROUND_TRIPS: u32 = 3;
/// One fault sends this many, evenly over its length.
const PROBES: u32 = 20;
const MIN_INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct Prober {
    socket: UdpSocket,
    pub address: SocketAddr,
    name: String,
    treatment: Treatment,
    /// For a hang, when a probe counts as unanswered.
    timeout: Duration,
    interval: Duration,
    /// A probe's id is its place here.
    probes: Vec<(Instant, Option<Answer>)>,
}

impl Prober {
    /// This thread must be in the node's namespace.
    pub fn open(resolver: &Resolver, rule: &Rule, length: Duration) -> Result<Prober> {
        let mut names = rule.patterns.iter().map(|pattern| pattern.example());
        let name = names.find(|name| rule.matches(name));
        let name = name.context("it matches only the coordinator's name, which is spared")?;
        let mut timeout = LONGEST_EXTENSION;
        let mut servers = resolver.servers.iter().copied();
        let server = match rule.treatment {
            // Silence shows nothing unless the server answers otherwise. Any answer will do.
            Treatment::Hang => {
                let answers = |server: &IpAddr| {
                    let sent = Instant::now();
                    let answer = resolver::ask(*server, &name, A);
                    timeout = MIN_TIMEOUT + TIMEOUT_IN_ROUND_TRIPS * sent.elapsed();
                    answer.is_ok()
                };
                servers.find(answers).context(format_args!(
                    "no name server of the node answered for {name} before the fault, so probes cannot show a hang"
                ))?
            }
            Treatment::Fail(_) | Treatment::Answer(_) => (servers
                .find(|it| resolver::socket_to(*it).is_ok()))
            .context("the node has no route to any of its name servers")?,
        };
        let socket = resolver::socket_to(server)?;
        socket.set_nonblocking(true)?;
        Ok(Prober {
            address: socket.local_addr()?,
            socket,
            name,
            treatment: rule.treatment.clone(),
            timeout: timeout.min(LONGEST_EXTENSION),
            interval: (length / PROBES).max(MIN_INTERVAL),
            probes: Vec::new(),
        })
    }

    /// Sends the next probe, and says when to come again.
    pub fn sample(&mut self) -> Option<Duration> {
        let kind = match &self.treatment {
            Treatment::Answer(addresses) if addresses.iter().all(IpAddr::is_ipv6) => AAAA,
            _ => A,
        };
        let query = message::query(self.probes.len() as u16, &self.name, kind);
        if self.socket.send(&query).is_ok() {
            self.probes.push((Instant::now(), None));
        }
        (self.probes.len() < PROBES as usize).then_some(self.interval)
    }

    fn receive(&mut self) {
        let mut buffer = [0; 4096];
        while let Ok(length) = self.socket.recv(&mut buffer) {
            if let Some(answer) = Answer::read(&buffer[..length])
                && let Some(probe) = self.probes.get_mut(usize::from(answer.id))
            {
                probe.1.get_or_insert(answer);
            }
        }
    }

    fn shows_fault(&self, (sent, answer): &(Instant, Option<Answer>)) -> bool {
        match (&self.treatment, answer) {
            (Treatment::Hang, None) => sent.elapsed() >= self.timeout,
            (Treatment::Fail(code), Some(answer)) => answer.code == *code,
            (Treatment::Answer(given), Some(Answer { addresses, .. })) => {
                !addresses.is_empty() && addresses.iter().all(|it| given.contains(it))
            }
            _ => false,
        }
    }

    /// It keeps a very short fault in force until the first probe has had its time.
    pub fn report(&mut self, findings: &mut Findings) -> Result<()> {
        if self.probes.is_empty() {
            return Err(Error::new("no probe could be sent during the fault"));
        }
        holds_within(LONGEST_EXTENSION, || {
            self.receive();
            (self.probes.iter()).any(|probe| probe.1.is_some() || self.shows_fault(probe))
        });
        let what = match self.treatment {
            Treatment::Fail(_) => "probe lookups that failed",
            Treatment::Hang => "probe lookups that hung",
            Treatment::Answer(_) => "probe lookups that gave that address",
        };
        let shown = self.probes.iter().filter(|probe| self.shows_fault(probe));
        findings.needs_some(Side::Victim, what, shown.count() as u64);
        findings.informs(Side::Victim, "probes sent", self.probes.len() as f64);
        Ok(())
    }
}
