//! Puts transactions after those that they read from, and after those before them in their session.

use super::super::groups::Groups;
use super::super::level::Order;
use super::super::sub_history::SubHistory;

pub struct Sorting<'a> {
    pub history: &'a SubHistory<'a>,
    /// By transaction, the one before it in its session.
    pub previous: Vec<Option<u32>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    New,
    OnPath,
    Sorted,
}

impl<'a> Sorting<'a> {
    pub fn new(history: &'a SubHistory<'a>, order: Order) -> Sorting<'a> {
        let mut previous = vec![None; history.members.len()];
        let sessions = history.sessions.iter().filter(|_| order >= Order::Process);
        for pair in sessions.flat_map(|session| session.windows(2)) {
            previous[pair[1] as usize] = Some(pair[0]);
        }
        Sorting { history, previous }
    }

    /// All the transactions, and whether every edge leads forward among them. `more` has further
    /// edges by their targets, or no groups at all.
    pub fn sort(&self, more: &Groups<(u32, u32)>) -> (Vec<u32>, bool) {
        let history = self.history;
        let mut marks = vec![Mark::New; history.members.len()];
        let (mut sorted, mut is_acyclic) = (Vec::with_capacity(marks.len()), true);
        // Depth first: a transaction is met once to put its sources on the stack, and once after them.
        let mut stack = Vec::new();
        for root in 0..history.len() {
            stack.push((root, false));
            while let Some((txn, is_ready)) = stack.pop() {
                if is_ready {
                    marks[txn as usize] = Mark::Sorted;
                    sorted.push(txn);
                } else if marks[txn as usize] == Mark::New {
                    marks[txn as usize] = Mark::OnPath;
                    stack.push((txn, true));
                    let mut visit = |earlier: u32| match marks[earlier as usize] {
                        Mark::New => stack.push((earlier, false)),
                        Mark::OnPath => is_acyclic = false,
                        Mark::Sorted => {}
                    };
                    for read in history.reads.of(txn) {
                        history.seen(read).iter().copied().for_each(&mut visit);
                    }
                    if more.count() > 0 {
                        more.of(txn).iter().for_each(|(from, _)| visit(*from));
                    }
                    self.previous[txn as usize].into_iter().for_each(visit);
                }
            }
        }
        (sorted, is_acyclic)
    }
}
