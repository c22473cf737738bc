//! Finds reads that promise 1 forbids.

use std::ops::Range;
use std::time::{Duration, Instant};

/// All that was done to one key. It has one writer, whose `n`th write stores `n` or deletes.
#[derive(Default)]
pub struct KeyHistory {
    pub writes: Vec<Write>,
    pub reads: Vec<Read>,
}

#[derive(Debug)]
pub struct Write {
    pub time: Range<Instant>,
    pub fate: Fate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It may take effect at any later time, or never.
    Unknown,
    Acknowledged,
    /// `WAIT 1` confirmed it.
    Replicated,
}

/// One that found a value. A miss is always allowed.
#[derive(Debug)]
pub struct Read {
    pub time: Range<Instant>,
    pub value: usize,
}

impl KeyHistory {
    /// A promotion lasts from when it was stored until the old primary is known to have stopped.
    pub fn forbidden_read(&self, promotions: &[Range<Instant>]) -> Option<String> {
        self.reads.iter().find_map(|read| {
            let source = self.writes.get(read.value).filter(|it| it.time.start < read.time.end);
            let Some(source) = source else { return Some(format!("{read:?} was never written")) };
            let may_be_undone = |write: &Write| {
                let undoes =
                    |it: &Range<Instant>| write.time.start < it.end && it.start < read.time.end;
                write.fate == Fate::Acknowledged && promotions.iter().any(undoes)
            };
            let later = self.writes[read.value + 1..].iter();
            let mut before_read = later.take_while(|write| write.time.end < read.time.start);
            let missed =
                before_read.find(|write| write.fate != Fate::Unknown && !may_be_undone(write));
            missed
                .filter(|_| source.fate != Fate::Unknown)
                .map(|it| format!("{read:?} missed {it:?}"))
        })
    }
}

#[test]
fn the_checker_allows_an_old_value_only_where_a_promotion_undid_an_unreplicated_write() {
    let origin = Instant::now();
    let time = |at| origin + Duration::from_secs(at)..origin + Duration::from_secs(at + 1);
    let is_allowed = |fate, value, promoted_at| {
        let writes = vec![
            Write { time: time(10), fate: Fate::Acknowledged },
            Write { time: time(20), fate },
        ];
        let history = KeyHistory { writes, reads: vec![Read { time: time(30), value }] };
        history.forbidden_read(&[time(promoted_at)]).is_none()
    };
    assert!(is_allowed(Fate::Acknowledged, 1, 0) && is_allowed(Fate::Unknown, 0, 0));
    assert!(is_allowed(Fate::Acknowledged, 0, 25));
    assert!(!is_allowed(Fate::Acknowledged, 0, 15) && !is_allowed(Fate::Acknowledged, 0, 35));
    assert!(!is_allowed(Fate::Replicated, 0, 25) && !is_allowed(Fate::Acknowledged, 2, 25));
}
