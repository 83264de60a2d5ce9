//! The thread that accepts a node's connections, and passes each on to its server.

use std::collections::BTreeMap;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;

use super::relay::Relay;
use super::rules::Rules;
use super::sockets::{Listeners, Route, reset_on_close};
use crate::Result;

/// Without descriptors, accepting fails at once until a connection ends.
const ACCEPT_PAUSE: Duration = Duration::from_millis(10);

/// How much of a port's traffic the trial's faults need to understand.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Protocol {
    Any,
    Http,
}

pub(super) type Ports = BTreeMap<u16, Protocol>;

/// Dropping it closes every connection.
pub(super) struct Proxy {
    stop: CancellationToken,
    thread: Option<JoinHandle<()>>,
}

impl Proxy {
    /// It dials in this thread's network namespace.
    pub fn start(listeners: Listeners, ports: Ports, rules: Arc<Rules>) -> Result<Proxy> {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_all().build()?;
        for listener in listeners.sockets {
            let _inside = runtime.enter();
            let listener = TcpListener::from_std(listener)?;
            runtime.spawn(accept(listener, ports.clone(), rules.clone()));
        }
        let stop = CancellationToken::new();
        let stopped = stop.clone().cancelled_owned();
        let thread = thread::Builder::new().name("proxy".to_owned());
        let thread = Some(thread.spawn(move || runtime.block_on(stopped))?);
        Ok(Proxy { stop, thread })
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.stop.cancel();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

async fn accept(listener: TcpListener, ports: Ports, rules: Arc<Rules>) {
    loop {
        let Ok((stream, caller)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        make_room_beyond(&stream);
        // A connection that was not steered has the listener's own port, and is closed.
        if let Ok(server) = stream.local_addr()
            && let Some(&protocol) = ports.get(&server.port())
        {
            let route = Route { caller, server };
            tokio::spawn(serve(stream, route, protocol, rules.clone()));
        }
    }
}

/// Each connection takes two descriptors. The node's programs inherit the agent's limit on those,
/// so it is raised only once half are in use.
fn make_room_beyond(newest: &TcpStream) {
    if let Ok((limit, most)) = getrlimit(Resource::RLIMIT_NOFILE)
        && newest.as_raw_fd() as u64 > limit / 2
    {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, most, most);
    }
}

/// Whatever breaks one of the two connections resets the other.
async fn serve(mut caller: TcpStream, route: Route, protocol: Protocol, rules: Arc<Rules>) {
    let Ok(mut server) = route.dial().await else {
        return reset_on_close(&caller);
    };
    let mut relay = Relay::new(&mut caller, &mut server, route, &rules);
    let ended = match protocol {
        Protocol::Http => relay.pass_http().await,
        Protocol::Any => relay.pass_bytes().await,
    };
    if ended.is_err() {
        relay.await_delivery().await;
        reset_on_close(&caller);
        reset_on_close(&server);
    }
}
