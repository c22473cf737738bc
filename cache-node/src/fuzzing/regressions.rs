//! Inputs that once made a node panic, or pass a limit.

use ringcache_store::{Effect, Label, Name, Space};

use super::owner::{HEADER_BYTES, answers};
use super::pipe::framed;
use super::requests::encode;
use super::{replica, rig, subscriber};
use crate::forward::Lane;
use crate::limits::{CHANNEL_BYTES, PATTERN_BYTES};
use crate::session::unframe;

const RESP: u8 = 0;
const BINARY: u8 = 3;
const NAME: Name = Name { space: Space::FIRST, bytes: b"a" };

/// To a sidecar's frame with one request.
fn reply(protocol: u8, words: &[impl AsRef<[u8]>]) -> String {
    let mut frame = [&[0; HEADER_BYTES][..], &encode(words)].concat();
    frame[0] = protocol;
    rig::on_primary(async move |worker| {
        let answers = answers(worker, Lane::Requests, usize::MAX, &framed(&frame), 1).await;
        String::from_utf8_lossy(unframe(&answers[0]).next().unwrap()).into_owned()
    })
}

fn items_after(effects: &[Effect]) -> Vec<u8> {
    let mut stream = Vec::new();
    effects.iter().for_each(|effect| effect.encode(&mut stream));
    replica::copy(stream, 1).items
}

#[test]
fn a_watch_may_ask_for_any_lifetime() {
    assert!(reply(RESP, &["node_watch", "-1", "key"]).starts_with("$16\r\n"));
}

#[test]
fn a_put_with_a_negative_ttl_is_refused() {
    assert!(reply(RESP, &["http_put", "key", "", "", "-1", "value"]).starts_with("-ERR"));
}

#[test]
fn a_binary_header_whose_body_is_shorter_than_its_key_is_refused() {
    let mut header = [0; 24];
    (header[1], header[3], header[4]) = (1, 3, 8);
    let reply = reply(BINARY, &[&header[..], b"key", &[0; 8], b"value"]);
    assert!(reply.ends_with("Invalid arguments"), "{reply:?}");
}

#[test]
fn a_job_outside_the_databases_is_refused() {
    let job = encode(&[&b"node_atomic"[..], b"", b"", &encode(&["dbsize"])]);
    let mut frame = [&[0; HEADER_BYTES][..], &job].concat();
    frame[1] = Space::SCRIPTS.number();
    let answers = rig::on_primary(async move |worker| {
        answers(worker, Lane::Jobs, usize::MAX, &framed(&frame), 1).await
    });
    assert_eq!(answers.len(), 1);
    assert_eq!(unframe(&answers[0]).count(), 0);
}

#[test]
fn an_audience_stops_growing_at_the_largest_count() {
    let listen = |topic: u8, name: u8| framed(&[topic, 0xff, 0xff, 0xff, 0xff, name]);
    let [channel, ..] = subscriber::audiences([listen(0, b'a'), listen(1, b'*')].concat(), 1);
    assert_eq!(channel, u32::MAX);
}

#[test]
fn a_link_may_listen_to_no_longer_a_pattern_than_a_client() {
    let listen = |len| framed(&[&[1, 1, 0, 0, 0], &vec![b'*'; len][..]].concat());
    assert_eq!(subscriber::audiences(listen(PATTERN_BYTES), 1)[0], 1);
    assert_eq!(subscriber::audiences(listen(PATTERN_BYTES + 1), 1)[0], 0);
}

#[test]
fn a_patch_beyond_any_value_evicts_its_key() {
    let put = Effect::Put { name: NAME, value: b"value", expiry: None, label: Label::NONE };
    let patch = Effect::Patch { name: NAME, offset: u64::MAX, bytes: b"more" };
    assert_ne!(items_after(&[put]), b"");
    assert_eq!(items_after(&[put, patch]), b"");
}

#[test]
fn a_sidecar_whose_subscriptions_overrun_the_buffers_loses_its_link() {
    let listen = |name: &[u8]| framed(&[&[0, 1, 0, 0, 0], name].concat());
    let audience_beside = |others: u8| {
        let others = (0..others).flat_map(|nth| listen(&vec![nth; CHANNEL_BYTES]));
        subscriber::audiences(listen(b"a").into_iter().chain(others).collect(), usize::MAX)[0]
    };
    assert_eq!([audience_beside(20), audience_beside(200)], [1, 0]);
}

#[test]
fn a_script_is_kept_only_under_its_own_digest() {
    let put = |digest: &str| {
        let frame = [&[0; HEADER_BYTES][..], &encode(&["node_put_script", digest, "return 1"])];
        let input = framed(&frame.concat());
        let answers = rig::on_primary(async move |worker| {
            answers(worker, Lane::Requests, usize::MAX, &input, 1).await
        });
        unframe(&answers[0]).eq([b"+OK\r\n"])
    };
    assert!(put("e0e1f9fabfc9d4800c877a703b823ac0578ff8db"));
    assert!(!put("0000000000000000000000000000000000000000"));
}
