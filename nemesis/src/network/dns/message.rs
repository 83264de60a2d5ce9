//! As much of DNS's messages (RFC 1035) as it takes to ask for addresses and to answer.

use std::net::IpAddr;

use crate::network::packet::word;

pub(super) const A: u16 = 1;
pub(super) const AAAA: u16 = 28;
pub(super) const NO_ERROR: u8 = 0;
pub(super) const SERVER_FAILURE: u8 = 2;
pub(super) const NO_SUCH_NAME: u8 = 3;
pub(super) const REFUSED: u8 = 5;

const HEADER: usize = 12;
const INTERNET: u16 = 1;
const MAX_LABEL: usize = 63;
const MAX_NAME: usize = 255;
/// A length with both top bits set points to a name earlier in the message.
const POINTER: u8 = 0xc0;
// The flags of the header's second word.
const IS_ANSWER: u16 = 0x8000;
const OPERATION: u16 = 0x7800;
const TRUNCATED: u16 = 0x0200;
const WANTS_RECURSION: u16 = 0x0100;
const OFFERS_RECURSION: u16 = 0x0080;

#[derive(Debug)]
pub(super) struct Query<'a> {
    pub id: u16,
    /// In lower case, without a final dot, and with `?` for whatever cannot be printed.
    pub name: String,
    pub kind: u16,
    flags: u16,
    /// As it was asked, since some resolvers check the letters' case.
    question: &'a [u8],
}

impl Query<'_> {
    pub fn read(message: &[u8]) -> Option<Query<'_>> {
        let flags = word(message, 2).filter(|flags| flags & (IS_ANSWER | OPERATION) == 0)?;
        word(message, 4).filter(|questions| *questions == 1)?;
        let (mut labels, mut at) = (Vec::new(), HEADER);
        while let length @ 1.. = usize::from(*message.get(at)?) {
            let label = message.get(at + 1..at + 1 + length)?;
            at += 1 + length;
            (length <= MAX_LABEL && at - HEADER < MAX_NAME).then_some(())?;
            let shown = |byte: &u8| match byte.is_ascii_graphic() {
                true => char::from(byte.to_ascii_lowercase()),
                false => '?',
            };
            labels.push(String::from_iter(label.iter().map(shown)));
        }
        Some(Query {
            id: word(message, 0)?,
            name: labels.join("."),
            kind: word(message, at + 1)?,
            flags,
            question: message.get(HEADER..at + 5)?,
        })
    }

    /// The answer with this code, and with those of the addresses that are of the kind asked for.
    pub fn answer(&self, code: u8, addresses: &[IpAddr]) -> Vec<u8> {
        let data = addresses
            .iter()
            .filter_map(|address| match (self.kind, address) {
                (A, IpAddr::V4(address)) => Some(address.octets().to_vec()),
                (AAAA, IpAddr::V6(address)) => Some(address.octets().to_vec()),
                _ => None,
            });
        let data = Vec::from_iter(data);
        let flags = IS_ANSWER | self.flags & WANTS_RECURSION | OFFERS_RECURSION | u16::from(code);
        let mut message = words(&[self.id, flags, 1, data.len() as u16, 0, 0]);
        message.extend(self.question);
        for data in data {
            // It has no time to live, so that no cache keeps it beyond the fault.
            let name = u16::from_be_bytes([POINTER, HEADER as u8]);
            message.extend(words(&[name, self.kind, INTERNET, 0, 0, data.len() as u16]));
            message.extend(data);
        }
        message
    }
}

fn words(words: &[u16]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_be_bytes()).collect()
}

pub(super) fn query(id: u16, name: &str, kind: u16) -> Vec<u8> {
    let mut message = words(&[id, WANTS_RECURSION, 1, 0, 0, 0]);
    for label in name.split('.').filter(|label| !label.is_empty()) {
        let label = &label.as_bytes()[..label.len().min(MAX_LABEL)];
        message.push(label.len() as u8);
        message.extend(label);
    }
    [message, vec![0], words(&[kind, INTERNET])].concat()
}

/// A message as TCP carries it.
pub(super) fn framed(message: &[u8]) -> Vec<u8> {
    [&(message.len() as u16).to_be_bytes(), message].concat()
}

/// The queries in one TCP segment. Some resolvers send a query's length in a segment of its own.
pub(super) fn queries_in_segment(segment: &[u8]) -> Vec<Query<'_>> {
    let mut rest = segment;
    let next = || {
        let (length, after) = rest.split_first_chunk()?;
        let (message, after) = after.split_at_checked(u16::from_be_bytes(*length).into())?;
        rest = after;
        Query::read(message)
    };
    match Vec::from_iter(std::iter::from_fn(next)) {
        none if none.is_empty() => Vec::from_iter(Query::read(segment)),
        some => some,
    }
}

#[derive(Debug, PartialEq)]
pub(super) struct Answer {
    pub id: u16,
    pub code: u8,
    pub is_truncated: bool,
    pub addresses: Vec<IpAddr>,
}

impl Answer {
    pub fn read(message: &[u8]) -> Option<Answer> {
        let flags = word(message, 2).filter(|flags| flags & IS_ANSWER != 0)?;
        let mut answer = Answer {
            id: word(message, 0)?,
            code: (flags & 0xf) as u8,
            is_truncated: flags & TRUNCATED != 0,
            addresses: Vec::new(),
        };
        if answer.is_truncated {
            return Some(answer);
        }
        let mut at = HEADER;
        for _ in 0..word(message, 4)? {
            at = after_name(message, at)? + 4;
        }
        for _ in 0..word(message, 6)? {
            let fields = after_name(message, at)?;
            at = fields + 10 + usize::from(word(message, fields + 8)?);
            let data = message.get(fields + 10..at)?;
            answer.addresses.extend(match word(message, fields)? {
                A => <[u8; 4]>::try_from(data).ok().map(IpAddr::from),
                AAAA => <[u8; 16]>::try_from(data).ok().map(IpAddr::from),
                _ => None,
            });
        }
        Some(answer)
    }
}

fn after_name(message: &[u8], mut at: usize) -> Option<usize> {
    loop {
        match *message.get(at)? {
            0 => return Some(at + 1),
            POINTER.. => return Some(at + 2),
            length => at += 1 + usize::from(length),
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn an_answer_has_only_the_addresses_of_the_kind_asked_for() {
        let both: [IpAddr; 2] = ["10.0.0.1", "fd00::1"].map(|it| it.parse().unwrap());
        for (kind, expected) in [(A, &both[..1]), (AAAA, &both[1..]), (16, &[])] {
            let asked = query(7, "Pay.Example.", kind);
            let asked = Query::read(&asked).unwrap();
            assert_eq!(asked.name, "pay.example");
            let answer = Answer::read(&asked.answer(NO_ERROR, &both)).unwrap();
            assert_eq!((answer.id, &answer.addresses[..]), (7, expected));
        }
    }

    #[test]
    fn a_segment_holds_several_queries_or_one_without_its_length() {
        let (one, two) = (query(1, "a", A), query(2, "b", AAAA));
        let ids =
            |segment: &[u8]| Vec::from_iter(queries_in_segment(segment).iter().map(|it| it.id));
        assert_eq!(ids(&[framed(&one), framed(&two)].concat()), [1, 2]);
        assert_eq!(ids(&two), [2]);
        assert!(ids(&framed(&one)[..2]).is_empty());
    }

    #[test]
    fn no_damage_makes_a_reader_panic() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let asked = query(1, "db.example.com", A);
        let answer = Query::read(&asked)
            .unwrap()
            .answer(0, &[[10, 0, 0, 1].into()]);
        let (whole, mut still_read) = ([framed(&asked), asked, answer], 0);
        for turn in 0..30_000 {
            let mut message = whole[turn % whole.len()].clone();
            for _ in 0..random.random_range(1..4) {
                let at = random.random_range(0..message.len());
                message[at] = random.random();
            }
            message.truncate(random.random_range(0..2 * message.len()));
            for query in queries_in_segment(&message) {
                assert_eq!(
                    Answer::read(&query.answer(REFUSED, &[])).unwrap().code,
                    REFUSED
                );
                still_read += 1;
            }
            Answer::read(&message);
        }
        assert!(still_read > 100);
    }
}
