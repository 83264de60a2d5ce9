//! Turns a file as people save it (gzip, a byte-order mark, bare CRs) into lines of UTF-8.

use std::io::{self, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

type Source<'a> = Box<dyn Read + 'a>;

/// Enough to hold the first line break of most files, and a NUL of most binary ones.
const SNIFFED_BYTES: usize = 4096;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
pub const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// The text of a file, which may be compressed.
pub fn decode<'a>(source: impl Read + 'a) -> io::Result<Source<'a>> {
    let file = Sniffed::new(Box::new(source))?;
    let bytes: Source<'a> = match file.head.starts_with(GZIP_MAGIC) {
        true => Box::new(MultiGzDecoder::new(file.rewound())),
        false => file.rewound(),
    };
    // UTF-8 passes unchanged, so that the scanner can name the line of an invalid byte.
    let decoded = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes);
    let text = Sniffed::new(Box::new(decoded))?;
    if memchr::memchr(0, &text.head).is_some() {
        return Err(io::Error::other(
            "this is a binary file, not a history; if it is UTF-16, save it with a byte-order mark",
        ));
    }
    // The last byte is left out: it may be the first half of a CRLF.
    let inner = &text.head[..text.head.len().saturating_sub(1)];
    if memchr::memchr(b'\n', &text.head).is_none() && memchr::memchr(b'\r', inner).is_some() {
        return Ok(Box::new(BareCarriageReturns(text.rewound())));
    }
    Ok(text.rewound())
}

struct Sniffed<'a> {
    head: Vec<u8>,
    rest: Source<'a>,
}

impl<'a> Sniffed<'a> {
    fn new(mut rest: Source<'a>) -> io::Result<Sniffed<'a>> {
        let mut head = Vec::with_capacity(SNIFFED_BYTES);
        let mut start = rest.by_ref().take(SNIFFED_BYTES as u64);
        start.read_to_end(&mut head)?;
        Ok(Sniffed { head, rest })
    }

    fn rewound(self) -> Source<'a> {
        Box::new(Cursor::new(self.head).chain(self.rest))
    }
}

struct BareCarriageReturns<'a>(Source<'a>);

impl Read for BareCarriageReturns<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        let returns = buffer[..length].iter_mut().filter(|byte| **byte == b'\r');
        returns.for_each(|byte| *byte = b'\n');
        Ok(length)
    }
}
