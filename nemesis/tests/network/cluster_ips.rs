//! Answers that come through an address which a machine rewrites, as kube-proxy has it do.

use std::net::{SocketAddr, UdpSocket};
use std::time::Duration;

use refute_nemesis::ClusterIp;
use serde_json::json;

use crate::lan::{AUTOMATIC, BOTH_BACK_ENDS, Lan, Sides, isolated, shell};
use crate::traffic::{Datagrams, IP_VERSIONS, TIMEOUT};

const CLUSTER_IPS: [&str; 2] = ["10.96.0.1", "fd96::1"];
const POD_PORT: u16 = 7000;

/// The first host calls the others through one cluster IP, on a port for each Service.
fn with_services(lan: &Lan) {
    // Each host's link is routed, so that both directions pass the machine's NAT.
    shell(
        "cd /proc/sys/net
        echo 1 | tee ipv4/ip_forward ipv6/conf/all/forwarding
        echo 0 | tee ipv4/conf/all/send_redirects ipv4/conf/lan/send_redirects
        ip address add 10.9.0.254/24 dev lan; ip address add fd09::fe/64 dev lan nodad",
    );
    for host in &lan.hosts {
        host.shell(
            "echo 0 >/proc/sys/net/ipv6/conf/eth0/accept_redirects
            ip route add default via 10.9.0.254; ip -6 route add default via fd09::fe
            for n in 1 2 3; do
              ip route add 10.9.0.$n via 10.9.0.254; ip -6 route add fd09::$n via fd09::fe
            done",
        );
    }
    let mut rules = String::new();
    for (port, hosts) in [(82, &[1][..]), (83, &[2]), (84, &[1, 2])] {
        for (version, ip) in IP_VERSIONS.into_iter().zip(["ip", "ip6"]) {
            let end = |host: &usize| SocketAddr::new(lan.hosts[*host].addresses[version], POD_PORT);
            let (address, backends) = (CLUSTER_IPS[version], Vec::from_iter(hosts.iter().map(end)));
            rules += &format!(
                "{ip} daddr {address} udp dport {port} dnat {ip} to {}; ",
                backends[0]
            );
            lan.hosts[0].cluster_ips.lock().unwrap().push(ClusterIp {
                service: format!("shop/s{port}"),
                address: SocketAddr::new(address.parse().unwrap(), port),
                backends,
            });
        }
    }
    let hook = "type nat hook prerouting priority -100";
    shell(&format!(
        "nft 'table inet proxy {{ chain services {{ {hook}; {rules} }}; }}'"
    ));
}

/// The way back of a call that the first host made through the Service on `port`.
fn answers(lan: &Lan, version: usize, port: u16, backend: usize) -> Datagrams {
    let (caller, server) = (&lan.hosts[0], &lan.hosts[backend]);
    let receiver = caller.inside(|| UdpSocket::bind((caller.addresses[version], 0)).unwrap());
    let sender = server.inside(|| UdpSocket::bind((server.addresses[version], POD_PORT)).unwrap());
    // Being connected, it takes only what seems to come from the cluster IP.
    receiver.connect((CLUSTER_IPS[version], port)).unwrap();
    receiver.send(b"call").unwrap();
    sender.set_read_timeout(Some(TIMEOUT)).unwrap();
    let (_, from) = sender.recv_from(&mut [0; 8]).unwrap();
    sender.connect(from).unwrap();
    Datagrams { sender, receiver }
}

#[test]
fn a_one_way_partition_stops_answers_through_a_service_that_leads_only_to_its_peers() {
    isolated(BOTH_BACK_ENDS, || {
        // The plan names the pods' port, and the answers bear the Service's.
        let cut = json!({"type": "partition", "shape": "one-way", "ports": [POD_PORT]});
        let other_port = json!({"type": "partition", "shape": "one-way", "ports": [7001]});
        let lan = Lan::new(&[&cut]);
        with_services(&lan);

        let active = lan.inject(&cut, 0, &[1]);
        for version in IP_VERSIONS {
            assert!(answers(&lan, version, 82, 1).is_cut());
            assert!(answers(&lan, version, 83, 2).passes(), "n3 is no peer");
            assert!(answers(&lan, version, 84, 1).passes(), "n3 may answer here");
        }
        let report = active.heal();
        let notes = report.notes.join("\n");
        assert!(notes.contains("through shop/s82:82 are hit too"), "{notes}");
        assert!(notes.contains("through shop/s84:84 are not hit"), "{notes}");
        assert_eq!(Sides::of(report).injector.value, 2.0);
        assert!(answers(&lan, 0, 82, 1).passes());

        let active = lan.inject(&cut, 0, &[1, 2]);
        assert!(answers(&lan, 0, 84, 1).is_cut(), "every backend is a peer");
        Sides::landed(active);
        let _active = lan.inject(&other_port, 0, &[1]);
        assert!(answers(&lan, 0, 82, 1).passes());
    });
}

#[test]
fn a_delay_holds_answers_through_a_service() {
    isolated(AUTOMATIC, || {
        let (delay, by) = (
            json!({"type": "delay", "by": "200ms"}),
            Duration::from_millis(200),
        );
        let lan = Lan::new(&[&delay]);
        with_services(&lan);
        let active = lan.inject(&delay, 0, &[1]);
        for version in IP_VERSIONS {
            assert!(answers(&lan, version, 82, 1).one_way(TIMEOUT).unwrap() >= by);
            assert!(answers(&lan, version, 83, 2).passes());
        }
        assert_eq!(Sides::landed(active).injector.value, 2.0, "n3's were held");
    });
}
