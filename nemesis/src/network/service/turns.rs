//! Tells a server's answers from its greetings and handshakes, without knowing what they say.
//!
//! An answer is what the server sends first after the caller has sent a request. In an unknown
//! protocol all that a caller sends is a request.

const TLS_CHANGE_CIPHER: u8 = 20;
const TLS_HANDSHAKE: u8 = 22;
const TLS_DATA: u8 = 23;
/// The lengths of an encrypted TLS 1.3 `Finished`, under SHA-256 and SHA-384.
const TLS_FINISHED_LENGTHS: [usize; 2] = [53, 69];

/// The codes with which a PostgreSQL client asks for TLS or for GSSAPI, and its protocol's version.
const POSTGRES_NEGOTIATION: [u8; 3] = [0x04, 0xd2, 0x16];
const POSTGRES_VERSION: [u8; 3] = [0, 3, 0];

pub(super) const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const HTTP2_DATA: u8 = 0;
const HTTP2_HEADERS: u8 = 1;

#[derive(Default)]
pub(super) struct Turns {
    protocol: Protocol,
    from_caller: Frames,
    from_server: Frames,
    is_asked: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Protocol {
    #[default]
    Undecided,
    Tls(TlsStage),
    PostgresLogin,
    Http2,
    Other,
}

#[derive(Clone, Copy, PartialEq)]
enum TlsStage {
    Hello,
    CipherChanged,
    /// TLS 1.3 sends the end of its handshake as if it were data.
    Finishing,
    Established,
}

impl Turns {
    pub fn caller_sent(&mut self, mut bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        if self.protocol == Protocol::Undecided {
            self.protocol = match bytes {
                [TLS_HANDSHAKE, 3, ..] => Protocol::Tls(TlsStage::Hello),
                [0, 0, 0, 8, code @ .., _] if code == POSTGRES_NEGOTIATION => return,
                [0, 0, _, _, rest @ ..] if rest.starts_with(&POSTGRES_VERSION) => {
                    Protocol::PostgresLogin
                }
                _ if bytes.starts_with(HTTP2_PREFACE) => {
                    bytes = &bytes[HTTP2_PREFACE.len()..];
                    Protocol::Http2
                }
                _ => Protocol::Other,
            };
        }
        match &mut self.protocol {
            // Passwords have the type `p`, and queries a capital letter.
            Protocol::PostgresLogin if !bytes[0].is_ascii_uppercase() => {}
            Protocol::Undecided | Protocol::PostgresLogin | Protocol::Other => {
                (self.protocol, self.is_asked) = (Protocol::Other, true);
            }
            Protocol::Http2 => self.is_asked |= self.from_caller.has_http2_message(bytes),
            Protocol::Tls(stage) => self.from_caller.scan(bytes, 5, |header| {
                let length = usize::from(u16::from_be_bytes([header[3], header[4]]));
                self.is_asked |= *stage == TlsStage::Established && header[0] == TLS_DATA;
                *stage = stage.after(header[0], length);
                length
            }),
        }
    }

    /// Says whether these bytes begin an answer.
    pub fn server_sent(&mut self, bytes: &[u8]) -> bool {
        let may_answer = match &mut self.protocol {
            _ if bytes.is_empty() => false,
            // An HTTP/2 server may send its settings before it has heard anything.
            Protocol::Undecided | Protocol::Http2 => self.from_server.has_http2_message(bytes),
            Protocol::Tls(stage @ TlsStage::Finishing) => {
                *stage = TlsStage::Established;
                false
            }
            _ => !bytes.starts_with(b"HTTP/1.1 100 "),
        };
        may_answer && std::mem::take(&mut self.is_asked)
    }
}

impl TlsStage {
    /// The stage after one more of the caller's records.
    fn after(self, kind: u8, length: usize) -> TlsStage {
        match (self, kind) {
            (TlsStage::Hello, TLS_CHANGE_CIPHER) => TlsStage::CipherChanged,
            // That is TLS 1.2's `Finished`. A second hello is longer.
            (TlsStage::CipherChanged, TLS_HANDSHAKE) if length <= 96 => TlsStage::Established,
            (TlsStage::Established, _) => self,
            (_, TLS_DATA) if TLS_FINISHED_LENGTHS.contains(&length) => TlsStage::Established,
            (_, TLS_DATA) => TlsStage::Finishing,
            _ => self,
        }
    }
}

/// The place in a stream of frames, each a header that gives the length of its payload.
#[derive(Default)]
struct Frames {
    header: Vec<u8>,
    payload_left: usize,
}

impl Frames {
    /// `visit` gets each whole header, and gives the length of its payload.
    fn scan(&mut self, mut bytes: &[u8], size: usize, mut visit: impl FnMut(&[u8]) -> usize) {
        while !bytes.is_empty() {
            let skipped = self.payload_left.min(bytes.len());
            self.payload_left -= skipped;
            let rest = &bytes[skipped..];
            let (part, rest) = rest.split_at(rest.len().min(size - self.header.len()));
            self.header.extend(part);
            if self.header.len() == size {
                self.payload_left = visit(&self.header);
                self.header.clear();
            }
            bytes = rest;
        }
    }

    /// Whether any frame that begins here is part of a request or of an answer.
    fn has_http2_message(&mut self, bytes: &[u8]) -> bool {
        let mut has_one = false;
        self.scan(bytes, 9, |header| {
            has_one |= [HTTP2_DATA, HTTP2_HEADERS].contains(&header[3]);
            u32::from_be_bytes([0, header[0], header[1], header[2]]) as usize
        });
        has_one
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(kind: u8, length: u8) -> Vec<u8> {
        [vec![kind, 3, 3, 0, length], vec![23; length.into()]].concat()
    }

    /// Whether the server's bytes after each of the caller's are an answer.
    fn answers(flights: &[Vec<u8>], piece: usize) -> Vec<bool> {
        let mut turns = Turns::default();
        assert!(!turns.server_sent(b"a greeting"));
        let each = flights.iter().map(|flight| {
            flight.chunks(piece).for_each(|it| turns.caller_sent(it));
            let is_answer = turns.server_sent(b"bytes");
            assert!(!turns.server_sent(b"more of the same"));
            is_answer
        });
        each.collect()
    }

    #[test]
    fn a_tls_handshake_is_no_request_however_its_bytes_arrive() {
        let (hello, change, data) = (record(22, 200), record(20, 1), record(23, 80));
        for second in [
            [record(22, 37), change.clone(), record(22, 40)].concat(),
            [change.clone(), record(23, 53)].concat(),
            [change.clone(), record(23, 250), record(23, 69)].concat(),
            [change.clone(), record(23, 250)].concat(),
        ] {
            for piece in 2..300 {
                let flights = [hello.clone(), second.clone(), data.clone(), data.clone()];
                assert_eq!(answers(&flights, piece), [false, false, true, true]);
            }
        }
    }

    #[test]
    fn a_postgres_login_is_no_request() {
        let flights: [&[u8]; 5] = [
            b"\0\0\0\x08\x04\xd2\x16\x2f",
            b"\0\0\0\x11\0\x03\0\0user\0me\0\0",
            b"p\0\0\0\x06x\0",
            b"Q\0\0\0\x0bcommit\0",
            b"the rest of a long query",
        ];
        let answers = answers(&flights.map(Vec::from), 99);
        assert_eq!(answers, [false, false, false, true, true]);
    }
}
