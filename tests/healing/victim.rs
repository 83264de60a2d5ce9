//! A server that answers each datagram with its time, once it has written a file.

use std::fs::{self, File};
use std::net::UdpSocket;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, SystemTime};

use nix::sched::{CloneFlags, setns};

use crate::support::{Sandbox, wait_until};

pub const ADDRESS: [u8; 4] = [10, 9, 0, 1];
pub const PEER: [u8; 4] = [10, 9, 0, 2];
const SERVER: &str = "10.9.0.1:7000";
const SILENCE: Duration = Duration::from_millis(100);

fn seconds() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

pub fn serve() {
    let socket = UdpSocket::bind("0.0.0.0:7000").unwrap();
    loop {
        if let Ok((_, asker)) = socket.recv_from(&mut [0]) {
            let wrote = fs::write("data/file", [1; 8192]).is_ok();
            let _ = fs::remove_file("data/file");
            let answer = if wrote { seconds() } else { 0 };
            let _ = socket.send_to(&answer.to_be_bytes(), asker);
        }
    }
}

fn inside<T: Send>(process: &Child, work: impl FnOnce() -> T + Send) -> T {
    let entered = || {
        let namespace = File::open(format!("/proc/{}/ns/net", process.id())).unwrap();
        setns(namespace, CloneFlags::CLONE_NEWNET).unwrap();
        work()
    };
    std::thread::scope(|scope| scope.spawn(entered).join().unwrap())
}

fn shell(process: &Child, script: &str) -> String {
    let output = inside(process, || {
        Command::new("sh").args(["-ec", script]).output()
    });
    let output = output.unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

pub struct Victim {
    server: Child,
    peer: Child,
    marker: PathBuf,
}

impl Victim {
    /// The server and a peer, each in a network namespace of its own, with somebody else's rules.
    pub fn start(sandbox: &Sandbox) -> Victim {
        fs::create_dir(sandbox.path("data")).unwrap();
        let mut server = super::in_role("victim", &["unshare", "--net"]);
        server.current_dir(sandbox.path("")).stdout(Stdio::null());
        let mut peer = Command::new("unshare");
        peer.args(["--net", "cat"]).stdin(Stdio::piped());
        let victim = Victim {
            server: server.spawn().unwrap(),
            peer: peer.spawn().unwrap(),
            marker: sandbox.path("injected"),
        };
        let own = fs::read_link("/proc/self/ns/net").unwrap();
        let has_left =
            |it: &Child| fs::read_link(format!("/proc/{}/ns/net", it.id())).unwrap() != own;
        wait_until("both have left the machine's network", || {
            has_left(&victim.server) && has_left(&victim.peer)
        });
        let link = format!(
            "ip link add eth0 up type veth peer name eth0 netns {}",
            victim.peer.id()
        );
        shell(&victim.server, &link);
        shell(
            &victim.peer,
            "ip link set eth0 up; ip address add 10.9.0.2/24 dev eth0",
        );
        shell(
            &victim.server,
            "ip link set lo up; ip address add 10.9.0.1/24 dev eth0
            ip route add default via 10.9.0.2
            for table in filter mangle; do iptables -t $table -A INPUT -s 10.9.0.9 -j DROP; done
            iptables -t raw -A OUTPUT -d 10.9.0.9 -j DROP
            ip6tables -t raw -A OUTPUT -d fd09::9 -j DROP
            nft 'add table inet theirs; add chain inet theirs c; add rule inet theirs c drop'",
        );
        wait_until("the victim serves", || victim.is_well());
        victim
    }

    pub fn pid(&self) -> i32 {
        self.server.id() as i32
    }

    pub fn rules(&self) -> String {
        let list =
            "for table in filter mangle raw; do iptables -t $table -S; done; ip6tables -t raw -S
            nft list tables; nft list table inet theirs";
        shell(&self.server, list)
    }

    /// Those of its cgroups that Refute made.
    pub fn cgroups(&self) -> Vec<PathBuf> {
        let list = fs::read_to_string(format!("/proc/{}/cgroup", self.pid())).unwrap();
        let dir = |line: &str| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            Some(format!("/sys/fs/cgroup/{controllers}{path}").into())
        };
        let ours = list.lines().filter(|line| line.contains("refute_"));
        ours.filter_map(dir).collect()
    }

    /// Whether a query from the server's namespace reaches a name server on the peer.
    fn can_look_up(&self) -> bool {
        const QUERY: &[u8] = b"\0\x01\x01\0\0\x01\0\0\0\0\0\0\x02db\0\0\x01\0\x01";
        let name_server = inside(&self.peer, || UdpSocket::bind("0.0.0.0:53")).unwrap();
        name_server.set_read_timeout(Some(SILENCE)).unwrap();
        let client = inside(&self.server, || UdpSocket::bind("0.0.0.0:0")).unwrap();
        client.send_to(QUERY, "10.9.0.2:53").is_ok() && name_server.recv(&mut [0]).is_ok()
    }

    pub fn is_well(&self) -> bool {
        let socket = inside(&self.peer, || UdpSocket::bind("0.0.0.0:0")).unwrap();
        socket.set_read_timeout(Some(SILENCE)).unwrap();
        let mut time = [0; 8];
        let asked = socket
            .send_to(b"?", SERVER)
            .and_then(|_| socket.recv(&mut time));
        let is_limited = |group: &Path| {
            let read = |file| fs::read_to_string(group.join(file)).unwrap_or_default();
            (read("cpu.max") + &read("cpu.cfs_quota_us")).starts_with(|c: char| c.is_ascii_digit())
        };
        asked.is_ok()
            && u64::from_be_bytes(time).abs_diff(seconds()) < 100
            && self.can_look_up()
            && !self.marker.exists()
            && !self.cgroups().iter().any(|group| is_limited(group))
    }

    pub fn suffers(&self) -> bool {
        !self.is_well() && !self.is_well()
    }

    pub fn kill(&mut self) {
        for process in [&mut self.server, &mut self.peer] {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}

impl Drop for Victim {
    fn drop(&mut self) {
        self.kill();
    }
}
