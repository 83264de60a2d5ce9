//! The proxy's sockets, and what the kernel knows of them.
#![allow(unsafe_code)]

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use socket2::{Domain, SockRef, Socket, Type};
use tokio::net::{TcpSocket, TcpStream};

use super::steering::{ListenerPorts, OWN, SWAPPED};

const BACKLOG: i32 = 4096;

/// The proxy dials from ports above those that Linux gives to callers, since the server would take
/// two connections with one address and one port for the same.
const FIRST_PORT: u32 = 61_000;
const PORTS: u32 = 65_536 - FIRST_PORT;
const MAX_BUSY_PORTS: u32 = 64;
static NEXT_PORT: AtomicU32 = AtomicU32::new(0);

/// They are bound to loopback addresses, and serve only connections that were steered to them.
pub(super) struct Listeners {
    pub sockets: Vec<std::net::TcpListener>,
    ports: ListenerPorts,
}

impl Listeners {
    /// Opens them in this thread's network namespace.
    pub fn open() -> io::Result<Listeners> {
        let (first, ipv4) = listen(Ipv4Addr::LOCALHOST.into())?;
        let (second, ipv6) = match listen(Ipv6Addr::LOCALHOST.into()) {
            Err(error) if error.raw_os_error() == Some(libc::EAFNOSUPPORT) => None,
            opened => Some(opened?),
        }
        .unzip();
        Ok(Listeners {
            sockets: [first].into_iter().chain(second).collect(),
            ports: ListenerPorts { ipv4, ipv6 },
        })
    }

    pub fn ports(&self) -> ListenerPorts {
        self.ports
    }
}

fn listen(address: IpAddr) -> io::Result<(std::net::TcpListener, u16)> {
    let address = SocketAddr::new(address, 0);
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    match address {
        SocketAddr::V4(_) => socket.set_ip_transparent_v4(true)?,
        SocketAddr::V6(_) => socket.set_ip_transparent_v6(true)?,
    }
    socket.bind(&address.into())?;
    // What it accepts holds the server's port, which a server that restarts must get again.
    socket.set_reuse_address(true)?;
    socket.set_reuse_port(true)?;
    socket.set_tcp_nodelay(true)?;
    socket.set_nonblocking(true)?;
    socket.listen(BACKLOG)?;
    let listener = std::net::TcpListener::from(socket);
    let port = listener.local_addr()?.port();
    Ok((listener, port))
}

/// The two ends of a connection, as its caller made it.
#[derive(Clone, Copy)]
pub(super) struct Route {
    pub caller: SocketAddr,
    pub server: SocketAddr,
}

impl Route {
    /// Connects to the server, from the caller's address where that can be done.
    pub async fn dial(self) -> io::Result<TcpStream> {
        let (mut from, mut to, mut mark) = (self.caller, self.server, OWN);
        if from.ip() != to.ip() && !from.ip().is_loopback() {
            (from, to, mark) = (self.server, self.caller, SWAPPED);
            to.set_port(self.server.port());
        }
        for _ in 0..MAX_BUSY_PORTS {
            from.set_port((FIRST_PORT + NEXT_PORT.fetch_add(1, Relaxed) % PORTS) as u16);
            match connect(Some(from), to, mark).await {
                Ok(stream) => return Ok(stream),
                Err(error) => match error.raw_os_error() {
                    Some(libc::EADDRINUSE | libc::EADDRNOTAVAIL) => {}
                    Some(libc::EINVAL | libc::ENETUNREACH) => break,
                    _ => return Err(error),
                },
            }
        }
        connect(None, self.server, OWN).await
    }
}

async fn connect(from: Option<SocketAddr>, to: SocketAddr, mark: u32) -> io::Result<TcpStream> {
    let socket = match to {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    SockRef::from(&socket).set_mark(mark)?;
    socket.set_reuseaddr(true)?;
    socket.set_nodelay(true)?;
    from.map_or(Ok(()), |from| socket.bind(from))?;
    socket.connect(to).await
}

/// Makes closing the socket reset its connection.
pub(super) fn reset_on_close(stream: &TcpStream) {
    let _ = SockRef::from(stream).set_linger(Some(Duration::ZERO));
}

/// A connection as the kernel sees it. It must not outlive its socket.
#[derive(Clone, Copy)]
pub(super) struct Meter(RawFd);

/// The part of `struct tcp_info` that evidence needs. All is zero if the kernel gave nothing.
#[derive(Clone, Copy, Default)]
pub(super) struct Reading {
    /// Neither end has closed it.
    pub is_established: bool,
    pub is_closed: bool,
    /// It holds bytes that it has not sent once.
    pub is_sending: bool,
    pub since_data_was_sent: Duration,
    pub bytes_acknowledged: u64,
    pub bytes_received: u64,
    pub data_segments_sent: u32,
}

impl Meter {
    pub fn of(stream: &TcpStream) -> Meter {
        Meter(stream.as_raw_fd())
    }

    pub fn read(self) -> Reading {
        const TCP_ESTABLISHED: u8 = 1;
        const TCP_CLOSE: u8 = 7;
        let mut info = [0u8; 160];
        let mut length = info.len() as libc::socklen_t;
        let place = info.as_mut_ptr().cast();
        // SAFETY: the kernel writes at most `length` bytes, which is the size of the buffer.
        unsafe { libc::getsockopt(self.0, libc::SOL_TCP, libc::TCP_INFO, place, &mut length) };
        let half = |at: usize| u32::from_ne_bytes(std::array::from_fn(|i| info[at + i]));
        let word = |at: usize| u64::from_ne_bytes(std::array::from_fn(|i| info[at + i]));
        Reading {
            is_established: info[0] == TCP_ESTABLISHED,
            is_closed: info[0] == TCP_CLOSE,
            is_sending: info[0] != TCP_CLOSE && half(144) > 0,
            since_data_was_sent: Duration::from_millis(half(44).into()),
            bytes_acknowledged: word(120),
            bytes_received: word(128),
            data_segments_sent: half(156),
        }
    }

    /// Resets the connection now, and says whether that ended one that the other end still had open.
    pub fn reset(self) -> bool {
        let was_open = self.read().is_established;
        let nobody = libc::sockaddr {
            sa_family: libc::AF_UNSPEC as libc::sa_family_t,
            sa_data: [0; 14],
        };
        // SAFETY: the address lives through the call, and its size is the one that is given.
        unsafe { libc::connect(self.0, &nobody, size_of_val(&nobody) as libc::socklen_t) };
        was_open && self.read().is_closed
    }
}

/// Both connections of one relayed connection, and what they showed when a request began.
#[derive(Clone, Copy)]
pub(super) struct Baseline {
    pub caller: Meter,
    pub server: Meter,
    before: (Reading, Reading),
}

impl Baseline {
    pub fn take(caller: Meter, server: Meter) -> Baseline {
        Baseline {
            caller,
            server,
            before: (caller.read(), server.read()),
        }
    }

    pub fn server_got_nothing(&self) -> bool {
        self.server.read().data_segments_sent == self.before.1.data_segments_sent
    }

    pub fn server_answered(&self) -> bool {
        self.server.read().bytes_received > self.before.1.bytes_received
    }

    /// Waits for the caller's kernel to acknowledge more bytes, which it may put off for a while.
    pub async fn caller_acknowledges(&self) -> bool {
        for _ in 0..250 {
            if self.caller_acknowledged() {
                return true;
            }
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        false
    }

    pub fn caller_acknowledged(&self) -> bool {
        self.caller.read().bytes_acknowledged > self.before.0.bytes_acknowledged
    }
}
