//! Whether a signal tells a process to end, which depends on what the process does with it.

use std::fs;

use nix::sys::signal::Signal::{self, *};

use crate::Process;

/// Whether the process will end because of the signal, perhaps much later. Ask before sending it.
pub(super) fn ends(process: &Process, signal: Signal) -> bool {
    let status = fs::read_to_string(format!("/proc/{}/status", process.pid())).unwrap_or_default();
    let is_in = |set: &str| {
        let mask = status.lines().find_map(|line| line.strip_prefix(set));
        let mask = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
        mask.is_some_and(|mask| mask & (1 << (signal as u32 - 1)) != 0)
    };
    // A program that reads its signals with `sigwait` or a signalfd blocks them instead.
    let is_handled = is_in("SigCgt:") || is_in("SigBlk:");
    match signal {
        _ if is_in("SigIgn:") && !is_handled => false,
        // A handler of one of these shuts down, or reports a crash.
        SIGKILL | SIGTERM | SIGINT | SIGQUIT => true,
        SIGABRT | SIGSEGV | SIGBUS | SIGILL | SIGFPE => true,
        SIGCHLD | SIGCONT | SIGURG | SIGWINCH => false,
        // A handler of any other, such as HUP or USR1, reloads or reopens something as a rule.
        _ => !is_handled,
    }
}
