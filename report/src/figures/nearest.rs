//! Chooses the faults to draw, where a figure has no room for them all.

use refute_history::Interval;

/// At most `limit` of the items, in their order. The anchors take turns to choose their nearest.
pub(super) fn nearest<T>(
    items: Vec<T>,
    span: impl Fn(&T) -> Interval,
    anchors: &[Interval],
    limit: usize,
) -> Vec<T> {
    if items.len() <= limit || anchors.is_empty() {
        return items.into_iter().take(limit).collect();
    }
    let mut is_chosen = vec![false; items.len()];
    for anchor in anchors.iter().cycle().take(limit) {
        let free = (0..items.len()).filter(|&place| !is_chosen[place]);
        if let Some(place) = free.min_by_key(|&place| gap(span(&items[place]), *anchor)) {
            is_chosen[place] = true;
        }
    }
    let each = items.into_iter().zip(is_chosen);
    each.filter_map(|(item, is_chosen)| is_chosen.then_some(item))
        .collect()
}

/// Zero if they overlap.
fn gap(one: Interval, other: Interval) -> i64 {
    let (later_start, earlier_end) = (one.from_ts.max(other.from_ts), one.to_ts.min(other.to_ts));
    later_start.saturating_sub(earlier_end).max(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_anchor_gets_its_nearest_before_any_gets_a_second() {
        let span = |&from_ts: &i64| Interval {
            from_ts,
            to_ts: from_ts + 1,
        };
        let chosen = |anchors: &[i64]| {
            let anchors: Vec<Interval> = anchors.iter().map(span).collect();
            nearest(vec![0, 10, 20, 30, 40, 90], span, &anchors, 3)
        };
        assert_eq!(chosen(&[21]), [10, 20, 30]);
        assert_eq!(chosen(&[1, 500]), [0, 10, 90]);
        assert_eq!(chosen(&[]), [0, 10, 20]);
    }
}
