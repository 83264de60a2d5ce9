//! Looking a name up as a node's programs would: in its hosts file, and then at its name servers.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpStream, UdpSocket};
use std::time::{Duration, Instant};

use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat2};
use nix::sys::socket::{setsockopt, sockopt};

use super::message::{self, A, AAAA, Answer, NO_ERROR, NO_SUCH_NAME};
use super::{DNS_PORT, SPARED_MARK};
use crate::error::Context;
use crate::network::effect::{joined, sorted_set};
use crate::{Node, Result};

/// Resolvers use no more servers than this.
const MAX_SERVERS: usize = 3;
const MAX_SEARCH_DOMAINS: usize = 32;
const MAX_FILE: u64 = 16 << 20;
pub(super) const QUERY_TIMEOUT: Duration = Duration::from_secs(1);
/// No query of one lookup starts later than this.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(4);

#[derive(Debug, PartialEq)]
pub(in crate::network) struct Resolver {
    /// Never empty.
    pub(super) servers: Vec<IpAddr>,
    pub(super) search: Vec<String>,
    /// A name with fewer dots is tried with the search domains first.
    ndots: usize,
    hosts: String,
}

#[derive(Debug, thiserror::Error)]
pub(in crate::network) enum LookupError {
    #[error("it is no node, and neither /etc/hosts nor the name server has an address for it")]
    Unknown,
    #[error("it is no node, /etc/hosts lacks it, and no name server ({0}) gave an answer")]
    Unanswered(String),
}

impl Resolver {
    /// A node that Refute starts sees the agent's own files.
    pub fn of(node: &dyn Node) -> Result<Resolver> {
        let root = match node.is_attached() {
            false => "/".to_owned(),
            true => {
                let process = node.main_processes(None)?.pop();
                let process = process.context("the node is down, so its resolver is not known")?;
                format!("/proc/{}/root", process.pid())
            }
        };
        let root = File::open(&root).context(format_args!("cannot open {root}"))?;
        let read = |path| read_within(&root, path).unwrap_or_default();
        Ok(Resolver::parse(&read("etc/resolv.conf"), read("etc/hosts")))
    }

    fn parse(settings: &str, hosts: String) -> Resolver {
        let (mut servers, mut search, mut ndots) = (Vec::new(), Vec::new(), 1);
        for line in settings.lines() {
            let mut words = words_of(line);
            match words.next() {
                Some("nameserver") => {
                    servers.extend(words.next().and_then(|it| it.parse::<IpAddr>().ok()))
                }
                Some("search" | "domain") => {
                    let domains = words.map(|it| it.trim_matches('.').to_ascii_lowercase());
                    search = domains
                        .filter(|it| !it.is_empty())
                        .take(MAX_SEARCH_DOMAINS)
                        .collect();
                }
                Some("options") => {
                    let given = words.find_map(|it| it.strip_prefix("ndots:")?.parse().ok());
                    ndots = given.unwrap_or(ndots);
                }
                _ => {}
            }
        }
        servers.truncate(MAX_SERVERS);
        if servers.is_empty() {
            servers.push(Ipv4Addr::LOCALHOST.into());
        }
        Resolver {
            servers,
            search,
            ndots,
            hosts,
        }
    }

    /// The names in its hosts file with their addresses. Programs send no query for those.
    pub(super) fn hosts(&self) -> impl Iterator<Item = (&str, IpAddr)> {
        self.hosts.lines().flat_map(|line| {
            let mut words = words_of(line);
            let address = words.next().and_then(|it| it.parse::<IpAddr>().ok());
            words.filter_map(move |name| Some((name, address?)))
        })
    }

    fn candidates(&self, name: &str) -> Vec<String> {
        if let Some(whole) = name.strip_suffix('.') {
            return vec![whole.to_owned()];
        }
        let mut all = Vec::from_iter(self.search.iter().map(|it| format!("{name}.{it}")));
        let is_whole = name.matches('.').count() >= self.ndots;
        all.insert(if is_whole { 0 } else { all.len() }, name.to_owned());
        all
    }

    /// Never empty. This thread must be in the node's network namespace.
    pub fn addresses_of(&self, name: &str) -> Result<Vec<IpAddr>, LookupError> {
        let is_it =
            |(listed, _): &(&str, _)| listed.eq_ignore_ascii_case(name.trim_end_matches('.'));
        let mut found = Vec::from_iter(self.hosts().filter(is_it).map(|entry| entry.1));
        let (began, mut error) = (Instant::now(), LookupError::Unknown);
        for candidate in self.candidates(name) {
            if !found.is_empty() {
                break;
            }
            for kind in [A, AAAA] {
                // Each server gets a second chance, since datagrams are lost.
                let servers = self.servers.iter().chain(&self.servers);
                let in_time = servers.take_while(|_| began.elapsed() < LOOKUP_TIMEOUT);
                let mut answers = in_time.filter_map(|&server| ask(server, &candidate, kind).ok());
                match answers.find(|it| matches!(it.code, NO_ERROR | NO_SUCH_NAME)) {
                    Some(answer) => found.extend(answer.addresses),
                    None => error = LookupError::Unanswered(joined(&self.servers, ", ")),
                }
            }
        }
        match found.is_empty() {
            true => Err(error),
            false => Ok(sorted_set(found)),
        }
    }
}

fn words_of(line: &str) -> impl Iterator<Item = &str> {
    let line = line.split(['#', ';']).next().unwrap_or_default();
    line.split_whitespace()
}

/// Links are followed as the node would follow them, so none in a container leads to the host's files.
fn read_within(root: &File, path: &str) -> io::Result<String> {
    let how = OpenHow::new().flags(OFlag::O_RDONLY | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC);
    let file = File::from(openat2(
        root,
        path,
        how.resolve(ResolveFlag::RESOLVE_IN_ROOT),
    )?);
    let mut bytes = Vec::new();
    if file.metadata()?.is_file() {
        file.take(MAX_FILE).read_to_end(&mut bytes)?;
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

pub(super) fn socket_to(server: IpAddr) -> io::Result<UdpSocket> {
    let any: IpAddr = match server {
        IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    let socket = UdpSocket::bind((any, 0))?;
    socket.connect((server, DNS_PORT))?;
    Ok(socket)
}

/// One query of the agent's own, which a `dns` fault lets by.
pub(super) fn ask(server: IpAddr, name: &str, kind: u16) -> io::Result<Answer> {
    let id = RandomState::new().hash_one(()) as u16;
    let read = |message: &[u8]| {
        let answer = Answer::read(message).filter(|answer| answer.id == id);
        answer.ok_or(io::Error::from(io::ErrorKind::InvalidData))
    };
    let (socket, query) = (socket_to(server)?, message::query(id, name, kind));
    setsockopt(&socket, sockopt::Mark, &SPARED_MARK)?;
    socket.set_read_timeout(Some(QUERY_TIMEOUT))?;
    socket.send(&query)?;
    let mut buffer = vec![0; u16::MAX.into()];
    let length = socket.recv(&mut buffer)?;
    let answer = read(&buffer[..length])?;
    if !answer.is_truncated {
        return Ok(answer);
    }
    let mut stream = TcpStream::connect_timeout(&(server, DNS_PORT).into(), QUERY_TIMEOUT)?;
    setsockopt(&stream, sockopt::Mark, &SPARED_MARK)?;
    stream.set_read_timeout(Some(QUERY_TIMEOUT))?;
    stream.write_all(&message::framed(&query))?;
    let mut length = [0; 2];
    stream.read_exact(&mut length)?;
    let message = &mut buffer[..u16::from_be_bytes(length).into()];
    stream.read_exact(message)?;
    read(message)
}

#[cfg(test)]
mod tests {
    use super::Resolver;

    #[test]
    fn search_domains_come_first_only_for_a_name_with_few_dots() {
        let settings = "# made\r\nnameserver 10.0.0.1 # one\r\nnameserver nonsense\n\
                        search old\nsearch A.local. b\noptions rotate ndots:2\n";
        let resolver = Resolver::parse(settings, "10.0.0.2 db DB2 # cache\n".to_owned());
        assert_eq!(resolver.servers, [std::net::IpAddr::from([10, 0, 0, 1])]);
        assert_eq!(resolver.candidates("x.y"), ["x.y.a.local", "x.y.b", "x.y"]);
        assert_eq!(resolver.candidates("x.y.z")[0], "x.y.z");
        assert_eq!(resolver.candidates("x."), ["x"]);
        assert!(resolver.hosts().map(|it| it.0).eq(["db", "DB2"]));
    }
}
