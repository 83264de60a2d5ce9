//! Where the messages of HTTP/1 begin and end. Whatever is doubtful is not HTTP here.

use std::mem::MaybeUninit;

use httparse::{Header, ParserConfig, Status};
use refute_plan::ServiceCall;

pub(super) const MAX_HEAD: usize = 64 * 1024;
const MAX_HEADERS: usize = 256;

pub(super) enum Parsed<T> {
    Whole(T),
    Partial,
    NotHttp,
}

pub(super) struct RequestHead {
    pub method: String,
    pub path: String,
    pub message: Message,
    pub expects_continue: bool,
}

pub(super) struct ResponseHead {
    pub status: u16,
    pub message: Message,
}

/// What is left of a request or a response, its head included.
#[derive(Clone, Copy)]
pub(super) struct Message {
    /// The bytes that can pass without a look.
    known: u64,
    next: Next,
    /// The connection ends with this exchange.
    pub closes: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Next {
    End,
    ChunkSize,
    Trailer,
    Unending,
}

/// The comma-separated values of all headers of one name.
fn values<'a>(headers: &'a [Header], name: &'a str) -> impl Iterator<Item = &'a [u8]> {
    let named = (headers.iter()).filter(move |header| header.name.eq_ignore_ascii_case(name));
    let each = named.flat_map(|header| header.value.split(|byte| *byte == b','));
    each.map(<[u8]>::trim_ascii)
}

fn has(headers: &[Header], name: &str, word: &str) -> bool {
    values(headers, name).any(|value| value.eq_ignore_ascii_case(word.as_bytes()))
}

fn complete(parsed: httparse::Result<usize>, bytes: &[u8]) -> Parsed<usize> {
    match parsed {
        Ok(Status::Complete(length)) => Parsed::Whole(length),
        Ok(Status::Partial) if bytes.len() < MAX_HEAD => Parsed::Partial,
        Ok(Status::Partial) | Err(_) => Parsed::NotHttp,
    }
}

impl<T> Parsed<T> {
    fn and_then<U>(self, read: impl FnOnce(T) -> Option<U>) -> Parsed<U> {
        match self {
            Parsed::Whole(it) => read(it).map_or(Parsed::NotHttp, Parsed::Whole),
            Parsed::Partial => Parsed::Partial,
            Parsed::NotHttp => Parsed::NotHttp,
        }
    }
}

impl RequestHead {
    pub fn parse(bytes: &[u8]) -> Parsed<RequestHead> {
        let mut room = [const { MaybeUninit::uninit() }; MAX_HEADERS];
        let mut head = httparse::Request::new(&mut []);
        let parsed = head.parse_with_uninit_headers(bytes, &mut room);
        complete(parsed, bytes).and_then(|length| {
            Some(RequestHead {
                method: head.method?.to_owned(),
                path: ServiceCall::path_of(head.path?).to_owned(),
                message: Message::of(length, head.version?, head.headers, Next::End)?,
                expects_continue: has(head.headers, "expect", "100-continue"),
            })
        })
    }
}

impl ResponseHead {
    /// `method` is that of its request.
    pub fn parse(bytes: &[u8], method: &str) -> Parsed<ResponseHead> {
        let mut room = [const { MaybeUninit::uninit() }; MAX_HEADERS];
        let mut head = httparse::Response::new(&mut []);
        let config = ParserConfig::default();
        let parsed = config.parse_response_with_uninit_headers(&mut head, bytes, &mut room);
        complete(parsed, bytes).and_then(|length| {
            let status = head.code?;
            let mut message = Message::of(length, head.version?, head.headers, Next::Unending)?;
            if status == 101 || method == "CONNECT" && status / 100 == 2 {
                message.next = Next::Unending;
            } else if method == "HEAD" || matches!(status, ..200 | 204 | 304) {
                (message.known, message.next) = (length as u64, Next::End);
            }
            Some(ResponseHead { status, message })
        })
    }

    /// Another response to the same request follows it.
    pub fn is_interim(&self) -> bool {
        self.status < 200 && self.status != 101
    }
}

impl Message {
    /// `unframed` is what follows a head that gives no length.
    fn of(head: usize, version: u8, headers: &[Header], unframed: Next) -> Option<Message> {
        let mut lengths = values(headers, "content-length");
        let (body, next) = match (values(headers, "transfer-encoding").last(), lengths.next()) {
            (Some(last), None) if last.eq_ignore_ascii_case(b"chunked") => (0, Next::ChunkSize),
            (None, Some(length)) if lengths.all(|other| other == length) => {
                (str::from_utf8(length).ok()?.parse().ok()?, Next::End)
            }
            (None, None) => (0, unframed),
            _ => return None,
        };
        Some(Message {
            known: (head as u64).checked_add(body)?,
            next,
            closes: has(headers, "connection", "close")
                || version == 0 && !has(headers, "connection", "keep-alive"),
        })
    }

    /// It lasts as long as its connection, as a tunnel does.
    pub fn is_unending(&self) -> bool {
        self.next == Next::Unending
    }

    pub fn is_over(&self) -> bool {
        self.known == 0 && self.next == Next::End
    }

    /// Takes as many of the next bytes as are known to be its own, and counts them. Gives nothing
    /// if its framing is broken.
    pub fn take(&mut self, bytes: &[u8]) -> Option<usize> {
        let mut taken = 0;
        loop {
            let step = self.known.min((bytes.len() - taken) as u64);
            self.known -= step;
            taken += step as usize;
            let rest = &bytes[taken..];
            let line = match self.next {
                Next::Unending => return Some(bytes.len()),
                Next::End => return Some(taken),
                Next::ChunkSize | Next::Trailer => match rest.iter().position(|it| *it == b'\n') {
                    Some(end) => &rest[..=end],
                    None => return (rest.len() < MAX_HEAD).then_some(taken),
                },
            };
            self.known = line.len() as u64;
            if self.next == Next::Trailer {
                if line.trim_ascii().is_empty() {
                    self.next = Next::End;
                }
                continue;
            }
            match httparse::parse_chunk_size(line) {
                Ok(Status::Complete((_, 0))) => self.next = Next::Trailer,
                Ok(Status::Complete((_, size))) => self.known = size.checked_add(self.known + 2)?,
                Ok(Status::Partial) | Err(_) => return None,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    const REQUESTS: [&str; 4] = [
        "GET /a?b HTTP/1.1\r\nHost: x\r\n\r\n",
        "POST / HTTP/1.0\r\ncontent-length: 5, 5\r\n\r\n\r\n0\r\n",
        "PUT / HTTP/1.1\r\nTransfer-Encoding: gzip, Chunked\r\n\r\n3;x=y\r\n0\r\n\r\n0\r\n\r\n",
        "PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nA\r\n0123456789\r\n0\r\nSum: 1\r\n\r\n",
    ];

    /// The length of the first request, if the bytes arrive in pieces of random sizes.
    fn length(bytes: &[u8], rng: &mut ChaCha8Rng) -> Option<usize> {
        let Parsed::Whole(RequestHead { mut message, .. }) = RequestHead::parse(bytes) else {
            return None;
        };
        let (mut taken, mut arrived) = (0, 0);
        while !message.is_over() && arrived < bytes.len() {
            arrived = bytes.len().min(arrived + rng.random_range(1..20));
            taken += message.take(&bytes[taken..arrived])?;
        }
        message.is_over().then_some(taken)
    }

    #[test]
    fn a_request_ends_at_the_same_byte_however_it_arrives() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        for request in REQUESTS.iter().cycle().take(400) {
            let bytes = [request, REQUESTS[0]].concat();
            assert_eq!(length(bytes.as_bytes(), &mut rng), Some(request.len()));
        }
    }

    #[test]
    fn damaged_requests_never_reach_beyond_their_bytes() {
        let mut rng = ChaCha8Rng::seed_from_u64(2);
        for request in REQUESTS.iter().cycle().take(4000) {
            let mut bytes = request.as_bytes().to_vec();
            let place = rng.random_range(0..bytes.len());
            let filler = b"f9\r\n\0;"[rng.random_range(0..6)];
            bytes.splice(place..=place, vec![filler; rng.random_range(0..20)]);
            assert!(length(&bytes, &mut rng) <= Some(bytes.len()));
        }
    }

    #[test]
    fn a_request_with_two_lengths_is_not_taken_apart() {
        for headers in [
            "Content-Length: 1\r\nContent-Length: 2",
            "Content-Length: 1\r\nTransfer-Encoding: chunked",
            "Content-Length: 18446744073709551615",
        ] {
            let head = format!("POST / HTTP/1.1\r\n{headers}\r\n\r\n");
            let parsed = RequestHead::parse(head.as_bytes());
            assert!(matches!(parsed, Parsed::NotHttp), "{headers}");
        }
    }
}
