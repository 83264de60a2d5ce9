//! Checks a simulated register with one primary and one replica.
//!
//! `cargo run -p refute-checker --example turmoil` prints the stale read of a replica that answers
//! from its own copy, and passes one that asks the primary.

use std::rc::Rc;
use std::time::Duration;

use refute_checker::{History, Model, Report};
use tokio::time::{sleep, timeout};
use turmoil::net::UdpSocket;

const PORT: u16 = 7000;
const CLIENTS: u64 = 3;
const OPS_PER_CLIENT: u64 = 40;
const TIMEOUT: Duration = Duration::from_millis(400);
const SYNC_INTERVAL: Duration = Duration::from_millis(100);

/// Any other message is a value to write. The register starts with this one.
const READ: u64 = 0;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Replica {
    AnswersFromItsCopy,
    AsksThePrimary,
}

/// Sends a message from a socket of its own, so that a late reply is never taken for another's.
async fn call(host: &str, message: u64) -> Option<u64> {
    let socket = UdpSocket::bind(("0.0.0.0", 0)).await.ok()?;
    let mut bytes = message.to_be_bytes();
    socket.send_to(&bytes, (host, PORT)).await.ok()?;
    timeout(TIMEOUT, socket.recv_from(&mut bytes))
        .await
        .ok()?
        .ok()?;
    Some(u64::from_be_bytes(bytes))
}

async fn primary() -> turmoil::Result {
    let socket = UdpSocket::bind(("0.0.0.0", PORT)).await?;
    let (mut value, mut bytes) = (READ, [0; 8]);
    loop {
        let (_, client) = socket.recv_from(&mut bytes).await?;
        if u64::from_be_bytes(bytes) != READ {
            value = u64::from_be_bytes(bytes);
        }
        socket.send_to(&value.to_be_bytes(), client).await?;
    }
}

async fn replica(kind: Replica) -> turmoil::Result {
    let socket = UdpSocket::bind(("0.0.0.0", PORT)).await?;
    let mut copy = READ;
    loop {
        let Ok(request) = timeout(SYNC_INTERVAL, socket.recv_from(&mut [0; 8])).await else {
            copy = call("primary", READ).await.unwrap_or(copy);
            continue;
        };
        let answer = match kind {
            Replica::AnswersFromItsCopy => Some(copy),
            Replica::AsksThePrimary => call("primary", READ).await,
        };
        if let Some(value) = answer {
            socket.send_to(&value.to_be_bytes(), request?.1).await?;
        }
    }
}

/// A call that times out is never completed in the history, so its outcome stays unknown.
async fn client(process: u64, history: Rc<History>) -> turmoil::Result {
    for number in 1..=OPS_PER_CLIENT {
        if (process + number).is_multiple_of(2) {
            let value = 1000 * process + number;
            let write = history.invoke(process, "write", value);
            if call("primary", value).await.is_some() {
                history.ok(write, ());
            }
        } else {
            let read = history.invoke(process, "read", ());
            if let Some(value) = call("replica", READ).await {
                history.ok(read, (value != READ).then_some(value));
            }
        }
    }
    Ok(())
}

fn simulate(kind: Replica, seed: u64) -> turmoil::Result<Report> {
    let mut sim = turmoil::Builder::new()
        .rng_seed(seed)
        .simulation_duration(Duration::from_secs(60))
        .build();
    sim.host("primary", primary);
    sim.host("replica", move || replica(kind));
    let history = Rc::new(History::new());
    for process in 0..CLIENTS {
        let client = client(process, history.clone());
        sim.client(format!("client-{process}"), client);
    }
    sim.client("nemesis", async {
        sleep(Duration::from_secs(1)).await;
        turmoil::hold("client-0", "primary");
        sleep(Duration::from_secs(1)).await;
        turmoil::release("client-0", "primary");
        Ok(())
    });
    sim.run()?;
    Ok(history.check(Model::Register)?)
}

fn main() -> turmoil::Result {
    for kind in [Replica::AnswersFromItsCopy, Replica::AsksThePrimary] {
        println!("{kind:?}: {}", simulate(kind, 1)?);
    }
    Ok(())
}

#[test]
fn only_the_replica_that_answers_from_its_copy_is_caught() {
    for seed in 0..3 {
        let buggy = simulate(Replica::AnswersFromItsCopy, seed).unwrap();
        assert!(buggy.is_invalid(), "{buggy}");
        assert_eq!(buggy.anomalies()[0].kind, "stale-read");
        let correct = simulate(Replica::AsksThePrimary, seed).unwrap();
        assert!(correct.is_valid(), "{correct}");
    }
}
