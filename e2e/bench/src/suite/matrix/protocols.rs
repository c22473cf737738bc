//! Reading and writing a string in the protocols other than RESP.

use crate::load::item::KEY_BYTES;
use crate::load::pattern::{ANY, VALUE};
use crate::load::request::{Command, expand};

pub struct Pair {
    pub get: Command,
    pub set: Command,
}

pub fn text(len: usize) -> Pair {
    Pair {
        get: Command::text("get %k|", &format!("VALUE %k 0 {len}|%v|END|"), len),
        set: Command::text(&format!("set %k 0 3600 {len}|%v|"), "STORED|", len),
    }
}

pub fn text_multi_get(keys: usize, len: usize) -> Command {
    let values = format!("VALUE %k 0 {len}|%v|%+").repeat(keys);
    Command::text(&format!("get{}|", " %k%+".repeat(keys)), &(values + "END|"), len)
}

pub fn meta(len: usize) -> Pair {
    Pair {
        get: Command::text("mg %k v f|", &format!("VA {len} f0|%v|"), len),
        set: Command::text(&format!("ms %k {len} T3600|%v|"), "HD|", len),
    }
}

pub fn binary(len: usize) -> Pair {
    let header = |magic: u8, opcode: u8, key: usize, extras: usize, value: usize| {
        let lengths = [magic, opcode, 0, key as u8, extras as u8, 0, 0, 0];
        let body = ((key + extras + value) as u32).to_be_bytes();
        String::from_iter(lengths.into_iter().chain(body).chain([0; 4]).map(char::from))
    };
    let (zeros, token, key) = ("\0".repeat(8), ANY.to_string().repeat(8), expand("%k", len));
    let flags_and_ttl = String::from_iter(3600u64.to_be_bytes().map(char::from));
    Pair {
        get: Command::exchange(
            format!("{}{zeros}{key}", header(0x80, 0, KEY_BYTES, 0, 0)),
            format!("{}{token}\0\0\0\0{VALUE}", header(0x81, 0, 0, 4, len)),
        ),
        set: Command::exchange(
            format!("{}{zeros}{flags_and_ttl}{key}{VALUE}", header(0x80, 1, KEY_BYTES, 8, len)),
            header(0x81, 1, 0, 0, 0) + &token,
        ),
    }
}

/// With the request that creates a key, whose reply differs.
pub fn http(len: usize) -> (Pair, Command) {
    let exchange = |request: &str, status: &str, rest: &str| {
        let headers = "content-type: application/octet-stream|x-content-type-options: nosniff|\
                       cache-control: private, no-cache|";
        let reply = format!("HTTP/1.1 {status}|{headers}etag: {}|{rest}", "?".repeat(18));
        Command::text(request, &reply, len)
    };
    let get = "GET /v1/keys/%k HTTP/1.1|Host: localhost||";
    let put = format!("PUT /v1/keys/%k HTTP/1.1|Host: localhost|Content-Length: {len}||%v");
    let date = format!("date: {}||", "?".repeat(29));
    let pair = Pair {
        get: exchange(get, "200 OK", &format!("content-length: {len}|{date}%v")),
        set: exchange(&put, "204 No Content", &date),
    };
    (pair, exchange(&put, "201 Created", &format!("content-length: 0|{date}")))
}
