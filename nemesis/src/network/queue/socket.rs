//! The kernel's packet queue (`nfnetlink_queue`). A packet waits in the kernel for its verdict.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::AsFd;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::socket::{SockProtocol, setsockopt, sockopt};

use crate::network::netlink::{self, ACK, Netlink, attribute, netfilter_attribute};

/// How many packets may wait. Beyond it they pass untouched, so a stopped agent cuts nothing off.
pub(super) const MAX_HELD: u32 = 32_768;
const RECEIVE_BUFFER: usize = 32 << 20;
/// Enough for IP with its options, and the ports.
const HEADERS_ONLY: u32 = 192;
/// Other programs' queues have low numbers.
const LOWEST_NUMBER: u16 = 0x8000;
const BIND_ATTEMPTS: usize = 8;

pub(in crate::network) struct QueueSocket {
    pub netlink: Netlink,
    pub number: u16,
}

pub(in crate::network) struct Queued<'a> {
    pub id: u32,
    pub bytes: &'a [u8],
    /// Of the whole packet, of which `bytes` may be only the start.
    pub length: usize,
}

impl QueueSocket {
    /// Binds a free queue. With `whole_packets` the kernel splits what it would have passed on as
    /// one offloaded batch, finishes the checksums and copies every byte, which is much slower.
    pub fn bind(whole_packets: bool) -> io::Result<QueueSocket> {
        let mut socket = QueueSocket {
            netlink: Netlink::open(SockProtocol::NetlinkNetFilter)?,
            number: 0,
        };
        setsockopt(&socket.netlink, sockopt::RcvBufForce, &RECEIVE_BUFFER)
            .or_else(|_| setsockopt(&socket.netlink, sockopt::RcvBuf, &RECEIVE_BUFFER))?;
        let (range, batches) = match whole_packets {
            true => (0xffff, 0),
            false => (HEADERS_ONLY, libc::NFQA_CFG_F_GSO),
        };
        let flags = (libc::NFQA_CFG_F_FAIL_OPEN | batches).to_be_bytes();
        let copy = [&range.to_be_bytes()[..], &[libc::NFQNL_COPY_PACKET as u8]].concat();
        let settings = [
            (
                libc::NFQA_CFG_CMD,
                &[libc::NFQNL_CFG_CMD_BIND as u8, 0, 0, 0][..],
            ),
            (libc::NFQA_CFG_PARAMS, &copy),
            (libc::NFQA_CFG_QUEUE_MAXLEN, &MAX_HELD.to_be_bytes()),
            (libc::NFQA_CFG_FLAGS, &flags),
            (libc::NFQA_CFG_MASK, &flags),
        ];
        let settings = settings.map(|(kind, value)| attribute(kind as u16, value));
        let mut bound = Ok(());
        for attempt in 0..BIND_ATTEMPTS {
            socket.number = RandomState::new().hash_one(attempt) as u16 | LOWEST_NUMBER;
            let request = socket.message(libc::NFQNL_MSG_CONFIG, ACK, &settings);
            bound = socket.netlink.request(&request).map(drop);
            if bound.is_ok() {
                break;
            }
        }
        fcntl(socket.netlink.as_fd(), FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        bound.map(|()| socket)
    }

    fn message(&self, kind: i32, flags: u16, attributes: &[Vec<u8>]) -> Vec<u8> {
        let body = netlink::netfilter_body(libc::AF_UNSPEC, self.number, attributes);
        netlink::message(message_kind(kind), flags, &body)
    }

    /// The packets of the next datagram, or `None` if nothing is waiting.
    pub fn receive<'a>(&self, buffer: &'a mut [u8]) -> Option<impl Iterator<Item = Queued<'a>>> {
        let datagram = match self.netlink.receive(buffer) {
            // The kernel let some packets by, which the gap in their ids will show.
            Err(error) if error.raw_os_error() == Some(libc::ENOBUFS) => &[],
            datagram => datagram.ok()?,
        };
        let is_packet = |&(kind, _): &(u16, _)| kind == message_kind(libc::NFQNL_MSG_PACKET);
        let packets = netlink::messages(datagram).filter(is_packet);
        Some(packets.filter_map(|(_, body)| {
            let value = |kind: i32| netfilter_attribute(body, kind as u16);
            let number = |kind| Some(u32::from_be_bytes(*value(kind)?.first_chunk()?));
            let bytes = value(libc::NFQA_PAYLOAD).unwrap_or_default();
            Some(Queued {
                id: number(libc::NFQA_PACKET_HDR)?,
                bytes,
                length: number(libc::NFQA_CAP_LEN).map_or(bytes.len(), |whole| whole as usize),
            })
        }))
    }

    pub fn decide(&self, id: u32, accept: bool) -> io::Result<()> {
        let verdict = if accept {
            libc::NF_ACCEPT
        } else {
            libc::NF_DROP
        };
        let header = [verdict.to_be_bytes(), id.to_be_bytes()].concat();
        let header = attribute(libc::NFQA_VERDICT_HDR as u16, &header);
        (self.netlink).send(&self.message(libc::NFQNL_MSG_VERDICT, 0, &[header]))
    }
}

fn message_kind(kind: i32) -> u16 {
    (libc::NFNL_SUBSYS_QUEUE << 8 | kind) as u16
}
