//! Frames from a sidecar, which needs only the clients' password to send any.

use ringcache_store::Space;

use super::pipe::{Pipe, framed};
use super::requests::{Author, encode};
use super::{Choices, rig};
use crate::commands::Audience;
use crate::forward::{self, Lane};
use crate::limits::REPLY_BATCH_BYTES;
use crate::session::unframe;
use crate::worker::Worker;

pub const HEADER_BYTES: usize = 23;
pub const NOTICE: [u8; 4] = [u8::MAX; 4];

/// Each frame gets one answer, made of whole replies, and the link still serves afterwards.
pub fn check(lane: Lane, choices: Choices, step: usize) {
    rig::on_primary(async move |worker| {
        let mut author = Author::new(choices, worker.node.boot.0);
        let reply_bytes = author.choices.pick(&[usize::MAX, usize::MAX, usize::MAX, 100, 12]);
        let mut frames = Vec::new();
        while author.choices.has_more() {
            frames.push(frame(worker, &mut author, lane));
        }
        let preparations = [&[0; HEADER_BYTES], &author.preparations()[..]].concat();
        answers(worker, Lane::Requests, usize::MAX, &framed(&preparations), usize::MAX).await;

        let echo = encode(&["echo", "end"]);
        let (last, expected) = match lane {
            Lane::Requests => (echo, framed(b"$3\r\nend\r\n")),
            Lane::Jobs => {
                (encode(&[&b"node_atomic"[..], b"", b"", &echo]), framed(b"\0$3\r\nend\r\n"))
            }
        };
        frames.push([&[0; HEADER_BYTES], &last[..]].concat());
        let input = Vec::from_iter(frames.iter().flat_map(|frame| framed(frame)));
        let answers = answers(worker, lane, reply_bytes, &input, step).await;
        assert_eq!(answers.len(), frames.len());
        assert_eq!(answers.last(), Some(&expected));
        for answer in &answers {
            assert_is_all_frames(answer);
            assert!(answer.len() <= worker.node.limits.reply_bytes + 2 * REPLY_BATCH_BYTES);
        }
    });
}

/// Without the notices between them.
pub async fn answers(
    worker: &'static Worker,
    lane: Lane,
    reply_bytes: usize,
    input: &[u8],
    step: usize,
) -> Vec<Vec<u8>> {
    let mut pipe = Pipe::new(input, step);
    let _ = forward::answer_link(worker, &mut pipe, lane, true, reply_bytes).await;
    assert_is_all_frames(&pipe.output);
    unframe(&pipe.output).filter(|frame| !frame.starts_with(&NOTICE)).map(Vec::from).collect()
}

fn assert_is_all_frames(bytes: &[u8]) {
    assert_eq!(unframe(bytes).map(|it| size_of::<u32>() + it.len()).sum::<usize>(), bytes.len());
}

fn frame(worker: &Worker, author: &mut Author, lane: Lane) -> Vec<u8> {
    let command = author.command();
    let mut frame = vec![0; HEADER_BYTES];
    frame[0] = match command.audience {
        Audience::Text if lane == Lane::Requests => 2,
        Audience::Binary if lane == Lane::Requests => 3,
        _ => author.choices.byte() % 2,
    };
    frame[3..7].copy_from_slice(&worker.routes().ring_digest().to_le_bytes());
    let oddity = author.choices.byte() % 32;
    match oddity {
        20 => frame[0] = author.choices.byte() % 5,
        21 | 22 => frame[1] = author.choices.byte() % (Space::LOCKS.number() + 2),
        23 | 24 => frame[7] = 1 + author.choices.byte() % 2,
        25..28 => frame[15] = 1,
        28 => return author.choices.bytes(100),
        29 => return [frame, author.choices.bytes(100)].concat(),
        _ => {}
    }
    frame.extend(match lane {
        Lane::Requests => author.request(command),
        Lane::Jobs => author.job(),
    });
    if oddity >= 30 {
        frame.extend([author.requests(), author.requests()].concat());
    }
    frame
}
