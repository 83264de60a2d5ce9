//! Work split among threads, with results that do not depend on how many there are.

use std::ops::Range;

/// Every share has tables as long as the history, and beyond this memory is the bottleneck.
const MAX_SHARES: usize = 8;

/// The results for consecutive parts of `0..count`, in order. There is at least one.
pub fn in_shares<T: Send>(
    count: usize,
    threads: usize,
    work: impl Fn(Range<usize>) -> T + Sync,
) -> Vec<T> {
    let shares = threads.min(count).clamp(1, MAX_SHARES);
    let run = |share: usize| work(count * share / shares..count * (share + 1) / shares);
    std::thread::scope(|scope| {
        let spawn = |share| std::thread::Builder::new().spawn_scoped(scope, move || run(share));
        let helpers: Vec<_> = (1..shares).map(|share| (share, spawn(share))).collect();
        let mut results = vec![run(0)];
        for (share, helper) in helpers {
            results.push(match helper {
                Ok(helper) => helper
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
                Err(_) => run(share),
            });
        }
        results
    })
}

/// Does two jobs, side by side if there are threads for it.
pub fn both<A: Send, B: Send>(
    threads: usize,
    first: impl Fn() -> A + Sync,
    second: impl Fn() -> B + Sync,
) -> (A, B) {
    let shares = in_shares(2, threads, |jobs| {
        (
            jobs.contains(&0).then(&first),
            jobs.contains(&1).then(&second),
        )
    });
    let (firsts, seconds): (Vec<_>, Vec<_>) = shares.into_iter().unzip();
    let done = firsts
        .into_iter()
        .flatten()
        .zip(seconds.into_iter().flatten());
    done.last().expect("each job is in one share")
}
