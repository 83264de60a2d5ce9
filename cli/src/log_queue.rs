//! Writes a log to standard error on a thread of its own, since that may be a file on a slow disk.

use std::io::{self, Write};
use std::sync::mpsc::{self, Sender, SyncSender};
use std::time::Duration;

/// Lines past these are dropped.
const MAX_WAITING_LINES: usize = 4096;

/// The most that a log which is stuck can add to the life of a process.
const FLUSH_TIME: Duration = Duration::from_secs(1);

enum Message {
    Line(Vec<u8>),
    Flush(Sender<()>),
}

#[derive(Clone)]
pub struct Queue(SyncSender<Message>);

/// Dropping it waits for the lines that are still in the queue.
#[must_use]
pub struct Flush(Queue);

pub fn start() -> (Queue, Flush) {
    let (queue, messages) = mpsc::sync_channel(MAX_WAITING_LINES);
    std::thread::spawn(move || {
        for message in messages {
            match message {
                Message::Line(line) => _ = io::stderr().write_all(&line),
                Message::Flush(done) => _ = done.send(()),
            }
        }
    });
    (Queue(queue.clone()), Flush(Queue(queue)))
}

impl Write for Queue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let _ = self.0.try_send(Message::Line(line.to_vec()));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let (done, flushed) = mpsc::channel();
        let _ = self.0.try_send(Message::Flush(done));
        flushed.recv_timeout(FLUSH_TIME).map_err(io::Error::other)
    }
}

impl Drop for Flush {
    fn drop(&mut self) {
        let _ = self.0.flush();
    }
}
