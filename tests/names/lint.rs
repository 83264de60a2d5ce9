//! What lint refuses in `dns` and in `peers`.

use crate::lint_rules::{FAULT, refused};

#[test]
fn dns_needs_names_that_can_exist_and_keys_that_fit_its_action() {
    refused(&[
        (
            FAULT,
            "type: dns, name: 'http://pay'",
            "not a pattern of host names",
        ),
        (
            FAULT,
            "type: dns, names: [pay, a..b]",
            "`a..b` is not a pattern",
        ),
        (FAULT, "type: dns, name: 10.0.0.1", "not a pattern"),
        (FAULT, "type: dns, do: address", "needs an `address`"),
        (
            FAULT,
            "type: dns, do: hang, address: n1",
            "`do: hang` has no `address`",
        ),
        (
            FAULT,
            "type: dns, address: n1, error: refused",
            "has no `error`",
        ),
        (FAULT, "type: dns, address: n9", "unknown node `n9`"),
        (
            FAULT,
            "type: dns, address: 10.0.0.0/8",
            "neither an address nor a node",
        ),
        (FAULT, "type: dns, do: hnag", "`hang`"),
        (FAULT, "type: dns, percent: 0", "cannot be zero"),
    ]);
}

#[test]
fn a_peer_is_an_address_a_range_or_a_name() {
    let many = format!("type: reset, peers: [{}]", ["db"; 65].join(", "));
    refused(&[
        (
            FAULT,
            "type: reset, peers: 'db:5432'",
            "the fault's `ports`",
        ),
        (FAULT, "type: reset, peers: 10.0.0.0/33", "not a range"),
        (FAULT, "type: reset, peers: 10.0.0.256", "not an IP address"),
        (
            FAULT,
            "type: reset, peers: '*.example.com'",
            "not a host name",
        ),
        (FAULT, "type: reset, peers: 127.0.0.1", "not another host's"),
        (FAULT, "type: reset, peers: leader", "cannot pick"),
        (FAULT, "type: reset, target: n1, peers: n1", "hits no link"),
        (
            FAULT,
            "type: partition, shape: ring, peers: db",
            "exclude each other",
        ),
        (
            FAULT,
            "type: partition, cut: {n1: [n2]}, peers: db",
            "exclude each other",
        ),
        (FAULT, &many, "the limit is 64"),
    ]);
}
