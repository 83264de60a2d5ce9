//! The lab's own versions of the files by which programs resolve names.

use std::fmt::Write as _;
use std::path::Path;
use std::{fs, io};

use nix::mount::{MsFlags, mount};

use crate::layout::BridgePort;
use crate::{LabError, Layout, addresses, doing};

/// Lets nodes find each other by name.
pub fn configure(layout: &Layout, scratch: &Path) -> Result<(), LabError> {
    let machines = fs::read_to_string("/etc/hosts").unwrap_or_default();
    if layout.has_name_server {
        return use_name_server(layout, scratch, &machines).map_err(doing(
            "give the lab its own /etc/resolv.conf, as `dns` needs",
        ));
    }
    let mut hosts = String::new();
    for (index, node) in layout.nodes.iter().enumerate() {
        let _ = writeln!(hosts, "{} {}", addresses(index)[0], node.name);
    }
    // Addresses work without it, so a failure is no error.
    let _ = cover(scratch, "hosts", &(hosts + &machines));
    Ok(())
}

fn use_name_server(layout: &Layout, scratch: &Path, machines: &str) -> io::Result<()> {
    let server = BridgePort::HUB.addresses()[0];
    // Without `search`, resolvers take the domain of this machine's name.
    cover(
        scratch,
        "resolv.conf",
        &format!("nameserver {server}\nsearch .\n"),
    )?;

    let is_node = |word: &&str| (layout.nodes.iter()).any(|it| it.name.eq_ignore_ascii_case(word));
    let mut hosts = String::new();
    for line in machines.lines() {
        let words = line.split_whitespace().filter(|word| !is_node(word));
        let _ = writeln!(hosts, "{}", Vec::from_iter(words).join(" "));
    }
    // Each of the rest is only in the way where it exists.
    let _ = cover(scratch, "hosts", &hosts);
    // The machine's daemons would answer from outside the lab.
    let switch = fs::read_to_string("/etc/nsswitch.conf").unwrap_or_default();
    let others = (switch.lines()).filter(|line| !line.trim_start().starts_with("hosts"));
    let lines = Vec::from_iter(others.chain(["hosts: files dns\n"]));
    let _ = cover(scratch, "nsswitch.conf", &lines.join("\n"));
    let _ = bind(Path::new("/dev/null"), Path::new("/var/run/nscd/socket"));
    Ok(())
}

/// Puts a file of the lab's in front of one in `/etc`, within the lab's mount namespace.
fn cover(scratch: &Path, name: &str, text: &str) -> io::Result<()> {
    let file = scratch.join(name);
    fs::write(&file, text)?;
    bind(&file, &Path::new("/etc").join(name))
}

fn bind(file: &Path, over: &Path) -> io::Result<()> {
    const NONE: Option<&str> = None;
    Ok(mount(Some(file), over, NONE, MsFlags::MS_BIND, NONE)?)
}
